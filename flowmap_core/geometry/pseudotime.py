"""Pseudotime: the one value for each cell that best matches the progress along every edge."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import cg

from flowmap_core.geometry.flow import Flow
from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.transitions import measure_edges, neighbour_pattern


def pseudotime(flow: Flow, graph: Any) -> tuple[np.ndarray, float]:
    """(n,) distance travelled along the flow, scaled to [0, 1], and how well it fits.

    It needs no root. Each connected part of the sparse (n, n) `graph` starts at 0. The fit is
    the share of the squared progress along edges that the values explain: near 1 for a line or
    a tree, and near 0 for a cycle, which has no first cell.
    """
    times, progress, missed = fit_order(flow, graph)
    return times, float(explained(progress.sum(), missed.sum()))


def explained(progress: Any, missed: Any) -> np.ndarray:
    return ratio(progress - missed, progress).clip(0)


def fit_order(flow: Flow, graph: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's pseudotime, the squared progress along its edges, and what the fit misses."""
    pattern = neighbour_pattern(graph, len(flow.cells))
    pattern = pattern + pattern.T
    # Chords on the surface stay short where the embedding has torn neighbours apart.
    edges = measure_edges(flow.compact(flow.cells), flow.velocity(flow.cells), pattern)
    progress = edges.matrix(np.nan_to_num(edges.cosines) * edges.lengths)
    progress = (progress - progress.T) / 2
    inflow = -np.asarray(progress.sum(1)).ravel()
    system = laplacian(pattern.astype(np.float64)).tocsr()
    times = cg(system, inflow, rtol=1e-6, M=sparse.diags(ratio(1, system.diagonal(), 1)))[0]
    fitted = edges.matrix(times[edges.targets] - edges.per_edge(times))
    total, missed = (np.asarray(M.power(2).sum(1)).ravel() for M in (progress, progress - fitted))
    count, part = connected_components(pattern)
    first = np.full(count, np.inf)
    np.minimum.at(first, part, times)
    times -= first[part]
    return ratio(times, times.max()), total, missed
