"""Simulated counts whose trajectory is known, and the chain that CellRank is given."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import spearmanr
from stepping import TO_ARROWS, Analysis, simulated

from flowmap_core import geometry as geo
from flowmap_core import transition_scores
from flowmap_pipeline.stages.fit_spline import read_spline
from flowmap_pipeline.stages.geometry import fates


@pytest.mark.parametrize(
    ("shape", "last"), [("line", ["Mature"]), ("fork", ["Late A", "Late B"]), ("cycle", [])]
)
def test_ends_and_pseudotime(tmp_path, shape, last):
    counts = simulated(700, shape=shape, genes=300, depth=2500, tissue=5, seed=5)
    analysis = Analysis(tmp_path, {"s": counts}).run(*TO_ARROWS)
    data = analysis.data
    Z, graph, obs = data["obsm/X_umap"], data["obsp/connectivities"], data.obs
    weights = data.var["flowmap_weight"].dropna().to_numpy()
    flow = geo.fit_flow(read_spline(data), Z, data["obsm/velocity_umap"], weights=weights)

    ends = [point.position for point in geo.find_fixed_points(flow) if point.role == "attracts"]
    found = [obs["clusters"].iloc[np.linalg.norm(Z - end, axis=1).argmin()] for end in ends]
    assert sorted(found) == last
    times, explained = geo.pseudotime(flow, graph)
    assert (explained > 0.9) if last else (explained < 0.2)
    assert not last or spearmanr(times, obs["true_time"])[0] > 0.95


def test_a_power_of_the_scores_is_another_tau():
    X, V = np.random.default_rng(0).normal(size=(2, 30, 3))
    given, wanted = (transition_scores(X, V, np.ones((30, 30)), tau).scores for tau in (0.1, 0.2))
    np.testing.assert_allclose(fates.with_tau(given, 2).toarray(), wanted.toarray())


@pytest.mark.parametrize("dense_cells", [0, 100])
def test_absorption_is_the_gamblers_ruin_and_a_trap_scores_nothing(dense_cells, monkeypatch):
    monkeypatch.setattr(fates, "DENSE_CELLS", dense_cells)
    walk = fates.stochastic(sparse.diags([np.full(10, 0.4), np.full(10, 0.6)], [-1, 1]))
    T = sparse.block_diag([walk, [[0, 1.0], [1, 0]]], "csr")
    scores = fates.absorption_scores(T, np.eye(13)[:, [0, 10]])
    wins = (1 - (2 / 3) ** np.arange(11)) / (1 - (2 / 3) ** 10)
    np.testing.assert_allclose(scores[:11], np.column_stack([1 - wins, wins]), atol=1e-4)
    np.testing.assert_allclose(scores[11:], 0, atol=1e-3)


def test_a_walk_goes_on_through_a_terminal_cell_that_the_flow_does_not_stop_at():
    T = sparse.csr_matrix([[0, 1.0, 0], [0, 0, 1], [0, 0, 1]])
    scores = fates.absorption_scores(T, fates.STOPPING * np.eye(3)[:, 1:])
    passing = [fates.STOPPING, 1 - fates.STOPPING]
    np.testing.assert_allclose(scores, [passing, passing, [0, 1]], atol=1e-4)


def test_terminal_cells_are_where_walks_gather():
    T = fates.stochastic(sparse.diags([np.full(29, 0.1), np.full(29, 0.9)], [1, -1]))
    terminal = fates.terminal_cells(T, np.arange(30) < 20)
    assert terminal.sum() == 6 and terminal[:4].all() and not terminal[12:].any()
