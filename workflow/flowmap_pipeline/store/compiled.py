"""The loop that smooths large layers. Importing this compiles it, which takes most of a second.

Numba's cache on disk would save half of that, but jobs on unlike nodes can corrupt a shared one.
"""

import numpy as np
from numba import njit


@njit("void(i8[::1], i8[::1], i4[::1], f4[:, ::1], f4[:, ::1], i8)", nogil=True)
def average_rows(
    rows: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    column: int,
) -> None:
    """Set `rows` of `out`, from `column` on, to the means of the `values` that a CSR pattern picks.

    The sums are SciPy's, in the same order. It is faster because it reads four rows at once.
    """
    genes = values.shape[1]
    for row in rows:
        edge, end = indptr[row], indptr[row + 1]
        share, total = np.float32(1) / np.float32(end - edge), out[row, column:]
        for g in range(genes):
            total[g] = 0
        while edge + 4 <= end:
            a, b = values[indices[edge]], values[indices[edge + 1]]
            c, d = values[indices[edge + 2]], values[indices[edge + 3]]
            for g in range(genes):
                total[g] = total[g] + share * a[g] + share * b[g] + share * c[g] + share * d[g]
            edge += 4
        while edge < end:
            a = values[indices[edge]]
            for g in range(genes):
                total[g] += share * a[g]
            edge += 1
