"""Zeros of the field, and the places where flow ends at the edge of the data."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from flowmap_core.geometry.flow import Flow, Outline, apply
from flowmap_core.maths.arrays import blocks, unit
from flowmap_core.maths.spline import Spline, farthest_points, fit_spline

PROBES, NEWTON_STEPS = 500, 30
ZERO = 1e-8  # of the typical speed
NEUTRAL = 0.05  # a centre's growth rate is under this share of its rate of turning
AHEAD_SHARE, FEWEST_AROUND = 0.05, 6
PATCH_CELLS, MOST_PATCHES = 15, 150


@dataclass(frozen=True)
class FixedPoint:
    """A zero of the field, or an edge of the data that the flow leaves by.

    Attributes
    ----------
    kind
        A zero is a "sink", "source", "saddle", "spiral", "centre" or "degenerate".
        An "end" is no zero: the cells run out while the flow goes on.
    role
        "attracts", "repels", "mixed" or "neutral".
    eigenvalues
        (d,) of the field's derivative, by falling real part. NaN at an end.
    """

    position: np.ndarray
    kind: str
    role: str
    eigenvalues: np.ndarray


def find_fixed_points(flow: Flow) -> list[FixedPoint]:
    """The verified zeros that lie among cells, then the ends. There may be none."""
    return Search(flow.outline)(flow.field)


def stability(
    flow: Flow, U: np.ndarray, points: list[FixedPoint], *, resamples: int = 20, seed: int = 0
) -> np.ndarray:
    """For each point, the share of refitted fields with a point of the same role in that place.

    Each refit sees the (n, d) arrows `U` in a random half of the patches of cells. Neighbours
    share their errors, so resampling single cells would make everything look stable.
    """
    outline, rng, found = flow.outline, np.random.default_rng(seed), np.zeros(len(points))
    if not points:
        return found
    search, Z, U = Search(outline), outline.points, U[outline.chosen]
    centres = search.probes[: np.clip(len(Z) // PATCH_CELLS, 10, MOST_PATCHES)]
    patch = cdist(Z, centres).argmin(1)
    for _ in range(resamples):
        kept = (rng.permutation(len(centres)) % 2 == 0)[patch]
        again = search(fit_spline(Z[kept], U[kept], smoothing=flow.field.smoothing))
        found += [is_among(point, again, 2 * outline.radius) for point in points]
    return found / resamples


def is_among(point: FixedPoint, others: list[FixedPoint], radius: float) -> bool:
    return any(
        other.role == point.role and np.linalg.norm(other.position - point.position) < radius
        for other in others
    )


def classify(eigenvalues: np.ndarray) -> tuple[str, str]:
    """A zero's kind and role. A spiral turns by over a radian while it shrinks or grows e-fold.

    >>> classify(np.array([-1 + 3j, -1 - 3j])), classify(np.array([-1 + 0.1j, -1 - 0.1j]))
    (('spiral', 'attracts'), ('sink', 'attracts'))
    """
    growth, turning = eigenvalues.real, np.abs(eigenvalues.imag)
    if np.abs(eigenvalues).min() <= 1e-6 * np.abs(eigenvalues).max():
        return "degenerate", "neutral"
    if (np.abs(growth) < NEUTRAL * turning).any():
        return "centre", "neutral"
    if growth.min() < 0 < growth.max():
        return "saddle", "mixed"
    kind, role = ("sink", "attracts") if growth.max() < 0 else ("source", "repels")
    return "spiral" if (turning > np.abs(growth)).any() else kind, role


class Search:
    """Looks at any field from the same probes: cells that are spread evenly over the data."""

    def __init__(self, outline: Outline) -> None:
        self.outline, middle = outline, outline.points.mean(0)
        self.probes = farthest_points(outline.points - middle, PROBES) + middle
        parts = (outline.points[rows] for rows in blocks(len(outline.points), 512))
        self.near = np.concatenate([cdist(Z, outline.points) < outline.radius for Z in parts])
        self.probed = self.near[outline.tree.query(self.probes)[1]]
        self.crowded = self.near.sum(1) >= FEWEST_AROUND

    def __call__(self, field: Spline) -> list[FixedPoint]:
        zeros = self.zeros(field)
        # Flow that stops just short of the edge has a sink there, and no end as well.
        return zeros + [p for p in self.ends(field) if not is_among(p, zeros, self.outline.radius)]

    def zeros(self, field: Spline) -> list[FixedPoint]:
        """Newton's method from every probe. Only what it drives to zero counts."""
        Z, outline, found = self.probes, self.outline, []
        tolerance = ZERO * np.linalg.norm(field(Z), axis=1).mean()
        for _ in range(NEWTON_STEPS):
            values = field(Z)
            done = np.linalg.norm(values, axis=1) < tolerance
            found.append(Z[done])
            step = apply(np.linalg.pinv(field.jacobian(Z)), values)
            length = np.linalg.norm(step, axis=1, keepdims=True)
            Z = (Z - unit(step) * length.clip(max=outline.radius))[~done]
            Z = Z[outline.gap(Z) < outline.reach + outline.radius]
            if not len(Z):
                break
        Z = np.concatenate(found)
        Z, points = Z[outline.covers(Z)], []
        for group in groups(Z, outline.reach / 10):
            eigenvalues = np.sort_complex(np.linalg.eigvals(field.jacobian(Z[group[:1]])[0]))[::-1]
            points.append(FixedPoint(Z[group[0]], *classify(eigenvalues), eigenvalues))
        return points

    def ends(self, field: Spline) -> list[FixedPoint]:
        """Stretches of cells that have others behind them, and next to none ahead.

        Flow that only grazes the side of a strand still has the rest of the strand ahead.
        """
        Z, radius = self.outline.points, self.outline.radius
        values = field(Z)
        progress = unit(self.probed @ values) @ Z.T
        leaders = np.unique(np.where(self.probed & self.crowded, progress, -np.inf).argmax(1))
        near = self.near[leaders]
        heading = unit(near @ values)
        ahead = heading @ Z.T > (np.vecdot(heading, Z[leaders]) + 1e-9 * radius)[:, None]
        last = ((ahead & near).sum(1) <= AHEAD_SHARE * near.sum(1)) & heading.any(1)
        Z, points = Z[leaders[last & self.crowded[leaders]]], []
        for group in groups(Z, radius):
            distances = np.linalg.norm(Z[group] - Z[group].mean(0), axis=1)
            # Two cells are equally far from their mean, and rounding must not choose.
            middle = group[np.argmax(distances <= distances.min() * (1 + 1e-6))]
            points.append(FixedPoint(Z[middle], "end", "attracts", np.full(Z.shape[1], np.nan)))
        return points


def groups(Z: np.ndarray, radius: float) -> list[np.ndarray]:
    """The indices of each set of points that are linked by steps shorter than `radius`."""
    count, labels = connected_components(cdist(Z, Z) < radius)
    return [np.flatnonzero(labels == label) for label in range(count)]
