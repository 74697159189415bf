"""Laying out a map on a regular grid: mean arrows, streamlines, and room for labels."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates, maximum_filter
from scipy.spatial import KDTree

from flowmap_core.maths.arrays import capped_sample, ratio, unit

FRINGE = 0.25
STEPS = 7  # of a streamline, each way from its seed
SHORTEST = 3  # steps
STILL = 1e-3  # of the greatest speed; slower flow has no direction worth drawing


@dataclass(frozen=True)
class Grid:
    """`values` is (channels, len(y), len(x)), and is masked wherever no cell is near."""

    x: np.ndarray
    y: np.ndarray
    values: np.ma.MaskedArray

    def at(self, points: np.ndarray) -> np.ndarray:
        """(n, channels) values at (n, 2) points; NaN where the nearest node is masked."""
        place = ((points - [self.x[0], self.y[0]]) / (self.x[1] - self.x[0])).T[::-1]
        values = np.array([map_coordinates(layer, place, order=1) for layer in self.values.data])
        empty = map_coordinates(np.ma.getmaskarray(self.values)[0], place, order=0, cval=1)
        return np.where(empty, np.nan, values).T


@dataclass(frozen=True)
class Streamline:
    """(k, 2) points along the flow, its mean speed there, and whether it is drawn solid."""

    points: np.ndarray
    speed: float
    solid: bool

    def head(self, length: float) -> np.ndarray:
        """The corners of an arrowhead on the last point."""
        along = length * unit(self.points[-1] - self.points[-2])
        across = 0.36 * np.array([-along[1], along[0]])
        return self.points[-1] + np.array(
            [0.7 * along, across - 0.3 * along, -across - 0.3 * along]
        )


def to_grid(Z: np.ndarray, values: np.ndarray, step: float, *, reach: float = 1.0) -> Grid:
    """Average (n, channels) `values` at (n, 2) points onto nodes that are `step` apart.

    A node is kept if a cell is within `reach` steps, or, where cells are sparser than the grid,
    within the usual gap between cells (up to three times as far). A node with under `FRINGE` of
    the cells of the next one is dropped, or a few strays would put arrows beside a dense strand.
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
    empty = np.isinf(tree.query(np.dstack(np.meshgrid(x, y)), distance_upper_bound=radius)[0])
    empty |= weight < FRINGE * maximum_filter(weight, 3)
    means = ratio(np.array(sums), weight)
    return Grid(x, y, np.ma.masked_array(means, np.broadcast_to(empty, means.shape)))


def streamlines(Z: np.ndarray, U: np.ndarray, solid: np.ndarray, gap: float) -> list[Streamline]:
    """Short lines along the flow `U` at points `Z`, about `gap` apart.

    A line ends where the cells do, where the flow stops or turns back, and where `solid` changes.
    """
    grid = to_grid(Z, np.column_stack([U, solid]), gap / 2, reach=0.9)
    seeds = Z[one_per_square(Z, gap / 2)]
    # Seeds with the most others around go first, so that lines follow a strand's middle.
    crowd = KDTree(seeds).query_ball_point(seeds, 1.2 * gap, return_length=True)
    seeds = seeds[np.argsort(-crowd, kind="stable")]
    start = grid.at(seeds)
    still = STILL * np.linalg.norm(U, axis=1).max()
    moving = np.linalg.norm(start[:, :2], axis=1) > still
    seeds, start = seeds[moving], start[moving]
    paths = np.full((len(seeds), 2 * STEPS + 1, 2), np.nan)
    paths[:, STEPS] = seeds
    for sign in (1, -1):
        alive, heading = np.arange(len(seeds)), unit(start[:, :2])
        for number in range(STEPS):
            here, stride = paths[alive, STEPS + sign * number], sign * 0.45 * gap
            there = here + stride * unit(grid.at(here + stride / 2 * heading)[:, :2])
            values = grid.at(there)
            goes_on = np.vecdot(values[:, :2], heading) > 0.7 * np.hypot(*values.T[:2]) + still
            goes_on &= (there != here).any(1) & ((values[:, 2] > 0.5) == (start[alive, 2] > 0.5))
            alive, heading = alive[goes_on], unit(values[goes_on, :2])
            paths[alive, STEPS + sign * (number + 1)] = there[goes_on]
    return [
        Streamline(line, float(np.hypot(*grid.at(line).T[:2]).mean()), bool(start[seed, 2] > 0.5))
        for seed, line in spaced(paths, gap)
    ]


