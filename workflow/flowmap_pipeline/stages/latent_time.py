"""scVelo's latent time: one time for each cell, from the dynamical model's times for each gene."""

import logging
from contextlib import redirect_stdout
from io import StringIO
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
import scvelo as scv
from anndata import AnnData
from scipy.sparse import SparseEfficiencyWarning

from flowmap_core.geometry.pseudotime import potential
from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.graph import connectivities, neighbour_matrix
from flowmap_core.maths.neighbours import nearest
from flowmap_core.result import Key
from flowmap_pipeline.store.reading import Steps

TIMED_CELLS, NEAREST = 5000, 5  # the other cells of a larger cohort take their nearest ones' mean
EARLY, EARLIEST = 0.2, 0.02  # shares of the cells, along the flow
QUIET: Any = {"action": "ignore", "category": SparseEfficiencyWarning}

logger = logging.getLogger(__name__)


def timed_cells(data: Steps, seed: int) -> np.ndarray:
    return capped_sample(len(data.obs), TIMED_CELLS, seed)


def latent_time(
    data: Steps, cells: np.ndarray, fits: pd.DataFrame, layers: dict[str, np.ndarray]
) -> np.ndarray:
    """Every cell's time, from the `layers` of `cells` in the genes that `fits` has rows for."""
    points, search = data.neighbour_space(), data[Key.NEIGHBOUR_SEARCH]
    # A graph across conditions, or each would need a root and get a scale of its own.
    indices, distances = nearest(points[cells], search["params"]["n_neighbors"] - 1)
    graphs = {
        Key.GRAPH.entry: connectivities(indices, distances),
        Key.DISTANCES.entry: neighbour_matrix(indices, distances.clip(1e-12), len(cells)),
    }
    layers = layers | {Key.MS.entry: data.layer(Key.MS, fits.index.to_numpy(), cells)}
    uns = {Key.NEIGHBOUR_SEARCH.entry: dict(search)}
    adata = AnnData(var=fits.rename(index=str), layers=layers, obsp=graphs, uns=uns)
    try:
        with redirect_stdout(StringIO()), np.errstate(all="ignore"), catch_warnings(**QUIET):
            scv.tl.velocity_graph(adata, approx=True, n_jobs=1, show_progress_bar=False)
            adata.obs["root_cells"] = roots(adata)
            scv.tl.latent_time(adata)
        found = adata.obs[Key.LATENT_TIME.entry].to_numpy(float)
    except (ValueError, IndexError, RuntimeError) as error:  # the velocities stand without it
        logger.info("scVelo stopped: %r", error)
        found = np.full(len(cells), np.nan)
    if np.isnan(found).all():
        logger.warning("scVelo found no latent time: too few genes follow one course in time.")
    if len(cells) == len(points):
        return found
    times = found[nearest(points[cells], NEAREST, points)[0]].mean(1)
    times[cells] = found
    return times


def roots(adata: AnnData) -> np.ndarray:
    """scVelo's root cells if they lie early in the flow as a whole, and otherwise the earliest.

    scVelo takes any small source for a root. One among mature cells would reverse the whole time.
    """
    scv.tl.terminal_states(adata)
    cosines = (adata.uns["velocity_graph"] + adata.uns["velocity_graph_neg"]).astype(float)
    pattern = (abs(cosines) + abs(cosines.T)).sign()
    place = pd.Series(potential(pattern, cosines - cosines.T)).rank(pct=True).to_numpy()
    found = (adata.obs["root_cells"].to_numpy() > 0.999) & (place <= EARLY)
    return (found if found.any() else place <= EARLIEST).astype(float)
