"""The cohort's neighbour graphs, and what is read off them: clusters and mixing.

The joint graph links any two cells, and serves the embedding and the clusters. The graph that is
stored as ``connectivities`` serves all smoothing, so it never links two conditions.
"""

import logging
import os

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.maths.arrays import capped_sample, ratio
from flowmap_core.maths.graph import connectivities, neighbour_matrix
from flowmap_core.maths.groups import conditions
from flowmap_core.maths.neighbours import MOST_EXACT, nearest, nearest_within
from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Graph
from flowmap_pipeline.store.writing import Step

FEWEST_CELLS = 50  # in each condition
CLUSTERED_CELLS = 50_000  # above this, the other cells take their neighbours' cluster

logger = logging.getLogger(__name__)


def require_cells(obs: pd.DataFrame) -> None:
    for name, cells in obs.groupby(conditions(obs), observed=False):
        if len(cells) < FEWEST_CELLS:
            where = f"Condition {name}" if "condition" in obs else "The cohort"
            raise InputError(
                f"{where} has too few cells: {len(cells)} are left after filtering (samples: "
                f"{', '.join(cells['sample'].unique()) or 'none'}), and a neighbour graph needs "
                f"{FEWEST_CELLS}. Add samples, or relax the `cells` settings."
                + " input.condition can name another column, or be false."
                * ("condition" in obs)
            )


def harmonise(points: np.ndarray, batches: pd.Series, seed: int) -> np.ndarray:
    from harmonypy import run_harmony

    threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
    table = {"batch": batches.cat.codes.to_numpy()}
    options = {"verbose": False, "random_state": seed, "ncores": threads}
    # The package's own penalty and tolerance stop it early on strong batch effects.
    result = run_harmony(points.T, table, "batch", lamb=1, epsilon_harmony=1e-4, **options)
    return np.asarray(result.Z_corr, np.float32)


def write_graphs(
    step: Step, obs: pd.DataFrame, points: np.ndarray, key: Key, settings: Graph, threads: int
) -> np.ndarray:
    """Store both graphs of `points`, which are stored at `key`. Returns the joint neighbours."""
    groups = conditions(obs).codes
    smallest = int(np.bincount(groups).min())
    size = min(settings.n_neighbors, smallest // 5)  # counts the cell itself, as Scanpy does
    logger.info("Finding %d neighbours in %s", size, key.entry)
    indices, distances = joint, _ = nearest(points, size - 1, threads=threads)
    step[Key.JOINT_NEIGHBOURS], step[Key.JOINT_DISTANCES] = indices, distances
    if len(points) > MOST_EXACT:
        step.shortcut("neighbours", "The search for neighbours was approximate.")
    if groups.any():
        indices, distances = nearest_within(points, groups, size - 1, threads)
    # scVelo takes a zero distance, which identical cells have, for a missing neighbour.
    step[Key.DISTANCES] = neighbour_matrix(indices, distances.clip(1e-12), len(obs))
    step[Key.GRAPH] = connectivities(indices, distances)
    step[Key.NEIGHBOUR_SEARCH] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": {
            "n_neighbors": size,
            "method": "umap",
            "metric": "euclidean",
            "use_rep": key.entry,
        },
    }
    return joint


def leiden(
    step: Step, points: np.ndarray, count: int, resolution: float, seed: int, threads: int
) -> pd.Categorical:
    """Scanpy's Leiden clusters on a graph of `count` neighbours."""
    # Both are slow to import, and labelled cells never come here.
    import scanpy as sc
    from scipy import stats

    chosen = capped_sample(len(points), CLUSTERED_CELLS, seed)
    adata = AnnData(shape=(len(chosen), 0))
    graph = connectivities(*nearest(points[chosen], count, threads=threads))
    options = {"flavor": "igraph", "n_iterations": 2, "directed": False, "random_state": seed}
    sc.tl.leiden(adata, resolution=resolution, adjacency=graph, **options)
    clusters = adata.obs["leiden"].array
    if len(chosen) == len(points):
        return clusters
    source = f"{CLUSTERED_CELLS:,} random cells"
    step.shortcut("leiden", f"Clusters were found in {source} and extended to the rest.")
    votes = clusters.codes[nearest(points[chosen], 5, points, threads=threads)[0]]
    return pd.Categorical.from_codes(stats.mode(votes, axis=1).mode, clusters.categories)


def mixing(joint: np.ndarray, samples: pd.Series) -> pd.Series:
    """The share of each sample's neighbours that are from others, over the share expected.

    1 is perfect mixing and 0 is none. A lone sample has NaN.
    """
    codes = samples.cat.codes.to_numpy()
    foreign = pd.Series((codes[joint] != codes[:, None]).mean(1), samples.index)
    groups = foreign.groupby(samples, observed=False)
    expected = (len(samples) - groups.size()) / (len(samples) - 1)
    return pd.Series(ratio(groups.mean(), expected, np.nan), expected.index.astype(str))
