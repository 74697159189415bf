"""Scoring arrows against known transitions and, for simulated cells, against true time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from flowmap_core.maths.arrays import unit
from flowmap_core.maths.spline import fit_spline
from flowmap_core.simulate import FORK


def boundary_scores(
    Z: np.ndarray,
    U: np.ndarray,
    near: np.ndarray,
    labels: np.ndarray,
    pairs: Sequence[Sequence[str]],
) -> dict[str, float]:
    """For each true transition, the mean cosine of the source's arrows with steps to the target."""
    cosines = np.vecdot(unit(Z[near] - Z[:, None]), unit(U)[:, None])
    scores = {}
    for source, target in pairs:
        steps = pd.DataFrame(np.where(labels[near] == target, cosines, np.nan)[labels == source])
        scores[f"{source} > {target}"] = steps.mean(axis=1).mean()
    return scores


def true_arrows(Z: np.ndarray, obs: pd.DataFrame, *, periodic: bool) -> np.ndarray:
    """dz/dt of a smooth curve through each lineage's positions in true time."""
    time, lineage = obs["true_time"].to_numpy(), obs["lineage"].to_numpy()
    laps = [-1, 0, 1] if periodic else [0]
    arrows = np.empty(Z.shape)
    for number in np.unique(lineage):
        used = (lineage == number) | (time < FORK)
        times = np.concatenate([time[used] + lap for lap in laps])
        curve = fit_spline(times, np.tile(Z[used], (len(laps), 1)), control_points=12 * len(laps))
        arrows[lineage == number] = curve.jacobian(time[lineage == number])[:, :, 0]
    return arrows


def truth_scores(U: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    speeds = (np.linalg.norm(arrows, axis=1) for arrows in (U, truth))
    speed = spearmanr(*speeds).statistic if np.ptp(U, axis=0).any() else np.nan
    return {"direction error": 1 - np.vecdot(unit(U), unit(truth)).mean(), "speed": speed}


def coverage(U: np.ndarray, truth: np.ndarray, uncertainty: np.ndarray) -> dict[str, float]:
    """The share of cells whose angle to the truth is within one, and two, stated errors."""
    angles = np.degrees(np.arccos(np.vecdot(unit(U), unit(truth)).clip(-1, 1)))
    return {f"within {n}": (angles < n * uncertainty).mean() for n in (1, 2)}
