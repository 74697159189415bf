"""The embedding: the user's own, or a UMAP of the joint neighbour graph."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from knncolle import FindKnnResults
from scranpy import run_umap

from flowmap_core.store import Steps, StepWriter

logger = logging.getLogger(__name__)


def embed(data: Steps, step: StepWriter, settings: Mapping[str, Any]) -> None:
    if "user/embedding" in data:
        step["obsm/X_umap"] = data["user/embedding"]
        step.results["embedding"] = "user"
        return
    points = data[f"obsm/{data.uns['neighbors']['params']['use_rep']}"]
    neighbours = data["joint/indices"], data["joint/distances"]
    step["obsm/X_umap"] = umap(points, *neighbours, seed=settings["seed"], **settings["embedding"])
    step.results["embedding"] = "umap"


def umap(
    points: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
    *,
    dimensions: int,
    min_dist: float,
    seed: int,
) -> np.ndarray:
    """UMAP with Scanpy's defaults, by an implementation that needs no compiling at run time."""
    start = points[:, :dimensions].astype(np.float64)  # used if the graph has several parts
    layout = run_umap(
        FindKnnResults(indices.astype(np.uint32), distances.astype(np.float64)),
        num_dim=dimensions,
        min_dist=min_dist,
        num_epochs=500 if len(points) <= 10_000 else 200,
        initial_coordinates=10 * start / np.abs(start).max(),
        initialize_random_on_spectral_fail=False,
        initialize_seed=seed,
        optimize_seed=seed,
    )
    return np.ascontiguousarray(layout, np.float32)
