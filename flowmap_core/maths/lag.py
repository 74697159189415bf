"""Fitting the steady-state ratios together with the flow, so that the flow cannot bend them.

Where cells move, a gene's spliced counts lag behind its unspliced ones. For patch i and gene g,

    u_ig = ratio_g s_ig + delay_g pace_i slope_ig

with `slope` the change in s along the flow. The ratios and delays belong to the genes, and the
paces to the patches. scVelo fits the first term alone, so a gene that is caught rising gets too
high a ratio, and seems to fall wherever it is at rest.
"""

import numpy as np

from flowmap_core.maths.arrays import ratio

ROUNDS = 20
SHRINKAGE = 0.3  # of a delay towards its start, beside the say that a typical gene's data have


def lag_shares(
    s: np.ndarray, u: np.ndarray, slope: np.ndarray, cells: np.ndarray, rates: np.ndarray
) -> np.ndarray:
    """(m,) the lag term's size beside u's in each patch; negative if it runs against `slope`.

    Parameters
    ----------
    s, u, slope
        (m, p) means over each patch, with each gene in units of its standard deviation.
    cells
        (m,) the weight of each patch.
    rates
        (p,) rough splicing rates, whose inverses the delays start from.
    """
    u = u * rates
    squares = cells @ s**2

    def beyond_ratio(values: np.ndarray) -> np.ndarray:
        return values - s * ratio(cells @ (s * values), squares)

    excess, (delays, weights) = beyond_ratio(u), np.ones((2, s.shape[1]))
    for _ in range(ROUNDS):
        # Alternating between ratios and paces would crawl, so the ratios are eliminated.
        term = slope * delays
        overlap = cells[:, None] * term * s
        normal = (
            np.diag(cells * (term**2 @ weights)) - overlap * ratio(weights, squares) @ overlap.T
        )
        normal[np.diag_indices_from(normal)] += 1e-9 * normal.diagonal().mean() + 1e-30
        paces = np.linalg.solve(normal, cells * ((term * excess) @ weights))

        lag = beyond_ratio(slope * paces[:, None])
        strength = cells @ lag**2
        prior = ratio(SHRINKAGE * np.median(strength * weights), weights)
        delays = ratio(cells @ (lag * excess) + prior, strength + prior).clip(0)
        errors = cells @ (excess - lag * delays) ** 2
        weights = ratio(1, errors + 1e-6 * errors.mean())
    return paces * np.sqrt(ratio((slope * delays) ** 2 @ weights, u**2 @ weights))
