"""Velocities in gene space, carried into the embedding through the spline's Jacobian."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmap_core.maths.arrays import as_matrix, blocks, in_threads, ratio
from flowmap_core.maths.spline import Spline

LARGEST_CONDITION = 1e6  # directions of J weaker than this, relative to its strongest, are ignored


@dataclass(frozen=True)
class Projection:
    """Each cell's least-squares solution of ``J u = v``.

    Attributes
    ----------
    velocities
        (n, d) solutions. Where J is rank-deficient, the shortest of them.
    condition
        (n,) condition number of J; infinite where J is rank-deficient.
    tangent_share
        (n,) ``|J u|^2 / |v|^2``; NaN for a zero velocity.
    """

    velocities: np.ndarray
    condition: np.ndarray
    tangent_share: np.ndarray


def project_velocities(spline: Spline, Z: Any, V: Any) -> np.ndarray:
    """(n, d) velocities ``u = (J'J)^-1 J'v`` for (n, d) positions `Z` and (n, p) velocities `V`."""
    return project(spline, Z, V).velocities


def project(spline: Spline, Z: Any, V: Any, threads: int = 1) -> Projection:
    """`project_velocities`, with each cell's diagnostics."""
    Z, V = checked(spline, Z, V)
    equal = np.ones(V.shape[1])
    metric, pulls = normal_equations(spline, Z, V, equal, equal[None], threads)
    pull = pulls[:, 0]
    inverse, condition = pseudo_inverse(metric)
    velocities = np.einsum("nde,ne->nd", inverse, pull)
    squared_speed = np.einsum("np,np->n", V, V, dtype=np.float64)
    share = ratio(np.vecdot(velocities, pull), squared_speed, np.nan).clip(0, 1)
    return Projection(velocities, condition, share)


def checked(spline: Spline, Z: Any, V: Any) -> tuple[np.ndarray, np.ndarray]:
    """Positions and velocities as matrices whose shapes suit `spline`."""
    Z = as_matrix(Z, "Z", shape=(None, len(spline.origin)))
    return Z, as_matrix(V, "V", shape=(len(Z), spline.coefficients.shape[1]))


def normal_equations(
    spline: Spline,
    Z: np.ndarray,
    V: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """(n, d, d) ``J'WJ``, and (n, r, d) ``J'W(rates * v)`` for each row of the (r, p) `rates`.

    W is the diagonal matrix of gene `weights`. The work is done in the coordinates of the
    spline's basis, so the (n, p, d) Jacobian is never formed.
    """
    # J'WJ = (D R')(D R')'. Forming R'R first would square the cancellation between coefficients.
    triangle: Any = np.linalg.qr((spline.coefficients * np.sqrt(weights)).T, mode="r")
    used = [np.flatnonzero(row) for row in rates]
    maps = [
        (spline.coefficients * weights * row)[:, genes].T
        for row, genes in zip(rates, used, strict=True)
    ]
    metric, pulls = np.empty((*Z.shape, Z.shape[1])), np.empty((len(Z), len(rates), Z.shape[1]))

    def fill(rows: slice) -> None:
        gradient = spline.basis_gradient(Z[rows])
        tangents = np.tensordot(gradient, triangle.T, 1)
        metric[rows] = np.vecdot(tangents[:, :, None], tangents[:, None])
        for row, (genes, to_basis) in enumerate(zip(used, maps, strict=True)):
            pulls[rows, row] = np.vecdot(gradient, (V[rows].take(genes, 1) @ to_basis)[:, None])

    list(in_threads(fill, blocks(len(Z), 512), threads))
    return metric, pulls


def pseudo_inverse(metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pseudo-inverses of (n, d, d) matrices J'J, and the condition number of each J."""
    strength, axes = np.linalg.eigh(metric)
    # A J that has vanished in every direction is recognised by comparison with the other cells'.
    strongest = np.maximum(strength[:, -1:], np.median(strength[:, -1]))
    strength[strength <= strongest / LARGEST_CONDITION**2] = 0
    inverse = (axes * ratio(1, strength)[:, None]) @ axes.transpose(0, 2, 1)
    return inverse, np.sqrt(ratio(strength[:, -1], strength[:, 0], np.inf))
