"""The compiled loop over a graph's edges, apart because Numba is slow to import."""

import numpy as np
from numba import njit


@njit(nogil=True, fastmath={"reassoc"})
def measure_steps(
    cells: np.ndarray, graph: tuple, X: np.ndarray, V: np.ndarray, scale: np.ndarray, out: tuple
) -> None:
    """For each CSR edge from `cells`: the step times the scaled velocity, and times itself."""
    (indptr, targets), heading = graph, np.empty(X.shape[1], X.dtype)
    for cell in cells:
        for gene in range(len(heading)):
            heading[gene] = V[cell, gene] * scale[cell]
        for edge in range(indptr[cell], indptr[cell + 1]):
            start, end = X[cell], X[targets[edge]]
            along = square = X.dtype.type(0)
            for gene in range(len(heading)):
                step = end[gene] - start[gene]
                along += step * heading[gene]
                square += step * step
            out[0][edge], out[1][edge] = along, square
