"""scVelo's deterministic and stochastic models, on one block of genes.

Both fit each gene on its own, so blocks give the numbers that one call on all genes would.
"""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from scipy import sparse
from scvelo.tools.velocity import Velocity

from flowmap_core.maths.graph import smoother

EXTREME_PERCENTILES = [5, 95]  # these two are scVelo's defaults
LEAST_RATIO = 0.01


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
    """A neighbour graph, prepared once for every block of genes."""

    def __init__(self, graph: sparse.csr_matrix) -> None:
        self.graph = graph
        self.average = smoother(graph)

    def holding(self, **layers: np.ndarray | sparse.spmatrix) -> AnnData:
        """An AnnData of `layers` on this graph, as scVelo expects one."""
        shape = next(iter(layers.values())).shape
        # scVelo adds the diagonal for each call, which is slow unless it is there already.
        obsp = {"connectivities": self.average}
        return AnnData(shape=shape, layers=layers, obsp=obsp, uns={"neighbors": {}})

    def fit(
        self, spliced: np.ndarray, unspliced: np.ndarray, *, mode: str, min_r2: float
    ) -> SteadyState:
        """Fit dense, normalised (n, p) counts.

        The dynamical model starts from the genes chosen here, and for it scVelo judges them by a
        line through all cells. Its ratios are the stochastic model's.
        """
        Ms, Mu = self.average @ spliced, self.average @ unspliced
        model = Velocity(
            Ms=Ms, Mu=Mu, min_r2=-np.inf, min_ratio=-np.inf, r2_adjusted=mode == "dynamical"
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            model.compute_deterministic(perc=EXTREME_PERCENTILES)
        _, _, _, gamma, qreg_ratio, r2, _ = model.get_pars()
        # Selected here, because scVelo quietly lowers its threshold in a block with few such genes.
        selected = (r2 > min_r2) & (gamma > LEAST_RATIO) & Ms.any(0) & Mu.any(0)
        if mode != "deterministic" and selected.any():
            s, u = Ms[:, selected], Mu[:, selected]
            counts = self.holding(spliced=spliced[:, selected], unspliced=unspliced[:, selected])
            model = Velocity(counts, Ms=s, Mu=u, residual=u - gamma[selected] * s)
            model.compute_stochastic(perc=EXTREME_PERCENTILES)
            gamma[selected] = model.get_pars()[3]
        return SteadyState(Ms, Mu, gamma, qreg_ratio, r2, selected)
