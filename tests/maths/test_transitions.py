import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax

from flowmap_core import transition_scores
from flowmap_pipeline.stages.score_transitions import flow_table

STRETCH = np.diag([2, 1])


def star(v, steps, tau=0.2, **options):
    """The scores of a cell at the origin, whose neighbours are at `steps`."""
    X = np.vstack([np.zeros(len(v)), steps])
    graph = sparse.lil_matrix((len(X), len(X)))
    graph[0, 1:] = 1
    return transition_scores(X, np.tile(v, (len(X), 1)), graph, tau=tau, **options)


def first_row(matrix):
    return matrix[0].toarray()[0, 1:]


@pytest.mark.parametrize(
    ("v", "steps", "tau", "cosines", "scores"),
    [
        ([1, 1], [[2, 0], [1, 1], [-1, 1]], 0.2, [0.7071, 1, 0], [0.1868, 0.8078, 0.0054]),
        ([1, 2], [[1, 0], [0, 1]], 0.2, [0.4472, 0.8944], [0.0966, 0.9034]),
        (STRETCH @ [1, 2], np.eye(2) @ STRETCH, 0.2, [0.7071, 0.7071], [0.5, 0.5]),
        ([2, 1], [[3, 1], [1, 2], [-2, 0]], 0.1, [0.9899, 0.8, -0.8944], [0.8698, 0.1302, 5.7e-9]),
    ],
)
def test_worked_examples(v, steps, tau, cosines, scores):
    result = star(v, steps, tau)
    np.testing.assert_allclose(first_row(result.cosines), cosines, atol=5e-5)
    np.testing.assert_allclose(first_row(result.scores), scores, atol=5e-5)
    np.testing.assert_allclose(first_row(result.scores), scores, rtol=0.01)
    assert result.cosines[0].nnz == len(steps)  # a cosine of 0 is kept
    assert result.tau == tau


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_graphs_match_the_formula(seed, dtype):
    rng = np.random.default_rng(seed)
    X, V = rng.normal(size=(2, 60, rng.integers(1, 40))).astype(dtype)
    linked = rng.random((60, 60)) < 0.3
    result = transition_scores(X + 100, V, sparse.coo_array(linked), tau=0.3, threads=2)
    for cell, row in enumerate(linked & ~np.eye(60, dtype=bool)):
        steps = (X + 100)[row] - (X + 100)[cell]
        cosines = steps @ V[cell] / np.linalg.norm(steps, axis=1) / np.linalg.norm(V[cell])
        scores = result.scores[cell].toarray()[0]
        np.testing.assert_allclose(scores[row], softmax(cosines / 0.3), atol=1e-5)
        assert not scores[~row].any()
        assert result.best_cosine[cell] == pytest.approx(cosines.max(), abs=1e-5)
    assert isinstance(result.scores, sparse.csr_matrix) and result.scores.dtype == np.float64
    np.testing.assert_allclose(result.scores.sum(1), 1, rtol=1e-12)


def test_a_zero_velocity_has_no_cosines_and_a_uniform_row():
    result = star([0, 0], [[1, 0], [0, 5], [0, 0]])
    assert np.isnan(first_row(result.cosines)).all()
    assert first_row(result.scores).tolist() == [0.5, 0.5, 0]
    assert result.zero_velocity[0] and not result.opposed[0] and not result.unstable[0]
    assert result.entropy[0] == pytest.approx(np.log(2))


def test_a_neighbour_in_the_same_place_scores_nothing():
    result = star([1, 0], [[0, 0], [-1, 0]])
    np.testing.assert_array_equal(first_row(result.cosines), [np.nan, -1])
    assert first_row(result.scores).tolist() == [0, 1]
    assert result.neighbours[0] == 1 and result.opposed[0]


def test_a_cell_with_no_usable_neighbour_keeps_its_score():
    result = star([1, 0], [[0, 0]])
    np.testing.assert_array_equal(result.scores.toarray(), np.eye(2))
    assert result.isolated.all() and not result.entropy.any()


def test_a_graph_with_no_edges_and_stored_zeros_are_no_neighbours():
    graph = sparse.csr_matrix(([0.0, 1.0], ([0, 1], [1, 1])))
    result = transition_scores(np.eye(2), np.eye(2), graph)
    assert result.isolated.all() and result.cosines.nnz == 0 and graph.nnz == 2


def test_a_near_zero_velocity_is_scored_and_flagged():
    V = np.array([[1e-30, 0], [1, 0], [1, 0]], np.float32)
    result = transition_scores(np.array([[0, 0], [1, 0], [0, 1]], np.float32), V, np.ones((3, 3)))
    assert result.unstable.tolist() == [True, False, False]
    assert result.best_cosine[0] == pytest.approx(1)


def test_ties_are_counted_and_a_tiny_tau_does_not_overflow():
    result = star([1, 0], [[1, 0], [7, 0], [1, 1]], tau=1e-310)
    assert result.ties[0] == 2
    assert first_row(result.scores).tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("uniform", [0.5, 0.5]),
        ("distance", softmax([-1 / 5, -9 / 5])),
        ("dot", softmax([2 / 0.5, 3 / 0.5])),
    ],
)
def test_the_other_rules(rule, expected):
    result = star([2, 1], [[1, 0], [0, 3]], tau=0.5, rule=rule)
    np.testing.assert_allclose(first_row(result.scores), expected)


@pytest.mark.parametrize("tau", [0, -1, np.nan, np.inf])
def test_tau_must_be_positive(tau):
    with pytest.raises(ValueError, match="tau must be a positive number"):
        star([1, 0], [[1, 0]], tau=tau)


def test_cluster_flows_are_mean_scores():
    scores = sparse.csr_matrix([[0, 0.5, 0.5], [0, 0, 1], [0, 1, 0]])
    table = flow_table(scores, scores, pd.Categorical([*"aab"]), pd.Categorical([*"xxx"]), "group")
    rows = table[["source", "target", "score"]].to_numpy().tolist()
    assert rows == [["a", "a", 0.25], ["a", "b", 0.75], ["b", "a", 1]]
