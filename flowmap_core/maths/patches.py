"""Patches: small sets of similar cells, whose mean counts are firm enough to take logs of."""

import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2, vq

from flowmap_core.maths.arrays import averager, capped_sample

CUTS = 6  # the cells are cut into patches this many times, and the results averaged
PATCH_CELLS = 25
PATCHES = (16, 200)  # in one condition: fewer or more cells change the size of a patch
COHORT_PATCHES, FEWEST_SHARED = 800, 50  # many conditions share the first, down to the second each
RARE_PATCHES = 3  # that a cluster gets in a large cohort, if it has the cells
FITTED_CELLS = 30  # for each patch; a cluster's other cells join the nearest


def cut_patches(
    points: np.ndarray, groups: np.ndarray, conditions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each cell's patch, numbered from 0. No patch crosses one of the `groups`."""
    totals, patch, start = np.bincount(conditions), np.empty(len(points), np.int32), 0
    most = np.clip(COHORT_PATCHES / len(totals), FEWEST_SHARED, PATCHES[1])
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
        total = totals[conditions[members[0]]]
        size = np.clip(PATCH_CELLS, total / most, total / PATCHES[0])
        count = max(round(len(members) / size), min(RARE_PATCHES, len(members) // PATCH_CELLS), 1)
        own = points[members].astype(np.float64)
        some = own[capped_sample(len(own), FITTED_CELLS * count, int(rng.integers(2**31)))]
        with warnings.catch_warnings(action="ignore"):  # an empty patch is dropped below
            centres = kmeans2(some, count, minit="points", rng=rng)[0]
        labels = np.unique(vq(own, centres)[0], return_inverse=True)[1]
        patch[members], start = start + labels, start + labels.max() + 1
    return patch


def halving(patch: np.ndarray, rng: np.random.Generator) -> sparse.csr_matrix:
    """The (m, n) matrix that takes half the difference between random halves of each patch."""
    average = averager(patch, patch.max() + 1)
    signs = rng.choice([-1.0, 1.0], len(patch))
    return average @ sparse.diags(signs - (average @ signs)[patch])
