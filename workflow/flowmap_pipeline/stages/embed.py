"""The embedding: the user's own, or a UMAP of the joint neighbour graph."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from knncolle import FindKnnResults
from scranpy import run_umap

from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.neighbours import nearest
from flowmap_core.result import Key
from flowmap_pipeline.settings.model import Embedding
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

MOST_WITHOUT_LANDMARKS = 10_000
LANDMARK_EPOCHS = 120  # more gain nothing, since all the cells settle afterwards
LANDMARKS = (6000, 50_000)  # a tenth of the cells, within these bounds

logger = logging.getLogger(__name__)


def embed(data: Steps, step: Step, *, seed: int, embedding: Embedding) -> None:
    step[Key.EMBEDDING] = plain_layout(data, step, seed, embedding)
    step[Key.EMBEDDING_SOURCE] = "user" if Key.USER_EMBEDDING in data else "umap"


def plain_layout(data: Steps, step: Step, seed: int, embedding: Embedding) -> np.ndarray:
    if Key.USER_EMBEDDING in data:
        return data[Key.USER_EMBEDDING]
    points = data.neighbour_space()
    if len(points) > MOST_WITHOUT_LANDMARKS:
        step.shortcut("umap", "The UMAP was started from a layout of randomly chosen landmarks.")
    neighbours = data[Key.JOINT_NEIGHBOURS], data[Key.JOINT_DISTANCES]
    return umap(points, *neighbours, seed=seed, **dict(embedding))


def umap(
    points: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
    *,
    dimensions: int,
    min_dist: float,
    seed: int,
    exact: bool = False,
) -> np.ndarray:
    """UMAP with Scanpy's defaults, by an implementation that needs no compiling at run time.

    Unless `exact`, a large input is laid out on landmarks, by their distances in `points`. The
    other cells start beside a nearby landmark, and then all settle together for a few epochs.
    """
    options = {"num_dim": dimensions, "min_dist": min_dist, "optimize_seed": seed}
    if exact or len(points) <= MOST_WITHOUT_LANDMARKS:
        epochs = int(np.clip(1_500_000 // len(points), 200, 500))
        return full_layout(points, indices, distances, options | {"num_epochs": epochs})
    chosen = capped_sample(len(points), np.clip(len(points) // 10, *LANDMARKS), seed)
    landmarks = points[chosen]
    logger.info("Laying out %d landmarks", len(landmarks))
    graph = nearest(landmarks, indices.shape[1])
    layout = full_layout(landmarks, *graph, options | {"num_epochs": LANDMARK_EPOCHS})
    start = layout[nearby_landmarks(points, indices, chosen)].astype(float)
    start += np.random.default_rng(seed).normal(0, 0.05, start.shape)
    logger.info("Settling all %d cells", len(points))
    settle = {"initialize_method": "none", "num_epochs": 20, "learning_rate": 0.25}
    return optimise(indices, distances, start, options | settle)


def nearby_landmarks(points: np.ndarray, indices: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each cell takes the landmark of its nearest neighbour that has one, which needs no search."""
    found = np.full(len(points), -1, np.int32)
    found[chosen] = np.arange(len(chosen))
    for _ in range(3):
        offered = found[indices[found < 0]]
        found[found < 0] = offered[np.arange(len(offered)), (offered >= 0).argmax(1)]
    if (lost := found < 0).any():  # on an island without a landmark
        found[lost] = nearest(points[chosen], 1, points[lost])[0][:, 0]
    return found


def full_layout(
    points: np.ndarray, indices: np.ndarray, distances: np.ndarray, options: Mapping[str, Any]
) -> np.ndarray:
    start = points[:, : options["num_dim"]]  # used if the graph has several parts
    spectral = {
        "initialize_seed": options["optimize_seed"],
        "initialize_random_on_spectral_fail": False,
    }
    return optimise(indices, distances, 10 * start / np.abs(start).max(), {**options, **spectral})


def optimise(
    indices: np.ndarray, distances: np.ndarray, start: np.ndarray, options: Mapping[str, Any]
) -> np.ndarray:
    neighbours = FindKnnResults(indices.astype(np.uint32), distances.astype(np.float64))
    layout = run_umap(neighbours, initial_coordinates=np.array(start, float, order="C"), **options)
    return np.ascontiguousarray(layout, np.float32)
