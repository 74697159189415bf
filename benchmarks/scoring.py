"""Scoring arrows against known transitions and, for simulated cells, against true time."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from flowmap_core.maths.arrays import unit
from flowmap_core.maths.neighbours import nearest
from flowmap_core.maths.spline import fit_spline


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


def count_transitions(
    lineage: pd.DataFrame, known: Sequence[Sequence[str]], resting: Collection[str]
) -> dict[str, str]:
    """The stated transitions: how many are known, and the others by kind."""
    stated = set(lineage.query("supported")[["source", "target"]].itertuples(False, None))
    true = {(source, target) for source, target in known}
    invented = {pair for pair in stated if pair[0] in resting}
    backward = {pair for pair in stated - invented if pair[::-1] in true}
    other = stated - invented - backward - true
    wrong = {"reversed": backward, "out of resting cells": invented, "other": other}
    possible = {pair for pair in true if pair[0] not in resting}
    return {"known, stated": f"{len(stated & possible)} of {len(possible)}"} | {
        kind: ", ".join(sorted(map(" > ".join, pairs))) or "none" for kind, pairs in wrong.items()
    }


def rising(Z: np.ndarray, U: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Whether each arrow points up the slope of `level` among the nearest fifth of these cells."""
    near = nearest(Z, max(30, len(Z) // 5), Z)[0]
    offsets = Z[near] - Z[near].mean(1, keepdims=True)
    return np.einsum("nk,nkd,nd->n", level[near], offsets, U) > 0


def true_arrows(
    Z: np.ndarray, obs: pd.DataFrame, *, periodic: bool = False, fork: float = 0
) -> np.ndarray:
    """dz/dt of a smooth curve through each lineage in true time. They share cells before `fork`."""
    time, lineage = obs["true_time"].to_numpy(), obs["lineage"].to_numpy()
    laps = [-1, 0, 1] if periodic else [0]
    arrows = np.empty(Z.shape)
    for number in np.unique(lineage):
        used = (lineage == number) | (time < fork)
        times = np.concatenate([time[used] + lap for lap in laps])
        curve = fit_spline(times, np.tile(Z[used], (len(laps), 1)), control_points=12 * len(laps))
        arrows[lineage == number] = curve.jacobian(time[lineage == number])[:, :, 0]
    return arrows


def truth_scores(U: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    speeds = (np.linalg.norm(arrows, axis=1) for arrows in (U, truth))
    speed = spearmanr(*speeds).statistic if np.ptp(U, axis=0).any() else np.nan
    cosines = np.vecdot(unit(U), unit(truth))
    return {"direction error": 1 - cosines.mean(), "backward": (cosines < 0).mean(), "speed": speed}


def coverage(U: np.ndarray, truth: np.ndarray, uncertainty: np.ndarray) -> dict[str, float]:
    """The share of cells whose angle to the truth is within one, and two, stated errors."""
    angles = np.degrees(np.arccos(np.vecdot(unit(U), unit(truth)).clip(-1, 1)))
    return {f"within {n}": (angles < n * uncertainty).mean() for n in (1, 2)}
