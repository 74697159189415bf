"""Testing each cluster's flow against counts redrawn with every gene at steady state."""

import logging
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans

from flowmap_core.keys import cell_groups, diagnostic
from flowmap_core.maths.arrays import averager, even_sample, in_threads, ratio, unit
from flowmap_core.maths.field import Pooling, calibrate
from flowmap_core.maths.lag import lag_shares
from flowmap_core.maths.projection import normal_equations
from flowmap_core.maths.resample import normalise, steady_state_draws
from flowmap_core.neighbours import nearest
from flowmap_core.steps.spline import read_spline
from flowmap_core.store import Steps, StepWriter
from flowmap_core.velocity.steady_state import Neighbourhoods

REDRAWS = 8
LEAST_STATISTIC, LEAST_EFFECT = 2.5, 0.02
LEAST_LAG = 0.2  # of the strongest flow's
PATCH_CELLS = 20
MOST_GENES = 800
VALUES = 1_000_000  # cells times genes, shared evenly among the groups
CELLS_PER_GROUP = (80, 1000)
SMOOTHED_SHARE = 4  # a cell is averaged with at most a quarter of its group
FEWEST_TO_FIT = 20
PARTS, FEWEST_IN_PART = 5, 50  # a cluster of all the cells is tested in this many parts

logger = logging.getLogger(__name__)


def weigh_evidence(
    data: Steps, step: StepWriter, settings: Mapping[str, Any], threads: int
) -> None:
    group, table = cell_groups(data.obs)
    mode = data.uns["velocity_params"]["mode"]
    obstacle = why_untestable(data)
    effect = statistic = lag = np.full(len(table), np.nan)
    if not obstacle:
        finer = split_coarse(data.obs["clusters"], data["obsm/X_umap"], settings["seed"])
        part, parts = cell_groups(data.obs.assign(clusters=finer))
        results = compare_with_redraws(data, part, parts, settings["seed"], threads)
        effect, statistic, lag = (averager(group, len(table)) @ values[part] for values in results)
    above_noise = (statistic >= LEAST_STATISTIC) & (effect >= LEAST_EFFECT)
    borrowed = above_noise & (lag < LEAST_LAG * lag.max(where=above_noise, initial=0))
    note = obstacle or ("tested with the stochastic model" if mode == "dynamical" else "")
    table = table.assign(
        tested=not obstacle,
        supported=above_noise & ~borrowed,
        effect_size=effect,
        statistic=statistic,
        note=np.where(borrowed, "faster flow elsewhere could account for it", note),
        lag=lag,
    )
    logger.info("Flow is supported in %d of %d groups", table["supported"].sum(), len(table))
    step.tables["cluster_evidence"] = table
    limits = {
        "least_statistic": LEAST_STATISTIC,
        "least_effect": LEAST_EFFECT,
        "least_lag": LEAST_LAG,
    }
    step.results["evidence"] = {"redraws": REDRAWS, **limits}
    step.obs[diagnostic("supported")] = table["supported"].to_numpy()[group]


def why_untestable(data: Steps) -> str:
    if data.uns["velocity_params"]["mode"] == "imported":
        return "the velocities were imported, so there is no model to refit to redrawn counts"
    if any(record["normalised"] for record in data.uns["flowmap"]["inputs"].values()):
        return "the input layers were already normalised, so there are no counts to redraw"
    return ""


