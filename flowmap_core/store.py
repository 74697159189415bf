"""Step files: HDF5 files laid out like an AnnData, each holding only what one step adds."""

import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset, write_elem

from flowmap_core import __version__
from flowmap_core.maths.arrays import blocks
from flowmap_core.nested import merged
from flowmap_core.tsv import write_tables

# Dense layers are written in blocks of genes and read in blocks of cells; these tiles suit both.
TILE_CELLS, TILE_GENES = 4096, 64
RECORDED_PACKAGES = {
    **{name: name for name in ["anndata", "harmonypy", "igraph", "numpy", "pandas", "scanpy"]},
    **{name: name for name in ["scipy", "scranpy", "scvelo"]},
    "sklearn": "scikit-learn",
}


def open_hdf5(path: Path, mode: str = "r") -> h5py.File:
    """Open without a lock: many cluster file systems have none, and no two jobs write one file."""
    return h5py.File(path, mode, locking=False)


class Steps:
    """Several step files, or one ``flowmap.h5ad``, read as a single data set."""

    def __init__(self, *paths: Path) -> None:
        self.files = [open_hdf5(path) for path in paths]

    def __contains__(self, key: str) -> bool:
        return any(key in file for file in self.files)

    def node(self, key: str) -> Any:
        """The unread HDF5 dataset or group at `key`, such as ``"layers/Ms"``."""
        return next(file[key] for file in reversed(self.files) if key in file)

    def __getitem__(self, key: str) -> Any:
        return read_elem(self.node(key))

    def parts(self, slot: str) -> list[Any]:
        return [read_elem(file[slot]) for file in self.files if slot in file]

    def frame(self, slot: str) -> pd.DataFrame:
        table, *additions = sorted(self.parts(slot), key=lambda part: isinstance(part, dict))
        for columns in additions:
            table = table.assign(**columns)
        return table

    @cached_property
    def obs(self) -> pd.DataFrame:
        return self.frame("obs")

    @cached_property
    def var(self) -> pd.DataFrame:
        return self.frame("var")

    @cached_property
    def uns(self) -> dict[str, Any]:
        return merged(*self.parts("uns"))

    def layer(
        self, name: str, genes: np.ndarray | None = None, cells: np.ndarray | None = None
    ) -> np.ndarray:
        """A dense part of a layer. By default: the velocity genes, in every cell.

        `genes` is a mask or indices; `cells` are sorted indices.
        """
        genes = np.arange(len(self.var))[self.var["velocity_genes"] if genes is None else genes]
        node = self.node(f"layers/{name}")
        stored = node if isinstance(node, h5py.Dataset) else sparse_dataset(node)
        cells = np.arange(stored.shape[0]) if cells is None else cells
        result = np.empty((len(cells), len(genes)), np.float32)
        for rows in blocks(stored.shape[0], TILE_CELLS):
            first, last = np.searchsorted(cells, [rows.start, rows.stop])
            if first < last:
                block = stored[rows][cells[first:last] - rows.start]
                result[first:last] = (
                    block.take(genes, axis=1) if stored is node else block[:, genes].toarray()
                )
        return result

    def means(self, name: str, averages: Any) -> np.ndarray:
        """The sparse (m, n) `averages` times a layer, which is read a block at a time."""
        node, averages = self.node(f"layers/{name}"), averages.tocsc().astype(np.float32)
        stored = node if isinstance(node, h5py.Dataset) else sparse_dataset(node)
        total = np.zeros((averages.shape[0], stored.shape[1]))
        for rows in blocks(stored.shape[0], TILE_CELLS):
            block = stored[rows]
            total += averages[:, rows] @ (block if stored is node else block.toarray())
        return total

    def neighbour_space(self) -> np.ndarray:
        """The coordinates in which neighbours were found."""
        return self[f"obsm/{self.uns['neighbors']['params']['use_rep']}"]

    def annotations(self) -> AnnData:
        """Everything but the matrices of cells by genes and of cells by cells."""
        obsm, varm = merged(*self.parts("obsm")), merged(*self.parts("varm"))
        return AnnData(obs=self.obs, var=self.var, uns=self.uns, obsm=obsm, varm=varm)


class StepWriter:
    """Collects a step's additions. Tables and results go under ``uns["flowmap"]``."""

    def __init__(self, file: h5py.File) -> None:
        self.file = file
        self.obs: dict[str, Any] | pd.DataFrame = {}
        self.var: dict[str, Any] | pd.DataFrame = {}
        self.uns: dict[str, Any] = {}
        self.results: dict[str, Any] = {}
        self.tables: dict[str, pd.DataFrame] = {}

    def __setitem__(self, key: str, value: Any) -> None:
        slot, name = key.split("/")
        write_elem(self.slot(slot), name, value)

    def shortcut(self, name: str, sentence: str) -> None:
        """Record an approximation that a large cohort needed. The report's methods quote it."""
        self.results.setdefault("shortcuts", {})[name] = sentence

    def slot(self, name: str) -> h5py.Group:
        if name not in self.file:
            write_elem(self.file, name, {})
        return self.file[name]

    def dense_layer(self, name: str, shape: tuple[int, int]) -> h5py.Dataset:
        """A layer to fill block by block. What is left unfilled reads as NaN."""
        tile = (min(TILE_CELLS, shape[0]), min(TILE_GENES, shape[1]))
        layer = self.slot("layers").create_dataset(
            name, shape, np.float32, chunks=tile, fillvalue=np.nan
        )
        layer.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        return layer


@contextmanager
def write_step(
    path: Path, name: str, settings: Mapping[str, Any], tables: Sequence[Path] = ()
) -> Iterator[StepWriter]:
    """Write a step file, with a record of its settings, package versions and threads.

    The step's tables are also written to `tables`, each to the file that has its name.
    """
    with open_hdf5(path, "w") as file:
        step = StepWriter(file)
        yield step
        record = {
            "parameters": plain(settings),
            "versions": {name: versions()},
            "threads": {name: int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)},
            "tables": {key: storable(table) for key, table in step.tables.items()},
        }
        write_elem(file, "uns", step.uns | {"flowmap": step.results | record})
        for slot, columns in {"obs": step.obs, "var": step.var}.items():
            write_elem(file, slot, columns)
    write_tables(step.tables, tables)


def versions() -> dict[str, str]:
    """The versions of Python and of the scientific packages that this job has imported."""
    used = {name: version(name) for key, name in RECORDED_PACKAGES.items() if key in sys.modules}
    return {"python": platform.python_version(), "flowmap-pipeline": __version__, **used}


def plain(value: Any) -> Any:
    """Settings in types that every AnnData reader accepts. Null becomes an empty string."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return np.array(value, dtype=object)
    return "" if value is None else value


def storable(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    return table.set_axis(table.index.astype(str))
