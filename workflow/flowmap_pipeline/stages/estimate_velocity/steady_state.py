"""scVelo's deterministic and stochastic models, on one block of genes.

Both fit each gene on its own, so blocks give the numbers that one call on all genes would.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scvelo.tools.velocity import Velocity

from flowmap_core.maths.graph import smoother
from flowmap_pipeline.estimators import LEAST_RATIO

EXTREME_PERCENTILES = [5, 95]  # scVelo's default
ROUNDING = 1e-6  # of single precision


@dataclass(frozen=True)
class SteadyState:
    """The (n, p) moments and the (p,) fit."""

    Ms: np.ndarray
    Mu: np.ndarray
    gamma: np.ndarray
    qreg_ratio: np.ndarray
    r2: np.ndarray
    selected: np.ndarray
    degenerate: np.ndarray

    @property
    def velocity(self) -> np.ndarray:
        return self.Mu - self.gamma * self.Ms


class Neighbourhoods:
    """A neighbour graph, prepared once for every block of genes.

    The ratios are fitted to the first `fitted` cells, or to all. Moments are for all cells.
    """

    def __init__(self, graph: sparse.csr_matrix, fitted: int | None = None) -> None:
        self.average = smoother(graph)
        self.fitted = slice(fitted)
        # Given to scVelo in place of the graph. It adds the diagonal on every call, which is slow
        # unless the diagonal is there already.
        self.links = self.average[self.fitted]

    def holding(self, **layers: np.ndarray | sparse.spmatrix) -> AnnData:
        """An AnnData of `layers` on this graph, as scVelo expects one."""
        shape = next(iter(layers.values())).shape
        adata = AnnData(obs=cell_table(shape[0]), shape=shape, layers=layers, uns={"neighbors": {}})
        # scVelo looks in uns if obsp has no graph, and there the graph need not be square.
        slot = adata.obsp if self.links.shape[0] == shape[0] else adata.uns["neighbors"]
        slot["connectivities"] = self.links
        return adata

    def moments(self, counts: Any) -> np.ndarray:
        return self.average @ (counts.toarray("C") if sparse.issparse(counts) else counts)

    def fit(
        self,
        spliced: Any,
        unspliced: Any,
        min_r2: float,
        *,
        stochastic: bool,
        adjusted: bool = False,
    ) -> SteadyState:
        """Fit dense or sparse (n, p) normalised counts.

        With `adjusted`, scVelo judges a gene by a line through all cells, and not the extreme ones.
        """
        Ms, Mu = self.moments(spliced), self.moments(unspliced)
        s, u = Ms[self.fitted], Mu[self.fitted]
        everything = {"min_r2": -np.inf, "min_ratio": -np.inf}
        given = never_alone(np.arange(s.shape[1])) if s.shape[1] == 1 else slice(None)
        model = Velocity(Ms=s[:, given], Mu=u[:, given], r2_adjusted=adjusted, **everything)
        with np.errstate(divide="ignore", invalid="ignore"):
            model.compute_deterministic(perc=EXTREME_PERCENTILES)
        gamma, qreg_ratio, r2 = (values[: s.shape[1]] for values in model.get_pars()[3:6])
        # Selected here, because scVelo quietly lowers its threshold in a block with few such genes.
        selected = (r2 > min_r2) & (gamma > LEAST_RATIO) & s.any(0) & u.any(0)
        # A gene that lies exactly on its line has no velocity, and no noise to be weighted by.
        degenerate = selected & ((u - gamma * s).std(0) <= ROUNDING * u.max(0))
        genes = np.flatnonzero(selected & ~degenerate)
        if stochastic and len(genes):
            ratios = self.stochastic_ratios(spliced, unspliced, s, u, gamma, genes)
            degenerate[genes] = ~np.isfinite(ratios)
            gamma[genes] = np.where(degenerate[genes], gamma[genes], ratios)
        return SteadyState(Ms, Mu, gamma, qreg_ratio, r2, selected & ~degenerate, degenerate)

    def stochastic_ratios(
        self,
        spliced: Any,
        unspliced: Any,
        Ms: np.ndarray,
        Mu: np.ndarray,
        gamma: np.ndarray,
        genes: np.ndarray,
    ) -> np.ndarray:
        """The stochastic model's ratio for each of `genes`, or NaN for one that it fails on."""
        given = never_alone(genes)
        s, u = Ms[:, given], Mu[:, given]
        counts = self.holding(spliced=spliced[:, given], unspliced=unspliced[:, given])
        model = Velocity(counts, Ms=s, Mu=u, residual=u - gamma[given] * s)
        try:
            with np.errstate(all="ignore"):
                model.compute_stochastic(perc=EXTREME_PERCENTILES)
        except np.linalg.LinAlgError:  # one gene stops scVelo for all that it was given
            if len(genes) == 1:
                return np.array([np.nan])
            arrays, halves = (spliced, unspliced, Ms, Mu, gamma), np.array_split(genes, 2)
            return np.concatenate([self.stochastic_ratios(*arrays, half) for half in halves])
        return model.get_pars()[3][: len(genes)]


def never_alone(genes: np.ndarray) -> np.ndarray:
    """scVelo flattens a matrix of one gene and then fails on it, so a lone gene is given twice."""
    return np.resize(genes, max(len(genes), 2))


@cache
def cell_table(cells: int) -> pd.DataFrame:
    """AnnData would spell out a new name for every cell with each block."""
    return pd.DataFrame(index=np.arange(cells).astype(str))
