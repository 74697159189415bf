"""A field of arrows averaged onto a regular grid, for drawing."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from flowmap_core.maths.arrays import capped_sample, ratio


@dataclass(frozen=True)
class Grid:
    """`values` is (channels, len(y), len(x)), and is masked wherever no cell is near."""

    x: np.ndarray
    y: np.ndarray
    values: np.ma.MaskedArray


def to_grid(Z: np.ndarray, values: np.ndarray, step: float, *, reach: float = 1.0) -> Grid:
    """Average (n, channels) `values` at (n, 2) points onto nodes that are `step` apart.

    A node is kept if a cell is within `reach` steps, or, where cells are sparser than the grid,
    within the usual gap between cells (up to three times as far).
    """
    low = Z.min(0) - 2 * step
    nodes = np.rint((Z - low) / step).astype(int)
    shape = tuple(nodes.max(0)[::-1] + 3)
    x, y = (low[axis] + step * np.arange(shape[1 - axis], dtype=float) for axis in (0, 1))
    tree = KDTree(Z)
    gap = np.median(tree.query(Z[capped_sample(len(Z), 2000, 0)], [4])[0])
    radius = float(np.clip(gap, reach * step, 3 * reach * step))
    index = np.ravel_multi_index(nodes.T[::-1], shape)
    weight, *sums = (
        gaussian_filter(np.bincount(index, column, len(x) * len(y)).reshape(shape), radius / step)
        for column in (np.ones(len(Z)), *values.T)
    )
    empty = tree.query(np.dstack(np.meshgrid(x, y)))[0] > radius
    means = ratio(np.array(sums), weight)
    return Grid(x, y, np.ma.masked_array(means, np.broadcast_to(empty, means.shape)))
