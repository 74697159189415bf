"""Streaming a cohort's counts: sizing the cells, surveying the genes, writing the layers."""

from collections.abc import Callable, Iterator, Sequence
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_core.maths import pca
from flowmap_core.maths.arrays import capped_sample, in_threads, ratio
from flowmap_core.result import Key
from flowmap_pipeline.stages.preprocess.samples import LAYERS, SampleCounts
from flowmap_pipeline.stages.preprocess.selection import shared_counts
from flowmap_pipeline.store.writing import Step

SURVEY_CELLS = 25_000  # variable genes and principal axes are chosen on this many at most


def size_factors(samples: Sequence[SampleCounts], cells: pd.DataFrame, kept: np.ndarray) -> None:
    """Add each layer's divisor to `cells`: a cell's total over the median total, as in scVelo.

    A sample that came normalised is only brought to the cohort's scale.
    """
    normalised = cells["sample"].isin([s.name for s in samples if s.record["normalised"]])
    for layer in LAYERS:
        totals = cells[f"{layer.entry}_counts"]
        sizes = totals.mask(normalised, totals.groupby(cells["sample"]).transform("median"))
        cells[f"{layer.entry}_size"] = sizes / sizes[kept].median()


def logged(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Several times as fast as SciPy's log1p, and within 1e-7 of it. The indices are shared."""
    return sparse.csr_matrix((np.log(counts.data + 1), counts.indices, counts.indptr), counts.shape)


class Block:
    """Some cells of one sample. `span` is their place among all the cohort's imported cells."""

    def __init__(self, sample: SampleCounts, rows: slice, start: int) -> None:
        self.sample, self.rows = sample, rows
        self.span = slice(start + rows.start, start + rows.stop)

    def read(self, layer: Key, cells: np.ndarray, genes: Any = slice(None)) -> sparse.csr_matrix:
        """Counts of the masked `cells` and of `genes`, both numbered as in the cohort."""
        counts, columns = self.sample.read(layer, self.rows), self.sample.columns[genes]
        if not cells[self.span].all():
            counts = counts[cells[self.span]]
        if not np.array_equal(columns, np.arange(counts.shape[1])):
            counts = counts[:, columns]
        counts.sort_indices()
        return counts


class CohortCounts:
    def __init__(self, samples: Sequence[SampleCounts], cells: pd.DataFrame, threads: int) -> None:
        starts = np.cumsum([0, *(len(sample.obs) for sample in samples)])
        self.blocks = [
            Block(sample, rows, start)
            for sample, start in zip(samples, starts, strict=False)
            for rows in sample.blocks()
        ]
        self.genes = len(samples[0].columns)
        self.scales = {name: ratio(1, cells[f"{name.entry}_size"].to_numpy()) for name in LAYERS}
        stores = {sample.store for sample in samples}
        entries = max(sum(store.entries(name) for store in stores) for name in LAYERS)
        self.index_type = np.int32 if entries < 2**31 else np.int64
        self.threads = threads

    def each(self, function: Callable[[Block], Any]) -> Iterator[Any]:
        return in_threads(function, self.blocks, self.threads)

    def normalised(
        self, block: Block, layer: Key, cells: np.ndarray, genes: Any = slice(None)
    ) -> sparse.csr_matrix:
        counts = block.read(layer, cells, genes)
        scales = self.scales[layer][block.span][cells[block.span]].astype(np.float32)
        counts.data = counts.data * np.repeat(scales, np.diff(counts.indptr))
        return counts

    def shared_counts(self, kept: np.ndarray, enough: float) -> np.ndarray:
        """Each gene's shared counts, up to `enough`."""
        totals, adding = np.zeros(self.genes), Lock()

        def count(block: Block) -> None:
            if len(short := np.flatnonzero(totals < enough)):
                layers = [block.read(layer, kept, short) for layer in LAYERS]
                if block.sample.record["normalised"]:  # each entry stands for at least one count
                    layers = [layer.sign() for layer in layers]
                found = shared_counts(*layers)
                with adding:
                    totals[short] += found

        list(self.each(count))
        return totals.clip(max=enough)

    def survey(self, kept: np.ndarray, seed: int) -> sparse.csr_matrix:
        """Normalised spliced counts of a random sample of the kept cells."""
        chosen = np.zeros_like(kept)
        chosen[np.flatnonzero(kept)[capped_sample(kept.sum(), SURVEY_CELLS, seed)]] = True
        parts = self.each(lambda block: self.normalised(block, Key.SPLICED, chosen))
        return sparse.vstack(list(parts), "csr")

    def write(
        self,
        step: Step,
        kept: np.ndarray,
        genes: np.ndarray,
        axes: np.ndarray,
        mean: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Write both normalised layers, without the cells that have none of `genes`.

        Returns a mask of the cells that were written, and their principal components.
        """
        written = kept.copy()

        def prepare(block: Block) -> tuple[list[sparse.csr_matrix], np.ndarray]:
            spliced = self.normalised(block, Key.SPLICED, kept, genes)
            filled = np.diff(spliced.indptr) > 0
            written[block.span][kept[block.span]] = filled
            spliced = spliced if filled.all() else spliced[filled]
            unspliced = self.normalised(block, Key.UNSPLICED, written, genes)
            return [spliced, unspliced], pca.transform(logged(spliced), axes, mean)

        appends = [step.sparse_layer(name, len(genes), self.index_type) for name in LAYERS]
        components = []
        for layers, coordinates in self.each(prepare):
            for append, layer in zip(appends, layers, strict=True):
                append(layer)
            components.append(coordinates)
        return written, np.concatenate(components)

    def write_velocity(self, step: Step, cells: np.ndarray, genes: np.ndarray) -> None:
        """Copy the user's own velocities for these cells and genes."""
        layer, start = step.dense_layer(Key.VELOCITY, (cells.sum(), len(genes))), 0
        for block in self.blocks:
            values = block.sample.read(Key.VELOCITY, block.rows)[cells[block.span]]
            layer[start : start + len(values)] = values[:, block.sample.columns[genes]]
            start += len(values)
