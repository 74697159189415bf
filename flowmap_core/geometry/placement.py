"""Finding the best place for cells on a surface that is already fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmap_core.geometry.flow import Flow, Outline, apply, compress, weighted
from flowmap_core.maths.arrays import as_matrix, blocks, ratio, unit
from flowmap_core.maths.spline import Spline

STEPS = 12

# From some cells' rows and (n, d) positions to their (n, r) errors and (n, r, d) derivatives.
Errors = Callable[[slice, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Placement:
    """(n, d) positions, and each cell's (n,) weighted distance from the surface there."""

    positions: np.ndarray
    distances: np.ndarray


def place_cells(spline: Spline, Z: Any, X: Any, *, weights: np.ndarray | None = None) -> Placement:
    """Put new cells where ``|x - f(z)|`` is least, without a refit.

    ``project_velocities(spline, placement.positions, V)`` then gives their arrows.

    Parameters
    ----------
    Z
        (m, d) positions of the cells that `spline` was fitted to. Away from them it means
        nothing, so a new cell stays near the one that suits it best.
    X
        (n, p) expression of the new cells, in the spline's genes and on its scale.
    weights
        (p,) weight of each gene. By default, 1.
    """
    outline = Outline(as_matrix(Z, "Z").astype(np.float64))
    X = as_matrix(X, "X", shape=(None, spline.coefficients.shape[1]))
    scale = np.ones(X.shape[1]) if weights is None else np.sqrt(weights)
    surface, axes = compress(weighted(spline, weights))
    targets, anchors = in_axes(X, scale, axes), surface(outline.points)
    halves = np.vecdot(anchors, anchors) / 2
    best = [(targets[rows] @ anchors.T - halves).argmax(1) for rows in blocks(len(X))]

    def errors(rows: slice, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return surface(points) - targets[rows], surface.jacobian(points)

    positions = descend(errors, outline.points[np.concatenate(best)], outline.reach)
    misses = ((spline(positions[rows]) - X[rows]) * scale for rows in blocks(len(X)))
    return Placement(positions, np.concatenate([np.linalg.norm(m, axis=1) for m in misses]))


def refine_embedding(flow: Flow, X: Any, V: Any, *, weight: float = 1.0) -> np.ndarray:
    """(n, d) new positions of the flow's cells, with lower ``|x - f|^2 + lambda |v - J nu|^2``.

    f and nu stay fixed, so no cell may move further than the outline's reach. Refit them after.

    Parameters
    ----------
    X, V
        (n, p) expression and velocities, on the scale of ``flow.surface``.
    weight
        lambda, without units: at 1, the two terms start equal in sum, leaving aside the parts
        of x and v that no position could explain.
    """
    surface, axes = compress(flow.surface)
    shape = (len(flow.cells), len(axes))
    X, V = (in_axes(as_matrix(M, name, shape=shape), 1, axes) for name, M in [("X", X), ("V", V)])
    misfits = np.linalg.norm(surface(flow.cells) - X), np.linalg.norm(flow.velocity(flow.cells) - V)
    factor = np.sqrt(weight) * ratio(*misfits)

    def errors(rows: slice, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        J, velocity, change = flow.derivatives(points)
        values = [surface(points) - X[rows], factor * (velocity - V[rows])]
        return np.concatenate(values, axis=1), np.concatenate([J, factor * change], axis=1)

    return descend(errors, flow.cells, flow.outline.reach)


def in_axes(values: np.ndarray, scale: Any, axes: np.ndarray) -> np.ndarray:
    return np.concatenate([(values[rows] * scale) @ axes for rows in blocks(len(values))])


def descend(errors: Errors, start: np.ndarray, limit: float) -> np.ndarray:
    """Levenberg-Marquardt for each cell, within `limit` of its start. No cell's error rises."""
    result, identity = start.copy(), np.eye(start.shape[1])
    for rows in blocks(len(start), 512):
        Z = result[rows]
        values, slopes = errors(rows, Z)
        damping = np.full(len(Z), 0.01)
        for _ in range(STEPS):
            normal = slopes.mT @ slopes
            normal += (damping * np.trace(normal, axis1=1, axis2=2))[:, None, None] * identity
            shift = Z - apply(np.linalg.pinv(normal), apply(slopes.mT, values)) - start[rows]
            length = np.linalg.norm(shift, axis=1, keepdims=True)
            trial = start[rows] + unit(shift) * length.clip(max=limit)
            tried, tried_slopes = errors(rows, trial)
            better = np.vecdot(tried, tried) < np.vecdot(values, values)
            Z[better], values[better] = trial[better], tried[better]
            slopes[better] = tried_slopes[better]
            damping *= np.where(better, 0.2, 5)
    return result
