"""From the mean counts of patches to the levels and ratios in which a lag is sought."""

from dataclasses import dataclass

import numpy as np

from flowmap_core.maths.arrays import ratio

PSEUDOCOUNT = 0.3  # of the gene's mean


@dataclass(frozen=True)
class Profiles:
    """Each patch's (m, p) log spliced level `x` and relative excess of unspliced counts `y`.

    Both are multiplied by the (p,) `scale`, which is one over a gene's noise. Times `counts`, a
    change in `x` is a change in spliced counts. `noise` is a sample of the error of `x`.
    """

    x: np.ndarray
    y: np.ndarray
    noise: np.ndarray
    scale: np.ndarray
    counts: np.ndarray


def profiles(
    spliced: np.ndarray,
    unspliced: np.ndarray,
    error: np.ndarray,
    cells: np.ndarray,
    genes: np.ndarray,
) -> Profiles:
    """From the patches' (m, all genes) mean counts and (m,) sizes, for the chosen `genes`.

    `error` is half the difference in `spliced` between two random halves of each patch.
    """
    share = cells / cells.sum()
    noise = ratio(error, spliced + PSEUDOCOUNT * (share @ spliced))[:, genes]
    s, u = by_stable_genes(np.stack([spliced, unspliced]), share)[:, :, genes]
    s, u = (layer + PSEUDOCOUNT * (share @ layer) + 1e-12 for layer in (s, u))
    x, y = np.log(s) - share @ np.log(s), u / s / (share @ (u / s)) - 1
    scatter = share @ unexplained(y, x, share) ** 2
    scale = ratio(1, np.sqrt(scatter + np.median(scatter)), 1)
    return Profiles(x * scale, y * scale, noise * scale, scale, s / scale)


def by_stable_genes(counts: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Scale each patch, in both of the (2, m, p) layers, by the genes that vary least.

    A cell's total is no such yardstick where one gene, such as insulin, takes over its counts.
    """
    mean = (share @ counts)[:, None]
    for _ in range(3):
        relative = ratio(counts, mean)
        weights = mean.all((0, 1)) / (relative.var(1).sum(0) + 1e-3)
        counts = ratio(counts, ratio(relative @ weights, weights.sum())[:, :, None])
    return counts


def unexplained(y: np.ndarray, x: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Each gene's `y` less its weighted straight line in `x`."""
    y, x = y - share @ y, x - share @ x
    return y - x * ratio(share @ (x * y), share @ x**2)
