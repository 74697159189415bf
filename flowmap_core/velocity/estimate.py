"""The velocity step: moments, and the steady-state fit or the user's own velocities."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scvelo.tools.score_genes_cell_cycle import g2m_genes_list, s_genes_list

from flowmap_core.errors import InputError
from flowmap_core.genes import FEWEST_GENES
from flowmap_core.keys import diagnostic
from flowmap_core.maths.arrays import blocks, capped_sample, in_threads
from flowmap_core.report.words import counted
from flowmap_core.store import TILE_GENES, Steps, StepWriter
from flowmap_core.velocity.steady_state import EXTREME_PERCENTILES, Neighbourhoods, SteadyState

FITTED_CELLS = 25_000  # above this, the ratios come from a random sample of this size
UNSORTED_CELLS = 5000

logger = logging.getLogger(__name__)


def estimate_velocity(
    data: Steps, step: StepWriter, settings: Mapping[str, Any], threads: int
) -> None:
    imported = "layers/velocity" in data
    mode = "imported" if imported else settings["velocity"]["mode"]
    graph = data["obsp/connectivities"]
    order = working_order(data["obsm/X_pca"], settings["seed"])
    place = np.argsort(order)
    neighbourhoods = Neighbourhoods(graph[order][:, order], FITTED_CELLS)
    spliced, unspliced = (by_gene(data, name, order) for name in ("spliced", "unspliced"))
    names = ["Ms", "Mu"] if mode in ("imported", "dynamical") else ["Ms", "Mu", "velocity"]
    layers = {name: step.dense_layer(name, spliced.shape) for name in names}

    def fit(genes: slice) -> dict[str, np.ndarray]:
        counts = (layer[:, genes] for layer in (spliced, unspliced))
        model = "deterministic" if imported else mode
        result = neighbourhoods.fit(*counts, mode=model, min_r2=settings["velocity"]["min_r2"])
        for name, layer in layers.items():
            layer[:, genes] = getattr(result, name).take(place, axis=0)
        logger.info("Fitted genes %d to %d of %d", genes.start + 1, genes.stop, spliced.shape[1])
        if imported:
            given = data.node("layers/velocity")[:, genes]
            return {"velocity_genes": np.isfinite(given).all(0) & given.any(0)}
        return gene_columns(result)

    parts = list(in_threads(fit, blocks(spliced.shape[1], TILE_GENES), threads))
    step.var = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if dropped := np.sum(step.var.get(diagnostic("degenerate"), 0)):
        logger.warning(
            "Dropped %s with counts too few or too tied to fit", counted(dropped, "gene")
        )
    require_genes(data, step.var["velocity_genes"], mode)
    if len(order) > FITTED_CELLS and not imported:
        step.shortcut(
            "ratios", f"Steady-state ratios were fitted to {FITTED_CELLS:,} random cells."
        )
    cycling = [symbol.upper() for symbol in s_genes_list + g2m_genes_list]
    step.var[diagnostic("cell_cycle")] = data.var["symbol"].str.upper().isin(cycling).to_numpy()
    step.uns["velocity_params"] = {"mode": mode, "fit_offset": False, "perc": EXTREME_PERCENTILES}


def working_order(points: np.ndarray, seed: int) -> np.ndarray:
    """The cells that the ratios are fitted to, then the rest.

    In a large cohort, similar cells are also put side by side, so that a cell's neighbours are in
    the processor's cache when they are averaged.
    """
    if len(points) <= UNSORTED_CELLS:
        return np.arange(len(points))
    order = KDTree(points).indices
    rest = ~np.isin(order, capped_sample(len(order), FITTED_CELLS, seed))
    return order[np.argsort(rest, kind="stable")]


def by_gene(data: Steps, name: str, order: np.ndarray) -> sparse.csc_matrix:
    counts = data[f"layers/{name}"][order]  # the unordered copy is freed before the next is made
    return counts.tocsc()


def gene_columns(fit: SteadyState) -> dict[str, np.ndarray]:
    columns = {f"velocity_{name}": getattr(fit, name) for name in ("gamma", "qreg_ratio", "r2")}
    return {**columns, "velocity_genes": fit.selected, diagnostic("degenerate"): fit.degenerate}


def require_genes(data: Steps, selected: np.ndarray, mode: str) -> None:
    if selected.sum() >= FEWEST_GENES:
        return
    remedy = (
        "Check that the layer in input.velocity is finite for the cohort's variable genes."
        if mode == "imported"
        else "Unspliced and spliced counts barely vary together: check the counts, analyse more "
        "varied cells, or lower velocity.min_r2."
    )
    raise InputError(
        f"Too few velocity genes in {', '.join(data.obs['sample'].cat.categories)}: "
        f"{selected.sum()} of {len(selected)} genes have usable {mode} velocities, and "
        f"{FEWEST_GENES} are needed. {remedy}"
    )
