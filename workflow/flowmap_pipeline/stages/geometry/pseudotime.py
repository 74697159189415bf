"""Pseudotime, on one scale for all conditions."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.flow import fit_flow
from flowmap_core.geometry.pseudotime import explained, fit_order, misfit
from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.graph import neighbour_matrix
from flowmap_core.result import Key, Table
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, place
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised

ORDERED = 0.5  # the least share of the flow that an ordering must explain to be worth reading


def geometry_pseudotime(data: Steps, step: Step) -> None:
    cohort = Cohort(data)
    distances = common_order(cohort)
    times = step[Key.PSEUDOTIME] = ratio(distances, distances.max())
    values = pd.DataFrame({"pseudotime": times, "progress": np.nan, "missed": np.nan})
    shares = []
    for part, flow in cohort.flows():
        progress, missed = misfit(flow, cohort.graph(part), distances[part.cells])
        values.iloc[part.cells, 1:] = np.column_stack([progress, missed])
        where = f" in {part.condition}" if part.condition else ""
        shares.append(f"{explained(progress.sum(), missed.sum()):.0%} of the flow{where}")
    sums = cohort.per_cluster(values, "sum")
    table = cohort.per_cluster(values[["pseudotime"]])
    table["explained"] = explained(sums["progress"], sums["missed"])
    step[Table.PSEUDOTIME_CELLS] = cohort.per_cell(values[["pseudotime"]])
    step[Table.PSEUDOTIME] = table.sort_values(["condition", "pseudotime"])

    summary = f"One ordering of the cells explains {itemised(shares)}."
    if circling := [place(row) for _, row in table[table["explained"] < ORDERED].iterrows()]:
        summary += f" The flow circles, stalls or runs another way in: {itemised(circling)}."
    cohort.describe(
        step,
        "Pseudotime",
        summary,
        "Pseudotime is the distance travelled along the field in gene space, from 0 to 1. Cells "
        "in the same state have the same pseudotime in every condition. It uses no root cell, and "
        "is no clock time. Small dots have no supported flow. "
        "The table has each cluster's median, and the share of its flow that is explained.",
    )


def common_order(cohort: Cohort) -> np.ndarray:
    """Distances along the flow of all conditions together, so that a state has one value."""
    flow, graph = next(cohort.flows())[1], cohort.data[Key.GRAPH]
    if len(cohort.parts) > 1:
        options = {"weights": cohort.weights, "smoothing": flow.field.smoothing}
        flow = fit_flow(cohort.spline, cohort.Z, cohort.U, **options)
        joint = cohort.data[Key.JOINT_NEIGHBOURS]
        graph = graph + neighbour_matrix(joint, np.ones(joint.shape, np.float32), len(joint))
    return fit_order(flow, graph)


def draw(adata: AnnData) -> Figure:
    return plots.cell_maps(adata, Table.PSEUDOTIME_CELLS.of(adata)[["pseudotime"]], (0, 1))
