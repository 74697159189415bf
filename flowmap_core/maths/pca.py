"""Principal axes through the covariance of the genes, which never needs a dense copy."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from flowmap_core.maths.arrays import blocks


def principal_axes(X: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (p,) mean and the (p, count) leading axes of a dense or sparse (n, p) matrix.

    Sums are taken in float64, so the number of threads does not show in a float32 result.
    """
    cells, genes = X.shape
    mean, products = np.zeros(genes), np.zeros((genes, genes))
    for rows in blocks(cells):
        block = dense(X[rows])
        mean += block.sum(0) / cells
        products += block.T @ block
    covariance = products / cells - np.outer(mean, mean)
    axes = linalg.eigh(covariance, subset_by_index=(genes - count, genes - 1))[1][:, ::-1]
    return mean, axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])


def transform(X: Any, axes: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """float32 coordinates of the rows of `X`. Positions pass a `mean`; velocities do not."""
    shift = 0 if mean is None else mean @ axes
    coordinates = np.empty((X.shape[0], axes.shape[1]), np.float32)
    for rows in blocks(X.shape[0]):
        coordinates[rows] = X[rows] @ axes - shift
    return coordinates


def dense(block: Any) -> np.ndarray:
    block = block.astype(np.float64)
    return block.toarray() if sparse.issparse(block) else block
