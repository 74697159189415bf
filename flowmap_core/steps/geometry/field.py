"""The continuous field of each condition, and its fixed points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.fixed_points import find_fixed_points, stability
from flowmap_core.geometry.flow import apply, fit_flow
from flowmap_core.maths.arrays import ratio
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Finding, axes, listed, place
from flowmap_core.store import StepWriter

STABLE = 0.7  # the share of refits in which a fixed point must recur


def fit_fields(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Finding:
    fitted, measures = np.empty_like(cohort.U), np.empty((len(cohort.U), 2))
    options = {"weights": cohort.weights, "smoothing": settings["geometry"]["smoothing"]}
    step.results["fields"] = {}
    for number, part in enumerate(cohort.parts):
        U = cohort.U[part.cells]
        flow = fit_flow(cohort.spline, part.Z, U, **options)
        step.results["fields"][str(number)] = vars(flow.field)
        nu = fitted[part.cells] = flow.field(part.Z)
        speed = np.sqrt(np.vecdot(nu, apply(flow.metric(part.Z), nu)).clip(0))
        # In the embedding, because on a thin strand g would make almost any two arrows parallel.
        sizes = np.linalg.norm(nu, axis=1) * np.linalg.norm(U, axis=1)
        measures[part.cells] = np.column_stack([speed, ratio(np.vecdot(nu, U), sizes)])
    values = pd.DataFrame(measures, columns=["speed", "agreement"])
    table = step.tables["field"] = cohort.per_cluster(values, "mean")
    worst = table.loc[table["agreement"].idxmin()]
    return Finding(
        "Continuous field",
        f"The mean cosine between the field and the cells' arrows is "
        f"{values['agreement'].mean():.2f}. It is lowest in {place(worst)}, at "
        f"{worst['agreement']:.2f}.",
        "A smooth field is fitted to each condition's arrows, and the other geometry results are "
        "read off it. The cosine shows how much the smoothing changed the arrows. It is no "
        "evidence that they are right. Flow that is not supported is faded.",
        lambda: plots.field(cohort.adata, fitted),
    )


def locate_fixed_points(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Finding:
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
    return Finding(
        "Fixed points and end points",
        summary if len(found) else "The field has no zero among the cells, and no end point.",
        "A sink, source, saddle, spiral or centre is a place among the cells where the field is "
        "zero. An end point is different: the cells run out while the flow goes on. Stability is "
        "the share of refits, each to half of the data, that have a like point in the same place. "
        "Hollow markers are unstable, or lie where the flow is not supported.",
        lambda: plots.fixed_points(cohort.adata, found, STABLE),
    )
