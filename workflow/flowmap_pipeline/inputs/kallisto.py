"""What kb-python keeps beside its counts: gene symbols, and the names of samples and wells."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.source import Source
from flowmap_pipeline.inputs.tables import read_bytes

CODE_BASES = 16  # of the barcode that kallisto makes up for each line of its batch file


def with_names(source: Source, files: dict[str, Path]) -> Source:
    if "symbols" in files and "symbol_ids" in files:
        ids, symbols = _lines(files["symbol_ids"]), _lines(files["symbols"])
        _require_length(files["symbols"], symbols, ids, "genes")
        names = dict(zip(ids.astype(object), symbols.astype(object), strict=True))
        own = source.var.get("gene_id", source.var.index)
        found = [names.get(str(gene).encode(), b"").decode() for gene in own]
        if any(found):
            source = replace(source, var=source.var.assign(gene_id=list(own), symbol=found))
    if "batch_names" not in files and "prefixes" not in files:
        return source

    batches = _batches(files)
    barcodes = (
        np.char.encode(source.barcodes.astype(str))
        if source.barcodes.dtype == object
        else source.barcodes
    )
    if "prefixes" in files:
        prefixes = _lines(files["prefixes"])
        _require_length(files["prefixes"], prefixes, barcodes, "barcodes")
    else:  # an h5ad or loom has the two barcodes in one
        prefixes = barcodes.astype(f"S{CODE_BASES}")
        if not np.isin(prefixes, list(batches)).all():
            return source
        barcodes = np.array([barcode[CODE_BASES:] for barcode in barcodes])
    codes, inverse = np.unique(prefixes, return_inverse=True)
    labels = np.array([batches.get(code, code) for code in codes])[inverse]
    source = replace(source, other_ids=np.char.add(prefixes, barcodes))
    if len(codes) == len(barcodes):  # each line of the batch file was one well
        return replace(source, barcodes=labels, is_plate=True)
    return replace(
        source, barcodes=np.char.add(np.char.add(labels, b":"), barcodes), libraries=inverse
    )


def _batches(files: dict[str, Path]) -> dict[bytes, bytes]:
    """The name behind each made-up barcode. Those count in base 4 where they are not listed."""
    if "batch_names" not in files:
        return {}
    names = _lines(files["batch_names"])
    if "batch_codes" in files:
        codes = _lines(files["batch_codes"])
        _require_length(files["batch_codes"], codes, names, "samples")
        return dict(zip(codes, names, strict=True))
    bases = str.maketrans("0123", "ACGT")
    return {
        np.base_repr(number, 4).zfill(CODE_BASES).translate(bases).encode(): name
        for number, name in enumerate(pd.unique(names.astype(object)))
    }


def _lines(path: Path) -> np.ndarray:
    return np.array(read_bytes(path).splitlines(), dtype=bytes)


def _require_length(path: Path, lines: np.ndarray, others: np.ndarray, what: str) -> None:
    if len(lines) != len(others):
        raise InputError(
            f"{path} has {len(lines)} lines for {len(others)} {what}. "
            "Use complete files from one run of kb count."
        )
