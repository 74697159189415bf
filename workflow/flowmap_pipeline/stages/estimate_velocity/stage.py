"""The velocity step: the estimator's fit, in blocks of genes."""

import logging
from functools import partial
from pkgutil import resolve_name
from threading import Lock
from typing import Any

import numpy as np

from flowmap_core.maths.arrays import blocks, capped_sample, in_threads
from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.estimators import DEGENERATE, ESTIMATORS, IMPORTED
from flowmap_pipeline.inputs.gene_lists import FEWEST_GENES, cell_cycle_genes
from flowmap_pipeline.stages import COUNTS
from flowmap_pipeline.stages.estimate_velocity.fits import Fit, GeneBlock
from flowmap_pipeline.stages.estimate_velocity.steady_state import (
    EXTREME_PERCENTILES,
)
from flowmap_pipeline.store.layers import Smoothing, gene_blocks
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import counted

MOST_FITTED, SAMPLED_CELLS = 10_000, 5000  # above the first, the ratios come from a random sample
GENES_AT_ONCE = 64

logger = logging.getLogger(__name__)


def estimate_velocity(
    data: Steps, step: Step, *, seed: int, mode: str, min_r2: float, threads: int
) -> None:
    given = data.node(Key.VELOCITY) if Key.VELOCITY in data else None
    mode = step[Key.ESTIMATOR] = mode if given is None else IMPORTED
    estimator, graph = ESTIMATORS[mode], data[Key.GRAPH]
    shape = graph.shape[0], len(data.var)
    sampled = estimator.has_ratios and shape[0] > MOST_FITTED
    fitted = capped_sample(shape[0], SAMPLED_CELLS if sampled else shape[0], seed)
    smoothing = Smoothing(graph, fitted)
    average = smoothing.average.tocsc()  # passes over the counts once, in their order
    layers: dict[Key, Any] = {}
    creating = Lock()

    def fit(counts: list[np.ndarray], first: int, part: slice) -> Fit:
        genes = slice(first + part.start, first + part.stop)
        spliced, unspliced = (np.ascontiguousarray(layer[:, part]) for layer in counts)
        own = None if given is None else given[:, genes]
        found = resolve_name(estimator.fit)(GeneBlock(spliced, unspliced, average, min_r2, own))
        for key in [key for key in found if key.slot == "layers"]:
            with creating:
                if key not in layers:
                    layers[key] = step.dense_layer(key, shape)
            layers[key][:, genes] = found.pop(key)
        logger.info("Fitted genes %d to %d of %d", genes.start + 1, genes.stop, shape[1])
        return found

    parts: list[Fit] = []
    for held in gene_blocks(len(smoothing.around), shape[1]):
        counts = [data.layer(key, held, smoothing.around, threads=threads) for key in COUNTS]
        pieces = blocks(held.stop - held.start, GENES_AT_ONCE)
        parts += in_threads(partial(fit, counts, held.start), pieces, threads)
        del counts
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    for key, values in columns.items():
        step[key] = values
    if dropped := np.sum(columns.get(Key.DEGENERATE, 0)):
        logger.warning("Dropped %s with %s", counted(dropped, "gene"), DEGENERATE)
    require_genes(data, columns[Key.VELOCITY_GENES], mode)
    if sampled:
        step.shortcut("ratios", f"Steady-state ratios were fitted to {len(fitted):,} random cells.")
    step[Key.CELL_CYCLE] = cell_cycle_genes(data.var).any(1)
    step[Key.RATIO_OFFSET], step[Key.RATIO_PERCENTILES] = False, EXTREME_PERCENTILES


def require_genes(data: Steps, selected: np.ndarray, mode: str) -> None:
    if selected.sum() >= FEWEST_GENES:
        return
    raise InputError(
        f"Too few velocity genes in {', '.join(data.obs['sample'].cat.categories)}: "
        f"{selected.sum()} of {len(selected)} genes have usable {mode} velocities, and "
        f"{FEWEST_GENES} are needed. {ESTIMATORS[mode].remedy}"
    )
