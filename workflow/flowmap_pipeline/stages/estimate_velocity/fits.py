"""Each estimator's fit to a block of genes: (p,) columns and any (n, p) layers, by their keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmap_core.result import Key
from flowmap_pipeline.stages.estimate_velocity.steady_state import fit_ratios

Fit = dict[Key, np.ndarray]


@dataclass(frozen=True)
class GeneBlock:
    """Dense normalised counts, and the sparse matrix whose product with them gives moments.

    An estimator that has ratios may get the moments of only some cells. `given` are the user's own
    velocities of these genes, if there are any.
    """

    spliced: np.ndarray
    unspliced: np.ndarray
    average: Any
    min_r2: float
    given: Any = None


def deterministic(block: GeneBlock) -> Fit:
    return steady_state(block, stochastic=False)


def stochastic(block: GeneBlock) -> Fit:
    return steady_state(block, stochastic=True)


def dynamical(block: GeneBlock) -> Fit:
    """The genes that scVelo's dynamical model starts from, and the stochastic model's ratios."""
    return steady_state(block, stochastic=True, adjusted=True)


def imported(block: GeneBlock) -> Fit:
    return {Key.VELOCITY_GENES: np.isfinite(block.given).all(0) & block.given.any(0)}


def steady_state(block: GeneBlock, **model: bool) -> Fit:
    fit = fit_ratios(block.spliced, block.unspliced, block.average, block.min_r2, **model)
    return {
        Key.RATIO: fit.gamma,
        Key.EXTREME_RATIO: fit.qreg_ratio,
        Key.STEADY_R2: fit.r2,
        Key.VELOCITY_GENES: fit.selected,
        Key.DEGENERATE: fit.degenerate,
    }
