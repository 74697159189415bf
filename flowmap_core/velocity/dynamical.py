"""scVelo's dynamical model, fitted in blocks of genes that a cluster can spread out."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scvelo as scv
from anndata import AnnData

from flowmap_core.store import Steps, StepWriter
from flowmap_core.velocity.estimate import require_genes
from flowmap_core.velocity.steady_state import Neighbourhoods

LAYERS = ("velocity", "velocity_u", "fit_t", "fit_tau", "fit_tau_")
LEAST_LIKELIHOOD = 1e-3  # this and the bounds on scaling are scVelo's defaults
SCALING_BOUNDS = (0.03, 3)

logger = logging.getLogger(__name__)


def fit_block(data: Steps, step: StepWriter, block: int, blocks: int) -> None:
    """Fit the candidate genes of block number `block`, counted from 0."""
    candidates = np.flatnonzero(data.var["velocity_genes"])
    # scVelo takes another path through a lone gene, so few genes fill fewer blocks.
    shares = np.array_split(candidates, min(blocks, len(candidates) // 4))
    if block >= len(shares):
        return
    genes = shares[block]
    neighbourhoods = Neighbourhoods(data["obsp/connectivities"])
    adata = neighbourhoods.holding(Ms=data.layer("Ms", genes), Mu=data.layer("Mu", genes))
    adata.var["fit_r2"] = data.var["velocity_r2"].to_numpy()[genes]
    logger.info("Fitting %d genes", len(genes))
    recover(adata)
    step["fit/genes"] = genes
    step["fit/var"] = adata.var.filter(like="fit_")
    for name in LAYERS:
        step[f"fit/{name}"] = adata.layers[name].astype(np.float32)
    step.uns["recover_dynamics"] = {"fit_connected_states": True, "use_raw": False}


def recover(adata: AnnData) -> None:
    """Add rates, times and velocities. Each gene's time is aligned to the same total."""
    scv.tl.recover_dynamics(adata, var_names="all", n_jobs=1, show_progress_bar=False)
    if "fit_alpha" not in adata.var:  # scVelo would fall back to the stochastic model
        raise RuntimeError("scVelo fitted no rates")
    scv.tl.velocity(adata, mode="dynamical")


def gather_blocks(
    data: Steps, fits: Sequence[Steps], step: StepWriter, settings: Mapping[str, Any]
) -> None:
    """Join the blocks, and choose velocity genes by scVelo's rule, which looks across all."""
    fits = [fit for fit in fits if "fit" in fit]
    shape = (len(data.obs), len(data.var))
    for name in LAYERS:
        layer = step.dense_layer(name, shape)
        for fit in fits:
            genes = fit["fit/genes"]
            span = np.full((shape[0], genes[-1] + 1 - genes[0]), np.nan, np.float32)
            span[:, genes - genes[0]] = fit[f"fit/{name}"]
            layer[:, genes[0] : genes[-1] + 1] = span
    var = pd.concat(fit["fit/var"].set_axis(fit["fit/genes"]) for fit in fits)
    var = var.reindex(range(shape[1])).assign(fit_r2=data.var["velocity_r2"].to_numpy())
    low, high = np.nanpercentile(var["fit_scaling"], [10, 90])
    bounds = min(low, SCALING_BOUNDS[0]), max(high, SCALING_BOUNDS[1])
    var["velocity_genes"] = (
        (var["fit_likelihood"] > LEAST_LIKELIHOOD)
        & (var["fit_r2"] > settings["min_r2"])
        & var["fit_scaling"].between(*bounds, inclusive="neither")
    )
    require_genes(data, var["velocity_genes"].to_numpy(), "dynamical")
    step.var = {name: column.to_numpy() for name, column in var.items()}
    step.uns["recover_dynamics"] = fits[0].uns["recover_dynamics"]
