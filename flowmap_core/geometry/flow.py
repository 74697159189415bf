"""A continuous field nu(z) on the embedding, with the surface f(z) that gives it a metric."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from flowmap_core.maths.arrays import as_matrix, blocks, capped_sample
from flowmap_core.maths.spline import Spline, fit_spline

# Neighbours' arrows are pooled, so they share their errors and cross-validation would keep them.
SMOOTHING = 1e-4
OUTLINE_CELLS, NEAREST_CELLS = 5000, 5
LOCAL_SHARE = 0.15  # of the cells' spread: wider than a UMAP strand's ragged edge


class Outline:
    """Where there are cells, judged from a sample of them.

    Attributes
    ----------
    usual, reach
        The `gap` that 80% and that 99% of cells stay within. A point in reach is on the data.
    radius
        Points closer together than this are in the same place.
    """

    def __init__(self, Z: np.ndarray) -> None:
        self.chosen = capped_sample(len(Z), OUTLINE_CELLS, 0)
        self.points = Z[self.chosen]
        self.tree = KDTree(self.points)
        others = self.tree.query(self.points, min(4 * NEAREST_CELLS, len(self.points)))[0][:, 1:]
        spread = np.sqrt(Z.var(0).sum())
        self.radius = float(max(LOCAL_SHARE * spread, np.median(others[:, -1])))
        gaps = others[:, :NEAREST_CELLS].mean(1)
        self.usual = float(np.quantile(gaps, 0.8))
        self.reach = float(max(np.quantile(gaps, 0.99), self.radius / 10))

    def offsets(self, Z: np.ndarray) -> np.ndarray:
        """(n, NEAREST_CELLS, d) steps to each point from the cells nearest to it."""
        return Z[:, None] - self.points[self.tree.query(Z, NEAREST_CELLS)[1]]

    def gap(self, Z: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.offsets(Z), axis=2).mean(1)

    def covers(self, Z: np.ndarray) -> np.ndarray:
        return self.gap(Z) <= self.reach

    def spread(self, Z: np.ndarray) -> np.ndarray:
        """(n, d, d) covariance of the cells around the one that is nearest to each point."""
        return self.covariances[self.tree.query(Z)[1]]

    @cached_property
    def covariances(self) -> np.ndarray:
        Z, parts = self.points - self.points.mean(0), []
        products = Z[:, :, None] * Z[:, None]
        for rows in blocks(len(Z), 512):
            weights = np.exp(-2 * cdist(Z[rows], Z, "sqeuclidean") / self.radius**2)
            weights /= weights.sum(1, keepdims=True)
            mean = weights @ Z
            parts.append(np.tensordot(weights, products, 1) - mean[:, :, None] * mean[:, None])
        return np.concatenate(parts)


@dataclass(frozen=True)
class Flow:
    """Lengths and angles are those of `surface`: the metric is g = J'J.

    Attributes
    ----------
    surface
        f, with each gene multiplied by the square root of its weight.
    field
        nu. ``field(Z)`` is (n, d), and ``field.jacobian(Z)`` is its (n, d, d) derivative.
    cells
        (n, d) positions of the cells that the field was fitted to.
    """

    surface: Spline
    field: Spline
    cells: np.ndarray

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.cells)

    @cached_property
    def compact(self) -> Spline:
        return compress(self.surface)[0]

    def smoothed(self) -> "Flow":
        """The same flow, on a surface that is at least as smooth as the field.

        A surface that predicts expression best has ripples, which swamp its second derivatives.
        """
        if self.surface.smoothing >= self.field.smoothing:
            return self
        Z = self.outline.points
        return replace(self, surface=fit_spline(Z, self.surface(Z), smoothing=self.field.smoothing))

    def metric(self, Z: np.ndarray) -> np.ndarray:
        """(n, d, d) g at each point."""
        parts = (self.compact.jacobian(Z[rows]) for rows in blocks(len(Z)))
        return np.concatenate([J.mT @ J for J in parts])

    def velocity(self, Z: np.ndarray) -> np.ndarray:
        """V = J nu, in the coordinates of `compact`."""
        return np.concatenate(
            [apply(self.compact.jacobian(Z[rows]), self.field(Z[rows])) for rows in blocks(len(Z))]
        )

    def derivatives(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """J, V and the derivative of V, ``H[nu, .] + J (D nu)``, in those coordinates."""
        J, nu = self.compact.jacobian(Z), self.field(Z)
        return J, apply(J, nu), self.bend(Z, nu) + J @ self.field.jacobian(Z)

    def bend(self, Z: np.ndarray, U: np.ndarray) -> np.ndarray:
        """``H[u, .]``: how J changes along each of the (n, d) vectors `U`."""
        along = np.einsum("nd,ndem->nem", U, self.compact.basis_hessian(Z))
        return np.tensordot(along, self.compact.coefficients, 1).mT


def fit_flow(
    spline: Spline,
    Z: Any,
    U: Any,
    *,
    weights: np.ndarray | None = None,
    smoothing: float = SMOOTHING,
) -> Flow:
    """Fit a twice differentiable field to the arrows of one condition's cells.

    Parameters
    ----------
    spline
        The map from the embedding to expression.
    Z, U
        (n, d) positions and velocities in the embedding.
    weights
        (p,) weight of each gene in the metric. By default, 1.
    smoothing
        Weight of the field's bending penalty. It has no units.
    """
    Z = as_matrix(Z, "Z", shape=(None, len(spline.origin))).astype(np.float64)
    field = fit_spline(Z, as_matrix(U, "U", shape=Z.shape), smoothing=smoothing)
    return Flow(weighted(spline, weights), field, Z)


def weighted(spline: Spline, weights: np.ndarray | None) -> Spline:
    if weights is None:
        return spline
    return replace(spline, coefficients=spline.coefficients * np.sqrt(weights))


def compress(spline: Spline) -> tuple[Spline, np.ndarray]:
    """The same surface in as many coordinates as it has basis functions, and their (p, m) axes.

    Lengths and angles are unchanged, and their cost no longer depends on the number of genes.
    """
    axes, triangle = np.linalg.qr(spline.coefficients.T)
    return replace(spline, coefficients=triangle.T), axes


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
