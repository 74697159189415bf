"""Reading several steps, or one result, as a single data set."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import sparse_dataset

from flowmap_core.maths.arrays import blocks
from flowmap_core.result import Key, Place
from flowmap_pipeline.nested import merged
from flowmap_pipeline.store.layers import (
    CACHED_CELLS,
    TILE_CELLS,
    Smoothing,
    StoredRows,
    gathered,
    reader,
)
from flowmap_pipeline.store.nodes import find, is_csr, loaded, mostly_loaded, unread
from flowmap_pipeline.store.stage import Stage

MATRIX_SLOTS = ("layers", "obsm", "obsp", "varm", "varp")
FRAMES = ("obs", "var")
SMOOTHED: dict[Place, Place] = {Key.MS: Key.SPLICED, Key.MU: Key.UNSPLICED}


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
        self.unlimited = Steps(*self.parts) if stage else None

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
        if is_csr(node):
            return StoredRows(node)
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
        self,
        key: Place,
        genes: np.ndarray | slice | None = None,
        cells: np.ndarray | None = None,
        *,
        threads: int = 1,
    ) -> np.ndarray:
        """A dense copy of part of a layer. By default: the velocity genes, in every cell.

        `genes` is a mask, a slice or indices; `cells` are sorted indices. Steps store no moments
        and no steady-state velocities, as making them from the counts is nearly as fast as reading.
        """
        genes = self.positions(genes)
        if key == Key.VELOCITY and key not in self:
            return self.layers([key], genes, cells, threads=threads)[0]
        if key not in self:
            some = self.smoothing if cells is None else Smoothing(self.everything[Key.GRAPH], cells)
            return some.of(reader(self.everything.matrix(SMOOTHED[key])), genes, threads)
        stored = self.matrix(key)
        cells = np.arange(stored.shape[0]) if cells is None else cells
        step = TILE_CELLS if isinstance(stored, h5py.Dataset) else CACHED_CELLS
        return gathered(reader(stored), genes, cells, step, threads)

    def layers(
        self,
        keys: Sequence[Place],
        genes: np.ndarray | slice | None = None,
        cells: np.ndarray | None = None,
        *,
        threads: int = 1,
    ) -> list[np.ndarray]:
        """Several of `layer`. Velocities are made from the moments that are read with them."""
        read = partial(
            self.everything.layer, genes=self.positions(genes), cells=cells, threads=threads
        )
        made = Key.VELOCITY in keys and Key.VELOCITY not in self
        needed = {*keys, *SMOOTHED} - {Key.VELOCITY} if made else keys
        found = {key: read(key) for key in needed}
        if made:
            Ms, Mu = found[Key.MS], found[Key.MU]
            V = found[Key.VELOCITY] = np.empty_like(Mu) if Key.MU in keys else Mu
            ratios = self.ratios[self.positions(genes)]
            for rows in blocks(len(V), CACHED_CELLS):
                np.subtract(Mu[rows], ratios * Ms[rows], out=V[rows])
        return [found[key] for key in keys]

    def held_counts(self) -> "Steps":
        """What moments are made from, in memory: HDF5 lets no thread read while another writes."""
        counts = {key.entry: StoredRows(self.node(key), held=True) for key in SMOOTHED.values()}
        return Steps(
            {"var": self.var, "layers": counts, "obsp": {Key.GRAPH.entry: self[Key.GRAPH]}}
        )

    def positions(self, genes: np.ndarray | slice | None) -> np.ndarray:
        return np.arange(len(self.var))[self[Key.VELOCITY_GENES] if genes is None else genes]

    def means(self, key: Place, averages: Any) -> np.ndarray:
        """The sparse (m, n) `averages` times a layer, which is read a block at a time."""
        if key == Key.VELOCITY and key not in self:
            Ms, Mu = (self.everything.means(moment, averages) for moment in SMOOTHED)
            return Mu - self.ratios * Ms
        if key not in self:
            return self.everything.means(SMOOTHED[key], averages @ self.smoothing.average)
        read = reader(self.matrix(key))
        averages, genes = averages.tocsc().astype(np.float32), np.arange(len(self.var))
        total = np.zeros((averages.shape[0], len(genes)))
        for rows in blocks(averages.shape[1], TILE_CELLS):
            total += averages[:, rows] @ read(rows, genes)
        return total

    @property
    def everything(self) -> "Steps":
        """Without the stage's limits: one that declares a layer may use what that is made from."""
        return self.unlimited or self

    @cached_property
    def smoothing(self) -> Smoothing:
        return self.everything.smoothing if self.stage else Smoothing(self[Key.GRAPH])

    @cached_property
    def ratios(self) -> np.ndarray:
        return self.var[Key.RATIO.entry].to_numpy(np.float32)

    def neighbour_space(self) -> np.ndarray:
        """The coordinates in which neighbours were found."""
        return self[Place("obsm") / self[Key.NEIGHBOUR_SEARCH]["params"]["use_rep"]]

    def annotations(self) -> AnnData:
        """Everything but the matrices of cells by genes and of cells by cells."""
        uns = mostly_loaded(merged(*map(unread, find(self.parts, "uns"))), Place("uns"))
        obsm, varm = merged(*self.slot("obsm")), merged(*self.slot("varm"))
        return AnnData(obs=self.obs, var=self.var, uns=uns, obsm=obsm, varm=varm)


def as_tree(part: Path | AnnData | Mapping[str, Any]) -> Any:
    if isinstance(part, AnnData):
        return {slot: getattr(part, slot) for slot in (*FRAMES, "uns", *MATRIX_SLOTS)}
    return open_hdf5(part) if isinstance(part, Path) else part
