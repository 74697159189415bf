"""Matrices of cells by genes, read and smoothed in pieces so that memory stays bounded."""

from collections.abc import Callable
from functools import cached_property, partial
from math import ceil
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from flowmap_core.maths.arrays import blocks, in_threads
from flowmap_core.maths.graph import neighbourhoods, smoother

# Dense layers are written in blocks of genes and read in blocks of cells; these tiles suit both.
TILE_CELLS, TILE_GENES = 4096, 128
HELD_VALUES, FEWEST_HELD_TILES = 2**27, 2
CACHED_CELLS = 512
FEWEST_COMPILED = 5 * 10**8  # additions; fewer are not worth the time that compiling takes

Reader = Callable[[slice, np.ndarray], np.ndarray]


def even(length: int, most: int) -> int:
    """The size of the fewest equal parts of `length` that are no larger than `most`.

    >>> even(2000, 128)
    125
    """
    return ceil(length / ceil(length / most))


def gene_blocks(cells: int, genes: int, at_once: int = 1) -> list[slice]:
    """Equal blocks of whole tiles, so small that `at_once` can be held as dense matrices.

    >>> [len(gene_blocks(cells, 2000)) for cells in (20_000, 100_000, 1_000_000)]
    [1, 2, 8]
    """
    if not genes:
        return []
    tile = even(genes, TILE_GENES)
    tiles = max(HELD_VALUES // max(cells * tile, 1), FEWEST_HELD_TILES)
    tiles = max(tiles // at_once, 1)
    return blocks(genes, tile * even(ceil(genes / tile), tiles))


class StoredRows:
    """A sparse matrix in a file, where its counts and indices may be in narrower types."""

    def __init__(self, group: h5py.Group, *, held: bool = False) -> None:
        self.data, self.indices = group["data"], group["indices"]
        if held:
            self.data, self.indices = self.data[:], self.indices[:]
        self.indptr, self.shape = group["indptr"][:], tuple(map(int, group.attrs["shape"]))

    def __getitem__(self, rows: slice) -> sparse.csr_matrix:
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : stop + 1]
        span = slice(indptr[0], indptr[-1])
        data = self.data[span].astype(np.promote_types(self.data.dtype, np.float32), copy=False)
        parts = data, self.indices[span].astype(np.int32, copy=False), indptr - indptr[0]
        return sparse.csr_matrix(parts, (stop - start, self.shape[1]))


def reader(matrix: Any) -> Reader:
    """The function that gives the dense values of some rows and genes of any kind of matrix."""

    def read(rows: slice, genes: np.ndarray) -> np.ndarray:
        block = matrix[rows]
        if sparse.issparse(block):
            if len(genes) < block.shape[1] / 10:
                return block[:, genes].toarray()
            block = block.toarray()
        is_run = len(genes) and (np.diff(genes) == 1).all()
        return block[:, genes[0] : genes[-1] + 1] if is_run else block.take(genes, 1)

    return read


def gathered(
    read: Reader, genes: np.ndarray, cells: np.ndarray, step: int, threads: int
) -> np.ndarray:
    """The values of the sorted `cells`, read `step` rows at a time."""
    result = np.empty((len(cells), len(genes)), np.float32)

    def fill(rows: slice) -> None:
        first, last = np.searchsorted(cells, [rows.start, rows.stop])
        if first < last:
            block = read(rows, genes)
            whole = last - first == len(block)
            result[first:last] = block if whole else block[cells[first:last] - rows.start]

    list(in_threads(fill, blocks(cells.max(initial=-1) + 1, step), threads))
    return result


class Smoothing:
    """Averages over the neighbours of all cells, or of some.

    Attributes
    ----------
    around
        The cells that take part in those averages.
    average
        The sparse matrix that makes them, with a column for each of `around`.
    """

    def __init__(self, graph: sparse.csr_matrix, cells: np.ndarray | None = None) -> None:
        self.average, self.around = smoother(graph), np.arange(graph.shape[0])
        self.is_whole = cells is None or len(cells) == len(self.around)
        if not self.is_whole:
            some = self.average[cells]
            self.around = np.flatnonzero(some.getnnz(axis=0))
            self.average = some[:, self.around]

    @cached_property
    def pieces(self) -> list[np.ndarray]:
        """Blocks of the rows of `average`."""
        if self.is_whole:
            return neighbourhoods(self.average)
        return [np.arange(rows.start, rows.stop) for rows in blocks(self.average.shape[0])]

    def of(self, read: Reader, genes: np.ndarray, threads: int) -> np.ndarray:
        result = np.empty((self.average.shape[0], len(genes)), np.float32)
        if is_large := self.average.nnz * len(genes) >= FEWEST_COMPILED:
            from flowmap_pipeline.store.compiled import average_rows

            pattern = self.average.indptr.astype(np.int64), np.asarray(self.average.indices, "i4")

        def smooth(held: slice, values: np.ndarray, cells: np.ndarray) -> None:
            if is_large:
                average_rows(cells, *pattern, values, result, held.start)
            else:
                result[cells, held] = self.average[cells] @ values

        for held in gene_blocks(len(self.around), len(genes)):
            values = gathered(read, genes[held], self.around, CACHED_CELLS, threads)
            list(in_threads(partial(smooth, held, values), self.pieces, threads))
            del values
        return result
