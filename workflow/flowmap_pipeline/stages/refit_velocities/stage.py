"""The refit step: the flow in gene space, from the lag in the counts, and the evidence for it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_core.maths import lineage
from flowmap_core.maths.arrays import averager, ratio
from flowmap_core.maths.graph import group_totals, neighbour_matrix
from flowmap_core.maths.groups import cell_groups, conditions
from flowmap_core.maths.lag import fit_lag, paced
from flowmap_core.maths.patches import CUTS, cut_patches, halving
from flowmap_core.maths.profiles import Profiles, profiles
from flowmap_core.result import Key, Table
from flowmap_pipeline.estimators import ESTIMATORS
from flowmap_pipeline.stages.refit_velocities.drivers import name_drivers
from flowmap_pipeline.stages.refit_velocities.evidence import (
    LEAST_ACROSS,
    LEAST_WITHIN,
    Measures,
    weigh_evidence,
)
from flowmap_pipeline.stages.refit_velocities.timing import against_time
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

FEWEST_TO_FIT = 20  # with fewer cells of a cluster, a condition borrows another's

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cut:
    """One division of the cells: each cell's `patch`, and what is known of each patch."""

    patch: np.ndarray
    group: np.ndarray
    cells: np.ndarray
    links: np.ndarray
    profiles: Profiles
    shown: np.ndarray  # the estimator's velocities, each gene on its own scale


def refit_velocities(data: Steps, step: Step, *, refit: bool) -> None:
    group, groups = cell_groups(data.obs)
    steady = ESTIMATORS[data[Key.ESTIMATOR]].steady_state
    drawn = steady and refit
    step[Key.ARROW_SOURCE] = "refitted" if drawn else "rescaled" if steady else "as given"
    graph = (data[Key.GRAPH] != 0).astype(np.float32)
    contact = group_totals(graph, group, group)
    pairs = np.argwhere(np.triu(contact, 1))

    cuts = list(cut_cells(data, group, graph, drawn))
    velocities, sides, results = zip(*(measure(cut, groups, pairs) for cut in cuts), strict=True)
    means = {f.name: np.mean([getattr(r, f.name) for r in results], 0) for f in fields(Measures)}
    measures = Measures(**means)
    borders = pd.DataFrame(pairs, columns=["first", "second"]).assign(
        links=contact[tuple(pairs.T)].astype(int),
        continuity=np.fromiter(continuities(data, cuts, sides, group, pairs), float),
    )
    fewest = data[Key.NEIGHBOUR_SEARCH]["params"]["n_neighbors"]
    evidence, transitions = weigh_evidence(groups, borders, measures, fewest, drawn)
    counts = evidence["supported"].sum(), len(groups), transitions["supported"].sum()
    logger.info("Flow is supported in %d of %d groups, with %d transitions", *counts)
    if "time" in data.obs:
        transitions = against_time(transitions, data.obs)
    step[Table.CLUSTER_EVIDENCE], step[Key.GROUP_FLOWS] = evidence, measures.change
    step[Key.EVIDENCE_LIMITS] = {"least_statistic": LEAST_WITHIN, "least_at_border": LEAST_ACROSS}
    step[Key.SUPPORTED] = evidence["supported"].to_numpy()[group]
    name_drivers(step, data.var, evidence, transitions, measures)
    if drawn:
        starts = np.cumsum([0, *map(len, velocities)])[:-1]
        patches = np.column_stack([cut.patch for cut in cuts]) + starts
        stored = np.zeros((len(data.var), patches.max() + 1), np.float32)
        stored[data[Key.VELOCITY_GENES]] = np.concatenate(velocities).T
        step[Key.PATCHES], step[Key.REFIT] = patches.astype(np.int32), stored


