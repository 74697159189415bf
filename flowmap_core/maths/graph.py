"""Neighbour graphs from the results of a search, and averaging over them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from flowmap_core.maths.arrays import blocks


def neighbour_matrix(indices: np.ndarray, values: np.ndarray, columns: int) -> sparse.csr_matrix:
    """The CSR matrix that has, in each row, that row's `values` at its `indices`."""
    indptr = np.arange(len(indices) + 1) * indices.shape[1]
    return sparse.csr_matrix(
        (values.ravel(), indices.ravel(), indptr), (len(indices), columns), copy=True
    )


def membership(distances: np.ndarray) -> np.ndarray:
    """UMAP's weights ``exp(-(d - nearest) / width)`` for (n, k) sorted distances to other cells.

    Each row's width is set by bisection, so that its weights sum to log2(k + 1).
    """
    weights = np.empty(distances.shape, np.float32)
    for rows in blocks(len(distances)):
        block = distances[rows].astype(np.float32)
        nearest = np.where(block > 0, block, np.inf).min(1, keepdims=True)
        excess = (block - nearest).clip(0)
        width = block.mean(1, keepdims=True) + np.float32(1e-30)
        for halving in range(18):
            total = np.exp(-excess / width).sum(1, keepdims=True)
            step = np.float32(2 ** (5 / 2**halving))
            width = np.where(total > np.log2(block.shape[1] + 1), width / step, width * step)
        weights[rows] = np.exp(-excess / width)
    return weights.clip(1e-30)  # a weight that underflowed would remove the neighbour


def connectivities(indices: np.ndarray, distances: np.ndarray) -> sparse.csr_matrix:
    """Scanpy's symmetric graph: the fuzzy union of each pair of cells' memberships."""
    directed = neighbour_matrix(indices, membership(distances), len(indices))
    directed.sort_indices()
    reverse = directed.T.tocsr()
    return directed + reverse - directed.multiply(reverse)


def smoother(graph: sparse.csr_matrix) -> sparse.csr_matrix:
    """The matrix that averages each cell with its neighbours, as scVelo's moments do."""
    weights = ((graph != 0) + sparse.identity(graph.shape[0], dtype=bool)).astype(np.float32)
    degrees = np.diff(weights.indptr)
    weights.data /= np.repeat(degrees, degrees)
    return weights


def neighbourhoods(graph: sparse.csr_matrix) -> list[np.ndarray]:
    """All the cells, in blocks of near ones, so that a loop finds their neighbours in its cache."""
    order = reverse_cuthill_mckee(graph, symmetric_mode=True).astype(np.int64)
    return [order[rows] for rows in blocks(len(order))]


def group_totals(matrix: sparse.csr_matrix, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The sum of the entries from each group of cells to each, with groups numbered from 0."""
    shape = int(sources.max()) + 1, int(targets.max()) + 1
    rows = np.repeat(sources.astype(int) * shape[1], np.diff(matrix.indptr))
    return np.bincount(rows + targets[matrix.indices], matrix.data, np.prod(shape)).reshape(shape)
