"""Evidence for flow within clusters and across their borders, with genes as the replicates.

Each measure is a sum of one term for each gene, in units of lag: a share of the unspliced level
of the genes that change.
"""

from dataclasses import dataclass

import numpy as np

from flowmap_core.maths.arrays import ratio, unit
from flowmap_core.maths.lag import Lag
from flowmap_core.maths.profiles import unexplained

DEPTH = 5  # steps on the graph of patches, from a border into each of its two clusters
WINDOW = 0.1  # over which cells are counted, as a share of the way across a border


@dataclass(frozen=True)
class Borders:
    """The borders between the clusters of some patches.

    Attributes
    ----------
    first, second
        (b, m) each patch's share of the border, on its two sides.
    direction
        (b, k) unit vectors from the first cluster to the second.
    """

    first: np.ndarray
    second: np.ndarray
    direction: np.ndarray

    @property
    def both(self) -> np.ndarray:
        return (self.first + self.second) / 2


def statistic(terms: np.ndarray, bias: float | np.ndarray = 0) -> np.ndarray:
    """Each row's sum over genes, in standard errors.

    A `bias` that all genes may share counts as noise, so that no depth makes it significant.
    """
    return ratio(terms.sum(-1), np.sqrt(terms.var(-1) * terms.shape[-1] + bias**2))


def lag_unit(lag: Lag, directions: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The typical lag of the genes that change along each of the (n, k) unit `directions`."""
    return np.sqrt((directions @ lag.axes) ** 4 @ scale**-2)


def flow_within(lag: Lag, members: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(c, p) terms of the flow in each cluster, and the (c,) size of the smooth flow there.

    `members` holds each patch's (c, m) share of each cluster. A gene is measured along the flow
    that all other genes give, patch by patch, so a cycle does not cancel and noise has mean 0.
    """
    flow = lag.smooth.sum(2)
    speed = np.linalg.norm(flow, axis=1)
    others = np.einsum("mkp,mk->mp", lag.free, flow) - np.einsum(
        "mkp,mkp->mp", lag.free, lag.smooth
    )
    size = np.sqrt(members @ (speed * lag_unit(lag, unit(flow), scale)) ** 2)
    return members @ others * ratio(size, members @ speed**2)[:, None], size


def find_borders(lag: Lag, links: np.ndarray, clusters: np.ndarray, pairs: np.ndarray) -> Borders:
    """The borders of the (b, 2) `pairs` of clusters, which must touch."""
    inside = clusters == pairs.T[:, :, None]
    first, second = inside * (inside[::-1] @ links)
    first, second = (ratio(side, side.sum(1, keepdims=True)) for side in (first, second))
    # The patches on a border differ mostly by chance. Those behind them show where it leads.
    within = links * (clusters[:, None] == clusters)
    inward = np.linalg.matrix_power(within / within.sum(1, keepdims=True), DEPTH)
    return Borders(first, second, unit((second - first) @ inward @ lag.positions))


def flow_across(lag: Lag, borders: Borders, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flow from first to second: its (b, 2, p) terms on each side, and its (b,) cosine."""
    sides = np.stack([borders.first, borders.second], 1)
    step = borders.direction * lag_unit(lag, borders.direction, scale)[:, None]
    terms = np.tensordot((sides[..., None] * step[:, None, None]).astype(np.float32), lag.free, 2)
    return terms, np.vecdot(unit(borders.both @ lag.free.sum(2)), borders.direction)


def gene_support(
    x: np.ndarray, y: np.ndarray, flow: np.ndarray, share: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """(m, p) how far each gene leaves its straight line in the way that the `flow` calls for.

    A gene counts as far as it does so throughout, and as far as its level is more than noise,
    which is what gives it a phase portrait with a loop or an arc.
    """

    def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        sizes = np.sqrt((share @ first**2) * (share @ second**2))
        return ratio(share @ (first * second), sizes).clip(0) ** 2

    seen, expected, x = unexplained(y, x, share), unexplained(flow, x, share), x - share @ x
    others = links - np.diag(links.diagonal())
    around = ratio(others @ x, others.sum(1, keepdims=True))
    return seen * expected * agreement(seen, expected) * agreement(x, around) ** 2


def continuity(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The density of cells half way across a border, over that on its two sides.

    `first` and `second` weight the (n, d) `points`, and each sums to 1. A continuum gives about 1,
    and two distinct types that merely lie side by side give about 0.
    """
    across = (second - first) @ points
    place = ratio((points - first @ points) @ across, across @ across)
    near, middle, far = np.exp(-((place - [[0], [0.5], [1]]) ** 2) / 2 / WINDOW**2) @ (
        first + second
    )
    return float(ratio(middle, np.sqrt(near * far)))
