"""Each cell's state within its cluster, and the weights that give two conditions the same states.

A state is read from noisy counts. Cells that were matched on it would still differ in their true
states, and would share their noise with the counts that are compared. So the state is read twice,
from two halves of the genes, and each half's counts are weighted by the other half's reading.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from flowmap_core.maths.arrays import blocks, ratio
from flowmap_core.result import Key
from flowmap_pipeline.store.layers import TILE_CELLS
from flowmap_pipeline.store.reading import Steps

HALVES = (slice(0, None, 2), slice(1, None, 2))
MOST_AXES, CURVED_AXES, FEWEST_FOR_AXIS = 4, 2, 40
LEAST_CORRELATION, FIRM_CORRELATION = 0.3, 0.7  # between the two readings along an axis
RIDGE = 0.1  # keeps the weights finite where the conditions lie apart
LEAST_OVERLAP, MOST_IMBALANCE = 0.1, 0.1  # the second in standard deviations


@dataclass(frozen=True)
class States:
    """One cluster's `cells`, and two (n, k) `readings` of each on the cohort's principal axes.

    `axes` (k, a) are the main directions in which the cells of one sample differ. The first `real`
    of them are more than noise.
    """

    cells: np.ndarray
    readings: np.ndarray
    axes: np.ndarray
    real: int


def read_states(data: Steps, levels: np.ndarray) -> list[States]:
    """The states in each cluster, whose mean spliced counts are the rows of `levels`."""
    obs, stored, axes = data.obs, data.matrix(Key.SPLICED), data[Key.PCA_AXES]
    cluster, sample = (obs[name].cat.codes.to_numpy() for name in ("clusters", "sample"))
    readings = np.empty((2, len(obs), axes.shape[1]), np.float32)
    for rows in blocks(len(obs), TILE_CELLS):
        # The tangent of log1p, and not log1p itself, whose mean would move with a cell's depth.
        block = stored[rows].toarray() / (1 + levels[cluster[rows]]).astype(np.float32)
        readings[:, rows] = [block[:, half] @ axes[half] for half in HALVES]
    members = pd.Series(cluster).groupby(cluster).indices.values()
    return [find_axes(cells, readings[:, cells], sample[cells]) for cells in members]


def find_axes(cells: np.ndarray, readings: np.ndarray, sample: np.ndarray) -> States:
    """Differences between samples give no axis, so a change in expression is not a new state."""
    first, second = (within(reading, sample) for reading in readings)
    axes = np.linalg.eigh(first.T @ second + second.T @ first)[1][:, ::-1][:, :MOST_AXES]
    first, second = first @ axes, second @ axes
    agreement = ratio((first * second).sum(0), np.sqrt((first**2).sum(0) * (second**2).sum(0)))
    real = agreement > max(LEAST_CORRELATION, np.sqrt(2 * len(axes) / len(cells)))
    # Chance alone gives the first axis less than this, unless there are hardly any cells.
    real[0] |= agreement[0] > 2 * LEAST_CORRELATION and len(cells) >= FEWEST_FOR_AXIS
    return States(cells, readings, axes[:, np.argsort(~real, kind="stable")], int(real.sum()))


def within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The (n, k) `values` less the mean of their group."""
    return values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy(float)


def match(positions: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, float]:
    """(2, n) weights for each half of the genes, and the overlap of the conditions from 0 to 1.

    `positions` (2, n, a) are the two readings, and `second` marks one condition's cells. These are
    overlap weights (Li, Morgan and Zaslavsky 2018): a cell counts as far as its state is typical
    of the other condition. The overlap is 0 if no weights give both the same states.
    """
    z = ratio(positions - positions.mean(1, keepdims=True), positions.std(1, keepdims=True))
    terms = np.concatenate([z, (z[..., :CURVED_AXES] ** 2 - 1) / 2], 2)
    agreement = ratio((terms[0] * terms[1]).mean(0), terms.std(1).prod(0))
    # In a faint term, one reading may be too poor a guide to balance the other. If that fails,
    # such a term only balances itself.
    for firm in (-np.inf, FIRM_CORRELATION, np.inf):
        aims = np.where(agreement > firm, terms, terms[::-1])
        weights = np.array([balance(*pair, second) for pair in zip(terms[::-1], aims, strict=True)])
        sides = weights[:, None] * (second == [[False], [True]])
        means = ratio(sides @ aims, sides.sum(2, keepdims=True))
        if np.abs(np.diff(means, axis=1)).max(initial=0) < MOST_IMBALANCE:
            return weights, min(float(weights.mean() / 2 / second.var()), 1.0)
    return weights, 0.0


def balance(guide: np.ndarray, aim: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Weights that are logistic in the `guide`, and give both conditions one mean of the `aim`."""
    terms, targets = (np.column_stack([np.ones(len(z)), z]) for z in (guide, aim))
    slopes, ridge = np.zeros(terms.shape[1]), np.full(terms.shape[1], RIDGE)

    def gap(slopes: np.ndarray) -> np.ndarray:
        return targets.T @ (second - special.expit(terms @ slopes)) - ridge * slopes

    for _ in range(50):
        chance, now = special.expit(terms @ slopes), gap(slopes)
        change = (targets.T * (chance * (1 - chance))) @ terms + np.diag(ridge)
        step = np.linalg.lstsq(change, now)[0]
        step /= max(1, np.abs(step).max())
        while (
            np.linalg.norm(gap(slopes + step)) > np.linalg.norm(now) and np.abs(step).max() > 1e-6
        ):
            step /= 2
        slopes += step
        if np.abs(step).max() < 1e-5:
            break
    return np.abs(second - special.expit(terms @ slopes))
