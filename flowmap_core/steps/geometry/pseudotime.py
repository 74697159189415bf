"""Pseudotime in each condition."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.pseudotime import explained, fit_order
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Section, listed, place
from flowmap_core.store import StepWriter

ORDERED = 0.5  # the least share of the flow that an ordering must explain to be worth reading


def order_cells(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
    values = pd.DataFrame(np.nan, range(len(cohort.Z)), ["pseudotime", "progress", "missed"])
    shares = []
    for part, flow in cohort.flows():
        times, progress, missed = fit_order(flow, cohort.matrix("connectivities", part))
        values.iloc[part.cells] = np.column_stack([times, progress, missed])
        where = f" in {part.condition}" if part.condition else ""
        shares.append(f"{explained(progress.sum(), missed.sum()):.0%} of the flow{where}")
    sums = cohort.per_cluster(values, "sum")
    table = cohort.per_cluster(values[["pseudotime"]])
    table["explained"] = explained(sums["progress"], sums["missed"])
    step.tables["pseudotime_cells"] = cohort.per_cell(values[["pseudotime"]])
    step.tables["pseudotime"] = table.sort_values(["condition", "pseudotime"])

    summary = f"One ordering of the cells explains {listed(shares)}."
    if circling := [place(row) for _, row in table[table["explained"] < ORDERED].iterrows()]:
        summary += f" It means little where the flow circles: {listed(circling)}."
    return Section(
        "Pseudotime",
        summary,
        "Pseudotime is the distance travelled along the field in gene space, from 0 to 1 in each "
        "condition. It uses no root cell, and is no clock time. Small dots have no supported "
        "flow. The table has each cluster's median, and the share of its flow that is explained.",
        lambda: plots.cell_maps(cohort.adata, values[["pseudotime"]], (0, 1)),
    )
