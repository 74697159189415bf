"""Two conditions at the same cell states: each cluster's flow, and each gene's velocity."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths import replicates
from flowmap_core.maths.arrays import unit
from flowmap_pipeline.stages.compare_conditions.design import Design, Model
from flowmap_pipeline.stages.compare_conditions.ratios import (
    SPREAD,
    Ratios,
    Sums,
    add_up,
    own_offsets,
)
from flowmap_pipeline.stages.compare_conditions.states import LEAST_OVERLAP, States, match
from flowmap_pipeline.stages.compare_conditions.survey import Survey
from flowmap_pipeline.stages.compare_conditions.tables import q_values
from flowmap_pipeline.store.reading import Steps

FEWEST_CELLS, FEWEST_MATCHED = 10, 5  # of one cluster in one replicate, before and after weighting
FEWEST_GENES = 10
HELD_SUMS, HELD_CELLS = 2**24, 2**22  # in one pass over the counts
Pair = tuple[str, str]


@dataclass
class Cluster:
    """One cluster in one contrast. With a `note` it has no test, and may have no `model` either.

    `members` are the replicates that have enough `cells` of it in states that both conditions
    have, and `rows` are their places among the sums.
    """

    name: str
    note: str = ""
    overlap: float = np.nan
    members: Any = ()
    rows: Any = ()
    cells: Any = ()
    pooled: Any = ()
    ratios: Any = None
    model: Model | None = None


def measure(data: Steps, cohort: Survey, design: Design) -> Iterator[tuple[Pair, list[Cluster]]]:
    """Match the states in each cluster, and sum each replicate's matched counts.

    The contrasts grow with the square of the conditions, so many share a pass over the counts.
    """
    waiting: dict[Pair, list[Cluster]] = {}
    parts, start = [], 0
    for pair in design.pairs:
        waiting[pair] = [Cluster(name) for name in cohort.names]
        for cluster, states in zip(waiting[pair], cohort.states, strict=True):
            cells, rows, weights = choose(cluster, states, design.of_cell, sides(design, pair))
            parts.append((cells, start + rows, weights))
            cluster.rows, start = (
                start + np.arange(len(cluster.members)),
                start + len(cluster.members),
            )
        full = start * len(data.var) > HELD_SUMS or sum(len(p[0]) for p in parts) > HELD_CELLS
        if full or pair == design.pairs[-1]:
            if start:
                sums = add_up(data, *map(np.hstack, zip(*parts, strict=True)))
            for each in list(waiting):
                if start:
                    fit_models(waiting[each], sums, cohort, design, each)
                yield each, waiting.pop(each)
            parts, start = [], 0


def sides(design: Design, pair: Pair) -> np.ndarray:
    """0 or 1 for each replicate of the two conditions, and NaN for the others."""
    condition = design.table["condition"].to_numpy()
    return np.select([condition == name for name in pair], [0, 1], np.nan)


def fit_models(
    clusters: list[Cluster], sums: Sums, cohort: Survey, design: Design, pair: Pair
) -> None:
    for cluster, axes in zip(clusters, cohort.axes, strict=True):
        if len(cluster.members):
            cluster.ratios = Ratios.of(
                sums[cluster.rows], sides(design, pair)[cluster.members], axes
            )
            if cluster.ratios.measured.sum() < FEWEST_GENES:
                cluster.note = "too few genes have enough counts"
            else:
                cluster.model = design.model(pair, cluster.members, cluster.ratios.precision)
                cluster.note = cluster.model.note


def choose(
    cluster: Cluster, states: States, of_cell: np.ndarray, side: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fill in the cluster's members. Returns their cells, each cell's member, and its weights."""
    nothing = np.zeros(0, int), np.zeros(0, int), np.zeros((2, 0))
    replicate = of_cell[states.cells].copy()
    counts = np.bincount(replicate, minlength=len(side))
    if not all(counts[side == one].any() for one in (0, 1)):
        cluster.note = "one of the conditions has no such cells"
        return nothing
    enough = (counts >= FEWEST_CELLS) & np.isfinite(side)
    rare = [one for one in (0, 1) if not enough[side == one].any()]
    for one in rare:  # its cells are pooled, which gives an effect but no test
        replicate[side[replicate] == one] = first = np.flatnonzero(side == one)[0]
        enough[first] = True
    kept = np.flatnonzero(enough[replicate])
    replicate, second = replicate[kept], side[replicate[kept]] == 1
    weights, cluster.overlap = match(
        states.readings[:, kept] @ states.axes[:, : states.real], second
    )
    total, squares = (np.bincount(replicate, w.mean(0), len(side)) for w in (weights, weights**2))
    matched = total**2 / squares.clip(1e-300)
    # A replicate that lies wholly outside the shared states has even weights, all of them tiny.
    typical = weights.mean(0) @ (second[:, None] == [0, 1]) / np.bincount(second)
    inside = total >= np.where(side == 1, typical[1], typical[0]) * FEWEST_MATCHED / 2
    enough &= ((matched >= FEWEST_MATCHED) & inside) | np.isin(side, rare)
    if cluster.overlap < LEAST_OVERLAP or len(set(side[enough])) < 2:
        cluster.note = "the conditions have too few cells in the same states"
        return nothing
    cluster.members, cluster.cells = np.flatnonzero(enough), matched[enough]
    cluster.pooled = np.isin(side[enough], rare)
    chosen = enough[replicate]
    rows = np.searchsorted(cluster.members, replicate[chosen])
    return states.cells[kept[chosen]], rows, weights[:, chosen].clip(1e-12)


