"""Least-action paths, which minimise ``S = 1/2 integral (dz/dt - nu)' g (dz/dt - nu) dt``.

For a short step a = J dz where the velocity is V = J nu, the best travel time is ``|a| / |V|``,
and the action left is ``|a| |V| - a . V``. So time is optimised exactly, step by step, and only
the shape of the path is searched for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.csgraph import dijkstra

from flowmap_core.geometry.flow import Flow, apply
from flowmap_core.maths.arrays import ratio, unit
from flowmap_core.maths.transitions import neighbour_pattern

SEGMENTS = 60
# Beside an action of 1 for a path that crosses the flow at right angles all the way:
SPACING = 0.1  # keeps the points evenly spread, which the action alone does not
BENDING = 0.005  # stops zigzags across a thin strand, where g is so small that they are free
STRAYING = 3.0  # for a whole path that is one reach further from cells than most cells are
DETOUR = 0.1  # for the length of the starting route
TOLERANCE = 0.02  # the most that halving the steps may change the action of a converged path


@dataclass(frozen=True)
class Path:
    """A path and its cost.

    Attributes
    ----------
    points, times
        (SEGMENTS + 1, d) positions, and the time at which each is reached.
    action, length
        S, and the length on the surface.
    opposition
        S over the integral of ``|V| ds``: 0 along the flow, 1 across it, 2 against it.
    converged
        The search stopped at a minimum, and halving the steps leaves the action as it is.
    """

    points: np.ndarray
    times: np.ndarray
    action: float
    length: float
    opposition: float
    converged: bool


def edge_costs(flow: Flow, graph: Any) -> sparse.csr_matrix:
    """The directed graph of the cells: the action of each step, plus a little for its length."""
    Z, pattern = flow.cells, neighbour_pattern(graph, len(flow.cells))
    source = np.repeat(np.arange(len(Z)), np.diff(pattern.indptr))
    steps, g, nu = Z[pattern.indices] - Z[source], flow.metric(Z), flow.field(Z)
    pull = apply(g, nu)
    speed = np.sqrt(np.vecdot(pull, nu).clip(0))
    lengths = np.sqrt(np.einsum("nd,nde,ne->n", steps, g[source], steps).clip(0))
    action = (lengths * speed[source] - np.vecdot(steps, pull[source])).clip(0)
    # g at one cell says little about a long jump, so length counts more than in proportion.
    span = np.linalg.norm(steps, axis=1)
    typical = np.median(np.linalg.norm(pull, axis=1)) or 1.0
    detour = DETOUR * typical * span * (1 + span / flow.outline.reach)
    return sparse.csr_matrix((action + detour, pattern.indices, pattern.indptr), pattern.shape)


def least_action_path(flow: Flow, costs: sparse.csr_matrix, start: int, end: int) -> Path | None:
    """The path between two of the flow's cells; None if they coincide or no route links them.

    `costs` comes from `edge_costs`.
    """
    before = dijkstra(costs, indices=start, return_predecessors=True)[1]
    if before[end] < 0 or (flow.cells[start] == flow.cells[end]).all():
        return None
    route = [end]
    while route[-1] != start:
        route.append(before[route[-1]])
    points, stopped = relax(flow, evenly(flow.cells[route[::-1]], SEGMENTS))
    lengths, speeds, actions = measure(flow, points)
    halved = np.insert(points, range(1, len(points)), midpoints(points), axis=0)
    action, scale = actions.sum(), lengths @ speeds
    resolved = abs(measure(flow, halved)[2].sum() - action) <= TOLERANCE * scale
    times = np.concatenate([[0], np.cumsum(ratio(lengths, speeds, np.inf))])
    opposition = float(ratio(action, scale, np.nan))
    return Path(points, times, action, lengths.sum(), opposition, bool(stopped and resolved))


def measure(flow: Flow, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each segment's length, the speed of the flow at its middle, and its action."""
    middles = midpoints(points)
    a, V = apply(flow.compact.jacobian(middles), np.diff(points, axis=0)), flow.velocity(middles)
    lengths, speeds = np.linalg.norm([a, V], axis=2)
    return lengths, speeds, (lengths * speeds - np.vecdot(a, V)).clip(0)


def relax(flow: Flow, initial: np.ndarray) -> tuple[np.ndarray, bool]:
    """Move the inner points to a minimum of the action and the penalties."""
    lengths, speeds, _ = measure(flow, initial)
    scale = lengths @ speeds or 1.0
    spacing = np.linalg.norm(np.diff(initial, axis=0), axis=1).mean()
    first, second = (np.diff(np.eye(len(initial)), n, axis=0) / spacing for n in (1, 2))
    # Searching over smooth modes of the path, each scaled by its stiffness, takes far fewer steps.
    stiffness, modes = np.linalg.eigh((second.T @ second)[1:-1, 1:-1] * spacing**2)
    modes = np.pad(modes * spacing / np.sqrt(stiffness + 0.01), [(1, 1), (0, 0)])

    def shape(amounts: np.ndarray) -> np.ndarray:
        return initial + modes @ amounts.reshape(len(stiffness), -1)

    def objective(amounts: np.ndarray) -> tuple[float, np.ndarray]:
        points = shape(amounts)
        action, push = action_and_gradient(flow, points)
        stray, pull = straying_and_gradient(flow, points)
        bends = second @ points
        steps = first @ points
        uneven = np.diff(np.linalg.norm(steps, axis=1))
        by_step = -np.diff(np.pad(uneven, 1))[:, None] * unit(steps)
        value = action / scale + STRAYING * stray
        value += BENDING * (bends**2).sum() + SPACING * (uneven**2).sum()
        gradient = push / scale + STRAYING * pull
        gradient += 2 * (BENDING * second.T @ bends + SPACING * first.T @ by_step)
        return value, (modes.T @ gradient).ravel()

    still = np.zeros(initial[1:-1].size)
    options = {"maxiter": 1000, "ftol": 1e-8, "maxcor": 30}
    result = optimize.minimize(objective, still, jac=True, method="L-BFGS-B", options=options)
    return shape(result.x), result.success


def action_and_gradient(flow: Flow, points: np.ndarray) -> tuple[float, np.ndarray]:
    middles, steps = midpoints(points), np.diff(points, axis=0)
    J, V, change = flow.derivatives(middles)
    a = apply(J, steps)
    lengths, speeds = np.linalg.norm([a, V], axis=2, keepdims=True)
    by_a, by_V = unit(a) * speeds - V, unit(V) * lengths - a
    by_step = apply(J.mT, by_a)
    by_middle = apply(flow.bend(middles, steps).mT, by_a) + apply(change.mT, by_V)
    gradient = np.zeros_like(points)
    gradient[:-1] += by_middle / 2 - by_step
    gradient[1:] += by_middle / 2 + by_step
    return np.vecdot(a, by_a).sum(), gradient


def straying_and_gradient(flow: Flow, points: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean square of how far the points' gaps exceed the usual one, in reaches."""
    outline = flow.outline
    excess = (outline.gap(points) - outline.usual).clip(0) / outline.reach
    outward = unit(outline.offsets(points)).mean(1) / outline.reach
    return (excess**2).mean(), 2 * excess[:, None] * outward / len(points)


def midpoints(points: np.ndarray) -> np.ndarray:
    return (points[1:] + points[:-1]) / 2


def evenly(points: np.ndarray, segments: int) -> np.ndarray:
    """The same polyline, cut into equal segments."""
    travelled = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    wanted = np.linspace(0, travelled[-1], segments + 1)
    return np.column_stack([np.interp(wanted, travelled, axis) for axis in points.T])
