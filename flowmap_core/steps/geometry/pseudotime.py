"""Pseudotime in each condition."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.pseudotime import pseudotime
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Section, listed
from flowmap_core.store import StepWriter

ORDERED = 0.5  # the least share of the flow that an ordering must explain to be worth reading


def order_cells(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
    values = pd.DataFrame(np.nan, range(len(cohort.Z)), ["pseudotime", "explained"])
    notes = []
    for part, flow in cohort.flows():
        times, explained = pseudotime(flow, cohort.matrix("connectivities", part))
        values.iloc[part.cells] = np.column_stack([times, np.full(len(times), explained)])
        where = f" in {part.condition}" if part.condition else ""
        warning = "" if explained >= ORDERED else ", so it means little: the flow circles"
        notes.append(f"{explained:.0%} of the flow{where}{warning}")
    step.tables["pseudotime_cells"] = cohort.per_cell(values[["pseudotime"]])
    step.tables["pseudotime"] = cohort.per_cluster(values).sort_values(["condition", "pseudotime"])
    return Section(
        "Pseudotime",
        f"One ordering of the cells explains {listed(notes)}.",
        "Pseudotime is the distance travelled along the field in gene space, from 0 to 1 in each "
        "condition. It uses no root cell, and is no clock time. Small dots have no supported "
        "flow. The table has each cluster's median.",
        lambda: plots.cell_maps(cohort.adata, values[["pseudotime"]], (0, 1)),
    )