def spaced(paths: np.ndarray, gap: float) -> list[tuple[int, np.ndarray]]:
    """Each path in turn, cut to the stretch around its seed that is clear of the others."""
    known = np.isfinite(paths[:, :, 0])
    if not known.any():
        return []
    reach = 3  # pixels
    pixels = np.nan_to_num((paths - np.nanmin(paths, (0, 1))) / (0.27 * gap)).astype(int) + reach
    taken = np.zeros(pixels.max((0, 1)) + reach + 1, bool)
    disc = np.argwhere(np.hypot(*np.indices((2 * reach + 1,) * 2) - reach) <= reach) - reach
    lines = []
    # Short lines only fill what the long ones leave.
    for least in (2 * STEPS - 2, STEPS, SHORTEST):
        for seed in np.flatnonzero((known.sum(1) > least) & ~taken[*pixels[:, STEPS].T]):
            if taken[*pixels[seed, STEPS]]:
                continue
            free = known[seed] & ~taken[*pixels[seed].T]
            first = STEPS + 1 - np.cumprod(free[STEPS::-1]).sum()
            last = STEPS + np.cumprod(free[STEPS:]).sum()
            if last - first > least:
                taken[*(pixels[seed, first:last, None] + disc).T] = True
                lines.append((int(seed), paths[seed, first:last]))
    return lines


def one_per_square(Z: np.ndarray, side: float) -> np.ndarray:
    """The index of the most central point in each occupied square, or cube, of a grid."""
    squares, within = np.divmod((Z - Z.min(0)) / side, 1)
    order = np.argsort(np.linalg.norm(within - 0.5, axis=1))
    index = np.ravel_multi_index(squares.astype(int).T, squares.max(0).astype(int) + 1)
    return order[np.unique(index[order], return_index=True)[1]]


def apart(Z: np.ndarray, gap: float) -> np.ndarray:
    """The indices of points that cover `Z`, with no two closer than `gap`."""
    candidates = one_per_square(Z, gap / 2)
    free = np.ones(len(candidates), bool)
    for number, near in enumerate(KDTree(Z[candidates]).query_ball_point(Z[candidates], gap)):
        if free[number]:
            free[near] = False
            free[number] = True
    return candidates[free]


def label_places(Z: np.ndarray, anchors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Centres for boxes of (m, 2) `sizes`, near their `anchors` but off the cells and each other.

    A label stays on its anchor if there is no free space close by, as in a wide cluster.
    """
    line, low, high = sizes[:, 1].min(), Z.min(0), Z.max(0)
    marks = Z[one_per_square(Z, line / 2)]
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    around = np.column_stack([np.sin(angles), np.cos(angles)])
    distances = np.repeat([0, 0.5, 1, 1.5, 2, 2.75, 3.5], len(around))
    directions = np.tile(around, (len(distances) // len(around), 1))
    places = np.empty(anchors.shape)
    for number, (anchor, size) in enumerate(zip(anchors, sizes, strict=True)):
        options = anchor + directions * (
            (distances[:, None] > 0) * size / 2 + distances[:, None] * line
        )
        near = marks[(np.abs(marks - anchor) < size + 5 * line).all(1)]
        covered = (np.abs(near - options[:, None]) < size / 2 + line / 3).all(2).sum(1)
        clashes = np.abs(places[:number] - options[:, None]) < (sizes[:number] + size) / 2
        outside = np.maximum(low - options + size / 2, options + size / 2 - high).clip(0)
        cost = 6 * (covered > 0) + covered / (covered.max() + 1) + distances
        cost += 20 * clashes.all(2).sum(1) + 0.8 * outside.sum(1) / line
        places[number] = options[cost.argmin()]
    return places
