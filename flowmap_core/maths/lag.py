"""Fitting the flow to the lag between unspliced and spliced counts, in gene space.

The unit is a patch of similar cells. With x a gene's log spliced level, splicing kinetics give

    unspliced / spliced = ratio * (1 + delay * dx/dt)

Real ratios also drift with the gene's level and with the cell's state, and both layers are noisy.
All of that makes the covariance of the two layers symmetric in any two directions of gene space.
Only a lag, which draws a loop in a gene's phase portrait, makes it differ between them. So the
flow is fitted to that asymmetry alone, and no ratio is ever estimated.
"""

from dataclasses import dataclass

import numpy as np

from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.profiles import unexplained

AXES = 30  # principal axes of gene space; also the number of graph modes that make up cycles
# The priors of progress and of cycles: the graph frequency at which each begins to fall, and the
# power with which it falls. Progress is held smoother, as the data say least at a lineage's ends.
PROGRESS_PRIOR, CYCLE_PRIOR = (0.01, 4), (0.05, 2)
PATCH_FREEDOM = 0.3  # a patch's own variance in the free fit, beside its cluster's
MOST_PACE = 2
SIGNAL_TO_NOISE = np.logspace(-2, 5, 141)


@dataclass(frozen=True)
class Lag:
    """A fitted flow, along the (k, p) `axes` on which the patches have (m, k) `positions`.

    Attributes
    ----------
    smooth
        (m, k, p) each gene's term in the flow of each patch. The flow is their sum.
    free
        The same for a fit in which each cluster and patch may depart from its neighbours. It is
        noisier, but a cluster at rest borrows little from one that moves, so it serves the tests.
    """

    axes: np.ndarray
    positions: np.ndarray
    smooth: np.ndarray
    free: np.ndarray


