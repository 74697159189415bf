"""Principal axes through the covariance of the genes, which never needs a dense copy."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from flowmap_core.maths.arrays import blocks, in_threads


def principal_axes(X: Any, count: int, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The (p,) mean and the (p, count) leading axes of a dense or sparse (n, p) matrix."""
    cells, genes = X.shape
    mean = sum(np.ones(rows.stop - rows.start) @ X[rows] for rows in blocks(cells)) / cells

    def products(rows: slice) -> np.ndarray:  # once centred, single precision loses nothing
        block = X[rows].toarray() if sparse.issparse(X) else np.array(X[rows])
        block -= mean.astype(block.dtype)
        return block.T @ block

    covariance = np.zeros((genes, genes))
    for part in in_threads(products, blocks(cells), threads):
        covariance += part
    axes = linalg.eigh(covariance, subset_by_index=(genes - count, genes - 1))[1][:, ::-1]
    return mean, axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])


def transform(X: Any, axes: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """float32 coordinates of the rows of `X`. Positions pass a `mean`; velocities do not."""
    shift = 0 if mean is None else mean @ axes
    axes = axes.astype(X.dtype) if sparse.issparse(X) else axes  # or SciPy would widen X
    coordinates = np.empty((X.shape[0], axes.shape[1]), np.float32)
    for rows in blocks(X.shape[0]):
        coordinates[rows] = X[rows] @ axes - shift
    return coordinates
