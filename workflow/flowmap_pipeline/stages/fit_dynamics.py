"""scVelo's dynamical model, fitted in blocks of genes that a cluster can spread out."""

import logging
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pandas as pd
import scvelo as scv
import scvelo_rs
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from flowmap_core.maths.arrays import capped_sample, even_sample
from flowmap_core.maths.graph import connectivities, smoother
from flowmap_core.maths.groups import conditions
from flowmap_core.maths.neighbours import nearest_within
from flowmap_core.result import DYNAMICAL_LAYERS, Key
from flowmap_pipeline.stages.estimate_velocity.steady_state import holding
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

SAMPLED_CELLS, SAMPLE_NEIGHBOURS = 5000, 9  # the rates of a larger cohort come from a sample
GENES_AT_ONCE = 16
TOTAL_TIME = 20  # scVelo's default

logger = logging.getLogger(__name__)


def fit_dynamics(data: Steps, step: Step, *, block: int, seed: int, jobs: int) -> None:
    """Fit the candidate genes of block number `block`, counted from 0."""
    shares = split(np.flatnonzero(data[Key.VELOCITY_GENES]), jobs)
    if block >= len(shares):
        return
    genes = shares[block]
    Ms, Mu = data.layer(Key.MS, genes), data.layer(Key.MU, genes)
    everyone = data.smoothing.average
    sample = draw_sample(data, seed) if len(Ms) > SAMPLED_CELLS else None
    layers = {key.entry: np.empty_like(Ms) for key in DYNAMICAL_LAYERS}
    tables = []
    for part in split(np.arange(len(genes)), -(-len(genes) // GENES_AT_ONCE)):
        adata = holding(everyone, Ms=Ms[:, part], Mu=Mu[:, part])
        with redirect_stdout(StringIO()):  # scVelo prints six lines for every few genes
            if sample:
                recover_from_sample(adata, *sample, everyone)
            else:
                recover(adata)
            scv.tl.velocity(adata, mode="dynamical", min_r2=None)
        tables.append(adata.var.filter(like="fit_"))
        for name, layer in layers.items():
            layer[:, part] = adata.layers[name]
        logger.info("Fitted %d of %d genes", part[-1] + 1, len(genes))
    step[Key.BLOCK_FIT / "genes"] = genes
    step[Key.BLOCK_FIT / "var"] = pd.concat(tables).set_axis(genes.astype(str))
    for name, layer in layers.items():
        step[Key.BLOCK_FIT / name] = layer


def split(genes: np.ndarray, parts: int) -> list[np.ndarray]:
    """At most `parts` shares, none tiny: scVelo takes another path through a lone gene."""
    return np.array_split(genes, max(min(parts, len(genes) // 4), 1))


def recover(adata: AnnData) -> None:
    """Add rates and times. Each gene's time is aligned to the same total, whatever the block."""
    # A port of scVelo's fit. Unlike scVelo, it aligns the times only if it is given their total.
    scvelo_rs.recover_dynamics(adata, var_names="all", t_max=TOTAL_TIME)
    if "fit_alpha" not in adata.var:  # scVelo would go on with the stochastic model
        raise RuntimeError("scVelo fitted no rates")


def draw_sample(data: Steps, seed: int) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Random cells, with as many from a small condition as a graph of their own needs."""
    condition = conditions(data.obs).codes
    cells = np.union1d(
        capped_sample(len(condition), SAMPLED_CELLS, seed), even_sample(condition, 50, seed)
    )
    points = data.neighbour_space()[cells]
    graph = connectivities(*nearest_within(points, condition[cells], SAMPLE_NEIGHBOURS))
    return cells, smoother(graph)


def recover_from_sample(
    adata: AnnData, cells: np.ndarray, sample: sparse.csr_matrix, everyone: sparse.csr_matrix
) -> None:
    """Fit the rates to `cells`. Each cell takes the times of its twin in the phase portrait."""
    Ms, Mu = adata.layers["Ms"], adata.layers["Mu"]
    fitted = holding(sample, Ms=Ms[cells], Mu=Mu[cells])
    recover(fitted)
    adata.var, adata.uns["recover_dynamics"] = fitted.var, fitted.uns["recover_dynamics"]
    twins = np.empty(Ms.shape, int)
    for gene, scaling in enumerate(fitted.var["fit_scaling"].fillna(1)):
        portrait = np.column_stack([Ms[:, gene], Mu[:, gene] / scaling])
        twins[:, gene] = KDTree(portrait[cells]).query(portrait)[1]
    for name in ("fit_t", "fit_tau", "fit_tau_"):
        adata.layers[name] = np.take_along_axis(fitted.layers[name], twins, 0)
    adata.layers["fit_t"] = everyone @ adata.layers["fit_t"]
