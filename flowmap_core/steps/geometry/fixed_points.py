"""The fixed points and end points of each condition's field."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.fixed_points import find_fixed_points, stability
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Section, axes, listed, place
from flowmap_core.store import StepWriter

STABLE = 0.7  # the share of refits in which a fixed point must recur


def locate_fixed_points(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
    options = {"resamples": settings["geometry"]["resamples"], "seed": settings["seed"]}
    tables, shape = [], (-1, cohort.Z.shape[1])
    for part, flow in cohort.flows():
        points = find_fixed_points(flow)
        positions = np.reshape([point.position for point in points], shape)
        eigenvalues = np.reshape([point.eigenvalues for point in points], shape)
        table = part.describe(positions)
        table.insert(0, "kind", np.array([point.kind for point in points], object))
        table.insert(4, "role", np.array([point.role for point in points], object))
        table.insert(5, "stability", stability(flow, cohort.U[part.cells], points, **options))
        turning = np.where(np.isnan(eigenvalues), np.nan, eigenvalues.imag)
        tables.append(table.assign(**axes("growth", eigenvalues.real), **axes("turning", turning)))
    found = step.tables["fixed_points"] = pd.concat(tables, ignore_index=True)
    stable = found[found["stability"] >= STABLE]
    names = [f"{row['kind']} in {place(row)}" for _, row in stable.iterrows()]
    summary = f"Found again in at least {STABLE:.0%} of refits: {listed(names) or 'none'}."
    if len(stable) < len(found):
        summary += f" The table has {len(found) - len(stable)} more, found less often."
    return Section(
        "Fixed points and end points",
        summary if len(found) else "The field has no zero among the cells, and no end point.",
        "A sink, source, saddle, spiral or centre is a place among the cells where the field is "
        "zero. An end point is different: the cells run out while the flow goes on. Stability is "
        "the share of refits, each to half of the data, that have a like point in the same place. "
        "Hollow markers are unstable, or lie where the flow is not supported.",
        lambda: plots.fixed_points(cohort.adata, found, STABLE),
    )
