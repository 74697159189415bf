"""Pseudotime in each condition."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.pseudotime import explained, fit_order
from flowmap_core.plots import geometry as plots
from flowmap_core.result import Table
from flowmap_pipeline.stages.geometry.cohort import Cohort, place
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised

ORDERED = 0.5  # the least share of the flow that an ordering must explain to be worth reading


def geometry_pseudotime(data: Steps, step: Step) -> None:
    cohort = Cohort(data)
    values = pd.DataFrame(np.nan, range(len(cohort.Z)), ["pseudotime", "progress", "missed"])
    shares = []
    for part, flow in cohort.flows():
        times, progress, missed = fit_order(flow, cohort.graph(part))
        values.iloc[part.cells] = np.column_stack([times, progress, missed])
        where = f" in {part.condition}" if part.condition else ""
        shares.append(f"{explained(progress.sum(), missed.sum()):.0%} of the flow{where}")
    sums = cohort.per_cluster(values, "sum")
    table = cohort.per_cluster(values[["pseudotime"]])
    table["explained"] = explained(sums["progress"], sums["missed"])
    step[Table.PSEUDOTIME_CELLS] = cohort.per_cell(values[["pseudotime"]])
    step[Table.PSEUDOTIME] = table.sort_values(["condition", "pseudotime"])

    summary = f"One ordering of the cells explains {itemised(shares)}."
    if circling := [place(row) for _, row in table[table["explained"] < ORDERED].iterrows()]:
        summary += f" It means little where the flow circles: {itemised(circling)}."
    cohort.describe(
        step,
        "Pseudotime",
        summary,
        "Pseudotime is the distance travelled along the field in gene space, from 0 to 1 in each "
        "condition. It uses no root cell, and is no clock time. Small dots have no supported "
        "flow. The table has each cluster's median, and the share of its flow that is explained.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.cell_maps(adata, Table.PSEUDOTIME_CELLS.of(adata)[["pseudotime"]], (0, 1))
