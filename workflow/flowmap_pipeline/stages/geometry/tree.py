"""Which cluster leads to which in the cohort as a whole, and where that ends."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components, shortest_path

from flowmap_core.result import UNLABELLED, Key, Table
from flowmap_pipeline.stages.geometry.fixed_points import STABLE
from flowmap_pipeline.stages.refit_velocities.evidence import LEAST_ACROSS, LEAST_CONTINUITY, STRONG
from flowmap_pipeline.store.reading import Steps

LEAST_ADVANCE = 0.03  # in pseudotime, from a cluster to one that follows it
LATE = 0.5


class Tree:
    """The stated transitions of all conditions, continued along the field where they break off.

    Parameters
    ----------
    lineage, points
        The tables of transitions and of fixed points.
    times
        Each cluster's pseudotime.
    """

    def __init__(self, lineage: pd.DataFrame, points: pd.DataFrame, times: pd.Series) -> None:
        self.names, self.times = pd.Index(times.index.astype(str)), times.to_numpy()
        self.points = points[(points["role"] == "attracts") & (points["stability"] >= STABLE)]
        self.stated = totals(self.names, lineage[lineage["supported"]]) > 0
        # Cells are scarce on a fast stretch, so strong flow across a border makes up for a gap.
        joined = lineage["continuity"] >= LEAST_CONTINUITY
        contact = totals(
            self.names, lineage[joined | (lineage["statistic"] >= STRONG * LEAST_ACROSS)]
        )
        advance = self.times - self.times[:, None]
        ways = (contact + contact.T) * advance * (advance >= LEAST_ADVANCE) * ~self.stated.T
        # Late stages are often too slow for a transition to be stated. So a cluster with no stated
        # way in follows its main earlier neighbour, if supported flow gets as far as that one.
        self.leads = self.stated.copy()
        for target in np.argsort(self.times):
            source = ways[:, target].argmax()
            fed = self.leads[:, source].any() or self.stated[source].any()
            if ways[source, target] > 0 and fed and not self.stated[:, target].any():
                self.leads[source, target] = True

    @classmethod
    def of(cls, data: Steps) -> "Tree":
        times = data[Key.PSEUDOTIME].groupby(data.obs["clusters"], observed=True).median()
        return cls(data[Table.LINEAGE], data[Table.FIXED_POINTS], times)

    @cached_property
    def steps(self) -> pd.DataFrame:
        return steps_between(self.names, self.leads)

    def fates(self) -> dict[str, str]:
        """The clusters in which the flow ends, each with the grounds for saying so."""
        entered, left = self.leads.any(0), self.leads.any(1)
        ends = self.names.isin(self.points["cluster"])
        # Noise makes sinks among resting cells, so one outside the lineage needs supported flow.
        alone = self.names.isin(self.points["cluster"][self.points["supported"]])
        found = ~left & (entered | (alone & (self.times >= LATE))) & (self.names != UNLABELLED)
        stated = self.stated.any(0)
        grounds = np.select([stated & ends, stated], ["lineage and field", "lineage"], "field")
        return dict(zip(self.names[found], grounds[found].tolist(), strict=True))

    def upstream(self, name: str) -> pd.Index:
        """The clusters that lead to one, from the furthest to itself."""
        steps = self.steps[name]
        return steps[np.isfinite(steps)].sort_values(ascending=False, kind="stable").index

    def trunk(self, fates: list[str]) -> pd.Index:
        """The clusters before the first fork: each leads to another that reaches all `fates`."""
        return self.names[self.leads[:, np.isfinite(self.steps[fates]).all(axis=1)].any(1)]

    def family(self, name: str) -> pd.Index:
        """The clusters of the same lineage. One that is in none is compared with all."""
        part = connected_components(self.leads)[1]
        members = self.names[part == part[self.names.get_loc(name)]]
        return members if len(members) > 1 else self.names


def totals(names: pd.Index, borders: pd.DataFrame) -> np.ndarray:
    """The links between neighbours across those borders, by source and by target."""
    links = np.zeros((len(names), len(names)))
    ends = tuple(names.get_indexer(borders[side]) for side in ("source", "target"))
    np.add.at(links, ends, borders["links"].to_numpy(float))
    return links


def steps_between(names: pd.Index, leads: np.ndarray) -> pd.DataFrame:
    """The fewest transitions from each row's cluster to each column's; infinite without a route."""
    return pd.DataFrame(shortest_path(leads, unweighted=True), names, names)
