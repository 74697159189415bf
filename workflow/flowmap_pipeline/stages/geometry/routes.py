"""Where a path starts and ends, which clusters it passes, and whether to believe it."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import binary_closing, binary_opening, uniform_filter1d

from flowmap_core.geometry.flow import Outline
from flowmap_core.geometry.paths import Path, evenly
from flowmap_core.maths.arrays import capped_sample
from flowmap_pipeline.stages.geometry.cohort import Part
from flowmap_pipeline.stages.geometry.tree import steps_between, totals

CANDIDATES, PURE = 2000, 0.8  # of the purest neighbourhood that any of a cluster's cells has
SHORTEST_RUN = 3  # points: a shorter visit to a cluster is noise
PROBES = 300
FAVOUR = 4  # sister clusters overlap on a map, so the cells of a stated route count for more
ASIDE = 10.0  # times the cost of a step, where it leaves a stated route
LEAST_SUPPORTED, LEAST_AT_END = 0.9, 0.5


def central_cell(part: Part, name: str) -> int | None:
    """The cell of that name, or the most central one that lies among others of that cluster."""
    clusters = part.labels["cluster"]
    member = np.asarray((clusters if name in clusters.cat.categories else clusters.index) == name)
    rows = np.flatnonzero(member)[capped_sample(member.sum(), CANDIDATES, 0)]
    if not len(rows):
        return None
    purity = member[part.nearby(part.Z[rows])].mean(1)
    offset = np.linalg.norm(part.Z[rows] - np.median(part.Z[rows], 0), axis=1)
    return rows[np.where(purity >= PURE * purity.max(), offset, np.inf).argmin()]


class Routes:
    """Judges the paths of one condition against its cells and its stated transitions."""

    def __init__(self, part: Part, outline: Outline, lineage: pd.DataFrame) -> None:
        self.part, self.outline = part, outline
        clusters = part.labels["cluster"].cat
        self.names, self.codes = clusters.categories, clusters.codes.to_numpy()
        stated = lineage[lineage["supported"] & (lineage["condition"] == part.condition)]
        self.reaches = np.isfinite(steps_between(self.names, totals(self.names, stated)).to_numpy())
        self.moving = np.zeros(len(self.names), bool)
        self.moving[self.codes] = part.labels["supported"]

    def on_route(self, start: int, end: int) -> np.ndarray:
        """Which clusters lie on a stated route from one cell's to another's."""
        return self.reaches[self.codes[start]] & self.reaches[:, self.codes[end]]

    def steered(self, costs: sparse.csr_matrix, start: int, end: int) -> sparse.csr_matrix:
        """The costs of edges, raised outside the stated route so that a search starts along it."""
        return costs @ sparse.diags(np.where(self.on_route(start, end)[self.codes], 1.0, ASIDE))

    def judge(self, path: Path, start: int, end: int) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table of the path's points, and its columns in the table of paths."""
        source, target = self.codes[[start, end]]
        on_route = self.on_route(start, end)
        votes = np.eye(len(self.names))[self.codes[self.part.nearby(path.points)]].mean(1)
        favoured = uniform_filter1d(votes, SHORTEST_RUN, axis=0) * np.where(on_route, FAVOUR, 1)
        passed = tidy(favoured.argmax(1))
        gaps, lengths = self.in_gaps(path.points), segment_lengths(path.points)
        on_data = np.append(~gaps, True)  # a point answers for the segment that it starts
        # A fate that has come to rest is still reached by the stated transition into it.
        supported = (self.moving | (on_route & (source != target)))[passed] & on_data
        share = np.average(supported[:-1], weights=lengths)
        crowd = self.names[votes[-1].argmax()]
        faults = {
            f"the map mixes {self.names[target]} with {crowd} where it ends": (
                votes[-1, target] < LEAST_AT_END * votes[-1].max() or passed[-1] != target
            ),
            "it crosses a part of the map that has no cells": gaps.any(),
            "it runs against the flow": not path.opposition < 1,
            "no stated transitions lead from its start to its end": not on_route.any(),
            "much of it has no supported flow": share < LEAST_SUPPORTED,
        }
        doubt = next((text for text, found in faults.items() if found), "")
        track = self.part.describe(path.points)
        return track.assign(cluster=self.names[passed], supported=supported), {
            "on_data": np.average(~gaps, weights=lengths),
            "supported": not doubt,
            "supported_share": share,
            "clusters": " > ".join(self.names[code] for code, _ in groupby(passed)),
            "doubt": doubt,
        }

    def in_gaps(self, points: np.ndarray) -> np.ndarray:
        """Whether each segment of a path crosses a stretch without cells.

        It is probed at even steps, since a path can leap a gap in one segment.
        """
        probes, places = evenly(points, PROBES), np.linspace(0, 1, PROBES + 1)
        # A brief stray makes no gap, and a lone cell in a gap makes no bridge.
        empty = binary_opening(~self.outline.covers(probes), np.ones(PROBES // 50, bool))
        empty |= binary_closing(empty, np.ones(PROBES // 10, bool))
        ends = np.cumsum(segment_lengths(points))
        segments = np.searchsorted(ends / ends[-1], places[empty])
        return np.isin(np.arange(len(ends)), segments)


def segment_lengths(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def tidy(passed: np.ndarray) -> np.ndarray:
    """Each point's cluster, with loops and brief visits given to the cluster before them.

    >>> tidy(np.array([0, 0, 0, 1, 2, 2, 2, 3, 3, 3, 2, 4])).tolist()
    [0, 0, 0, 0, 2, 2, 2, 2, 2, 2, 2, 4]
    """
    passed, start = passed.copy(), 0
    while start < len(passed):
        stop = np.flatnonzero(passed == passed[start])[-1] + 1
        brief = (passed[start:stop] == passed[start]).sum() < SHORTEST_RUN
        if brief and start > 0 and stop < len(passed):
            passed[start], start = passed[start - 1], start + 1
        else:
            passed[start:stop], start = passed[start], stop
    return passed
