"""scVelo's dynamical model, fitted in blocks of genes that a cluster can spread out."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scvelo as scv
from anndata import AnnData
from scipy.spatial import KDTree

from flowmap_core.keys import conditions
from flowmap_core.maths.arrays import capped_sample, even_sample
from flowmap_core.maths.graph import connectivities
from flowmap_core.neighbours import nearest_within
from flowmap_core.store import Steps, StepWriter
from flowmap_core.velocity.estimate import require_genes
from flowmap_core.velocity.steady_state import Neighbourhoods

LAYERS = ("velocity", "velocity_u", "fit_t", "fit_tau", "fit_tau_")
LEAST_LIKELIHOOD = 1e-3  # this and the bounds on scaling are scVelo's defaults
SCALING_BOUNDS = (0.03, 3)
SAMPLED_CELLS, SAMPLE_NEIGHBOURS = 5000, 9  # the rates of a larger cohort come from a sample
GENES_AT_ONCE = 16

logger = logging.getLogger(__name__)


def fit_block(data: Steps, step: StepWriter, block: int, settings: Mapping[str, Any]) -> None:
    """Fit the candidate genes of block number `block`, counted from 0."""
    shares = split(np.flatnonzero(data.var["velocity_genes"]), settings["velocity"]["jobs"])
    if block >= len(shares):
        return
    genes = shares[block]
    Ms, Mu = data.layer("Ms", genes), data.layer("Mu", genes)
    everyone = Neighbourhoods(data["obsp/connectivities"])
    sample = draw_sample(data, settings["seed"]) if len(Ms) > SAMPLED_CELLS else None
    layers = {name: np.empty_like(Ms) for name in LAYERS}
    tables = []
    for part in split(np.arange(len(genes)), -(-len(genes) // GENES_AT_ONCE)):
        adata = everyone.holding(Ms=Ms[:, part], Mu=Mu[:, part])
        if sample:
            recover_from_sample(adata, *sample, everyone)
        else:
            recover(adata)
        scv.tl.velocity(adata, mode="dynamical", min_r2=None)
        tables.append(adata.var.filter(like="fit_"))
        for name, layer in layers.items():
            layer[:, part] = adata.layers[name]
        logger.info("Fitted %d of %d genes", part[-1] + 1, len(genes))
    step["fit/genes"] = genes
    step["fit/var"] = pd.concat(tables).set_axis(genes.astype(str))
    for name, layer in layers.items():
        step[f"fit/{name}"] = layer
    step.uns["recover_dynamics"] = {"fit_connected_states": True, "use_raw": False}


def split(genes: np.ndarray, parts: int) -> list[np.ndarray]:
    """At most `parts` shares, none tiny: scVelo takes another path through a lone gene."""
    return np.array_split(genes, max(min(parts, len(genes) // 4), 1))


def recover(adata: AnnData) -> None:
    """Add rates and times. Each gene's time is aligned to the same total, whatever the block."""
    scv.tl.recover_dynamics(adata, var_names="all", n_jobs=1, show_progress_bar=False)
    if "fit_alpha" not in adata.var:  # scVelo would go on with the stochastic model
        raise RuntimeError("scVelo fitted no rates")


def draw_sample(data: Steps, seed: int) -> tuple[np.ndarray, Neighbourhoods]:
    """Random cells, with as many from a small condition as a graph of their own needs."""
    condition = conditions(data.obs).codes
    cells = np.union1d(
        capped_sample(len(condition), SAMPLED_CELLS, seed), even_sample(condition, 50, seed)
    )
    points = data.neighbour_space()[cells]
    graph = connectivities(*nearest_within(points, condition[cells], SAMPLE_NEIGHBOURS))
    return cells, Neighbourhoods(graph)


def recover_from_sample(
    adata: AnnData, cells: np.ndarray, sample: Neighbourhoods, everyone: Neighbourhoods
) -> None:
    """Fit the rates to `cells`. Each cell takes the times of its twin in the phase portrait."""
    Ms, Mu = adata.layers["Ms"], adata.layers["Mu"]
    fitted = sample.holding(Ms=Ms[cells], Mu=Mu[cells])
    recover(fitted)
    adata.var, adata.uns["recover_dynamics"] = fitted.var, fitted.uns["recover_dynamics"]
    twins = np.empty(Ms.shape, int)
    for gene, scaling in enumerate(fitted.var["fit_scaling"].fillna(1)):
        portrait = np.column_stack([Ms[:, gene], Mu[:, gene] / scaling])
        twins[:, gene] = KDTree(portrait[cells]).query(portrait)[1]
    for name in ("fit_t", "fit_tau", "fit_tau_"):
        adata.layers[name] = np.take_along_axis(fitted.layers[name], twins, 0)
    adata.layers["fit_t"] = everyone.average @ adata.layers["fit_t"]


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
    if shape[0] > SAMPLED_CELLS:
        step.shortcut("rates", f"Dynamical rates were fitted to {SAMPLED_CELLS:,} random cells.")
