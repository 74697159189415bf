"""A cohort's imported samples, read in blocks of cells and lined up on the same genes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata.io import sparse_dataset
from scipy import sparse

from flowmap_core.errors import InputError
from flowmap_core.maths.arrays import blocks
from flowmap_core.store import Steps

LAYERS = ("spliced", "unspliced")
BLOCK_CELLS = 4096
MOST_CELLS = 2_000_000
LEAST_OVERLAP = 0.5  # of the shortest gene list


class SampleCounts:
    """One ``counts.h5ad``, with its row of the sample sheet. The counts stay on disk."""

    def __init__(self, path: Path, row: Mapping[str, str]) -> None:
        self.store = Steps(path)
        self.row = row
        self.name = row["sample"]
        self.obs: pd.DataFrame = self.store["obs"]
        self.var: pd.DataFrame = self.store["var"]
        self.record: dict[str, Any] = self.store["uns/import"]
        self.columns = np.arange(len(self.var))  # where the cohort's genes are in this sample

    def blocks(self) -> list[slice]:
        return blocks(len(self.obs), BLOCK_CELLS)

    def read(self, layer: str, rows: slice) -> sparse.csr_matrix:
        return sparse_dataset(self.store.node(f"layers/{layer}"))[rows]


def require_size(samples: Sequence[SampleCounts]) -> None:
    if (cells := sum(len(sample.obs) for sample in samples)) > MOST_CELLS:
        largest = max(samples, key=lambda sample: len(sample.obs))
        raise InputError(
            f"The cohort has {cells:,} cells ({len(largest.obs):,} in sample {largest.name}), and "
            f"the limit is {MOST_CELLS:,}. Split it with the sheet's `cohort` column, or subsample."
        )


def share_genes(samples: Sequence[SampleCounts]) -> pd.DataFrame:
    """Point every sample at the genes that all of them have, and return those genes."""
    first = max(samples, key=lambda sample: naming(sample.var))
    positions = np.array([locate(first.var, sample.var) for sample in samples])
    shared = (positions >= 0).all(0)
    if shared.sum() < LEAST_OVERLAP * min(len(sample.var) for sample in samples):
        odd = samples[(positions >= 0).sum(1).argmin()]
        raise InputError(
            f"Samples {first.name} and {odd.name} name different genes: the cohort shares only "
            f"{shared.sum()}. {first.name} has {', '.join(first.var.index[:3])}; {odd.name} has "
            f"{', '.join(odd.var.index[:3])}. Count all samples against one reference, or put "
            "them in separate cohorts."
        )
    for sample, columns in zip(samples, positions, strict=True):
        sample.columns = columns[shared]
    return first.var[shared].copy()


def naming(var: pd.DataFrame) -> int:
    """2 for genes with ids and symbols, 1 for only ids, 0 for only symbols."""
    return (
        1 + bool((var["symbol"].astype(str) != var["gene_id"].astype(str)).any())
        if "gene_id" in var
        else 0
    )


def locate(wanted: pd.DataFrame, var: pd.DataFrame) -> np.ndarray:
    """The position in `var` of each wanted gene, or -1. Ids are trusted before symbols."""
    if wanted.equals(var):
        return np.arange(len(var))
    attempts = []
    for ours, theirs in [("gene_id", "gene_id"), ("symbol", "symbol"), ("gene_id", "symbol")]:
        if ours in wanted and theirs in var:
            names, keys = wanted[ours].astype(str), var[theirs].astype(str)
            positions = pd.Series(np.arange(len(var)), keys)[~keys.duplicated(False).to_numpy()]
            found = positions.reindex(names, fill_value=-1).to_numpy()
            attempts.append(np.where(names.duplicated(False), -1, found))
            if (attempts[-1] >= 0).sum() >= LEAST_OVERLAP * min(len(wanted), len(var)):
                break
    return max(attempts, key=lambda found: (found >= 0).sum())
