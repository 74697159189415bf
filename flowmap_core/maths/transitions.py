"""Ranking each cell's neighbours by how well they line up with its velocity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from flowmap_core.maths.arrays import as_matrix, in_threads, ratio
from flowmap_core.maths.graph import neighbourhoods

Rule = Literal["cosine", "uniform", "distance", "dot"]

UNSTABLE_SPEED = 0.01  # of the median speed
TIE = 1e-6


@dataclass(frozen=True)
class Edges:
    """The steps from each cell to its neighbours, laid out as the rows of a CSR matrix."""

    indptr: np.ndarray
    targets: np.ndarray
    cosines: np.ndarray
    lengths: np.ndarray
    speeds: np.ndarray

    @cached_property
    def usable(self) -> np.ndarray:
        return self.lengths > 0

    def per_cell(self, ufunc: np.ufunc, values: np.ndarray, empty: float = 0.0) -> np.ndarray:
        """Reduce a value per edge to a value per cell."""
        result = np.full(len(self.speeds), empty)
        filled = np.diff(self.indptr) > 0
        result[filled] = ufunc.reduceat(values, self.indptr[:-1][filled], dtype=np.float64)
        return result

    def per_edge(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.indptr))

    def of_cells(self, cells: np.ndarray) -> "Edges":
        """The edges that start at `cells`, which are sorted."""
        chosen = self.per_edge(np.isin(np.arange(len(self.speeds)), cells))
        indptr = np.concatenate([[0], np.cumsum(np.diff(self.indptr)[cells])])
        values = (self.targets[chosen], self.cosines[chosen], self.lengths[chosen])
        return Edges(indptr, *values, self.speeds[cells])

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        shape = (len(self.speeds),) * 2
        return sparse.csr_matrix((values, self.targets, self.indptr), shape, copy=True)

    def entropy(self, scores: np.ndarray) -> np.ndarray:
        return self.per_cell(np.add, -scores * np.log(np.where(scores > 0, scores, 1)))

    def scores(self, rule: Rule, tau: float) -> np.ndarray:
        """A softmax over each cell's usable neighbours."""
        if rule == "distance":
            squares = self.lengths**2
            width = ratio(self.per_cell(np.add, squares), self.per_cell(np.add, self.usable))
            merit, tau = -ratio(squares, self.per_edge(width)), 1.0
        elif rule == "uniform":
            merit, tau = np.zeros(len(self.targets)), 1.0
        else:
            merit = np.where(np.isnan(self.cosines), 0, self.cosines)
            if rule == "dot":
                merit *= self.lengths * self.per_edge(self.speeds)
        merit[~self.usable] = -np.inf
        best = self.per_cell(np.maximum, merit)
        merit -= self.per_edge(np.where(np.isfinite(best), best, 0))
        with np.errstate(over="ignore"):  # a tiny tau sends the losers to -inf, which scores 0
            weights = np.exp(merit / tau)
        return weights * self.per_edge(ratio(1, self.per_cell(np.add, weights)))


@dataclass(frozen=True)
class Transitions:
    """Transition scores. They rank neighbours; they are not probabilities of a cell's future.

    Attributes
    ----------
    scores
        (n, n) float64 CSR, with rows that sum to 1.
    cosines
        (n, n) CSR with an entry for each neighbour; NaN where the velocity or the step is zero.
    best_cosine, neighbours, ties, entropy
        Per cell: the largest cosine, the number of usable neighbours, how many of them share
        the largest cosine, and the entropy of the row of scores in nats.
    zero_velocity, unstable, opposed, isolated
        Per-cell flags: no direction; a speed under 1% of the median; a negative best cosine;
        no usable neighbour.
    """

    scores: sparse.csr_matrix
    cosines: sparse.csr_matrix
    tau: float
    rule: Rule
    best_cosine: np.ndarray
    neighbours: np.ndarray
    ties: np.ndarray
    entropy: np.ndarray
    zero_velocity: np.ndarray
    unstable: np.ndarray
    opposed: np.ndarray
    isolated: np.ndarray


