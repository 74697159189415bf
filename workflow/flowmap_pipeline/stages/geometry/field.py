"""The continuous field of each condition."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.flow import apply, fit_flow
from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.groups import conditions
from flowmap_core.maths.spline import Spline
from flowmap_core.result import Key, Table
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, place
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step


def geometry_field(data: Steps, step: Step, *, smoothing: float) -> None:
    cohort = Cohort(data)
    measures = np.empty((len(cohort.U), 2))
    for number, part in enumerate(cohort.parts):
        U = cohort.U[part.cells]
        flow = fit_flow(cohort.spline, part.Z, U, weights=cohort.weights, smoothing=smoothing)
        step[Key.FIELDS / number] = dict(vars(flow.field))
        nu = flow.field(part.Z)
        speed = np.sqrt(np.vecdot(nu, apply(flow.metric(part.Z), nu)).clip(0))
        # In the embedding, because on a thin strand g would make almost any two arrows parallel.
        sizes = np.linalg.norm(nu, axis=1) * np.linalg.norm(U, axis=1)
        measures[part.cells] = np.column_stack([speed, ratio(np.vecdot(nu, U), sizes)])
    values = pd.DataFrame(measures, columns=["speed", "agreement"])
    table = step[Table.FIELD] = cohort.per_cluster(values, "mean")
    worst = table.loc[table["agreement"].idxmin()]
    cohort.describe(
        step,
        "Continuous field",
        f"The mean cosine between the field and the cells' arrows is "
        f"{values['agreement'].mean():.2f}. It is lowest in {place(worst)}, at "
        f"{worst['agreement']:.2f}.",
        "A smooth field is fitted to each condition's arrows, and the other geometry results are "
        "read off it. The cosine shows how much the smoothing changed the arrows. It is no "
        "evidence that they are right. Flow that is not supported is faded.",
    )


def draw(adata: AnnData) -> Figure:
    fitted = np.empty(Key.ARROWS.of(adata).shape)
    for number, field in Key.FIELDS.of(adata).items():
        cells = conditions(adata.obs).codes == int(number)
        fitted[cells] = Spline(**field)(Key.EMBEDDING.of(adata)[cells])
    return plots.field(adata, fitted)
