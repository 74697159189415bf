"""Acceleration along the flow, ``A = H[nu, nu] + J (D nu) nu``, split into three parts."""

from dataclasses import dataclass

import numpy as np

from flowmap_core.geometry.flow import Flow, apply
from flowmap_core.maths.arrays import blocks, ratio, unit
from flowmap_core.maths.projection import pseudo_inverse


@dataclass(frozen=True)
class Acceleration:
    """A value for each point, in the surface's units.

    Attributes
    ----------
    speed
        ``|V|``, with V = J nu.
    along
        The part of A along V: positive where the flow speeds up.
    steering, normal
        The sizes of the rest of A: within the tangent plane, and normal to the surface.
    turn
        (n, d) the steering part as a vector in the embedding.
    """

    speed: np.ndarray
    along: np.ndarray
    steering: np.ndarray
    normal: np.ndarray
    turn: np.ndarray

    @property
    def steering_curvature(self) -> np.ndarray:
        """Geodesic curvature: how sharply the flow turns within the surface. NaN at rest."""
        return ratio(self.steering, self.speed**2, np.nan)

    @property
    def normal_curvature(self) -> np.ndarray:
        """How sharply the surface itself bends along the flow. NaN at rest."""
        return ratio(self.normal, self.speed**2, np.nan)


def acceleration(flow: Flow, Z: np.ndarray) -> Acceleration:
    """The acceleration of a cell that follows the flow through each of the (n, d) points `Z`."""
    parts = []
    for rows in blocks(len(Z), 512):
        J, V, change = flow.derivatives(Z[rows])
        nu, speed = flow.field(Z[rows]), np.linalg.norm(V, axis=1)
        A = apply(change, nu)
        along = np.vecdot(A, unit(V))
        tangent = apply(pseudo_inverse(J.mT @ J)[0], apply(J.mT, A))
        turn = tangent - ratio(along, speed)[:, None] * nu
        steering, normal = np.linalg.norm([apply(J, turn), A - apply(J, tangent)], axis=2)
        parts.append((speed, along, steering, normal, turn))
    return Acceleration(*map(np.concatenate, zip(*parts, strict=True)))


def gene_steering(flow: Flow, Z: np.ndarray) -> np.ndarray:
    """(n, p) each gene's component of the steering acceleration."""
    return apply(flow.surface.jacobian(Z), acceleration(flow, Z).turn)


def width(flow: Flow, Z: np.ndarray) -> np.ndarray:
    """(n,) standard deviation of the nearby cells at right angles to the flow, on the surface.

    Where it is no more than noise, the cells form a strand, and steering has no real direction.
    """
    g, nu, spread = flow.metric(Z), flow.field(Z), flow.outline.spread(Z)
    pull = apply(g, nu)
    along = ratio(np.vecdot(pull, apply(spread, pull)), np.vecdot(pull, nu))
    return np.sqrt((np.einsum("nde,nde->n", g, spread) - along).clip(0))
