"""A smooth map from the embedding back to expression.

    f(z) = sum_k w_k |z - c_k|^3 + A z + b

The fit minimises squared error plus ``smoothing * w' K w``, the bending energy of this kernel.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from flowmap_core.maths.arrays import as_matrix, blocks, ratio

FOLDS = 5
SMOOTHING_GRID = np.logspace(-12, 2, 57)


@dataclass(frozen=True)
class Spline:
    """A fitted spline. ``Spline(**vars(spline))`` rebuilds it from its plain arrays.

    Attributes
    ----------
    origin, scale
        The spline works in the coordinates ``(z - origin) / scale``, which have no units.
    centres
        (k, d) control points, in those coordinates.
    coefficients
        (k + d + 1, p): the rows of w, then of A, then b.
    smoothing, degrees_of_freedom
        The weight of the bending penalty per cell, and the model size that it leaves.
    r2
        (p,) share of each gene's variance that is explained in held-out cells.
    """

    origin: np.ndarray
    scale: float
    centres: np.ndarray
    coefficients: np.ndarray
    smoothing: float
    degrees_of_freedom: float
    r2: np.ndarray

    def __call__(self, Z: Any) -> np.ndarray:
        """(n, p) expression at the (n, d) points `Z`."""
        points = self.standardise(Z)
        values = np.empty((len(points), self.coefficients.shape[1]))
        for rows in blocks(len(points)):
            values[rows] = basis(points[rows], self.centres) @ self.coefficients
        return values

    def jacobian(self, Z: Any) -> np.ndarray:
        """(n, p, d) derivative of each gene along each axis of the embedding."""
        return np.tensordot(self.basis_gradient(Z), self.coefficients, 1).transpose(0, 2, 1)

    def basis_gradient(self, Z: Any) -> np.ndarray:
        """(n, d, k + d + 1) derivatives of the basis. Times `coefficients`, they give J'."""
        points = self.standardise(Z)
        count, dimensions = self.centres.shape
        gradient = np.zeros((len(points), dimensions, len(self.coefficients)))
        radial = cdist(points, self.centres) * (3 / self.scale)
        for axis in range(dimensions):
            gradient[:, axis, :count] = radial * (points[:, [axis]] - self.centres[:, axis])
            gradient[:, axis, count + axis] = 1 / self.scale
        return gradient

    def hessian(self, Z: Any) -> np.ndarray:
        """(n, p, d, d) second derivatives of each gene."""
        return np.moveaxis(np.tensordot(self.basis_hessian(Z), self.coefficients, 1), 3, 1)

    def basis_hessian(self, Z: Any) -> np.ndarray:
        """(n, d, d, k + d + 1) second derivatives of the basis, continuous at control points."""
        points = self.standardise(Z)
        count, dimensions = self.centres.shape
        hessian = np.zeros((len(points), dimensions, dimensions, len(self.coefficients)))
        offsets = points[:, :, None] - self.centres.T
        distance = cdist(points, self.centres)[:, None]
        hessian[..., :count] = offsets[:, :, None] * ratio(offsets, distance)[:, None]
        hessian[:, range(dimensions), range(dimensions), :count] += distance
        return hessian * (3 / self.scale**2)

    def of_genes(self, columns: Any) -> "Spline":
        """The same spline, for only the genes at those positions."""
        return replace(self, coefficients=self.coefficients[:, columns], r2=self.r2[columns])

    def standardise(self, Z: Any) -> np.ndarray:
        """`Z` in the spline's own coordinates."""
        return (as_matrix(Z, "Z", shape=(None, len(self.origin))) - self.origin) / self.scale


