"""Reading several steps, or one result, as a single data set."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from flowmap_core.maths.arrays import blocks
from flowmap_core.result import Key, Place
from flowmap_pipeline.nested import merged
from flowmap_pipeline.store.stage import Stage

# Dense layers are written in blocks of genes and read in blocks of cells; these tiles suit both.
TILE_CELLS, TILE_GENES = 4096, 64
MATRIX_SLOTS = ("layers", "obsm", "obsp", "varm", "varp")
FRAMES = ("obs", "var")


def open_hdf5(path: Path, mode: str = "r") -> h5py.File:
    """Open without a lock: many cluster file systems have none, and no two jobs write one file."""
    return h5py.File(path, mode, locking=False)


class Steps:
    """Step files, steps in memory or AnnData objects. A later one wins where two have a key.

    Given a `stage`, it refuses any key that the stage has not declared. What is read from memory
    is not copied, and must not be changed.
    """

    def __init__(
        self, *parts: Path | AnnData | Mapping[str, Any], stage: Stage | None = None
    ) -> None:
        self.parts, self.stage = [as_tree(part) for part in parts], stage

    def nodes(self, key: Place) -> list[Any]:
        """Each step's array, or unread HDF5 dataset or group, at `key`."""
        if self.stage:
            self.stage.require_read(key)
        if Place(key).slot in FRAMES:
            frame = getattr(self, Place(key).slot)
            return list(find([{Place(key).slot: frame}], key))
        return list(find(self.parts, key))

    def __contains__(self, key: Place) -> bool:
        return bool(self.nodes(key))

    def node(self, key: Place) -> Any:
        if nodes := self.nodes(key):
            return nodes[-1]
        raise KeyError(f"none of these steps holds {key}")

    def __getitem__(self, key: Place) -> Any:
        return loaded(self.node(key))

    def get(self, key: Place, default: Any = None) -> Any:
        nodes = self.nodes(key)
        return loaded(nodes[-1]) if nodes else default

    def matrix(self, key: Place) -> Any:
        """A dense or sparse matrix, of which slices of rows can be read."""
        node = self.node(key)
        return sparse_dataset(node) if isinstance(node, h5py.Group) else node

    def entries(self, key: Place) -> int:
        """How many values a sparse matrix stores."""
        node = self.node(key)
        return len(node["data"]) if isinstance(node, h5py.Group) else node.nnz

    def slot(self, name: str) -> list[Any]:
        return [loaded(node) for node in find(self.parts, name)]

    def frame(self, slot: str) -> pd.DataFrame:
        table, *additions = sorted(self.slot(slot), key=lambda part: isinstance(part, dict))
        for columns in additions:
            table = table.assign(**dict(sorted(columns.items())))  # in a file's order
        return table

    @cached_property
    def obs(self) -> pd.DataFrame:
        return self.frame("obs")

    @cached_property
    def var(self) -> pd.DataFrame:
        return self.frame("var")

    @cached_property
    def uns(self) -> dict[str, Any]:
        return merged(*self.slot("uns"))

    def layer(
        self, key: Place, genes: np.ndarray | None = None, cells: np.ndarray | None = None
    ) -> np.ndarray:
        """A dense copy of part of a layer. By default: the velocity genes, in every cell.

        `genes` is a mask or indices; `cells` are sorted indices.
        """
        genes = np.arange(len(self.var))[self[Key.VELOCITY_GENES] if genes is None else genes]
        stored = self.matrix(key)
        cells = np.arange(stored.shape[0]) if cells is None else cells
        result = np.empty((len(cells), len(genes)), np.float32)
        for rows in blocks(stored.shape[0], TILE_CELLS):
            first, last = np.searchsorted(cells, [rows.start, rows.stop])
            if first < last:
                block = stored[rows][cells[first:last] - rows.start]
                result[first:last] = (
                    block[:, genes].toarray() if sparse.issparse(block) else block.take(genes, 1)
                )
        return result

    def means(self, key: Place, averages: Any) -> np.ndarray:
        """The sparse (m, n) `averages` times a layer, which is read a block at a time."""
        stored, averages = self.matrix(key), averages.tocsc().astype(np.float32)
        total = np.zeros((averages.shape[0], stored.shape[1]))
        for rows in blocks(stored.shape[0], TILE_CELLS):
            block = stored[rows]
            total += averages[:, rows] @ (block.toarray() if sparse.issparse(block) else block)
        return total

    def neighbour_space(self) -> np.ndarray:
        """The coordinates in which neighbours were found."""
        return self[Place("obsm") / self[Key.NEIGHBOUR_SEARCH]["params"]["use_rep"]]

    def annotations(self) -> AnnData:
        """Everything but the matrices of cells by genes and of cells by cells."""
        obsm, varm = merged(*self.slot("obsm")), merged(*self.slot("varm"))
        return AnnData(obs=self.obs, var=self.var, uns=self.uns, obsm=obsm, varm=varm)


def as_tree(part: Path | AnnData | Mapping[str, Any]) -> Any:
    if isinstance(part, AnnData):
        return {slot: getattr(part, slot) for slot in (*FRAMES, "uns", *MATRIX_SLOTS)}
    return open_hdf5(part) if isinstance(part, Path) else part


def find(parts: list[Any], key: str) -> Iterator[Any]:
    for part in parts:
        with suppress(KeyError):
            yield reduce(getitem, key.split("/"), part)


def loaded(node: Any) -> Any:
    return read_elem(node) if isinstance(node, h5py.Group | h5py.Dataset) else node
