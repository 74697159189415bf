"""Statistics on flows that were measured separately in each replicate."""

import numpy as np
from scipy import special

from flowmap_core.maths.arrays import ratio

MOST_PRIOR_FREEDOM = 5.0  # a dozen clusters cannot show that their variances are more alike
ODD_DISTANCE = 2.0


def moderated_p_values(
    difference: np.ndarray, variance: np.ndarray, floor: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """A p-value for each of m differences between d-dimensional flows.

    Parameters
    ----------
    difference, variance
        (m, d) differences, and their variances as estimated from the replicates.
    floor
        (m, d) variances that the sampling of cells alone would give.
    freedom
        (m,) degrees of freedom of `variance`.

    Each variance, as a multiple of its floor, is shrunk towards the typical multiple by Smyth's
    (2004) empirical Bayes method. Each axis gets a t-test, and the best is corrected for d tries.
    """
    freedom = np.broadcast_to(freedom[:, None], difference.shape)
    multiple = ratio(variance, floor, 1.0).clip(1e-3)
    logs = np.log(multiple) - special.digamma(freedom / 2) + np.log(freedom / 2)
    excess = logs.var() - special.polygamma(1, freedom / 2).mean()
    candidates = np.linspace(0.1, MOST_PRIOR_FREEDOM, 100)
    prior = candidates[np.abs(special.polygamma(1, candidates / 2) - excess).argmin()]
    prior = min(prior, freedom.sum() - freedom.max() + 0.1)  # one test has little to borrow
    typical = np.exp(logs.mean() + special.digamma(prior / 2) - np.log(prior / 2))
    shrunk = ((prior * typical + freedom * multiple) / (prior + freedom)).clip(1)
    t = ratio(np.abs(difference), np.sqrt(shrunk * floor))
    return (2 * special.stdtr(prior + freedom, -t).min(1) * difference.shape[1]).clip(max=1)


def agreement(
    flows: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare each of s replicates with the others, given (s, m) flows that are NaN if unmeasured.

    Returns the median cosine with the others; the median distance to them, in units of what the
    sampling of cells would give; and whether that distance is over twice the others' among
    themselves, which takes three replicates to say.
    """
    count = len(flows)
    known = np.isfinite(flows).astype(float)
    filled = np.nan_to_num(flows)
    lengths = filled**2 @ known.T  # of each replicate, over what it shares with each other
    cosines = ratio(filled @ filled.T, np.sqrt(lengths * lengths.T), np.nan)
    gaps = [
        np.nansum(ratio((flows - f) ** 2, variances + v), 1)
        for f, v in zip(flows, variances, strict=True)
    ]
    distances = np.sqrt(ratio(np.array(gaps), known @ known.T, np.nan))
    for matrix in (cosines, distances):
        np.fill_diagonal(matrix, np.nan)
    own = np.array([median(row) for row in distances])
    others = [np.delete(np.arange(count), one) for one in range(count)]
    rest = np.array([median(distances[np.ix_(some, some)]) for some in others])
    return np.array([median(row) for row in cosines]), own, own > ODD_DISTANCE * rest.clip(1)


def median(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else np.nan
