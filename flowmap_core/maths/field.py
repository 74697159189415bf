"""A regularised estimate of the flow in the embedding, built on the spline's Jacobian.

Across a thin strand of cells the Jacobian is barely determined, and the per-cell formula puts
its noise there. Pooling the normal equations over neighbours, and preferring the directions in
which there are cells, removes most of it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from flowmap_core.maths.arrays import blocks, ratio, unit
from flowmap_core.maths.graph import smoother
from flowmap_core.maths.projection import checked, normal_equations, pseudo_inverse
from flowmap_core.maths.spline import Spline

HOPS, PRIOR = 3, 5.0
GENE_GROUPS = 8
DOUBT = 0.01  # errors are measured under this share of the prior, which could itself be wrong
# Most of the variance among nearby arrows is real turning. In simulations this much is error.
SCATTER_SHARE = 0.3


@dataclass(frozen=True)
class Calibration:
    """Per-gene factors that give every gene an equal say.

    scVelo's steady-state models set every splicing rate to 1, so each gene's velocity has its
    own unknown unit of time. `rates` makes a gene's velocity vary in proportion to its
    expression, with a median rate of 1. `weights` are inverse variances of expression.
    """

    weights: np.ndarray
    rates: np.ndarray


@dataclass(frozen=True)
class Field:
    """(n, d) velocities, and (n,) standard errors of their directions in degrees."""

    velocities: np.ndarray
    uncertainty: np.ndarray


def calibrate(X: np.ndarray, V: np.ndarray) -> Calibration:
    spread = standard_deviations(X)
    rates = ratio(spread, standard_deviations(V))
    rates = rates / np.median(rates[rates > 0]) if rates.any() else np.ones_like(rates)
    return Calibration(ratio(1, spread**2), rates)


def standard_deviations(values: np.ndarray) -> np.ndarray:
    sums, squares = np.zeros((2, values.shape[1]))
    for rows in blocks(len(values)):
        block = values[rows] - values[0].astype(np.float64)
        sums += block.sum(0)
        squares += np.einsum("np,np->p", block, block)
    return np.sqrt((squares / len(values) - (sums / len(values)) ** 2).clip(0))


class Pooling:
    """Averages over each cell's surroundings in a graph, and solves for the flow there."""

    def __init__(
        self, Z: np.ndarray, graph: Any, *, hops: int = HOPS, prior: float = PRIOR
    ) -> None:
        self.average = smoother(sparse.csr_matrix(graph)).astype(np.float64)
        self.average.data /= np.repeat(self.average.sum(1).A1, np.diff(self.average.indptr))
        self.hops, self.prior = hops, prior
        Z = Z - Z.mean(0, dtype=np.float64)
        mean = self(Z, max(hops, 1))
        covariance = (
            self(Z[:, :, None] * Z[:, None], max(hops, 1)) - mean[:, :, None] * mean[:, None]
        )
        variances, axes = np.linalg.eigh(covariance)
        # The floor lets a cell with no neighbours, or with all in a line, move at all.
        self.shape = axes * np.sqrt(variances.clip(1e-9 * Z.var(0).sum()))[:, None]

    def __call__(self, values: np.ndarray, hops: int | None = None) -> np.ndarray:
        flat = values.reshape(len(values), -1)
        for _ in range(self.hops if hops is None else hops):
            flat = self.average @ flat
        return flat.reshape(values.shape)

    def operator(self, metric: np.ndarray, prior: float) -> np.ndarray:
        """``(G + prior tr(G S) S^-1)^-1`` for each pooled G, with S the local covariance of z."""
        transposed = self.shape.transpose(0, 2, 1)
        inner = transposed @ metric @ self.shape
        trace = np.trace(inner, axis1=1, axis2=2)[:, None, None]
        inner = ratio(inner, trace) + prior * np.eye(metric.shape[1])
        return ratio(self.shape @ pseudo_inverse(inner)[0] @ transposed, trace)

    def solve(self, metric: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The prior sets the direction only. The length is the least-squares speed along it."""
        direction = unit(np.einsum("nde,ne->nd", self.operator(metric, self.prior), pull))
        stretch = np.einsum("nd,nde,ne->n", direction, metric, direction)
        return direction * ratio(np.vecdot(direction, pull), stretch)[:, None]


def estimate_field(
    spline: Spline,
    Z: Any,
    V: Any,
    graph: Any,
    *,
    calibration: Calibration | None = None,
    hops: int = HOPS,
    prior: float = PRIOR,
    threads: int = 1,
) -> Field:
    """Estimate each cell's velocity in the embedding.

    With no `calibration`, ``hops=0`` and ``prior=0``, this is `project_velocities`.

    Parameters
    ----------
    Z, V
        (n, d) positions in the embedding and (n, p) velocities in gene space.
    graph
        Sparse (n, n) neighbours. Nothing is averaged between cells that it does not connect.
    calibration
        Gene weights and rates, from `calibrate`.
    hops
        How many times J'J and J'v are averaged over the graph.
    prior
        How strongly motion across a strand of cells is discounted against motion along it.
    """
    Z, V = checked(spline, Z, V)
    genes = V.shape[1]
    calibration = calibration or Calibration(np.ones(genes), np.ones(genes))
    groups = np.arange(genes) % GENE_GROUPS == np.arange(min(genes, GENE_GROUPS))[:, None]
    rates = groups * calibration.rates
    metric, pulls = normal_equations(spline, Z, V, calibration.weights, rates, threads)
    pooling = Pooling(Z, graph, hops=hops, prior=prior)
    metric, pulls = pooling(metric), pooling(pulls)
    velocities = pooling.solve(metric, pulls.sum(1))
    return Field(velocities, angular_error(pooling, metric, pulls, velocities))


def angular_error(
    pooling: Pooling, metric: np.ndarray, pulls: np.ndarray, velocities: np.ndarray
) -> np.ndarray:
    """Combine two errors: from the choice of genes, and from how the arrows nearby disagree."""
    groups = pulls.shape[1]
    direction = unit(velocities)
    # Each group's departure from the mean, scaled to the standard error of the groups' sum.
    errors = (pulls - pulls.mean(1, keepdims=True)) * (groups / np.sqrt(max(groups - 1, 1)))
    replicas = pulls.sum(1, keepdims=True) + np.concatenate([errors, -errors], axis=1)
    turned = unit(replicas @ pooling.operator(metric, DOUBT * pooling.prior))
    from_genes = (np.arccos(np.vecdot(turned, direction[:, None]).clip(-1, 1)) ** 2).mean(1)
    from_neighbours = SCATTER_SHARE * 2 * (1 - np.vecdot(pooling(direction, 1), direction)).clip(0)
    return np.degrees(np.sqrt(from_genes + from_neighbours)).clip(0, 180)
