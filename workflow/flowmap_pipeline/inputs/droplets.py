"""Separating cells from empty droplets by their total counts."""

import numpy as np

TOP_RANK = 30  # the 99th percentile of Cell Ranger 2's 3,000 expected cells
CELL_TO_DROPLET = 10


def knee(totals: np.ndarray) -> float:
    """The least total of a cell: a tenth of the 99th percentile of the cells.

    This is Cell Ranger 2's rule, repeated with the number of cells that it finds in place of an
    expected number.

    >>> knee(np.repeat([5000, 20], [100, 10_000]))
    500.0
    """
    ranked = np.sort(totals[totals > 0])[::-1]
    rank = min(TOP_RANK, len(ranked))
    while True:
        least = ranked[rank - 1] / CELL_TO_DROPLET
        percentile_rank = np.count_nonzero(ranked >= least) // 100
        if percentile_rank <= rank:
            return float(least)
        rank = int(percentile_rank)


def has_droplets(totals: np.ndarray) -> bool:
    """Whether the barcodes under the knee are droplets. Shallow wells are few, and far deeper."""
    below = totals[totals < knee(totals)]
    return bool(len(below) > len(totals) / 2 or (len(below) and np.median(below) < 100))


def looks_unfiltered(totals: np.ndarray) -> bool:
    """Whether most barcodes are plainly droplets: far below the cells, and too small to be any."""
    least, median = knee(totals), np.median(totals)
    if least < 10 or median > least / 2:
        return False
    # Between 100 and 500 counts lie both shallow cells and droplets rich in ambient RNA.
    # Only droplets leave a gap below the knee.
    gap = np.count_nonzero((totals >= least / 2) & (totals < least)) < np.sum(totals >= least) / 2
    return bool(median < 100 or (median < 500 and gap))