class Asymmetry:
    """How the covariance of y and x differs between the two orders of each pair of axes.

    `contrasts` are the (a, m) weights that give a gene's level along each principal axis of `x`.
    Flows move along the first k of those, on which the patches have the (k,) `spread`.

    Attributes
    ----------
    terms
        (pairs, p) each gene's term, in units of the noise of the sum over genes.
    """

    def __init__(
        self, contrasts: np.ndarray, spread: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> None:
        self.contrasts, self.spread = contrasts, spread
        self.first, self.second = first, second = np.triu_indices(len(contrasts), 1)
        along_x, along_y = contrasts @ x, contrasts @ y
        terms = along_y[first] * along_x[second] - along_y[second] * along_x[first]
        self.precision = ratio(1, terms.std(1, keepdims=True) * np.sqrt(x.shape[1]))
        self.terms = terms * self.precision

    def of(self, flows: np.ndarray) -> np.ndarray:
        """(pairs, q) what each of the (m, k, q) `flows` would add to the sums of `terms`."""
        moments = self.on_all_axes(product(self.contrasts, flows))
        return (moments - moments.transpose(1, 0, 2))[self.first, self.second] * self.precision

    def of_each_patch(self, flows: np.ndarray) -> np.ndarray:
        """(pairs, m, q) the same for each patch's part of each flow."""
        parts = self.on_all_axes(flows).transpose(1, 0, 2).astype(np.float32, order="C")
        weights = self.contrasts[:, :, None].astype(np.float32)
        ordered = weights[self.first] * parts[self.second]
        ordered -= weights[self.second] * parts[self.first]
        return np.multiply(ordered, self.precision[:, :, None], out=ordered, dtype=np.float32)

    def on_all_axes(self, values: np.ndarray) -> np.ndarray:
        others = len(self.contrasts) - len(self.spread)
        return np.pad(values * self.spread[:, None], [(0, 0), (0, others), (0, 0)])


def fit_lag(
    x: np.ndarray,
    y: np.ndarray,
    noise: np.ndarray,
    cells: np.ndarray,
    links: np.ndarray,
    clusters: np.ndarray,
) -> Lag:
    """Fit the flow to (m, p) `Profiles`.

    Parameters
    ----------
    cells, clusters
        (m,) the size and the cluster of each patch.
    links
        Symmetric (m, m) counts of the neighbours that two patches share. The diagonal is positive.
    """
    share = cells / cells.sum()
    x, y, root = x - share @ x, y - share @ y, np.sqrt(share)[:, None]
    left, spread, axes = np.linalg.svd(root * x, full_matrices=False)
    count = min(len(x) - 2, (spread > 1e-6 * spread[0]).sum(), AXES)
    if count < 2:  # cells on one straight line draw no loop
        none = np.zeros((len(x), 1, x.shape[1]))
        return Lag(axes[:1], x @ axes[:1].T, none, none)
    # Steps along an axis that is mostly noise would call for a lag that no flow gives, and the
    # fit would shrink every flow to suit.
    real = (1 - (np.linalg.norm(root * noise, 2) / spread[:count]) ** 2).clip(0)
    kept = max(np.count_nonzero(real), 1)
    axes, positions = axes[:kept], x @ axes[:kept].T * real[:kept]
    asymmetry = Asymmetry((left * root)[:, :count].T, spread[:kept], x, y)

    walk = links / links.sum(1, keepdims=True)
    # steps[i, :, j] is the step from the middle of i's neighbours to j, times j's share of them.
    steps = (positions.T - (walk @ positions)[:, :, None]) * walk[:, None]
    covariance = operator = np.zeros((), np.float32)
    for flows in smooth_flows(steps, links):  # half of the prior goes to each family
        design = asymmetry.of(flows)
        weighted = ratio(design.T, 2 * np.linalg.norm(design) ** 2)
        covariance, operator = covariance + design @ weighted, operator + product(flows, weighted)
    smooth = product(operator, posterior(covariance, asymmetry.terms))

    # The free fit adds any vector for a cluster or a patch, carried onto the patch's tangents.
    tangents = steps @ positions
    tangents = ratio(tangents, np.linalg.eigvalsh(tangents)[:, -1, None, None])
    local = asymmetry.of_each_patch(tangents)
    shared = ((clusters[:, None] == clusters) + PATCH_FREEDOM * np.eye(len(x))).astype("f") @ local
    own = np.tensordot(local, shared, ([1, 2], [1, 2])).astype(np.float64)
    size = ratio(1, own.trace())
    operator += (tangents * size).astype(np.float32) @ shared.transpose(1, 2, 0).copy()
    free = product(operator, posterior(covariance + size * own, asymmetry.terms))
    return Lag(axes, positions, smooth, free)


def paced(x: np.ndarray, y: np.ndarray, flow: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The (m, p) fitted `flow`, at the speed that each patch's own counts show along it.

    A smooth fit evens out speeds. One patch is too noisy to turn the flow, or to stop it.
    """
    beyond = ratio(np.vecdot(unexplained(y - flow, x, share), flow), np.vecdot(flow, flow))
    return flow * (1 + beyond[:, None]).clip(1 / MOST_PACE, MOST_PACE)


def smooth_flows(steps: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two families of (m, k, q) flows on the graph, each flow at the size that its prior gives it.

    Any flow is the sum of progress, which climbs a potential, and cycles, which have no source or
    sink. Both are made of the graph's modes, so they follow a lineage however it bends.
    """
    root = np.sqrt(links.sum(1))
    frequency, modes = np.linalg.eigh(np.eye(len(links)) - links / root / root[:, None])
    varying = frequency > 1e-9  # the others are constant on each part of the graph
    modes = modes / root[:, None]
    gradients = np.tensordot(steps, modes, 1).astype(np.float32)

    p, q = np.triu_indices(min(AXES, len(links)), 1)
    p, q = p[varying[p]], q[varying[p]]
    sources = (modes * root[:, None] ** 2).T @ (modes[:, p] * modes[:, q])
    sources *= (frequency[p] - frequency[q]) * ratio(1, frequency * varying)[:, None]
    cycles = product(gradients, sources)
    cycles += modes[:, None, p].astype(np.float32) * gradients.take(q, 2)
    cycles -= modes[:, None, q].astype(np.float32) * gradients.take(p, 2)

    progress, cycling = (
        (frequency + corner) ** (-power / 2) for corner, power in (PROGRESS_PRIOR, CYCLE_PRIOR)
    )
    gradients *= (progress * varying).astype(np.float32)
    cycles *= (cycling[p] * cycling[q]).astype(np.float32)
    return gradients, cycles


def posterior(covariance: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The dual weights of each gene's `terms`, when their sums are signal plus white noise.

    The signal has the given `covariance`, times the factor that makes the sums most likely. Where
    there is no flow that factor is tiny, and so is the fit.
    """
    strength, axes = np.linalg.eigh(covariance)
    strength, rotated = strength.clip(0), axes.T @ terms
    factors = ratio(SIGNAL_TO_NOISE, strength.max())
    variances = 1 + factors[:, None] * strength
    noise = (rotated.sum(1) ** 2 / variances).mean(1)
    factor = factors[np.argmin(np.log(variances).mean(1) + np.log(noise + 1e-300))]
    return axes @ (rotated * (factor / (1 + factor * strength))[:, None])


def product(flows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A large product of a fit, for which single precision is enough."""
    return np.tensordot(np.asarray(flows, np.float32), np.asarray(weights, np.float32), 1)
