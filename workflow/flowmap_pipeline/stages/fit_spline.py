"""The spline step, and reading its result back."""

import logging

import numpy as np

from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.field import standard_deviations
from flowmap_core.maths.groups import per_gene
from flowmap_core.maths.spline import Spline
from flowmap_core.maths.spline import fit_spline as fit
from flowmap_core.result import Key
from flowmap_pipeline.settings.model import Surface
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

logger = logging.getLogger(__name__)


def fit_spline(data: Steps, step: Step, *, seed: int, spline: Surface, threads: int = 1) -> None:
    """Fit the velocity genes' smoothed spliced counts as a function of the embedding."""
    X = data.layer(Key.MS, threads=threads)
    fitted = fit(data[Key.EMBEDDING], X, seed=seed, control_points=spline.control_points)
    logger.info(
        "%.1f degrees of freedom; median held-out R2 %.3f",
        fitted.degrees_of_freedom,
        np.nanmedian(fitted.r2),
    )
    step[Key.SPLINE_R2] = per_gene(data.var, fitted.r2)
    step[Key.WEIGHT] = per_gene(data.var, ratio(1, standard_deviations(X) ** 2))
    step[Key.SPLINE] = dict(vars(fitted))
    step[Key.SPLINE_GENES] = data.var.index[data[Key.VELOCITY_GENES]].to_numpy()


def read_spline(data: Steps) -> Spline:
    return Spline(**data[Key.SPLINE])
