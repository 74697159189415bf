"""Folders of Matrix Market files, from STARsolo, kb-python and alevin-fry."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mminfo, mmread

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import Layout
from flowmap_pipeline.inputs.source import Source
from flowmap_pipeline.inputs.tables import read_bytes

Files = dict[str, Path]
LAYERS = ("spliced", "unspliced", "ambiguous")
SHORTEST_LINE, MOST_COMPRESSION, MOST_ENTRIES = 2, 1000, 2**31


def read_folder(layout: Layout) -> Source:
    readers: dict[str, Callable[[Files], Source]] = {
        "starsolo": _starsolo,
        "starsolo-legacy": _starsolo,
        "kb-nac": _kb_nac,
        "kb-lamanno": _kb_lamanno,
        "alevin-fry": _alevin_fry,
    }
    return readers[layout.format](layout.files)


def _starsolo(files: Files) -> Source:
    barcodes = _barcodes(files["barcodes"])
    features = _fields(files["genes"])
    var = pd.DataFrame({"gene_id": [row[0] for row in features]})
    var.index = pd.Index([row[:2][-1] for row in features])
    layers = _five_fields(files["matrix"]) if "matrix" in files else _loaders(files, LAYERS)
    called = None
    if "cells" in files:
        called = np.isin(barcodes, _barcodes(files["cells"]))
    return Source("starsolo", barcodes, var, layers, genes_first=True, called=called)


def _five_fields(path: Path) -> dict[str, Callable[[], Any]]:
    """Before STAR 2.7.8a, a line held gene, cell, spliced, unspliced and ambiguous."""
    genes, cells, entries = _size(path)
    table: np.ndarray = np.zeros((0, 5), dtype=np.int32)
    if entries:
        table = np.loadtxt(path, dtype=np.int32, skiprows=_header_lines(path), ndmin=2)
    if table.shape != (entries, 5):
        raise InputError(
            f"{path} should have {entries} lines of gene, cell, spliced, unspliced and ambiguous, "
            f"but has {len(table)} of {table.shape[1]} fields. Use STARsolo's Velocyto matrix."
        )

    def load(column: int) -> sparse.coo_matrix:
        gene, cell, values = table[:, [0, 1, column]][table[:, column] != 0].T
        return sparse.coo_matrix((values, (gene - 1, cell - 1)), shape=(genes, cells))

    return {name: partial(load, column) for column, name in enumerate(LAYERS, 2)}


def _header_lines(path: Path) -> int:
    """The number of lines up to and including the one that gives the size."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return next(n for n, line in enumerate(file, 1) if not line.startswith(b"%"))


def _kb_nac(files: Files) -> Source:
    layers = _loaders(files, ("mature", "nascent", "ambiguous"))
    return Source("kb-nac", _barcodes(files["barcodes"]), _kb_genes(files), layers)


def _kb_lamanno(files: Files) -> Source:
    """Each matrix lists only the barcodes that it has reads for: the others have zero counts."""
    if _fields(files["genes"]) != _fields(files["unspliced_genes"]):
        raise InputError(
            f"{files['genes']} and {files['unspliced_genes'].name} list different genes. "
            "Use files from one run of kb count."
        )
    own = {"spliced": _barcodes(files["barcodes"])}
    own["unspliced"] = _barcodes(files["unspliced_barcodes"])
    barcodes = np.union1d(*own.values())

    def load(name: str) -> sparse.coo_matrix:
        matrix = _matrix(files[name])
        if matrix.shape[0] != len(own[name]):
            raise InputError(
                f"{files[name]} has {matrix.shape[0]} cells, but {len(own[name])} barcodes are "
                "listed for it. Use complete files from one run of kb count."
            )
        rows = np.searchsorted(barcodes, own[name])[matrix.row]
        shape = (len(barcodes), matrix.shape[1])
        return sparse.coo_matrix((matrix.data, (rows, matrix.col)), shape=shape)

    return Source("kb-lamanno", barcodes, _kb_genes(files), {n: partial(load, n) for n in own})


def _kb_genes(files: Files) -> pd.DataFrame:
    ids = [row[0] for row in _fields(files["genes"])]
    return pd.DataFrame({"gene_id": ids}, index=ids)


def _alevin_fry(files: Files) -> Source:
    names = [row[0] for row in _fields(files["genes"])]
    # Blocks are split by position, since real symbols end in -A too.
    ids = names[: len(names) // 3]
    if names != [gene + suffix for suffix in ("", "-U", "-A") for gene in ids]:
        raise InputError(
            f"{files['genes']} does not list each gene as spliced, unspliced (-U) and ambiguous "
            "(-A). Quantify in USA mode, against a reference that includes introns."
        )
    symbols = {row[0]: row[-1] for row in _fields(files["symbols"])} if "symbols" in files else {}
    var = pd.DataFrame({"gene_id": ids}, index=[symbols.get(gene, gene) for gene in ids])
    barcodes, matrix = _barcodes(files["barcodes"]), _matrix(files["matrix"])
    if matrix.shape[0] == len(barcodes):  # or else a false size would be allocated
        matrix = matrix.tocsr()

    def load(block: int) -> sparse.csr_matrix:
        width = -(-matrix.shape[1] // 3)
        return matrix[:, block * width : (block + 1) * width] if matrix.format == "csr" else matrix

    layers = {name: partial(load, block) for block, name in enumerate(LAYERS)}
    return Source("alevin-fry", barcodes, var, layers)


def _loaders(files: Files, names: tuple[str, ...]) -> dict[str, Callable[[], Any]]:
    return {name: partial(_matrix, files[name]) for name in names if name in files}


def _matrix(path: Path) -> sparse.coo_matrix:
    try:
        # SciPy's reader can crash the process on an unfinished line, or take half of a number.
        if path.suffix != ".gz" and _last_byte(path) != b"\n":
            raise ValueError("the last line is unfinished")
        _size(path)
        matrix = sparse.coo_matrix(mmread(path, spmatrix=True))
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error
    matrix.data = matrix.data.astype(np.float32)
    matrix.eliminate_zeros()
    return matrix


def _size(path: Path) -> tuple[int, int, int]:
    """The rows, columns and entries in the header, provided that the file could hold them."""
    rows, columns, entries = mminfo(path)[:3]
    room = path.stat().st_size * (MOST_COMPRESSION if path.suffix == ".gz" else 1) // SHORTEST_LINE
    if entries > min(room, MOST_ENTRIES):
        raise InputError(
            f"{path} declares {entries:,} entries, which is more than it can hold or than can be "
            "read. It is cut short or damaged: copy it again."
        )
    return rows, columns, entries


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        return file.read(1)


def _barcodes(path: Path) -> np.ndarray:
    return np.array(read_bytes(path).rstrip().splitlines(), dtype=bytes)


def _fields(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in read_bytes(path).decode("utf-8-sig").splitlines()]
