"""Nearest-neighbour searches: exact for small inputs, and within nearby patches for large ones."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from flowmap_core.maths.arrays import capped_sample

MOST_EXACT = 30_000
PATCH_CELLS = 500
CANDIDATES = 12_000  # or 3% of the cells, if that is more
VOTES = 8


def nearest(
    points: np.ndarray, count: int, queries: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of, and sorted distances to, the `count` points nearest to each query.

    Without `queries`, each point is a query and is not its own neighbour.
    """
    if queries is None and len(points) > MOST_EXACT:
        return nearest_in_patches(points, count)
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points)
    distances, indices = search.kneighbors(queries)
    return indices.astype(np.int32), distances.astype(np.float32)


def nearest_in_patches(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the points into patches, and search each against the patches closest to its points."""
    patches = len(points) // PATCH_CELLS
    some = points[capped_sample(len(points), 50 * patches, 0)].astype(np.float64)
    centres = KMeans(patches, init="random", n_init=1, max_iter=8, random_state=0).fit(some)
    centres = centres.cluster_centers_.astype(np.float32)
    closest = nearest(centres, VOTES, points)[0]
    sizes = np.bincount(closest[:, 0], minlength=patches)
    members = np.split(np.argsort(closest[:, 0], kind="stable"), np.cumsum(sizes)[:-1])
    budget = max(CANDIDATES, 0.03 * len(points))
    indices = np.empty((len(points), count), np.int32)
    distances = np.empty((len(points), count), np.float32)
    for patch in np.flatnonzero(sizes):
        own = members[patch]
        votes = np.bincount(closest[own].ravel(), minlength=patches)
        votes[patch] += 1
        order = np.lexsort([np.linalg.norm(centres - centres[patch], axis=1), -votes])
        taken = order[: np.searchsorted(np.cumsum(sizes[order]), budget) + 1]
        candidates = np.concatenate([members[other] for other in taken])
        found, gaps = nearest(points[candidates], count + 1, points[own])
        others = candidates[found] != own[:, None]
        others[others.all(1), -1] = False  # among identical points, a point can miss itself
        indices[own] = candidates[found[others]].reshape(-1, count)
        distances[own] = gaps[others].reshape(-1, count)
    return indices, distances


def nearest_within(
    points: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`nearest`, among the points of the same group only."""
    indices = np.empty((len(points), count), np.int32)
    distances = np.empty((len(points), count), np.float32)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        local, distances[members] = nearest(points[members], count)
        indices[members] = members[local]
    return indices, distances