def fit_spline(
    Z: Any, X: Any, *, control_points: int = 150, smoothing: float | None = None, seed: int = 0
) -> Spline:
    """Fit ``X ~ f(Z)``, at a cost linear in cells.

    Parameters
    ----------
    Z
        (n, d) embedding, with d of 1, 2 or 3.
    X
        (n, p) expression.
    control_points
        At most this many are spread over the cells.
    smoothing
        Weight of the bending penalty. By default, the one with the best mean held-out R2.
    seed
        Seeds the split into folds.

    Examples
    --------
    >>> z = np.linspace(0, 3, 200)[:, None]
    >>> fit_spline(z, np.sin(z)).jacobian([[1.0]]).round(3)  # cos(1)
    array([[[0.54]]])
    """
    Z = as_matrix(Z, "Z").astype(np.float64)
    X = as_matrix(X, "X", shape=(len(Z), None))
    if not 1 <= Z.shape[1] <= 3:
        raise ValueError(f"Z has {Z.shape[1]} dimensions, but the spline takes 1, 2 or 3")
    if len(Z) < FOLDS or not np.ptp(Z, axis=0).any():
        raise ValueError(f"a spline needs at least {FOLDS} cells, not all at one point")
    if control_points < 2 or (smoothing is not None and not smoothing > 0):
        raise ValueError("control_points must be 2 or more, and smoothing positive")

    origin = Z.mean(0)
    scale = float(np.sqrt(Z.var(0).sum()))
    points = (Z - origin) / scale
    centres = farthest_points(points, control_points)
    expand, free = penalty_coordinates(centres)

    # One pass over the cells gives all that the fit and its cross-validation need.
    reference = X[0].astype(np.float64)  # subtracting it leaves a constant gene exactly zero
    gram = np.zeros((FOLDS, expand.shape[1], expand.shape[1]))
    cross = np.zeros((FOLDS, expand.shape[1], X.shape[1]))
    sums, squares = np.zeros((2, X.shape[1]))
    folds = np.random.default_rng(seed).permutation(len(Z)) % FOLDS
    for fold in range(FOLDS):
        members = np.flatnonzero(folds == fold)
        for rows in blocks(len(members)):
            design = basis(points[members[rows]], centres) @ expand
            values = X[members[rows]] - reference
            gram[fold] += design.T @ design
            cross[fold] += design.T @ values
            sums += values.sum(0)
            squares += np.einsum("np,np->p", values, values)
    variation = squares - sums**2 / len(Z)

    held_out = list(zip(gram, cross, strict=True))
    trained = [Ridge(gram.sum(0) - G, cross.sum(0) - R, free) for G, R in held_out]
    if smoothing is None:
        curves = [
            ridge.error_curve(SMOOTHING_GRID * len(Z), G, R, ratio(1, variation))
            for ridge, (G, R) in zip(trained, held_out, strict=True)
        ]
        smoothing = float(SMOOTHING_GRID[np.argmin(np.sum(curves, axis=0))])
    penalty = smoothing * len(Z)
    errors = squares.copy()
    for ridge, (G, R) in zip(trained, held_out, strict=True):
        fitted = ridge.solve(penalty)
        errors += np.einsum("mp,mp->p", fitted, G @ fitted - 2 * R)

    ridge = Ridge(gram.sum(0), cross.sum(0), free)
    coefficients = expand @ ridge.solve(penalty)
    coefficients[-1] += reference
    freedom = float(ridge.strength @ ridge.gain(penalty))
    r2 = 1 - ratio(errors.clip(0), variation, np.nan)
    return Spline(origin, scale, centres, coefficients, smoothing, freedom, r2)


def basis(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(n, k + d + 1) kernel values, coordinates and ones."""
    distance = cdist(points, centres)
    return np.column_stack([distance * distance * distance, points, np.ones(len(points))])


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """Pick up to `count` distinct points, each as far as possible from those before it."""
    chosen: list[int] = []
    gap = np.linalg.norm(points, axis=1)
    while len(chosen) < count and gap.max() > 1e-6:
        # Near-ties go to the first cell, so that rotating a regular grid picks the same points.
        chosen.append(int(np.argmax(gap >= gap.max() * (1 - 1e-9))))
        distance = cdist(points[chosen[-1:]], points)[0]
        gap = np.minimum(gap, distance) if len(chosen) > 1 else distance
    return points[chosen]


def penalty_coordinates(centres: np.ndarray) -> tuple[np.ndarray, int]:
    """Coordinates for the coefficients in which bending energy is a plain sum of squares.

    Returns the matrix that maps them to coefficients, and how many of them come first and are
    affine, so free of penalty. Cells that lie on a line in the plane have fewer of those.
    """
    kernel, affine = np.hsplit(basis(centres, centres), [len(centres)])
    free = linalg.orth(affine.T, rcond=1e-6)
    allowed = linalg.null_space(affine.T, rcond=1e-6)  # energy is finite only for these weights
    energy, modes = np.linalg.eigh(allowed.T @ kernel @ allowed)
    resolved = energy > 1e-14 * energy.max(initial=0)
    bending = allowed @ modes[:, resolved] / np.sqrt(energy[resolved])
    expand = np.zeros((len(centres) + len(free), free.shape[1] + bending.shape[1]))
    expand[len(centres) :, : free.shape[1]] = free
    expand[: len(centres), free.shape[1] :] = bending
    return expand, free.shape[1]


class Ridge:
    """Ridge regression from normal equations, diagonalised once for every penalty."""

    def __init__(self, gram: np.ndarray, cross: np.ndarray, free: int) -> None:
        affine, modes = np.linalg.eigh(gram[:free, :free])
        seen = affine > 1e-12 * affine.max()
        affine_axes = modes[:, seen] / np.sqrt(affine[seen])
        overlap = affine_axes @ affine_axes.T @ gram[:free, free:]
        bending, modes = np.linalg.eigh(gram[free:, free:] - gram[free:, :free] @ overlap)
        self.axes = np.block(
            [[affine_axes, -overlap @ modes], [np.zeros((len(modes), seen.sum())), modes]]
        )
        self.strength = np.concatenate([np.ones(seen.sum()), bending.clip(0)])
        self.penalised = np.arange(len(self.strength)) >= seen.sum()
        self.scores = self.axes.T @ cross

    def gain(self, penalty: float | np.ndarray) -> np.ndarray:
        return 1 / (self.strength + np.multiply.outer(penalty, self.penalised))

    def solve(self, penalty: float) -> np.ndarray:
        return self.axes @ (self.gain(penalty)[:, None] * self.scores)

    def error_curve(
        self, penalties: np.ndarray, gram: np.ndarray, cross: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Squared error on other cells at each penalty, summed over genes, less a constant."""
        weighted = self.scores * weights
        quadratic = (self.axes.T @ gram @ self.axes) * (weighted @ self.scores.T)
        linear = np.einsum("mp,mp->m", weighted, self.axes.T @ cross)
        gains = self.gain(penalties)
        return ((gains @ quadratic - 2 * linear) * gains).sum(1)
