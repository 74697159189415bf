"""Pseudotime: the one value for each cell that best matches the progress along every edge."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import cg

from flowmap_core.geometry.flow import Flow
from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.transitions import Edges, measure_edges, neighbour_pattern


def pseudotime(flow: Flow, graph: Any) -> tuple[np.ndarray, float]:
    """(n,) distance travelled along the flow, scaled to [0, 1], and how well it fits.

    It needs no root. Each connected part of the sparse (n, n) `graph` starts at 0. The fit is
    the share of the squared progress along edges that the values explain: near 1 for a line or
    a tree, and near 0 for a cycle, which has no first cell.
    """
    distances = fit_order(flow, graph)
    progress, missed = misfit(flow, graph, distances)
    return ratio(distances, distances.max()), float(explained(progress.sum(), missed.sum()))


def explained(progress: Any, missed: Any) -> np.ndarray:
    return ratio(progress - missed, progress).clip(0)


def fit_order(flow: Flow, graph: Any) -> np.ndarray:
    """Each cell's distance along the flow from the start of its part of the graph."""
    edges, progress = edge_progress(flow, graph)
    return potential(edges.matrix(np.ones(len(edges.targets))), progress)


def potential(pattern: sparse.csr_matrix, progress: sparse.csr_matrix) -> np.ndarray:
    """The values whose differences over a symmetric `pattern` best match its edges' `progress`."""
    system = laplacian(pattern).tocsr()
    inflow = -np.asarray(progress.sum(1)).ravel()
    times = cg(system, inflow, rtol=1e-6, M=sparse.diags(ratio(1, system.diagonal(), 1)))[0]
    count, part = connected_components(system)
    first = np.full(count, np.inf)
    np.minimum.at(first, part, times)
    return times - first[part]


def misfit(flow: Flow, graph: Any, distances: np.ndarray) -> list[np.ndarray]:
    """The squared progress along each cell's edges, and how much of it `distances` miss."""
    edges, progress = edge_progress(flow, graph)
    fitted = edges.matrix(distances[edges.targets] - edges.per_edge(distances))
    return [np.asarray(M.power(2).sum(1)).ravel() for M in (progress, progress - fitted)]


def edge_progress(flow: Flow, graph: Any) -> tuple[Edges, sparse.csr_matrix]:
    pattern = neighbour_pattern(graph, len(flow.cells))
    # Chords on the surface stay short where the embedding has torn neighbours apart.
    edges = measure_edges(flow.compact(flow.cells), flow.velocity(flow.cells), pattern + pattern.T)
    progress = edges.matrix(np.nan_to_num(edges.cosines) * edges.lengths)
    return edges, (progress - progress.T) / 2
