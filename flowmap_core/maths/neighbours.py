"""Nearest-neighbour searches: exact for small inputs, and within nearby patches for large ones."""

from collections.abc import Callable
from functools import cache

import numpy as np

from flowmap_core.maths.arrays import averager, blocks, capped_sample, in_threads

MOST_EXACT = 30_000
PATCH_CELLS = 500
CANDIDATES = 12_000  # or 3% of the cells, if that is more
VOTES, ROUNDS = 8, 8
SPARE = 3  # further points that are measured exactly, since the search rounds
MOST_REMOTE = 50  # neighbour distances from the middle; beyond, single precision rounds too much
QUERIES_AT_ONCE = 256
Found = tuple[np.ndarray, np.ndarray]


def nearest(
    points: np.ndarray, count: int, queries: np.ndarray | None = None, *, threads: int = 1
) -> Found:
    """Indices of, and sorted distances to, the `count` points nearest to each query.

    Without `queries`, each point is a query and is not its own neighbour.
    """
    if queries is None and len(points) > MOST_EXACT:
        return nearest_in_patches(points, count, threads)
    if queries is None:
        return others(nearest(points, count + 1, points, threads=threads), np.arange(len(points)))
    search, parts = searcher(points, count), blocks(len(queries), QUERIES_AT_ONCE)
    indices, distances = zip(*in_threads(search, (queries[r] for r in parts), threads), strict=True)
    return np.concatenate(indices), np.concatenate(distances)


def searcher(points: np.ndarray, count: int, dtype: str = "f") -> Callable[[np.ndarray], Found]:
    """The points are dealt into groups, and only the groups with the least minima are sorted."""
    if count > len(points):
        raise ValueError(f"{count} neighbours cannot be found among {len(points)} points")
    taken, origin = min(count + SPARE, len(points)), np.median(points[:: 1 + len(points) // 99], 0)
    size = int(np.sqrt(len(points) / taken))
    groups, centred = -(-len(points) // size), points - origin.astype(float)
    table = np.zeros((size * groups, points.shape[1] + 1), dtype)
    table[: len(points)] = np.column_stack([-2 * centred, np.vecdot(centred, centred)])
    table[len(points) :, -1] = np.finfo(np.float32).max
    precise = cache(lambda: searcher(points, count, "d"))

    def search(queries: np.ndarray) -> Found:
        rows = np.arange(len(queries))[:, None]
        offsets = queries - origin.astype(float)
        squares = np.column_stack([offsets, np.ones(len(rows))]).astype(dtype) @ table.T
        best = squares.reshape(len(rows), size, groups).min(1).argpartition(taken - 1)[:, :taken]
        found = (best[:, :, None] + groups * np.arange(size)).reshape(len(rows), -1)
        best = squares.take(found + rows * len(table)).argpartition(taken - 1)[:, :taken]
        found = np.sort(found[rows, best])  # so that ties go to the first point
        steps = points[found] - queries[:, None].astype(np.float64)
        gaps = np.sqrt(np.vecdot(steps, steps))
        best = gaps.argsort(kind="stable")[:, :count]
        found, gaps = found[rows, best].astype(np.int32), gaps[rows, best].astype(np.float32)
        if dtype == "f" and (np.linalg.norm(offsets, axis=1) > MOST_REMOTE * gaps[:, -1]).any():
            return precise()(queries)
        return found, gaps

    return search


def others(found: Found, own: np.ndarray) -> Found:
    keep = found[0] != own[:, None]
    keep[keep.all(1), -1] = False  # among identical points, a point can miss itself
    return found[0][keep].reshape(len(own), -1), found[1][keep].reshape(len(own), -1)


def nearest_in_patches(points: np.ndarray, count: int, threads: int = 1) -> Found:
    """Split the points into patches, and search each against the patches closest to its points."""
    patches = len(points) // PATCH_CELLS
    some = points[capped_sample(len(points), 50 * patches, 0)]
    centres = some[capped_sample(len(some), patches, 0)]
    for _ in range(ROUNDS):  # of k-means
        centres = averager(nearest(centres, 1, some, threads=threads)[0][:, 0], patches) @ some
    closest = nearest(centres.astype(np.float32), VOTES, points, threads=threads)[0]
    sizes = np.bincount(closest[:, 0], minlength=patches)
    members = np.split(np.argsort(closest[:, 0], kind="stable"), np.cumsum(sizes)[:-1])
    budget = max(CANDIDATES, 0.03 * len(points))
    indices = np.empty((len(points), count), np.int32)
    distances = np.empty((len(points), count), np.float32)

    def search(patch: int) -> None:
        own = members[patch]
        votes = np.bincount(closest[own].ravel(), minlength=patches)
        votes[patch] += 1
        order = np.lexsort([np.linalg.norm(centres - centres[patch], axis=1), -votes])
        taken = order[: np.searchsorted(np.cumsum(sizes[order]), budget) + 1]
        candidates = np.concatenate([members[other] for other in taken])
        among = searcher(points[candidates], count + 1)
        for part in (own[rows] for rows in blocks(len(own), QUERIES_AT_ONCE)):
            found, gaps = among(points[part])
            indices[part], distances[part] = others((candidates[found], gaps), part)

    list(in_threads(search, np.flatnonzero(sizes), threads))
    return indices, distances


def nearest_within(points: np.ndarray, groups: np.ndarray, count: int, threads: int = 1) -> Found:
    """`nearest`, among the points of the same group only."""
    indices = np.empty((len(points), count), np.int32)
    distances = np.empty((len(points), count), np.float32)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        local, distances[members] = nearest(points[members], count, threads=threads)
        indices[members] = members[local]
    return indices, distances