def transition_scores(
    X: Any, V: Any, graph: Any, tau: float = 0.1, *, rule: Rule = "cosine", threads: int = 1
) -> Transitions:
    """Score each cell's neighbours by a softmax of cosines.

    Parameters
    ----------
    X, V
        (n, p) positions and velocities, in the same coordinates.
    graph
        Sparse (n, n). A cell's neighbours are its non-zero entries off the diagonal.
    tau
        Temperature. The smaller it is, the more the best neighbour takes.
    rule
        For comparison with "cosine": "uniform"; "distance", a Gaussian kernel that ignores
        velocity; or "dot", a softmax of the unnormalised dot product over `tau`.

    Examples
    --------
    >>> graph = sparse.csr_matrix([[0, 1, 1], [0, 0, 0], [0, 0, 0]])
    >>> result = transition_scores([[0, 0], [1, 0], [0, 1]], [[1, 2]] * 3, graph, tau=0.2)
    >>> result.scores[0].toarray().round(4)
    array([[0.    , 0.0966, 0.9034]])
    """
    return score_edges(measure_edges(X, V, graph, threads=threads), tau, rule)


def measure_edges(X: Any, V: Any, graph: Any, *, threads: int = 1) -> Edges:
    """The length of every step in `graph`, and its cosine with the velocity at its start."""
    from flowmap_core.maths.compiled import measure_steps

    X = np.ascontiguousarray(as_matrix(X, "X"))
    V = as_matrix(V, "V", shape=X.shape)
    graph = neighbour_pattern(graph, len(X))
    speeds = np.sqrt(np.einsum("np,np->n", V, V, dtype=np.float64))
    along, squares = out = np.zeros(graph.nnz), np.zeros(graph.nnz)
    given = (graph.indptr, graph.indices), X, V, ratio(1, speeds), out
    list(in_threads(lambda cells: measure_steps(cells, *given), neighbourhoods(graph), threads))
    lengths = np.sqrt(squares, out=squares)
    cosines = np.divide(along, lengths, out=along, where=lengths > 0).clip(-1, 1, out=along)
    cosines[np.repeat(speeds == 0, np.diff(graph.indptr)) | (lengths == 0)] = np.nan
    return Edges(graph.indptr, graph.indices, cosines, lengths, speeds)


def neighbour_pattern(graph: Any, cells: int) -> sparse.csr_matrix:
    """A boolean CSR matrix of the non-zero entries of `graph` that are off the diagonal."""
    pattern = sparse.csr_matrix(graph, copy=True) != 0
    if pattern.shape != (cells, cells):
        raise ValueError(f"graph has shape {pattern.shape}, but there are {cells} cells")
    pattern = pattern > sparse.identity(cells, dtype=bool, format="csr")
    pattern.sort_indices()
    return pattern


def score_edges(edges: Edges, tau: float, rule: Rule = "cosine") -> Transitions:
    """Turn measured edges into scores and diagnostics."""
    if not 0 < tau < np.inf:
        raise ValueError(f"tau must be a positive number, not {tau}")
    if rule not in get_args(Rule):
        raise ValueError(f"rule must be one of {get_args(Rule)}, not {rule!r}")
    values = edges.scores(rule, tau)
    neighbours = edges.per_cell(np.add, edges.usable).astype(np.int32)
    best = edges.per_cell(np.fmax, edges.cosines, np.nan)
    moving = edges.speeds > 0
    typical = np.median(edges.speeds[moving]) if moving.any() else 0
    scores = edges.matrix(values)
    if not neighbours.all():
        scores = scores + sparse.diags((neighbours == 0).astype(float), format="csr")
    return Transitions(
        scores=scores,
        cosines=edges.matrix(edges.cosines),
        tau=float(tau),
        rule=rule,
        best_cosine=best,
        neighbours=neighbours,
        ties=edges.per_cell(np.add, edges.cosines >= edges.per_edge(best - TIE)).astype(np.int32),
        entropy=edges.entropy(values),
        zero_velocity=~moving,
        unstable=moving & (edges.speeds < UNSTABLE_SPEED * typical),
        opposed=best < 0,
        isolated=neighbours == 0,
    )
