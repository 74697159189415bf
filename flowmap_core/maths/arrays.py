"""Checking the arrays that callers pass, and walking through them in blocks."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")
THREAD_POOLS = ThreadpoolController()


def as_matrix(
    values: Any, name: str, *, shape: tuple[int | None, ...] = (None, None)
) -> np.ndarray:
    """Return a finite float matrix with one row per cell. float32 input is not copied."""
    matrix = np.asarray(values.toarray() if sparse.issparse(values) else values)
    if matrix.dtype != np.float32:
        matrix = matrix.astype(np.float64, copy=False)
    if matrix.ndim == 1:
        matrix = matrix.reshape(-1, shape[1] or 1)
    if matrix.ndim != 2 or any(
        n not in (None, m) for n, m in zip(shape, matrix.shape, strict=True)
    ):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise ValueError(f"{name} has shape {matrix.shape}, but must have shape ({wanted})")
    if not all(np.isfinite(matrix[rows]).all() for rows in blocks(len(matrix))):
        raise ValueError(f"{name} has NaN or infinite values: remove those cells or genes")
    return matrix


def blocks(length: int, size: int = 2048) -> list[slice]:
    """Slices that cover ``range(length)``.

    >>> blocks(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def in_threads(
    function: Callable[[Item], Value], items: Iterable[Item], threads: int
) -> Iterator[Value]:
    """Like ``map``, with at most twice `threads` results waiting, so that memory stays bounded.

    Linear algebra gets one thread in each, so its rounding does not depend on `threads`.
    """
    remaining = iter(items)
    with THREAD_POOLS.limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        if threads == 1:
            yield from map(function, remaining)
        waiting = [pool.submit(function, item) for item in islice(remaining, 2 * threads)]
        while waiting:
            value = waiting.pop(0).result()
            waiting += [pool.submit(function, item) for item in islice(remaining, 1)]
            yield value


def capped_sample(length: int, most: int, seed: int) -> np.ndarray:
    """Sorted indices of all of `length` items, or of a random `most` of them."""
    if length <= most:
        return np.arange(length)
    return np.sort(np.random.default_rng(seed).choice(length, most, replace=False))


def even_sample(groups: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Sorted indices of at most `most` items from each group."""
    members = (np.flatnonzero(groups == group) for group in np.unique(groups))
    return np.sort(np.concatenate([m[capped_sample(len(m), most, seed)] for m in members]))


def ratio(top: Any, bottom: Any, otherwise: float = 0.0) -> np.ndarray:
    """``top / bottom``, and `otherwise` where `bottom` is not positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(bottom > 0, np.divide(top, bottom), otherwise)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors of length 1 along the last axis. A zero vector stays zero."""
    return ratio(vectors, np.linalg.norm(vectors, axis=-1, keepdims=True))


def averager(groups: np.ndarray, count: int) -> sparse.csr_matrix:
    """The (count, n) matrix that takes the mean over each group of cells."""
    weights = 1 / np.bincount(groups, minlength=count)[groups]
    return sparse.csr_matrix((weights, (groups, np.arange(len(groups)))), (count, len(groups)))
