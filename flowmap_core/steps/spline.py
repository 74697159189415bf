"""The spline step, and reading its result back."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from flowmap_core.keys import diagnostic, per_gene
from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.field import standard_deviations
from flowmap_core.maths.spline import Spline, fit_spline
from flowmap_core.store import Steps, StepWriter

logger = logging.getLogger(__name__)


def fit_expression(data: Steps, step: StepWriter, settings: Mapping[str, Any]) -> None:
    """Fit the velocity genes' smoothed spliced counts as a function of the embedding."""
    X = data.layer("Ms")
    spline = fit_spline(data["obsm/X_umap"], X, seed=settings["seed"], **settings["spline"])
    logger.info(
        "%.1f degrees of freedom; median held-out R2 %.3f",
        spline.degrees_of_freedom,
        np.nanmedian(spline.r2),
    )
    step.var[diagnostic("spline_r2")] = per_gene(data.var, spline.r2)
    step.var[diagnostic("weight")] = per_gene(data.var, ratio(1, standard_deviations(X) ** 2))
    step.results["spline"] = vars(spline)
    step.results["spline_genes"] = data.var.index[data.var["velocity_genes"]].to_numpy()


def read_spline(data: Steps) -> Spline:
    return Spline(**data["uns/flowmap/spline"])
