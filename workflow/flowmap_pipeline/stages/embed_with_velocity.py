"""The embedding step, when it is asked to use the velocities."""

from typing import Any

import numpy as np

from flowmap_core.geometry.flow import SMOOTHING, fit_flow
from flowmap_core.geometry.neighbours import velocity_neighbours
from flowmap_core.geometry.placement import refine_embedding
from flowmap_core.maths import pca
from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.field import Calibration, estimate_field
from flowmap_core.maths.groups import conditions
from flowmap_core.maths.neighbours import nearest
from flowmap_core.maths.spline import fit_spline
from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Embedding, Surface
from flowmap_pipeline.stages.embed import plain_layout, umap
from flowmap_pipeline.stages.refit_velocities.reading import flow_calibration, flow_velocities
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

AXES, AXIS_CELLS = 30, 10_000
CANDIDATES = 2  # for each neighbour that is kept


def embed_with_velocity(
    data: Steps,
    step: Step,
    *,
    seed: int,
    embedding: Embedding,
    spline: Surface,
    smoothing: float,
    velocity_embedding: bool,
    velocity_weight: float,
    refine: bool,
    refine_weight: float,
) -> None:
    X, V = data.layer(Key.MS), flow_velocities(data)
    calibration = flow_calibration(data, V, seed)
    if velocity_embedding:
        if Key.USER_EMBEDDING in data:
            raise InputError(
                "geometry.velocity_embedding makes a new embedding, but input.embedding gives "
                "one. Unset one of the two."
            )
        points, count = data.neighbour_space(), data.node(Key.JOINT_NEIGHBOURS).shape[1]
        chosen = {"count": count, "weight": velocity_weight, **dict(embedding)}
        Z, replaced = velocity_layout(points, X, V, calibration, seed=seed, **chosen)
        step[Key.NEIGHBOURS_REPLACED] = replaced
    else:
        Z = plain_layout(data, step, seed, embedding)
    if refine:
        graph, groups = data[Key.GRAPH], conditions(data.obs).codes
        chosen = {"weight": refine_weight, "smoothing": smoothing, **dict(spline)}
        refined = refined_layout(Z, X, V, calibration, graph, groups, seed=seed, **chosen)
        step[Key.DISTANCE_MOVED] = np.linalg.norm(refined - Z, axis=1)
        Z = refined
    step[Key.EMBEDDING] = Z
    step[Key.EMBEDDING_SOURCE] = "refined" if refine else "velocity"


def velocity_layout(
    points: np.ndarray,
    X: np.ndarray,
    V: np.ndarray,
    calibration: Calibration,
    *,
    count: int = 29,
    weight: float = 1.0,
    dimensions: int = 2,
    min_dist: float = 0.5,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """A velocity-aware UMAP, and the share of each cell's `count` neighbours that it replaced.

    `points` are the coordinates in which neighbours are found. `X` and `V` are (n, p).
    """
    some = capped_sample(len(X), AXIS_CELLS, seed)
    scale = np.sqrt(calibration.weights)
    axes = pca.principal_axes(X[some] * scale, min(AXES, X.shape[1]))[1] * scale[:, None]
    X, V = pca.transform(X, axes), pca.transform(V, axes * calibration.rates[:, None])
    candidates, distances = nearest(points, min(CANDIDATES * count, len(points) - 1))
    kept, lengths = velocity_neighbours(X, V, candidates, distances, count, weight=weight)
    # Landmarks would be laid out by position alone.
    Z = umap(points, kept, lengths, dimensions=dimensions, min_dist=min_dist, seed=seed, exact=True)
    return Z, (kept[:, :, None] != candidates[:, None, :count]).all(2).mean(1)


def refined_layout(
    Z: np.ndarray,
    X: np.ndarray,
    V: np.ndarray,
    calibration: Calibration,
    graph: Any,
    groups: np.ndarray | None = None,
    *,
    weight: float = 1.0,
    smoothing: float = SMOOTHING,
    control_points: int = 150,
    seed: int = 0,
) -> np.ndarray:
    """Fit the spline to `Z` and a field to each of the `groups`, and move the cells to suit."""
    spline = fit_spline(Z, X, control_points=control_points, seed=seed)
    U = estimate_field(spline, Z, V, graph, calibration=calibration).velocities
    scale = np.sqrt(calibration.weights).astype(np.float32)
    rates = scale * calibration.rates.astype(np.float32)
    groups = np.zeros(len(Z)) if groups is None else groups
    refined = np.empty(Z.shape, np.float32)
    for cells in (groups == group for group in np.unique(groups)):
        flow = fit_flow(
            spline, Z[cells], U[cells], weights=calibration.weights, smoothing=smoothing
        )
        refined[cells] = refine_embedding(flow, X[cells] * scale, V[cells] * rates, weight=weight)
    return refined
