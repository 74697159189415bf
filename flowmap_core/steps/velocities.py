"""The velocities behind the arrows, as the steps after the refit read them."""

from dataclasses import replace

import numpy as np

from flowmap_core.keys import conditions
from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.field import HOPS, Calibration, calibrate
from flowmap_core.maths.graph import neighbour_matrix
from flowmap_core.store import Steps

CALIBRATED_CELLS = 50_000
FEW_NEIGHBOURHOODS = 15  # two hops would cover much of a condition that holds fewer


def flow_velocities(data: Steps) -> np.ndarray:
    """Over the velocity genes: the mean of each cell's refitted patches, or the estimator's own."""
    if data.uns["flowmap"]["arrows"] != "refitted":
        return data.layer("velocity")
    patches = data["obsm/flowmap_patches"]
    stored = data["varm/flowmap_refit"][data.var["velocity_genes"]]
    weights = np.full(patches.shape, 1 / patches.shape[1], np.float32)
    return neighbour_matrix(patches, weights, stored.shape[1]) @ stored.T


def flow_calibration(data: Steps, V: np.ndarray, seed: int) -> Calibration:
    """Each gene's weight in the arrows, and the rate that its velocity is multiplied by.

    Only steady-state velocities that were not refitted need rates. Refitted ones are weighted by
    the variance of unsmoothed counts, so that genes with few counts do not set the speed.
    """
    arrows, some = data.uns["flowmap"]["arrows"], capped_sample(len(V), CALIBRATED_CELLS, seed)
    found = calibrate(data.layer("spliced" if arrows == "refitted" else "Ms", cells=some), V[some])
    return found if arrows == "rescaled" else replace(found, rates=np.ones_like(found.rates))


def flow_hops(data: Steps) -> int:
    """How far to pool. Refitted velocities are smooth already, so they need less."""
    if data.uns["flowmap"]["arrows"] != "refitted":
        return HOPS
    cells = len(data.obs) / len(conditions(data.obs).categories)
    return 1 if cells < FEW_NEIGHBOURHOODS * data.uns["neighbors"]["params"]["n_neighbors"] else 2
