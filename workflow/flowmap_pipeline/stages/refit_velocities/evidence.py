"""The verdicts on the refitted flow: which clusters move, and which leads to which."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths.lineage import statistic

# In standard errors. A border is only tested where its source is already known to move.
LEAST_WITHIN, LEAST_ACROSS = 3.0, 2.0
WEAK, STRONG = 2 / 3, 2.0  # times those limits
# A false lag of this size can come from normalisation, and this share of the typical lag in a
# condition can leak into a cluster at rest.
BIAS, LEAK = 0.005, 0.06
ANY_WAY = 0.01  # a further allowance inside a cluster, where a bias in any direction would count
LEAST_CONTINUITY, LEAST_COSINE, LEAST_OF_MAIN = 0.2, 0.4, 0.8
FEWEST_CELLS = 10
NEAR_MISS = "the genes' lag is too weak to be sure of"


@dataclass(frozen=True)
class Measures:
    """A row for each group or for each border, and for most a column for each velocity gene.

    Attributes
    ----------
    within, across
        Each gene's term in the flow inside a group, and from a border's first group to its second.
        `across` has a middle axis for the two sides of the border.
    shown_within, shown_across
        The same for the estimator's own velocities, where those are the ones that are drawn.
    push_within, push_across
        How far each gene shows the lag that the flow there calls for.
    change
        Each gene's mean change in log level along the flow in a group.
    lag, cosine
        The size of each group's flow, and how squarely the flow meets each border.
    """

    within: np.ndarray
    shown_within: np.ndarray
    push_within: np.ndarray
    change: np.ndarray
    lag: np.ndarray
    across: np.ndarray
    shown_across: np.ndarray
    push_across: np.ndarray
    cosine: np.ndarray

    @classmethod
    def empty(cls, groups: int, borders: int, genes: int) -> "Measures":
        shapes: list[tuple[int, ...]] = [*[(groups, genes)] * 4, (groups,)]
        shapes += [(borders, 2, genes), (borders, genes), (borders, genes), (borders,)]
        return cls(*map(np.zeros, shapes))


def weigh_evidence(
    groups: pd.DataFrame,
    borders: pd.DataFrame,
    measures: Measures,
    fewest_links: int,
    refitted: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of clusters and of transitions. The second keeps the index of `borders`.

    Unless the arrows are `refitted`, the velocities that they show must agree with the counts.
    """
    squares = groups.assign(squares=groups["cells"] * measures.lag**2).groupby("condition")
    typical = np.sqrt(squares["squares"].transform("sum") / squares["cells"].transform("sum"))
    bias = np.hypot(BIAS, LEAK * typical.to_numpy())
    crossings = orient(borders, measures, bias)
    faults = {
        "the clusters barely touch": crossings["links"] < fewest_links,
        "there is a gap, and no continuum of cells, between them": (
            crossings["continuity"] < LEAST_CONTINUITY
        ),
        "the genes show no direction across the border": (
            crossings["statistic"] < WEAK * LEAST_ACROSS
        ),
        "the flow runs along the border and not across it": crossings["cosine"] < LEAST_COSINE,
        "the velocities that are drawn do not point the way that the counts do": (
            (crossings["shown"] < LEAST_ACROSS) & (not refitted)
        ),
    }
    exits = crossings[first_fault(faults) == ""]
    clusters = cluster_table(groups, exits, measures, bias, refitted)
    return clusters, lineage_table(clusters, crossings, faults)


