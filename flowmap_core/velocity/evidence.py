"""Testing each cluster's flow against counts redrawn with every gene at steady state."""

import logging
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.keys import cell_groups, conditions, diagnostic
from flowmap_core.maths.arrays import averager, capped_sample, in_threads, ratio, unit
from flowmap_core.maths.field import Pooling, calibrate
from flowmap_core.maths.graph import connectivities
from flowmap_core.maths.projection import normal_equations
from flowmap_core.maths.resample import normalise, steady_state_draws
from flowmap_core.neighbours import nearest_within
from flowmap_core.steps.spline import read_spline
from flowmap_core.store import Steps, StepWriter
from flowmap_core.velocity.steady_state import Neighbourhoods

REDRAWS = 8
LEAST_STATISTIC, LEAST_EFFECT = 2.5, 0.02
MOST_GENES = 800
VALUES = 1_000_000  # cells times genes, shared evenly among the groups
CELLS_PER_GROUP = (80, 1000)

logger = logging.getLogger(__name__)


def weigh_evidence(
    data: Steps, step: StepWriter, settings: Mapping[str, Any], threads: int
) -> None:
    group, table = cell_groups(data.obs)
    mode = data.uns["velocity_params"]["mode"]
    obstacle = why_untestable(data)
    effect = statistic = np.full(len(table), np.nan)
    if not obstacle:
        effect, statistic = compare_with_redraws(data, group, settings["seed"], threads)
    table = table.assign(
        tested=not obstacle,
        supported=(statistic >= LEAST_STATISTIC) & (effect >= LEAST_EFFECT),
        effect_size=effect,
        statistic=statistic,
        note=obstacle or ("tested with the stochastic model" if mode == "dynamical" else ""),
    )
    logger.info("Flow is supported in %d of %d groups", table["supported"].sum(), len(table))
    step.tables["cluster_evidence"] = table
    step.obs[diagnostic("supported")] = table["supported"].to_numpy()[group]


def why_untestable(data: Steps) -> str:
    if data.uns["velocity_params"]["mode"] == "imported":
        return "the velocities were imported, so there is no model to refit to redrawn counts"
    if any(record["normalised"] for record in data.uns["flowmap"]["inputs"].values()):
        return "the input layers were already normalised, so there are no counts to redraw"
    return ""


def compare_with_redraws(
    data: Steps, group: np.ndarray, seed: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's effect size and statistic.

    The real counts of some cells, and each redraw of them, go through the same normalisation,
    moments, velocity model and field estimate. The effect is the real mean flow less the
    redraws', along the real flow, as a share of the unspliced level. The statistic is the same
    difference in standard deviations of the redraws.
    """
    spline = read_spline(data)
    best = np.sort(np.argsort(-spline.r2)[:MOST_GENES])
    genes = np.flatnonzero(data.var["velocity_genes"])[best]
    spline = spline.of_genes(best)
    cells = even_sample(group, VALUES // len(genes), seed)
    obs, Z = data.obs.iloc[cells], data["obsm/X_umap"][cells]
    means = averager(group[cells], group.max() + 1)

    spliced, unspliced = (
        data.layer(name, genes, cells) * obs[[diagnostic(f"{name}_size")]].to_numpy()
        for name in ("spliced", "unspliced")
    )
    Ms, Mu = (data.layer(name, genes, cells) for name in ("Ms", "Mu"))
    calibration = calibrate(Ms, Mu - data.var["velocity_gamma"].to_numpy()[genes] * Ms)
    scale = np.sqrt(calibration.weights)

    search = data.uns["neighbors"]["params"]
    points = data[f"obsm/{search['use_rep']}"][cells]
    graph = connectivities(
        *nearest_within(points, conditions(obs).codes, search["n_neighbors"] - 1)
    )
    neighbourhoods, pooling = Neighbourhoods(graph), Pooling(Z, graph)
    gradient = spline.basis_gradient(Z)
    mode = (
        "deterministic" if data.uns["velocity_params"]["mode"] == "deterministic" else "stochastic"
    )
    min_r2 = data.uns["flowmap"]["parameters"]["velocity"]["min_r2"]

    def mean_flow(counts: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """(groups, genes) mean of J u, in standard deviations of each gene."""
        V = neighbourhoods.fit(*map(normalise, counts), mode=mode, min_r2=min_r2).velocity
        metric, pulls = normal_equations(spline, Z, V, calibration.weights, calibration.rates[None])
        U = pooling.solve(pooling(metric), pooling(pulls[:, 0]))
        return means @ np.einsum("nd,ndm->nm", U, gradient) @ spline.coefficients * scale

    batches = pd.factorize(obs["batch"])[0] if "batch" in obs else np.zeros(len(obs), int)
    draws = steady_state_draws(spliced, unspliced, Ms, Mu, batches, np.random.default_rng(seed))
    real = mean_flow((spliced, unspliced))
    redrawn = np.array(list(in_threads(mean_flow, islice(draws, REDRAWS), threads)))

    excess = np.vecdot(real - redrawn.mean(0), unit(real))
    spread = np.sqrt(redrawn.var(0, ddof=1).sum(1) * (1 + 1 / REDRAWS))
    level = np.linalg.norm(means @ normalise(unspliced) * calibration.rates * scale, axis=1)
    return ratio(excess, level), ratio(excess, spread)


def even_sample(group: np.ndarray, total: int, seed: int) -> np.ndarray:
    """About `total` cells, with as many from a rare group as from a common one."""
    sizes = np.bincount(group)
    caps = np.arange(CELLS_PER_GROUP[0], CELLS_PER_GROUP[1] + 1)
    cap = caps[max((np.minimum(sizes, caps[:, None]).sum(1) <= total).sum() - 1, 0)]
    members = (np.flatnonzero(group == number) for number in range(len(sizes)))
    return np.sort(np.concatenate([m[capped_sample(len(m), cap, seed)] for m in members]))
