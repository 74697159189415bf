"""Counts that look like the real ones, but have every gene at steady state."""

from collections.abc import Iterator

import numpy as np

from flowmap_core.maths.arrays import averager, ratio

LEAST_DISPERSION, MOST_DISPERSION = 1e-3, 5.0


def normalise(counts: np.ndarray) -> np.ndarray:
    """Scale every cell to the median total."""
    totals = counts.sum(1, keepdims=True)
    return (counts * ratio(np.median(totals), totals)).astype(np.float32)


def expected(counts: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Each cell's `profile`, scaled to that cell's total count."""
    return profile * ratio(counts.sum(1), profile.sum(1))[:, None]


def steady_state_draws(
    spliced: np.ndarray,
    unspliced: np.ndarray,
    Ms: np.ndarray,
    Mu: np.ndarray,
    batches: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Endless redraws of the (n, p) `spliced` and `unspliced` counts.

    Both are drawn around the smoothed spliced counts `Ms`, with one ratio of unspliced to spliced
    for each gene in each batch. They keep each cell's depth, and each gene's overdispersion around
    `Ms` and `Mu`, with the part of it that the two layers share.
    """
    mean_s, mean_u = expected(spliced, Ms), expected(unspliced, Mu)
    off_s, off_u = spliced - mean_s, unspliced - mean_u
    of_s = ratio((off_s**2 - spliced).sum(0), (mean_s**2).sum(0))
    of_u = ratio((off_u**2 - unspliced).sum(0), (mean_u**2).sum(0))
    shared = ratio((off_s * off_u).sum(0), (mean_s * mean_u).sum(0))
    shared = np.minimum(shared, np.minimum(of_s, of_u)).clip(0)
    own_s, own_u = ((total - shared) / (1 + shared) for total in (of_s, of_u))

    means = averager(batches, batches.max() + 1)
    mean_u = expected(unspliced, Ms * ratio(means @ Mu, means @ Ms)[batches])

    dispersions = np.clip([shared, own_s, own_u], LEAST_DISPERSION, MOST_DISPERSION)
    both, only_s, only_u = (rng.standard_gamma(1 / d, spliced.shape) * d for d in dispersions)
    noise_s, noise_u = both * only_s, both * only_u
    while True:
        order = rng.permutation(len(spliced))  # dealing the noise out afresh is cheaper than new
        yield rng.poisson(mean_s * noise_s[order]), rng.poisson(mean_u * noise_u[order])
