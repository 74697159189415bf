"""Choosing the genes to analyse."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_core.maths.arrays import blocks, ratio
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.gene_lists import FEWEST_GENES, cell_cycle_genes, find_genes
from flowmap_pipeline.settings.model import Genes

USUAL_GENES, LEVELS = 2000, 20
USUAL_VALUES, MOST_VALUES = 10**9, 4 * 10**9  # in each dense layer, at four bytes a value

logger = logging.getLogger(__name__)


def variable_count(asked: int | None, cells: int) -> int:
    """How many variable genes to keep.

    >>> variable_count(None, 500_000), variable_count(None, 10**6), variable_count(3000, 10**6)
    (2000, 1000, 3000)
    """
    if asked and asked * cells > MOST_VALUES:
        raise InputError(
            f"{cells:,} cells by {asked:,} genes is more than the limit of {MOST_VALUES:,} values. "
            f"Set genes.n_variable to {MOST_VALUES // cells} or less."
        )
    return asked or min(USUAL_GENES, USUAL_VALUES // cells)


def shared_counts(spliced: sparse.csr_matrix, unspliced: sparse.csr_matrix) -> np.ndarray:
    """Each gene's counts in the cells that have it both spliced and unspliced, as in scVelo."""
    both = spliced.multiply(unspliced != 0) + unspliced.multiply(spliced != 0)
    return np.asarray(both.sum(0, dtype=np.float64)).ravel()


def judge_genes(
    var: pd.DataFrame,
    shared: np.ndarray,
    normalised: sparse.csr_matrix,
    settings: Genes,
    count: int,
    samples: Sequence[str],
) -> np.ndarray:
    """The reason to drop each gene, or "" to keep it.

    `normalised` holds size-normalised spliced counts of some cells, to rank genes by.
    """
    reasons = np.full(len(var), "", dtype=object)
    reasons[shared < settings.min_shared_counts] = "too few shared counts"
    reasons[find_genes(var, settings.exclude, "genes.exclude")] = "in genes.exclude"
    if settings.exclude_cell_cycle:
        cycling = cell_cycle_genes(var).any(1)
        reasons[cycling] = "a cell-cycle gene"
        if not cycling.any():
            logger.warning(
                "genes.exclude_cell_cycle left nothing out, because no gene has the human or mouse "
                "symbol of a cell-cycle gene. List those of your species in genes.exclude."
            )
    candidates = np.flatnonzero(reasons == "")
    if len(candidates) < FEWEST_GENES:
        raise InputError(
            f"Only {len(candidates)} genes in {', '.join(samples)} have "
            f"{settings.min_shared_counts} spliced and unspliced counts in the same cells, and "
            f"{FEWEST_GENES} are needed. Check the unspliced counts, or lower "
            "genes.min_shared_counts."
        )
    if len(candidates) > count:
        variable = most_variable(normalised, candidates, count)
        reasons[candidates[~variable]] = "not among the most variable"
    reasons[find_genes(var, settings.keep, "genes.keep")] = ""
    return reasons


def most_variable(normalised: sparse.csr_matrix, genes: np.ndarray, count: int) -> np.ndarray:
    """Which of `genes` have the most dispersion for their level: Scanpy's highly variable genes.

    Importing Scanpy would take longer than all the rest of a small cohort's preprocessing.
    """
    cells, (sums, squares) = normalised.shape[0], np.zeros((2, normalised.shape[1]))
    for part in blocks(normalised.nnz, 2**18):
        columns, values = normalised.indices[part].astype(int), normalised.data[part].astype(float)
        sums += np.bincount(columns, values, len(sums))
        squares += np.bincount(columns, values**2, len(sums))
    mean = sums[genes] / cells
    spread = ratio((squares[genes] - cells * mean**2) / (cells - 1), mean)
    dispersion = np.log(pd.Series(spread).where(spread > 0))
    peers = dispersion.groupby(pd.cut(np.log1p(mean), LEVELS, labels=False))
    excess = (dispersion - peers.transform("mean")) / peers.transform("std")
    excess = excess.mask(dispersion.notna() & (peers.transform("count") == 1), 1)  # has no peers
    return (excess.rank(method="min", ascending=False) <= count).to_numpy()
