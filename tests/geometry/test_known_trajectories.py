"""Simulated counts whose trajectory is known, and the chain that CellRank is given."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import spearmanr

from flowmap_core import fit_spline, transition_scores
from flowmap_core import geometry as geo
from flowmap_core.maths.field import calibrate, estimate_field
from flowmap_core.maths.graph import connectivities
from flowmap_core.maths.pca import principal_axes, transform
from flowmap_core.maths.resample import normalise
from flowmap_core.neighbours import nearest
from flowmap_core.simulate import draw_cells, make_tissue
from flowmap_core.steps.embed import umap
from flowmap_core.steps.geometry import fates
from flowmap_core.steps.geometry.paths import default_pairs
from flowmap_core.velocity.steady_state import Neighbourhoods


@pytest.mark.parametrize(
    ("shape", "last"), [("line", ["Mature"]), ("fork", ["Late A", "Late B"]), ("cycle", [])]
)
def test_ends_and_pseudotime(shape, last):
    cells = draw_cells(make_tissue(shape, genes=300, depth=2500, seed=5), 700, seed=5)
    counts = [normalise(cells.layers[name].toarray()) for name in ("spliced", "unspliced")]
    logs = np.log1p(counts[0])
    mean, axes = principal_axes(logs, 20)
    points = transform(logs, axes, mean)
    neighbours = nearest(points, 29)
    graph = connectivities(*neighbours)
    Z = umap(points, *neighbours, dimensions=2, min_dist=0.5, seed=0)
    fit = Neighbourhoods(graph).fit(*counts, mode="stochastic", min_r2=0.01)
    X, V = fit.Ms[:, fit.selected], fit.velocity[:, fit.selected]
    spline, calibration = fit_spline(Z, X), calibrate(X, V)
    U = estimate_field(spline, Z, V, graph, calibration=calibration).velocities
    flow = geo.fit_flow(spline, Z, U, weights=calibration.weights)

    ends = [point.position for point in geo.find_fixed_points(flow) if point.role == "attracts"]
    found = [cells.obs["clusters"].iloc[np.linalg.norm(Z - end, axis=1).argmin()] for end in ends]
    assert sorted(found) == last
    times, explained = geo.pseudotime(flow, graph)
    assert (explained > 0.9) if last else (explained < 0.2)
    assert not last or spearmanr(times, cells.obs["true_time"])[0] > 0.95


def test_a_default_path_does_not_start_in_a_cluster_at_rest():
    scores = {("root", "fork"): 1.0, ("fork", "fate"): 5.0, ("still", "fork"): 1.0}
    scores |= {("stiller", "still"): 1.0}
    flows = pd.DataFrame([(*pair, score) for pair, score in scores.items()])
    flows = flows.set_axis(["source", "target", "score"], axis=1)
    flows = flows.assign(space="embedding", condition="", cells=10)
    evidence = pd.DataFrame({"cluster": ["root", "fork"], "condition": "", "supported": True})
    assert default_pairs(flows, evidence) == [("root", "fate")]
    assert default_pairs(flows, evidence.assign(supported=False)) == [("stiller", "fate")]


def test_a_power_of_the_scores_is_another_tau():
    X, V = np.random.default_rng(0).normal(size=(2, 30, 3))
    given, wanted = (transition_scores(X, V, np.ones((30, 30)), tau).scores for tau in (0.1, 0.2))
    np.testing.assert_allclose(fates.with_tau(given, 2).toarray(), wanted.toarray())


@pytest.mark.parametrize("dense_cells", [0, 100])
def test_absorption_is_the_gamblers_ruin_and_a_trap_scores_nothing(dense_cells, monkeypatch):
    monkeypatch.setattr(fates, "DENSE_CELLS", dense_cells)
    walk = fates.stochastic(sparse.diags([np.full(10, 0.4), np.full(10, 0.6)], [-1, 1]))
    T = sparse.block_diag([walk, [[0, 1.0], [1, 0]]], "csr")
    scores = fates.absorption_scores(T, [np.array([0]), np.array([10])])
    wins = (1 - (2 / 3) ** np.arange(11)) / (1 - (2 / 3) ** 10)
    np.testing.assert_allclose(scores[:11], np.column_stack([1 - wins, wins]), atol=1e-4)
    np.testing.assert_allclose(scores[11:], 0, atol=1e-3)
