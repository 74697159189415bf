"""The velocities behind the arrows, as the steps after the refit read them."""

from dataclasses import replace

import numpy as np

from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.field import HOPS, Calibration, calibrate
from flowmap_core.maths.graph import neighbour_matrix
from flowmap_core.maths.groups import conditions
from flowmap_core.result import Key
from flowmap_pipeline.store.reading import Steps

CALIBRATED_CELLS = 50_000
FEW_NEIGHBOURHOODS = 15  # two hops would cover much of a condition that holds fewer


def arrow_source(data: Steps) -> str:
    return data.get(Key.ARROW_SOURCE, "rescaled")  # as in every file from before release 0.3.0


def flow_velocities(data: Steps) -> np.ndarray:
    """Over the velocity genes: the mean of each cell's refitted patches, or the estimator's own."""
    if arrow_source(data) != "refitted":
        return data.layer(Key.VELOCITY)
    patches = data[Key.PATCHES]
    stored = data[Key.REFIT][data[Key.VELOCITY_GENES]]
    weights = np.full(patches.shape, 1 / patches.shape[1], np.float32)
    return neighbour_matrix(patches, weights, stored.shape[1]) @ stored.T


def flow_calibration(data: Steps, V: np.ndarray, seed: int, threads: int = 1) -> Calibration:
    """Each gene's weight in the arrows, and the rate that its velocity is multiplied by.

    Only steady-state velocities that were not refitted need rates. Refitted ones are weighted by
    the variance of unsmoothed counts, so that genes with few counts do not set the speed.
    """
    arrows, some = arrow_source(data), capped_sample(len(V), CALIBRATED_CELLS, seed)
    spread = Key.SPLICED if arrows == "refitted" else Key.MS
    found = calibrate(data.layer(spread, cells=some, threads=threads), V[some])
    return found if arrows == "rescaled" else replace(found, rates=np.ones_like(found.rates))


def flow_hops(data: Steps) -> int:
    """How far to pool. Refitted velocities are smooth already, so they need less."""
    if arrow_source(data) != "refitted":
        return HOPS
    cells = len(data.obs) / len(conditions(data.obs).categories)
    return (
        1 if cells < FEW_NEIGHBOURHOODS * data[Key.NEIGHBOUR_SEARCH]["params"]["n_neighbors"] else 2
    )
