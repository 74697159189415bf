"""Joining the dynamical model's blocks of genes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.result import DYNAMICAL_LAYERS, Key
from flowmap_pipeline.stages.estimate_velocity.stage import require_genes
from flowmap_pipeline.stages.fit_dynamics import SAMPLED_CELLS
from flowmap_pipeline.stages.latent_time import TIMED_CELLS, latent_time, timed_cells
from flowmap_pipeline.store.nodes import loaded
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

LEAST_LIKELIHOOD = 1e-3  # this and the bounds on scaling are scVelo's defaults
SCALING_BOUNDS = (0.03, 3)


def gather_dynamics(data: Steps, step: Step, *, seed: int, min_r2: float) -> None:
    """Join the blocks, and choose velocity genes by scVelo's rule, which looks across all."""

    def by_block(name: str) -> Iterator[tuple[np.ndarray, Any]]:
        genes, values = (data.nodes(Key.BLOCK_FIT / part) for part in ("genes", name))
        return zip(map(loaded, genes), map(loaded, values), strict=True)

    shape = (len(data.obs), len(data.var))
    for key in DYNAMICAL_LAYERS:
        layer = step.dense_layer(key, shape)
        for genes, values in by_block(key.entry):
            span = np.full((shape[0], genes[-1] + 1 - genes[0]), np.nan, np.float32)
            span[:, genes - genes[0]] = values
            layer[:, genes[0] : genes[-1] + 1] = span
    var = pd.concat(rows.set_axis(genes) for genes, rows in by_block("var"))
    var = var.reindex(range(shape[1])).assign(fit_r2=data[Key.STEADY_R2].to_numpy())
    low, high = np.nanpercentile(var["fit_scaling"], [10, 90])
    bounds = min(low, SCALING_BOUNDS[0]), max(high, SCALING_BOUNDS[1])
    selected = var[Key.VELOCITY_GENES.entry] = (
        (var["fit_likelihood"] > LEAST_LIKELIHOOD)
        & (var["fit_r2"] > min_r2)
        & var["fit_scaling"].between(*bounds, inclusive="neither")
    )
    require_genes(data, selected.to_numpy(), data[Key.ESTIMATOR])
    step[Key.GENES] = {name: column.to_numpy() for name, column in var.items()}
    step[Key.DYNAMICS] = {"fit_connected_states": True, "use_raw": False}
    cells = timed_cells(data, seed)
    layers = {
        key.entry: np.hstack([values[cells] for _, values in by_block(key.entry)])
        for key in (Key.VELOCITY, Key.FITTED_TIME)
    }
    fitted = np.concatenate([genes for genes, _ in by_block("genes")])
    step[Key.LATENT_TIME] = latent_time(data, cells, var.loc[fitted], layers)
    if shape[0] > TIMED_CELLS:
        source = f"{TIMED_CELLS:,} random cells"
        step.shortcut("latent_time", f"Latent time was found in {source} and extended to the rest.")
    if shape[0] > SAMPLED_CELLS:
        step.shortcut("rates", f"Dynamical rates were fitted to {SAMPLED_CELLS:,} random cells.")
