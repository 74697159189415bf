"""Statistics on flows that were measured separately in each replicate."""

import numpy as np
from scipy import special

from flowmap_core.maths.arrays import ratio

MOST_PRIOR_FREEDOM = (5.0, 50.0)  # a dozen clusters cannot show that their variances are more alike
MANY_TESTS = 500  # from here on the second limit holds, and the prior follows a trend
ODD_DISTANCE = 2.0


def moderated(
    variance: np.ndarray, expected: np.ndarray, freedom: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink m variances by Smyth's (2004) empirical Bayes method; also returns their new freedom.

    Each `variance` is estimated from replicates, with its degrees of `freedom`. As a multiple of
    what is `expected` from counting alone, it is drawn towards the typical multiple.
    """
    many, expected = len(variance) >= MANY_TESTS, expected.clip(1e-12)
    multiple = (variance / expected).clip(1e-3)
    logs = np.log(multiple) - special.digamma(freedom / 2) + np.log(freedom / 2)
    powers = np.vander(np.log(expected), 3 if many else 1)
    trend = powers @ np.linalg.lstsq(powers, logs)[0]
    excess = (logs - trend).var() - special.polygamma(1, freedom / 2).mean()
    candidates = np.geomspace(1, MOST_PRIOR_FREEDOM[1], 100)
    prior = candidates[np.abs(special.polygamma(1, candidates / 2) - excess).argmin()]
    typical = np.exp(trend + special.digamma(prior / 2) - np.log(prior / 2))
    others = freedom.sum() - freedom.max()  # one test has nothing to borrow
    prior = min(prior, MOST_PRIOR_FREEDOM[many], others)
    return (prior * typical + freedom * multiple) / (prior + freedom) * expected, prior + freedom


def p_values(difference: np.ndarray, variance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Of two-sided t-tests."""
    return 2 * special.stdtr(freedom, -ratio(np.abs(difference), np.sqrt(variance)))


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
