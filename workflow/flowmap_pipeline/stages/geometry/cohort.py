"""What the analyses share: a cohort split into conditions, and the wording of results."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from flowmap_core.geometry.flow import Flow, weighted
from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.groups import cell_groups, conditions
from flowmap_core.maths.spline import Spline
from flowmap_core.result import Key, Table, Verdict
from flowmap_pipeline.stages.fit_spline import read_spline
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

NEARBY_CELLS = 15
BEST_R2 = 0.999  # bounds a gene's weight
GENE_CELLS = 500  # of each cluster, for the results that have a row for each gene


@dataclass(frozen=True)
class Part:
    """The cells of one condition. No analysis mixes them with those of another."""

    condition: str
    cells: np.ndarray
    Z: np.ndarray
    labels: pd.DataFrame

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.Z)

    def nearby(self, points: np.ndarray, count: int = NEARBY_CELLS) -> np.ndarray:
        """(n, count) positions in this part of the cells nearest to each point."""
        return self.tree.query(points, count)[1]

    def describe(self, points: np.ndarray) -> pd.DataFrame:
        """The commonest cluster around each point, whether its flow is supported, and the point."""
        near = self.nearby(points)
        clusters = self.labels["cluster"].cat.codes.to_numpy()[near]
        votes = (clusters[:, :, None] == clusters[:, None]).sum(2)
        table = self.labels.iloc[near[np.arange(len(near)), votes.argmax(1)]]
        return table.reset_index(drop=True).astype({"cluster": str}).assign(**axes("umap", points))

    def samples(self, seed: int) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Each cluster's labels, and the positions of some of its cells."""
        for rows in self.labels.groupby("cluster", observed=True).indices.values():
            some = rows[capped_sample(len(rows), GENE_CELLS, seed)]
            yield self.labels.iloc[rows[0]].to_dict(), self.Z[some]


class Cohort:
    def __init__(self, data: Steps) -> None:
        self.data = data
        self.Z = np.asarray(data[Key.EMBEDDING], np.float64)
        self.U = np.asarray(data[Key.ARROWS], np.float64)
        genes = data.var[data[Key.VELOCITY_GENES]]
        self.genes, self.spline = genes.index, read_spline(data)
        # Inverse variances about the surface. With those about the mean, genes that are only
        # noise would set the direction across every strand, and lead the steering.
        unexplained = 1 - np.nan_to_num(self.spline.r2).clip(0, BEST_R2)
        self.weights = data[Key.WEIGHT].loc[self.genes].to_numpy() / unexplained
        condition = conditions(data.obs)
        self.labels = data.obs[["clusters"]].rename(columns={"clusters": "cluster"})
        self.labels["condition"] = condition.astype(str)
        self.labels["supported"] = data[Key.SUPPORTED]
        members = {name: np.flatnonzero(condition == name) for name in condition.categories}
        self.parts = [
            Part(name, cells, self.Z[cells], self.labels.iloc[cells])
            for name, cells in members.items()
        ]

    def flows(self) -> Iterator[tuple[Part, Flow]]:
        """Each condition, with the field that the first analysis fitted to it."""
        surface = weighted(self.spline, self.weights)
        for number, part in enumerate(self.parts):
            yield part, Flow(surface, Spline(**self.data[Key.FIELDS / number]), part.Z)

    def graph(self, part: Part) -> sparse.csr_matrix:
        """The neighbour graph among one condition's cells."""
        whole = self.data[Key.GRAPH]
        return whole if len(self.parts) == 1 else whole[part.cells][:, part.cells]

    def describe(self, step: Step, title: str, summary: str, how_to_read: str) -> None:
        """Store the analysis's section of the report."""
        evidence = self.data[Table.CLUSTER_EVIDENCE]
        warning = Verdict.of(evidence["cluster"], evidence["supported"]).warning("what follows")
        summary = f"{warning}. {summary}" if warning else summary
        text = {"title": title, "summary": summary, "how_to_read": how_to_read}
        step[Key.SECTIONS / step.stage.tables[0]] = text

    def per_cell(self, values: pd.DataFrame) -> pd.DataFrame:
        """`values`, which have a row for each cell, after the cells' names and labels."""
        table = pd.concat([self.labels, values.set_axis(self.labels.index)], axis=1)
        return table.rename_axis("cell").reset_index()

    def per_cluster(self, values: pd.DataFrame, how: str = "median") -> pd.DataFrame:
        """A summary of `values` over each cluster in each condition."""
        group, table = cell_groups(self.data.obs)
        table["supported"] = self.labels["supported"].groupby(group).first()
        return table.join(values.groupby(group).agg(how))


def axes(name: str, points: np.ndarray) -> dict[str, np.ndarray]:
    """A numbered column for each axis."""
    return {f"{name}_{axis}": values for axis, values in enumerate(points.T, 1)}


def place(row: Any, name: str = "cluster") -> str:
    """A row's cluster in words, with its condition and a mark if its flow is unsupported."""
    notes = [row["condition"], "" if row["supported"] else "not supported"]
    return f"{row[name]} ({', '.join(filter(None, notes))})" if any(notes) else str(row[name])


def ranked(table: pd.DataFrame, merit: np.ndarray) -> pd.DataFrame:
    table = table.iloc[np.argsort(-merit, kind="stable")]
    return table.assign(rank=np.arange(1, len(table) + 1))
