"""Neighbours that take velocity into account, for an embedding to be made from."""

import numpy as np

from flowmap_core.maths.arrays import blocks, ratio, unit

RIDGE = 0.1  # of the typical squared speed


def velocity_neighbours(
    X: np.ndarray,
    V: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
    count: int,
    *,
    weight: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Lengthen each edge by how its cells' motions differ, and keep each cell's `count` shortest.

    An edge d becomes ``sqrt(|d|^2 + weight ((t_i - t_j)^2 + |d|^2 |e_i - e_j|^2))``. The t are
    the times at which the cells' straight paths come closest, at a median speed of 1. They are
    equal for cells that part symmetrically or meet head on, so the headings e count as well.

    Parameters
    ----------
    X, V
        (n, p) positions and velocities, in the same coordinates.
    indices, distances
        (n, k) candidate neighbours. Their distances may come from another space: each is
        multiplied by the factor by which its edge grows in that of `X`.
    """
    V = ratio(V, np.median(np.linalg.norm(V, axis=1)))
    heading, lengths = unit(V), np.empty(distances.shape)
    for rows in blocks(len(X), 512):
        steps = X[indices[rows]] - X[rows, None]
        own, other = closest_times(steps, V[rows, None], V[indices[rows]])
        lag = ratio((own - other) ** 2, np.vecdot(steps, steps))
        turn = ((heading[indices[rows]] - heading[rows, None]) ** 2).sum(2)
        lengths[rows] = distances[rows] * np.sqrt(1 + weight * (lag + turn))
    order = np.argsort(lengths, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(indices, order, 1), np.take_along_axis(lengths, order, 1)


def closest_times(
    steps: np.ndarray, own: np.ndarray, other: np.ndarray, ridge: float = RIDGE
) -> tuple[np.ndarray, np.ndarray]:
    """The s and t that minimise ``|step + t other - s own|^2 + ridge (s^2 + t^2)``.

    Without the ridge, they grow without bound as the two velocities become parallel.
    """
    a, c = np.vecdot(own, own) + ridge, np.vecdot(other, other) + ridge
    b, d, e = np.vecdot(own, other), np.vecdot(steps, own), np.vecdot(steps, other)
    determinant = a * c - b * b
    return (c * d - b * e) / determinant, (b * d - a * e) / determinant
