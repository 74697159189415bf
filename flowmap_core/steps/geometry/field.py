"""The continuous field of each condition."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.flow import apply, fit_flow
from flowmap_core.maths.arrays import ratio
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Section, place
from flowmap_core.store import StepWriter


def fit_fields(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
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
    return Section(
        "Continuous field",
        f"The mean cosine between the field and the cells' arrows is "
        f"{values['agreement'].mean():.2f}. It is lowest in {place(worst)}, at "
        f"{worst['agreement']:.2f}.",
        "A smooth field is fitted to each condition's arrows, and the other geometry results are "
        "read off it. The cosine shows how much the smoothing changed the arrows. It is no "
        "evidence that they are right. Flow that is not supported is faded.",
        lambda: plots.field(cohort.adata, fitted),
    )
