"""Each cell's scores for the S and G2/M phases, from all its genes and not only the chosen ones."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_core.result import Key
from flowmap_pipeline.inputs.gene_lists import cell_cycle_genes
from flowmap_pipeline.stages.preprocess.counts import Block, CohortCounts, logged

FEWEST_MARKERS, LEVELS = 5, 25  # for each phase; and the bins of expression that controls share


def phase_weights(var: pd.DataFrame, normalised: sparse.csr_matrix) -> np.ndarray | None:
    """(genes, 2) weights that take each phase's mean, less that of genes at the same levels.

    This is Scanpy's score, with every such gene as a control in place of a random few.
    """
    markers = cell_cycle_genes(var)
    if markers.sum(0).min() < FEWEST_MARKERS:
        return None
    means = np.asarray(logged(normalised).mean(0)).ravel()
    markers = markers & (means > 0)[:, None]
    level = np.argsort(np.argsort(means, kind="stable")) * LEVELS // len(means)
    weights, control = markers / markers.sum(0).clip(1), ~markers.any(1)
    for number in range(LEVELS):
        alike = level == number
        weights[alike & control] -= weights[alike].sum(0) / max((alike & control).sum(), 1)
    return weights


def phase_columns(
    counts: CohortCounts, cells: np.ndarray, weights: np.ndarray | None
) -> dict[str, Any]:
    """The columns of obs for the masked `cells`. There are none without `weights`."""
    if weights is None:
        return {}

    def score(block: Block) -> np.ndarray:
        return logged(counts.normalised(block, Key.SPLICED, cells)) @ weights

    s, g2m = np.concatenate(list(counts.each(score))).astype(np.float32).T
    phase = np.where(np.maximum(s, g2m) < 0, 0, np.where(s >= g2m, 1, 2))
    return {
        Key.S_SCORE.entry: s,
        Key.G2M_SCORE.entry: g2m,
        Key.PHASE.entry: pd.Categorical.from_codes(phase, ["G1", "S", "G2M"]),
    }