def orient(borders: pd.DataFrame, measures: Measures, bias: np.ndarray) -> pd.DataFrame:
    """Each border, turned to lead from its `start` group to its `end` group."""
    forward = measures.across.sum((1, 2)) >= 0
    sign, ends = np.where(forward, 1, -1), borders[["first", "second"]].to_numpy().T
    start, end = np.where(forward, ends, ends[::-1])
    terms = measures.across * sign[:, None, None]
    leaving = np.where(forward[:, None], terms[:, 0], terms[:, 1])
    return borders.assign(
        start=start,
        end=end,
        statistic=statistic(terms.mean(1), bias[start]),
        effect_size=terms.mean(1).sum(1),
        # The source's own side must show the flow, and at least half of it.
        leaves=(statistic(leaving, bias[start]) >= LEAST_ACROSS)
        & (2 * leaving.sum(1) >= terms.mean(1).sum(1)),
        cosine=sign * measures.cosine,
        shown=sign * statistic(measures.shown_across),
    )


def cluster_table(
    groups: pd.DataFrame, exits: pd.DataFrame, measures: Measures, bias: np.ndarray, refitted: bool
) -> pd.DataFrame:
    """A cluster moves if there is flow inside it, or if its own cells clearly leave by an exit."""
    found, effect = statistic(measures.within, np.hypot(bias, ANY_WAY)), measures.within.sum(1)
    agrees = refitted | (statistic(measures.shown_within) >= LEAST_WITHIN)
    for row in exits[exits["leaves"]].itertuples():
        if row.statistic > found[row.start]:
            found[row.start], effect[row.start] = row.statistic, row.effect_size
        agrees[row.start] |= min(row.statistic, row.shown) >= LEAST_WITHIN
    note = first_fault(
        {
            f"it has fewer than {FEWEST_CELLS} cells": groups["cells"] < FEWEST_CELLS,
            "the genes show no common lag": found < WEAK * LEAST_WITHIN,
            NEAR_MISS: found < LEAST_WITHIN,
            "the velocities that are drawn do not follow the lag in the counts": ~agrees,
        }
    )
    return groups.assign(
        tested=True,
        supported=note == "",
        effect_size=effect,
        statistic=found,
        note=note,
        lag=measures.lag,
    )


def lineage_table(
    clusters: pd.DataFrame, crossings: pd.DataFrame, faults: Mapping[str, Any]
) -> pd.DataFrame:
    """Each condition's stated transitions, then its near misses, then the other borders."""
    sides = crossings["start"], crossings["end"]
    source, target = (clusters.iloc[side].set_axis(crossings.index) for side in sides)
    found, links = crossings["statistic"], crossings["links"]
    unmoved = ~source["supported"] & (source["note"] != NEAR_MISS)
    faults = {**faults, "the flow in the source cluster is not supported": unmoved}
    # Cells on either side of a stage, or of a fork, have a few neighbours beyond it.
    # Sister clusters share a long border, so a border counts as far as the flow meets it squarely.
    routes = links * crossings["cosine"].clip(0) ** 4 * ~unmoved
    main = np.minimum(*(routes.groupby(side).transform("max") for side in sides))
    minor = "it is neither the main way out of the source nor the main way into the target"
    faults[minor] = routes < LEAST_OF_MAIN * main
    doubts = {
        "the flow in the source cluster falls just short of support": ~source["supported"],
        "the direction across the border is too weak to be sure of": found < LEAST_ACROSS,
    }
    reason, ruled_out = first_fault(faults | doubts), first_fault(faults) != ""
    grades = [ruled_out, reason != "", found < STRONG * LEAST_ACROSS]
    table = pd.DataFrame(
        {
            "condition": source["condition"],
            "source": source["cluster"],
            "target": target["cluster"],
            "supported": reason == "",
            "evidence": np.select(grades, ["none", "weak", "moderate"], "strong"),
            **crossings[["statistic", "effect_size", "cosine", "continuity", "links"]],
            "reason": reason,
        }
    )
    condition = pd.factorize(clusters["condition"])[0][sides[0]]
    return table.iloc[np.lexsort([-found, ruled_out, reason != "", condition])]


def first_fault(faults: Mapping[str, Any]) -> np.ndarray:
    """For each row, the wording of the first fault that it has, or ""."""
    return np.select(list(faults.values()), list(faults), "")
