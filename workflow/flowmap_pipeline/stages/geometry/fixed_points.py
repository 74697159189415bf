"""The fixed points and end points of each condition's field."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.fixed_points import find_fixed_points, stability
from flowmap_core.result import Table
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, axes, place
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised

STABLE = 0.7  # the share of refits in which a fixed point must recur


def geometry_fixed_points(data: Steps, step: Step, *, seed: int, resamples: int) -> None:
    cohort = Cohort(data)
    tables, shape = [], (-1, cohort.Z.shape[1])
    for part, flow in cohort.flows():
        points = find_fixed_points(flow)
        positions = np.reshape([point.position for point in points], shape)
        eigenvalues = np.reshape([point.eigenvalues for point in points], shape)
        table = part.describe(positions)
        table.insert(0, "kind", np.array([point.kind for point in points], object))
        table.insert(4, "role", np.array([point.role for point in points], object))
        table.insert(
            5,
            "stability",
            stability(flow, cohort.U[part.cells], points, resamples=resamples, seed=seed),
        )
        turning = np.where(np.isnan(eigenvalues), np.nan, eigenvalues.imag)
        tables.append(table.assign(**axes("growth", eigenvalues.real), **axes("turning", turning)))
    found = step[Table.FIXED_POINTS] = pd.concat(tables, ignore_index=True)
    stable = found[found["stability"] >= STABLE]
    names = [f"{row['kind']} in {place(row)}" for _, row in stable.iterrows()]
    summary = f"Found again in at least {STABLE:.0%} of refits: {itemised(names) or 'none'}."
    if len(stable) < len(found):
        summary += f" The table has {len(found) - len(stable)} more, found less often."
    cohort.describe(
        step,
        "Fixed points and end points",
        summary if len(found) else "The field has no zero among the cells, and no end point.",
        "A sink, source, saddle, spiral or centre is a place among the cells where the field is "
        "zero. An end point is different: the cells run out while the flow goes on. Stability is "
        "the share of refits, each to half of the data, that have a like point in the same place. "
        "Hollow markers are unstable, or lie where the flow is not supported.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.fixed_points(adata, Table.FIXED_POINTS.of(adata), STABLE)
