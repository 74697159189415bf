"""The velocity step: the moments and the estimator's fit, in blocks of genes."""

import logging
from pkgutil import resolve_name
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from flowmap_core.maths.arrays import blocks, capped_sample, in_threads
from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.estimators import DEGENERATE, ESTIMATORS, IMPORTED
from flowmap_pipeline.inputs.gene_lists import FEWEST_GENES, cell_cycle_genes
from flowmap_pipeline.stages.estimate_velocity.fits import Fit, GeneBlock
from flowmap_pipeline.stages.estimate_velocity.steady_state import (
    EXTREME_PERCENTILES,
    Neighbourhoods,
)
from flowmap_pipeline.store.reading import TILE_GENES, Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import counted

FITTED_CELLS = 10_000  # above this, the ratios come from a random sample of this size
UNSORTED_CELLS = 5000

logger = logging.getLogger(__name__)


def estimate_velocity(
    data: Steps, step: Step, *, seed: int, mode: str, min_r2: float, threads: int
) -> None:
    given = data.node(Key.VELOCITY) if Key.VELOCITY in data else None
    mode = step[Key.ESTIMATOR] = mode if given is None else IMPORTED
    estimator, graph = ESTIMATORS[mode], data[Key.GRAPH]
    order = working_order(data[Key.PCA], seed)
    place = np.argsort(order)
    neighbourhoods = Neighbourhoods(graph[order][:, order], FITTED_CELLS)
    spliced, unspliced = (by_gene(data, key, order) for key in (Key.SPLICED, Key.UNSPLICED))
    layers: dict[Key, Any] = {}
    creating = Lock()

    def fit(genes: slice) -> Fit:
        own = None if given is None else given[:, genes]
        block = GeneBlock(spliced[:, genes], unspliced[:, genes], neighbourhoods, min_r2, own)
        found = resolve_name(estimator.fit)(block)
        for key in [key for key in found if key.slot == "layers"]:
            with creating:
                if key not in layers:
                    layers[key] = step.dense_layer(key, spliced.shape)
            layers[key][:, genes] = found.pop(key).take(place, axis=0)
        logger.info("Fitted genes %d to %d of %d", genes.start + 1, genes.stop, spliced.shape[1])
        return found

    parts = list(in_threads(fit, blocks(spliced.shape[1], TILE_GENES), threads))
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    for key, values in columns.items():
        step[key] = values
    if dropped := np.sum(columns.get(Key.DEGENERATE, 0)):
        logger.warning("Dropped %s with %s", counted(dropped, "gene"), DEGENERATE)
    require_genes(data, columns[Key.VELOCITY_GENES], mode)
    if len(order) > FITTED_CELLS and estimator.has_ratios:
        step.shortcut(
            "ratios", f"Steady-state ratios were fitted to {FITTED_CELLS:,} random cells."
        )
    step[Key.CELL_CYCLE] = cell_cycle_genes(data.var).any(1)
    step[Key.RATIO_OFFSET], step[Key.RATIO_PERCENTILES] = False, EXTREME_PERCENTILES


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


def by_gene(data: Steps, key: Key, order: np.ndarray) -> sparse.csc_matrix:
    counts = data[key][order]  # the unordered copy is freed before the next is made
    return counts.tocsc()


def require_genes(data: Steps, selected: np.ndarray, mode: str) -> None:
    if selected.sum() >= FEWEST_GENES:
        return
    raise InputError(
        f"Too few velocity genes in {', '.join(data.obs['sample'].cat.categories)}: "
        f"{selected.sum()} of {len(selected)} genes have usable {mode} velocities, and "
        f"{FEWEST_GENES} are needed. {ESTIMATORS[mode].remedy}"
    )
