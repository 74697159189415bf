"""Each estimator's fit to a block of genes: (n, p) layers and (p,) columns, by their keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmap_core.result import Key
from flowmap_pipeline.stages.estimate_velocity.steady_state import Neighbourhoods

Fit = dict[Key, np.ndarray]


@dataclass(frozen=True)
class GeneBlock:
    """Normalised counts, with the cells in the order of `neighbourhoods`.

    `given` are the user's own velocities of these genes, if there are any.
    """

    spliced: Any
    unspliced: Any
    neighbourhoods: Neighbourhoods
    min_r2: float
    given: Any = None


def deterministic(block: GeneBlock) -> Fit:
    return steady_state(block, stochastic=False)


def stochastic(block: GeneBlock) -> Fit:
    return steady_state(block, stochastic=True)


def dynamical(block: GeneBlock) -> Fit:
    """The genes that scVelo's dynamical model starts from, and the stochastic model's ratios."""
    fit = steady_state(block, stochastic=True, adjusted=True)
    del fit[Key.VELOCITY]
    return fit


def imported(block: GeneBlock) -> Fit:
    return {
        Key.MS: block.neighbourhoods.moments(block.spliced),
        Key.MU: block.neighbourhoods.moments(block.unspliced),
        Key.VELOCITY_GENES: np.isfinite(block.given).all(0) & block.given.any(0),
    }


def steady_state(block: GeneBlock, **model: bool) -> Fit:
    fit = block.neighbourhoods.fit(block.spliced, block.unspliced, block.min_r2, **model)
    return {
        Key.MS: fit.Ms,
        Key.MU: fit.Mu,
        Key.VELOCITY: fit.velocity,
        Key.RATIO: fit.gamma,
        Key.EXTREME_RATIO: fit.qreg_ratio,
        Key.STEADY_R2: fit.r2,
        Key.VELOCITY_GENES: fit.selected,
        Key.DEGENERATE: fit.degenerate,
    }
