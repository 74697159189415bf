"""Telling counts from size-normalised and log-transformed values."""

import numpy as np
from scipy import sparse

from flowmap_pipeline.errors import InputError

CELLS_EXAMINED = 200
LARGEST_LOGARITHM = 25
BASES = (np.e, 2, 10)


def check_scale(layers: dict[str, sparse.csr_matrix]) -> bool:
    """Whether the layers (spliced, unspliced and perhaps ambiguous) are size-normalised."""
    # Ambiguous reads are not evidence: raw ones, shared between genes, can look normalised.
    if not any([is_normalised(matrix, name) for name, matrix in layers.items()][:2]):
        return False
    for name, matrix in layers.items():
        if matrix.nnz and np.all(matrix.data == np.round(matrix.data)):
            raise InputError(
                f"layer '{name}' holds raw counts but another is size-normalised. Supply them all "
                "raw or all normalised; for ambiguous reads, input.ambiguous: drop also does."
            )
    return True


def is_normalised(matrix: sparse.csr_matrix, name: str) -> bool:
    """Whether a layer was divided by size factors. Refuse one that is not on a linear scale.

    Dividing a cell's counts leaves them multiples of one unit, whichever genes are kept
    afterwards. After a logarithm, that holds only once the logarithm is undone.
    """
    remedy = "Supply raw or size-normalised counts."
    if not matrix.nnz:
        return False
    low, high = matrix.data.min(), matrix.data.max()
    if not np.isfinite([low, high]).all():
        raise InputError(f"layer '{name}' has NaN or infinite values. {remedy}")
    if low < 0:
        raise InputError(f"layer '{name}' has negative values, as after scaling. {remedy}")

    cells = _fullest_cells(matrix)
    values = np.concatenate(cells)
    whole = np.mean(values == np.round(values))
    if whole == 1:
        return False
    linear = _share_of_multiples(cells)
    equal = _equal_totals(cells)
    if high < LARGEST_LOGARITHM and not equal:
        for base in BASES:
            undone = [np.expm1(cell * np.log(base)) for cell in cells]
            # Whole numbers stay whole as exponents of 2 or 10, so they are no evidence.
            if _equal_totals(undone) or _share_of_multiples(undone) > max(0.6, (1 + linear) / 2):
                raise InputError(f"layer '{name}' is log-transformed. {remedy}")
    # Tools that share a read between genes still give mostly whole numbers.
    return bool(equal or (linear > 0.5 and whole < 0.25))


def _fullest_cells(matrix: sparse.csr_matrix) -> list[np.ndarray]:
    """The values of the cells with most genes: in a raw matrix, the rest are droplets."""
    genes = np.diff(matrix.indptr)
    filled = np.flatnonzero(genes)
    rows = filled[np.argsort(genes[filled], kind="stable")[-CELLS_EXAMINED:]]
    return [matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]].astype(float) for i in rows]


def _equal_totals(cells: list[np.ndarray]) -> bool:
    totals = np.array([cell.sum() for cell in cells])
    return bool(len(totals) > 2 and np.ptp(totals) < 1e-3 * totals.mean())


def _share_of_multiples(cells: list[np.ndarray]) -> float:
    """The share of values that are whole multiples of their cell's unit, besides the unit itself.

    One count is the smallest value or, where reads were shared between genes, the commonest.
    """
    hits = total = 0
    for cell in cells:
        values, repeats = np.unique(cell, return_counts=True)
        options = []
        for unit in (values[0], values[repeats.argmax()]):
            ratio = cell[cell > unit] / unit
            near = (np.abs(ratio - np.round(ratio)) < 0.02) & (ratio > 1.5) & (ratio < 1e5)
            options.append((int(near.sum()), len(ratio)))
        best = max(options, key=lambda option: option[0] / max(1, option[1]))
        hits, total = hits + best[0], total + best[1]
    return hits / max(1, total)