def cut_cells(
    data: Steps, group: np.ndarray, graph: sparse.csr_matrix, drawn: bool
) -> Iterator[Cut]:
    # Not the run's seed: people change that to get another UMAP, and the verdict must stay.
    rng, condition = np.random.default_rng(0), conditions(data.obs).codes
    points, genes = data.neighbour_space(), data[Key.VELOCITY_GENES].to_numpy()
    patches = [cut_patches(points, group, condition, rng) for _ in range(CUTS)]
    sizes = [patch.max() + 1 for patch in patches]
    averages = sparse.vstack(list(map(averager, patches, sizes)))
    halves = [halving(patch, rng) for patch in patches]
    spliced, error = np.split(data.means(Key.SPLICED, sparse.vstack([averages, *halves])), 2)
    unspliced = data.means(Key.UNSPLICED, averages)
    shown = np.zeros_like(spliced) if drawn else data.means(Key.VELOCITY, averages)
    shown = ratio(shown[:, genes], np.sqrt((shown[:, genes] ** 2).mean(0)))
    if condition.any():  # these edges count only where a condition borrows a cluster
        joint = data[Key.JOINT_NEIGHBOURS]
        foreign = neighbour_matrix(joint, condition[joint] != condition[:, None], len(joint))
        graph = graph + foreign + foreign.T
    for patch, end, size in zip(patches, np.cumsum(sizes), sizes, strict=True):
        rows, cells = slice(end - size, end), np.bincount(patch)
        owner = np.empty(size, int)
        owner[patch] = group
        links = group_totals(graph, patch, patch) + np.diag(cells)
        levels = profiles(spliced[rows], unspliced[rows], error[rows], cells, genes)
        yield Cut(patch, owner, cells, links, levels, shown[rows])


def fitting_sets(groups: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each condition, masks of its own groups and of the groups that its fit uses.

    A lag shows only over a stretch of a lineage. So a condition borrows the clusters that it
    nearly lacks, as each day of a time course does, from the condition that has most of each.
    """
    largest = groups.index == groups.groupby("cluster")["cells"].transform("idxmax")
    for name in groups["condition"].unique():
        own = (groups["condition"] == name).to_numpy()
        covered = groups["cluster"][own & (groups["cells"] >= FEWEST_TO_FIT)]
        yield own, own | (largest & ~groups["cluster"].isin(covered).to_numpy())


def measure(
    cut: Cut, groups: pd.DataFrame, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Measures]:
    """Each patch's velocity in counts, its share of each border, and the measures of the flow."""
    levels, scale = cut.profiles, cut.profiles.scale
    velocities, sides = np.empty_like(levels.x), np.zeros((len(pairs), len(levels.x)))
    found = Measures.empty(len(groups), len(pairs), len(scale))
    for own, used in fitting_sets(groups):
        rows, mine = np.flatnonzero(used[cut.group]), own[pairs[:, 0]]
        x, y, cells, group = levels.x[rows], levels.y[rows], cut.cells[rows], cut.group[rows]
        links = cut.links[np.ix_(rows, rows)]
        lag = fit_lag(x, y, levels.noise[rows], cells, links, group)
        flow = lag.smooth.sum(2) @ lag.axes
        share = cells / cells.sum()
        in_counts = paced(x, y, flow, share) * levels.counts[rows]
        velocities[rows[own[group]]] = in_counts[own[group]]

        members = (group == np.flatnonzero(own)[:, None]) * cells
        members = members / members.sum(1, keepdims=True)
        borders = lineage.find_borders(lag, links, group, pairs[mine])
        sides[np.ix_(mine, rows)] = borders.first + borders.second
        found.within[own], found.lag[own] = lineage.flow_within(lag, members, scale)
        found.across[mine], found.cosine[mine] = lineage.flow_across(lag, borders, scale)
        found.shown_within[own] = members @ (cut.shown[rows] * flow)
        across = borders.direction @ lag.axes
        found.shown_across[mine] = borders.both @ cut.shown[rows] * across

        push = lineage.gene_support(x, y, flow, share, links)
        found.push_within[own] = members @ push
        found.push_across[mine] = borders.both @ push * np.abs(across)
        found.change[own] = members @ flow / scale
    return velocities, sides, found


def continuities(
    data: Steps, cuts: list[Cut], sides: Any, group: np.ndarray, pairs: np.ndarray
) -> Iterator[float]:
    points = data.neighbour_space()
    members = pd.Series(group).groupby(group).indices
    for number, (first, second) in enumerate(pairs):
        cells = np.concatenate([members[first], members[second]])
        parts = zip(cuts, sides, strict=True)
        weights = np.mean([(side[number] / cut.cells)[cut.patch[cells]] for cut, side in parts], 0)
        cells, weights = cells[weights > 0], weights[weights > 0]
        ends = (weights * (group[cells] == end) for end in (first, second))
        yield lineage.continuity(points[cells], *ends)
