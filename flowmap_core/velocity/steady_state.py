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

from flowmap_core.genes import LEAST_RATIO
from flowmap_core.maths.graph import smoother

EXTREME_PERCENTILES = [5, 95]  # scVelo's default


@dataclass(frozen=True)
class SteadyState:
    """The (n, p) moments and the (p,) fit."""

    Ms: np.ndarray
    Mu: np.ndarray
    gamma: np.ndarray
    qreg_ratio: np.ndarray
    r2: np.ndarray
    selected: np.ndarray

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

    def fit(self, spliced: Any, unspliced: Any, *, mode: str, min_r2: float) -> SteadyState:
        """Fit dense or sparse (n, p) normalised counts.

        The dynamical model starts from the genes chosen here, and for it scVelo judges them by a
        line through all cells. Its ratios are the stochastic model's.
        """
        Ms, Mu = (
            self.average @ (layer.toarray("C") if sparse.issparse(layer) else layer)
            for layer in (spliced, unspliced)
        )
        s, u = Ms[self.fitted], Mu[self.fitted]
        everything = {"min_r2": -np.inf, "min_ratio": -np.inf}
        model = Velocity(Ms=s, Mu=u, r2_adjusted=mode == "dynamical", **everything)
        with np.errstate(divide="ignore", invalid="ignore"):
            model.compute_deterministic(perc=EXTREME_PERCENTILES)
        _, _, _, gamma, qreg_ratio, r2, _ = model.get_pars()
        # Selected here, because scVelo quietly lowers its threshold in a block with few such genes.
        selected = (r2 > min_r2) & (gamma > LEAST_RATIO) & s.any(0) & u.any(0)
        if mode != "deterministic" and selected.any():
            s, u = s[:, selected], u[:, selected]
            counts = self.holding(spliced=spliced[:, selected], unspliced=unspliced[:, selected])
            model = Velocity(counts, Ms=s, Mu=u, residual=u - gamma[selected] * s)
            model.compute_stochastic(perc=EXTREME_PERCENTILES)
            gamma[selected] = model.get_pars()[3]
        return SteadyState(Ms, Mu, gamma, qreg_ratio, r2, selected)


@cache
def cell_table(cells: int) -> pd.DataFrame:
    """AnnData would spell out a new name for every cell with each block."""
    return pd.DataFrame(index=np.arange(cells).astype(str))
