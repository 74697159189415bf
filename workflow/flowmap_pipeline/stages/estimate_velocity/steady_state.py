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

from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.graph import neighbour_matrix
from flowmap_pipeline.estimators import LEAST_RATIO

EXTREME_PERCENTILES = [5, 95]  # scVelo's default
ROUNDING = 1e-6  # of single precision


@dataclass(frozen=True)
class SteadyState:
    """The (p,) fit. A gene's velocity is ``Mu - gamma * Ms``."""

    gamma: np.ndarray
    qreg_ratio: np.ndarray
    r2: np.ndarray
    selected: np.ndarray
    degenerate: np.ndarray


def fit_ratios(
    spliced: np.ndarray,
    unspliced: np.ndarray,
    average: Any,
    min_r2: float,
    *,
    stochastic: bool,
    adjusted: bool = False,
) -> SteadyState:
    """Fit (n, p) normalised counts, in the neighbourhoods that the (m, n) `average` spans.

    With `adjusted`, scVelo judges a gene by a line through all cells, and not the extreme ones.
    """
    s, u = average @ spliced, average @ unspliced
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
        x, y = spliced.take(genes, 1), unspliced.take(genes, 1)
        moments = np.stack([s[:, genes], u[:, genes], average @ (x * x), average @ (x * y)])
        ratios = stochastic_ratios(moments, gamma[genes])
        degenerate[genes] = ~np.isfinite(ratios)
        gamma[genes] = np.where(degenerate[genes], gamma[genes], ratios)
    return SteadyState(gamma, qreg_ratio, r2, selected & ~degenerate, degenerate)


def stochastic_ratios(moments: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Each gene's ratio, or NaN if scVelo fails on it, from the (4, m, p) means of s, u, ss, su."""
    genes = np.arange(len(gamma))
    given = never_alone(genes)
    s, u, ss, su = moments.take(given, 2)
    # scVelo takes second moments only as counts to be averaged, which it does slowly. So it gets
    # cells without neighbours, whose counts multiply to the moments.
    root = np.sqrt(ss)
    layers = {"spliced": every_entry(root), "unspliced": every_entry(ratio(su, root))}
    counts = holding(sparse.identity(len(s), np.float32, "csr"), **layers)
    model = Velocity(counts, Ms=s, Mu=u, residual=u - gamma[given] * s)
    try:
        with np.errstate(all="ignore"):
            model.compute_stochastic(perc=EXTREME_PERCENTILES)
    except np.linalg.LinAlgError:  # one gene stops scVelo for all that it was given
        if len(genes) == 1:
            return np.array([np.nan])
        halves = np.array_split(genes, 2)
        return np.concatenate([stochastic_ratios(moments[..., h], gamma[h]) for h in halves])
    return model.get_pars()[3][: len(genes)]


def every_entry(values: np.ndarray) -> sparse.csr_matrix:
    """As CSR, without SciPy's search for zeros."""
    columns = np.broadcast_to(np.arange(values.shape[1], dtype=np.int32), values.shape)
    return neighbour_matrix(columns, values, values.shape[1])


def holding(graph: sparse.csr_matrix, **layers: Any) -> AnnData:
    """An AnnData of `layers` on `graph`, as scVelo expects one.

    scVelo adds the graph's diagonal on every call, which is slow unless it is there already.
    """
    shape = next(iter(layers.values())).shape
    slots = {"obsp": {"connectivities": graph}, "uns": {"neighbors": {}}}
    return AnnData(obs=cell_table(shape[0]), shape=shape, layers=layers, **slots)


def never_alone(genes: np.ndarray) -> np.ndarray:
    """scVelo flattens a matrix of one gene and then fails on it, so a lone gene is given twice."""
    return np.resize(genes, max(len(genes), 2))


@cache
def cell_table(cells: int) -> pd.DataFrame:
    """AnnData would spell out a new name for every cell with each block."""
    return pd.DataFrame(index=np.arange(cells).astype(str))