def compare_flows(clusters: list[Cluster], cohort: Survey) -> pd.DataFrame:
    """A difference must exceed both the variation among replicates and the scatter among genes."""
    rows, tests = [], {}
    for number, cluster in enumerate(clusters):
        row: dict[str, Any] = {"replicates_a": 0, "replicates_b": 0, "paired": False}
        rows.append(row)
        row |= {"cluster": cluster.name, "note": cluster.note, "overlap": cluster.overlap}
        if not (model := cluster.model):
            continue
        ratios = cluster.ratios
        flows = ratios.flows(ratios.logs - cohort.rest)
        (first, second), (difference, variance) = model.means(flows), model.fit(flows)
        speeds = np.linalg.norm([first, second], axis=1)
        row |= {
            "replicates_a": (~model.second).sum(),
            "replicates_b": model.second.sum(),
            "paired": model.paired,
            "effect": np.linalg.norm(difference),
            "speed_a": speeds[0],
            "speed_b": speeds[1],
            "angle": np.degrees(np.arccos((unit(first) @ unit(second)).clip(-1, 1))),
        }
        if not cluster.note:
            noise = model.spread(ratios.scarcity[model.used]) * ratios.noise
            expected = ratios.reader[:2] ** 2 @ (noise + (model.contrast**2).sum() * SPREAD)
            scatter = ratios.scatter(model.fit(ratios.logs)[0])
            tests[number] = difference, variance, expected, [model.freedom] * 2, scatter
    table = pd.DataFrame(rows).assign(p_value=np.nan)
    if tests:
        difference, *spread, scatter = np.concatenate(list(tests.values()), 1)
        variance, freedom = replicates.moderated(*spread)
        p = replicates.p_values(difference, np.maximum(variance, scatter), freedom)
        best = p.reshape(-1, 2).min(1)
        table.loc[list(tests), "p_value"] = best * (2 - best)  # Sidak's correction for two axes
    return table


def compare_genes(clusters: list[Cluster], genes: pd.Index) -> pd.DataFrame:
    """Each measured gene in each tested cluster, the most significant first."""
    tested = [
        (cluster, cluster.model) for cluster in clusters if cluster.model and not cluster.note
    ]
    if not tested:
        return pd.DataFrame()
    offsets, known = own_offsets([c.ratios for c, _ in tested], [c.members for c, _ in tested])
    parts = []
    for cluster, model in tested:
        ratios = cluster.ratios
        effect, variance = model.fit(ratios.logs - [offsets[key] for key in cluster.members])
        columns = {
            "cluster": cluster.name,
            "gene": genes,
            "effect": effect,
            "variance": variance,
            "expected": model.spread(ratios.scarcity[model.used]) * ratios.noise,
            "freedom": model.freedom,
            "offset_removed": known,
        }
        parts.append(pd.DataFrame(columns)[ratios.measured])
    rows = pd.concat(parts, ignore_index=True)
    variance, freedom = replicates.moderated(
        *rows[["variance", "expected", "freedom"]].to_numpy().T
    )
    p = replicates.p_values(rows["effect"].to_numpy(), variance, freedom)
    rows = rows.assign(standard_error=np.sqrt(variance), p_value=p, q_value=q_values(p))
    rows[["effect", "standard_error"]] /= np.log(2)
    return rows.sort_values("p_value", kind="stable")


def replicate_flows(clusters: list[Cluster], cohort: Survey, design: Design) -> pd.DataFrame:
    """The flows on which each test rests."""
    parts = []
    for cluster in clusters:
        if model := cluster.model:
            along, across = cluster.ratios.flows(cluster.ratios.logs - cohort.rest).T
            rows = design.table.iloc[cluster.members]
            rows = rows.assign(
                cluster=cluster.name, cells=cluster.cells, along=along, across=across
            )
            parts.append(
                rows.assign(replicate=rows["replicate"].mask(cluster.pooled, "all")).iloc[
                    model.used
                ]
            )
    return pd.concat(parts) if parts else pd.DataFrame()
