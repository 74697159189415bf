"""Collecting what one stage adds."""

import os
import platform
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from scipy import sparse

from flowmap_core import __version__
from flowmap_core.result import Key, Place, Table
from flowmap_pipeline.store.layers import TILE_CELLS, TILE_GENES, even
from flowmap_pipeline.store.reading import FRAMES
from flowmap_pipeline.store.stage import Stage

RECORDED_PACKAGES = {
    **{name: name for name in ["anndata", "harmonypy", "igraph", "numpy", "pandas", "scanpy"]},
    **{name: name for name in ["cellrank", "scipy", "scranpy", "scvelo"]},
    "scvelo_rs": "scvelo-rs",
    "sklearn": "scikit-learn",
}
CHUNK = 2**16  # values of a sparse layer
Append = Callable[[sparse.csr_matrix], None]


class Step:
    """A stage's additions, kept in memory. It refuses any key that the stage has not declared."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.tree: dict[str, Any] = {"obs": {}, "var": {}}
        self.tables: dict[str, pd.DataFrame] = {}
        self.growing: dict[Place, list[sparse.csr_matrix]] = {}

    def __setitem__(self, key: Place, value: Any) -> None:
        self.stage.require_added(key)
        if isinstance(key, Table):
            self.tables[key.entry] = value
        elif isinstance(value, np.ndarray) and value.ndim == 2:
            self.put(key, np.ascontiguousarray(value))  # as a file would give it back
        else:
            self.put(key, value)

    def put(self, key: Place, value: Any) -> None:
        branch = self.tree
        for name in key.split("/")[:-1]:
            branch = branch.setdefault(name, {})
        branch[key.entry] = value

    def shortcut(self, name: str, sentence: str) -> None:
        """Record an approximation that a large cohort needed. The report's methods quote it."""
        self.put(Key.SHORTCUTS / name, sentence)

    def dense_layer(self, key: Place, shape: tuple[int, int]) -> Any:
        """A layer to fill block by block. What is left unfilled reads as NaN."""
        layer = self[key] = np.full(shape, np.nan, np.float32)
        return layer

    def sparse_layer(self, key: Place, genes: int, index_type: type) -> Append:
        """The function that adds the next block of cells to a layer."""
        return self.growing.setdefault(key, []).append

    def finish(self, parameters: Mapping[str, Any]) -> None:
        """Add a record of the stage's settings, package versions and threads."""
        while self.growing:
            key, rows = self.growing.popitem()
            self[key] = sparse.vstack(rows, "csr")
        threads = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
        self.put(Key.PARAMETERS, plain(parameters))
        self.put(Key.VERSIONS / self.stage.name, versions())
        self.put(Key.THREADS / self.stage.name, 1 if self.stage.shares_cores else threads)
        self.put(Key.TABLES, {name: storable(table) for name, table in self.tables.items()})


class StepFile(Step):
    """The same, with each matrix written to `file` as it comes, so that none stays in memory."""

    def __init__(self, stage: Stage, file: h5py.File) -> None:
        super().__init__(stage)
        self.file = file
        self.pattern: tuple[np.ndarray, h5py.Dataset] | None = None

    def put(self, key: Place, value: Any) -> None:
        if key.slot in ("uns", *FRAMES):
            super().put(key, value)
        else:
            write_elem(self.slot(key), key.entry, value)
            if key.slot == "obsp":
                self.share_pattern(value.indices, self.file[key])

    def share_pattern(self, indices: np.ndarray, group: h5py.Group) -> None:
        """Matrices on one graph have the same indices, which are stored once."""
        if self.pattern and np.array_equal(indices, self.pattern[0]):
            del group["indices"]
            group["indices"] = self.pattern[1]
        else:
            self.pattern = indices, group["indices"]

    def slot(self, key: Place) -> h5py.Group:
        self.stage.require_added(key)
        if key.slot not in self.file:
            write_elem(self.file, key.slot, {})
        return self.file[key.slot]

    def dense_layer(self, key: Place, shape: tuple[int, int]) -> h5py.Dataset:
        return tiled(self.slot(key), key.entry, shape)

    def sparse_layer(self, key: Place, genes: int, index_type: type) -> Append:
        empty = sparse.csr_matrix((0, genes), dtype=np.float32)
        empty.indptr = empty.indptr.astype(index_type)  # the file cannot change a type later
        empty.indices = empty.indices.astype(np.min_scalar_type(max(genes, 256)))
        write_elem(self.slot(key), key.entry, empty, dataset_kwargs={"chunks": (CHUNK,)})
        return partial(append_rows, self.file[key])

    def finish(self, parameters: Mapping[str, Any]) -> None:
        super().finish(parameters)
        for slot, value in self.tree.items():
            write_elem(self.file, slot, value)


def append_rows(group: h5py.Group, rows: sparse.csr_matrix) -> None:
    ends = rows.indptr[1:].astype(np.int64) + len(group["data"])
    for name, values in {"data": rows.data, "indices": rows.indices, "indptr": ends}.items():
        stored = group[name]
        stored.resize((len(stored) + len(values),))
        stored[len(stored) - len(values) :] = values.astype(stored.dtype, copy=False)
    group.attrs["shape"] = len(group["indptr"]) - 1, rows.shape[1]


def tiled(
    group: h5py.Group, name: str, shape: tuple[int, int], *, whole: bool = False
) -> h5py.Dataset:
    """A dense layer. Its tiles divide it evenly, since a part of one takes all its space.

    One that will be written `whole` is laid out at once, so the order of writing does not show.
    """
    tile = even(shape[0], TILE_CELLS), even(shape[1], TILE_GENES)
    options: dict[str, Any] = {"fillvalue": np.nan}
    if whole:
        options = {"dcpl": h5py.h5p.create(h5py.h5p.DATASET_CREATE), "fill_time": "never"}
        options["dcpl"].set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    layer = group.create_dataset(name, shape, np.float32, chunks=tile, **options)
    layer.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    return layer


def versions() -> dict[str, str]:
    """The versions of Python and of the scientific packages that have been imported."""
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
