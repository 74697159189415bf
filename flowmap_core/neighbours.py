"""Nearest-neighbour searches."""

import numpy as np
from sklearn.neighbors import NearestNeighbors


def nearest(
    points: np.ndarray, count: int, queries: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of, and sorted distances to, the `count` points nearest to each query.

    Without `queries`, each point is a query and is not its own neighbour.
    """
    search = NearestNeighbors(n_neighbors=count).fit(points)
    distances, indices = search.kneighbors(queries)
    return indices.astype(np.int32), distances.astype(np.float32)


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
