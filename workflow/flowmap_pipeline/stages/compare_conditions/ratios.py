"""Each replicate's ratios of unspliced to spliced counts in a cluster, and the flow that they show.

At one state, a gene's log ratio is a constant of the gene plus its velocity over its level. So a
difference in the ratio is one in velocity, and a change in expression alone leaves it as it is.
Smoothing makes neighbouring samples depend on each other, so these sums use none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from flowmap_core.maths.arrays import blocks, ratio
from flowmap_core.result import PREFIX, Key
from flowmap_pipeline.stages.compare_conditions.states import HALVES
from flowmap_pipeline.store.layers import TILE_CELLS
from flowmap_pipeline.store.reading import Steps

FEWEST_COUNTS = 4  # of a gene in each layer, in the mean replicate; half of that on each side
SPREAD = 0.05  # the variance of a log ratio beyond that of its counts; it only sets weights
FEWEST_CLUSTERS = 3  # that must measure a gene to show a replicate's own offset for it
ROUNDS = 30


@dataclass(frozen=True)
class Sums:
    """Weighted sums of counts in m groups of cells, at the size that their noise calls for.

    Attributes
    ----------
    counts
        (2, m, p) spliced and unspliced counts.
    exposure
        (2, m) how many typical cells each layer's sums are worth.
    """

    counts: np.ndarray
    exposure: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Sums":
        return Sums(self.counts[:, rows], self.exposure[:, rows])


def add_up(data: Steps, cells: np.ndarray, group: np.ndarray, weights: np.ndarray) -> Sums:
    """Sum the `cells` of each `group`, with (2, n) `weights` for the gene halves.

    A cell may be listed several times, for several groups.
    """
    order, count = np.argsort(cells, kind="stable"), group.max() + 1
    cells, group = cells[order], group[order]
    shares = np.array([w / np.bincount(group, w)[group] for w in weights[:, order]], np.float32)
    counts, exposure = np.zeros((2, count, len(data.var)), np.float32), np.empty((2, count))
    for number, layer in enumerate((Key.SPLICED, Key.UNSPLICED)):
        stored, sizes = data.matrix(layer), data.obs[f"{PREFIX}{layer.entry}_size"].to_numpy()
        for rows in blocks(len(sizes), TILE_CELLS):
            part = slice(*np.searchsorted(cells, [rows.start, rows.stop]))
            if part.start == part.stop:
                continue
            block, (touched, place) = stored[rows].toarray(), np.unique(group[part], False, True)
            for half, share in zip(HALVES, shares, strict=True):
                entries = share[part], (place, cells[part] - rows.start)
                mean = sparse.csr_matrix(entries, (len(touched), len(block)))
                counts[number, touched, half] += mean @ block[:, half]
        noise = np.bincount(group, ratio((shares**2).mean(0), sizes[cells], 1), count)
        exposure[number] = 1 / noise
        counts[number] *= exposure[number, :, None]
    return Sums(counts, exposure)


@dataclass(frozen=True)
class Ratios:
    """One cluster's (m, p) `logs` of the ratio in its replicates.

    Attributes
    ----------
    measured
        (p,) the genes that have enough counts.
    noise, scarcity
        A log ratio's variance from counting is its gene's `noise` times its replicate's `scarcity`.
    axes
        (2, p) the change in each log ratio that a unit of flow gives, along and across the flow.
    """

    logs: np.ndarray
    measured: np.ndarray
    noise: np.ndarray
    scarcity: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, sums: Sums, sides: np.ndarray, axes: np.ndarray) -> "Ratios":
        """Each of the replicates' `sides` must have the counts to measure a gene."""
        means, exposure = sums.counts.mean(1), sums.exposure
        # Unspliced counts are judged at the common ratio, so that no difference is selected.
        spliced = np.min([sums.counts[0, sides == side].mean(0) for side in np.unique(sides)], 0)
        measured = means.min(0) * np.minimum(1, 2 * ratio(spliced, means[0])) >= FEWEST_COUNTS
        logs = np.diff(np.log((sums.counts + 0.5) / exposure[..., None]), axis=0)[0]
        if measured.any():  # a sample's overall share of unspliced counts is no flow
            logs -= np.median((logs - logs.mean(0))[:, measured], 1, keepdims=True)
        scarcity = exposure[1].mean() / exposure[1]
        return cls(logs.astype(np.float32), measured, (1 / (means + 0.5)).sum(0), scarcity, axes)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.measured / (self.noise + SPREAD)

    @cached_property
    def terms(self) -> np.ndarray:
        return np.vstack([self.axes, np.ones(len(self.noise))])

    @cached_property
    def reader(self) -> np.ndarray:
        """(3, p) reads the flow on both axes, and a shift shared by all genes, off log ratios."""
        weighted = self.terms * self.weights
        return np.linalg.pinv(weighted @ self.terms.T, hermitian=True) @ weighted

    @property
    def precision(self) -> np.ndarray:
        """Each replicate's weight in a comparison."""
        typical = np.median(self.noise[self.measured]) if self.measured.any() else 1
        return 1 / (typical * self.scarcity + SPREAD)

    def flows(self, logs: np.ndarray) -> np.ndarray:
        return logs @ self.reader[:2].T

    def unexplained(self, logs: np.ndarray) -> np.ndarray:
        return logs - logs @ self.reader.T @ self.terms

    def scatter(self, difference: np.ndarray) -> np.ndarray:
        """(2,) the variance of the flows in a `difference`, with genes as the replicates."""
        leverage = (self.reader * self.terms).sum(0)
        return self.reader[:2] ** 2 @ ratio(self.unexplained(difference), 1 - leverage) ** 2