def split_coarse(clusters: pd.Series, Z: np.ndarray, seed: int) -> pd.Categorical:
    """The clusters, with each that spans much of the cohort cut into parts.

    Over a whole lineage or cycle, genes rise and fall again, and the mean flow would cancel.
    """
    codes = clusters.cat.codes.to_numpy(int)
    sizes = np.bincount(codes)
    counts = np.minimum(np.round(PARTS * sizes / len(codes)), sizes // FEWEST_IN_PART)
    return pd.Categorical(subdivide(Z, codes, counts.astype(int), seed))


def subdivide(Z: np.ndarray, group: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Each cell's part, numbered from 0, when group k is cut into ``counts[k]`` compact parts."""
    part = group * counts.max(initial=1)
    for number in np.flatnonzero(counts > 1):
        members = group == number
        part[members] += KMeans(counts[number], n_init=1, random_state=seed).fit_predict(Z[members])
    return np.unique(part, return_inverse=True)[1]


def compare_with_redraws(
    data: Steps, group: np.ndarray, table: pd.DataFrame, seed: int, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's effect size, statistic and lag.

    The real counts of some cells, and each redraw of them, go through the same normalisation,
    moments, velocity model and field estimate. The effect is the real mean flow less the
    redraws', along the flow that is shown, as a share of the unspliced level. The statistic is
    the same difference in standard deviations of the redraws. The lag is the flow that is left
    when the ratios are fitted together with it.
    """
    spline = read_spline(data)
    best = np.sort(np.argsort(-spline.r2)[:MOST_GENES])
    genes = np.flatnonzero(data.var["velocity_genes"])[best]
    spline = spline.of_genes(best)
    cells = even_sample(group, group_cap(np.bincount(group), VALUES // len(genes)), seed)
    obs, Z, group = data.obs.iloc[cells], data["obsm/X_umap"][cells], group[cells]
    means = averager(group, len(table))

    Ms, Mu, shown = (data.layer(name, genes, cells) for name in ("Ms", "Mu", "velocity"))
    spliced, unspliced = (
        data.layer(name, genes, cells) * obs[[diagnostic(f"{name}_size")]].to_numpy()
        for name in ("spliced", "unspliced")
    )
    calibration = calibrate(Ms, Mu - data.var["velocity_gamma"].to_numpy()[genes] * Ms)
    scale = np.sqrt(calibration.weights)
    to_genes = spline.coefficients * scale

    count = data.uns["neighbors"]["params"]["n_neighbors"] - 1
    graph = graph_within(data.neighbour_space()[cells], group, count)
    pooling, gradient = Pooling(Z, graph), spline.basis_gradient(Z)
    settings = data.uns["flowmap"]["parameters"]["velocity"]
    mode = "deterministic" if settings["mode"] == "deterministic" else "stochastic"
    fits = [
        (own[group], used[group], Neighbourhoods(graph[used[group]][:, used[group]]))
        for own, used in fitting_sets(table)
    ]

    def changes(V: np.ndarray, rates: np.ndarray = calibration.rates) -> np.ndarray:
        """Each cell's J u, in the spline's basis."""
        metric, pulls = normal_equations(spline, Z, V, calibration.weights, rates[None])
        U = pooling.solve(pooling(metric), pooling(pulls[:, 0]))
        return np.einsum("nd,ndm->nm", U, gradient)

    def refit(counts: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        (s, u), V = map(normalise, counts), np.empty_like(Ms)
        for own, used, neighbourhoods in fits:
            fit = neighbourhoods.fit(s[used], u[used], mode=mode, min_r2=settings["min_r2"])
            V[own] = fit.velocity[own[used]]
        return means @ changes(V) @ to_genes

    batches = pd.factorize(obs["batch"])[0] if "batch" in obs else np.zeros(len(obs), int)
    draws = steady_state_draws(spliced, unspliced, Ms, Mu, batches, np.random.default_rng(seed))
    counts = chain([(spliced, unspliced)], islice(draws, REDRAWS))
    real, *redrawn = in_threads(refit, counts, threads)

    drawn = changes(shown, calibrate(Ms, shown).rates)
    direction = unit(means @ drawn @ to_genes)
    excess = np.vecdot(real - np.mean(redrawn, axis=0), direction)
    spread = np.sqrt(np.var(redrawn, axis=0, ddof=1).sum(1) * (1 + 1 / REDRAWS))
    s, u = (normalise(layer) * scale for layer in (spliced, unspliced))
    level = np.linalg.norm(means @ u * calibration.rates, axis=1)

    patch = subdivide(Z, group, np.bincount(group) // PATCH_CELLS, seed)
    patches = averager(patch, patch.max() + 1)
    slope = unit(patches @ drawn @ to_genes)
    lags = lag_shares(patches @ s, patches @ u, slope, np.bincount(patch), calibration.rates)
    return ratio(excess, level), ratio(excess, spread), means @ lags[patch]


def graph_within(points: np.ndarray, group: np.ndarray, count: int) -> sparse.csr_matrix:
    """Neighbours inside each group, so that a still cluster cannot borrow its neighbour's flow."""
    starts, ends = [np.arange(len(points))], [np.arange(len(points))]
    for members in (np.flatnonzero(group == number) for number in np.unique(group)):
        if size := min(count, len(members) // SMOOTHED_SHARE):
            starts.append(np.repeat(members, size))
            ends.append(members[nearest(points[members], size)[0]].ravel())
    edges = np.concatenate(starts), np.concatenate(ends)
    graph = sparse.csr_matrix((np.ones(len(edges[0])), edges))
    return graph + graph.T


def fitting_sets(table: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each condition, masks of its own groups and of the groups that its ratios come from.

    Flow in one condition bends ratios that are shared, and makes still cells of another seem to
    move backwards. So a condition uses its own cells, and borrows only the clusters that it
    nearly lacks, as each day of a time course does.
    """
    largest = table.index == table.groupby("cluster")["cells"].transform("idxmax")
    for name in table["condition"].unique():
        own = (table["condition"] == name).to_numpy()
        covered = table["cluster"][own & (table["cells"] >= FEWEST_TO_FIT)]
        yield own, own | (largest & ~table["cluster"].isin(covered).to_numpy())


def group_cap(sizes: np.ndarray, total: int) -> int:
    """How many cells to take from each group, so that about `total` are taken in all."""
    caps = np.arange(CELLS_PER_GROUP[0], CELLS_PER_GROUP[1] + 1)
    return caps[max((np.minimum(sizes, caps[:, None]).sum(1) <= total).sum() - 1, 0)]