def flow_axes(flow: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The `flow`, and the main part of the (a, p) `others` that is across it, in units of lag."""
    share = ratio(weights, weights.sum())
    flow, others = flow - flow @ share, others - (others @ share)[:, None]
    others = others - np.outer(ratio(others * flow @ share, flow**2 @ share), flow)
    axes = np.array([flow, np.linalg.eigh(others * share @ others.T)[1][:, -1] @ others])
    # At a flow of 1, the genes that change have a log ratio of about 1 or -1.
    return axes * np.sqrt(ratio(axes**2 @ share, axes**4 @ share))[:, None]


def resting_logs(clusters: list[Ratios], flows: np.ndarray) -> np.ndarray:
    """(p,) each gene's log ratio at rest: what the clusters have in common, less their flow.

    It starts from the refitted (c, p) `flows`, which settle what a few clusters leave open. It sets
    the zero of the speeds, and no test depends on it.
    """
    means = np.array([each.logs.mean(0) for each in clusters])
    weights = np.array([each.weights + 1e-3 / each.noise for each in clusters])
    rest = np.average(means - flows, 0, weights)
    for _ in range(ROUNDS):
        left = [each.unexplained(mean - rest) for each, mean in zip(clusters, means, strict=True)]
        rest += np.average(left, 0, weights)
    return rest


def own_offsets(
    clusters: list[Ratios], members: list[np.ndarray]
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Each replicate's (p,) log ratios that are the same in all its clusters, and are no flow.

    Libraries capture each gene's introns in their own way, and a treatment can change how long a
    transcript lasts. Also returns the genes that enough clusters measure for this.
    """
    left: dict[int, list[np.ndarray]] = {}
    for each, replicates in zip(clusters, members, strict=True):
        rest = each.unexplained(each.logs - each.logs.mean(0)).astype(np.float32)
        for replicate, row in zip(replicates, np.where(each.measured, rest, np.nan), strict=True):
            left.setdefault(replicate, []).append(row)
    known = np.sum([each.measured for each in clusters], 0) >= FEWEST_CLUSTERS
    medians = {key: np.ma.median(np.ma.masked_invalid(rows), 0) for key, rows in left.items()}
    return {key: values.filled(0) * known for key, values in medians.items()}, known
