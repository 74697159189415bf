"""Where a lineage ends, the genes that go with each end, and the routes of paths."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import flowmap_pipeline as fm
from flowmap_core.geometry.flow import Outline
from flowmap_core.geometry.paths import Path
from flowmap_pipeline.runner.stages import in_memory
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages.geometry.analyses import ANALYSES
from flowmap_pipeline.stages.geometry.cohort import Part
from flowmap_pipeline.stages.geometry.fate_genes import correlations
from flowmap_pipeline.stages.geometry.paths import default_pairs
from flowmap_pipeline.stages.geometry.routes import Routes, central_cell, tidy
from flowmap_pipeline.stages.geometry.tree import Tree
from flowmap_pipeline.store.reading import Steps


def borders(text):
    """From "a>b b-c": a stated transition, and a border with none."""
    rows = [(word[0], word[2], word[1] == ">") for word in text.split()]
    table = pd.DataFrame(rows, columns=["source", "target", "supported"])
    return table.assign(condition="", links=100, continuity=1.0, statistic=0.0)


def tree(text, times, sinks="", supported=True):
    points = pd.DataFrame({"cluster": list(sinks)})
    points = points.assign(role="attracts", stability=1.0, supported=supported)
    return Tree(borders(text), points, pd.Series(times))


def test_a_fate_needs_no_sink_and_a_sink_among_progenitors_is_no_fate():
    found = tree("r>a r>b a-b", {"r": 0, "a": 0.7, "b": 1}, "rb")
    assert found.fates() == {"a": "lineage", "b": "lineage and field"}


def test_the_field_continues_a_lineage_that_breaks_off():
    found = tree("r>a b-a c-b r>x", {"r": 0, "a": 0.3, "b": 0.6, "c": 1, "x": 0.5})
    assert found.fates() == {"c": "field", "x": "lineage"}
    assert default_pairs(found, pd.Series({"c": 5, "x": 9})) == [("r", "c"), ("r", "x")]


@pytest.mark.parametrize(("statistic", "fate"), [(1, "a"), (5, "b")])
def test_only_strong_flow_continues_a_lineage_across_a_gap(statistic, fate):
    lineage = borders("r>a a-b").assign(continuity=[1, 0.1], statistic=statistic)
    points = pd.DataFrame(columns=["cluster", "role", "stability", "supported"])
    assert list(Tree(lineage, points, pd.Series({"r": 0, "a": 0.5, "b": 1})).fates()) == [fate]


def test_cells_at_rest_and_cycles_have_no_fates():
    times = {"a": 0, "b": 0.5, "c": 1}
    assert tree("a-b b-c", times, "c", supported=False).fates() == {}
    assert tree("a>b b>c c>a", times, "c").fates() == {}


def test_correlations_are_pearsons_over_the_cells_that_take_part():
    rng = np.random.default_rng(0)
    counts, signal = rng.poisson(1, (5000, 4)).astype(np.float32), rng.normal(size=5000)
    counts[:, 0] += signal > 1
    counts[:, 3], signal[:900] = 0, np.nan
    data = Steps(ad.AnnData(shape=counts.shape, layers={"spliced": sparse.csr_matrix(counts)}))
    (found,) = correlations(data, (signal - np.nanmean(signal))[:, None])
    wanted = np.corrcoef(signal[900:], np.log1p(counts[900:, :3]).T)[0, 1:]
    np.testing.assert_allclose(found, [*wanted, 0], atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_a_route_keeps_its_ends_and_never_returns_to_a_cluster(seed):
    passed = np.random.default_rng(seed).integers(4, size=15).repeat(1 + seed % 3)
    found = tidy(passed)
    assert (found[[0, -1]] == passed[[0, -1]]).all()
    assert np.count_nonzero(np.diff(found)) == len(set(found)) - 1


def judged(x, labels, lineage="a>b", opposition=0.0):
    """The verdict on a straight path along a band of cells, in which only `a` moves."""
    Z = np.column_stack([x, np.random.default_rng(0).uniform(-0.02, 0.02, len(x))])
    table = pd.DataFrame({"cluster": pd.Categorical(labels), "condition": ""})
    part = Part("", np.arange(len(x)), Z, table.assign(supported=table["cluster"] == "a"))
    start, end = central_cell(part, "a"), central_cell(part, "b")
    path = Path(np.linspace(Z[start], Z[end], 61), np.arange(61), 0, 1, opposition, True)
    return Routes(part, Outline(Z), borders(lineage)).judge(path, start, end)


def test_a_path_is_judged_as_a_whole():
    x = np.linspace(0, 1, 600)
    labels = np.where(x < 0.5, "a", "b")
    labels[200:208] = "c"
    _, verdict = judged(x, labels, "a>b a-c")
    assert verdict["supported"] and verdict["clusters"] == "a > b"
    assert "against the flow" in judged(x, labels, opposition=2)[1]["doubt"]
    assert "no stated transitions" in judged(x, labels, "b>a")[1]["doubt"]


def test_a_path_is_unsupported_all_across_a_gap():
    x = np.linspace(0, 1, 600)
    track, verdict = judged(x + 0.5 * (x >= 0.5), np.where(x < 0.5, "a", "b"))
    assert not track["supported"][track["umap_1"].between(0.53, 0.97)].any()
    assert verdict["on_data"] == pytest.approx(0.5, abs=0.07)
    assert track["supported"][track["umap_1"] < 0.48].all() and "no cells" in verdict["doubt"]


def test_a_path_that_ends_among_other_cells_says_so():
    x = np.linspace(0, 1, 600)
    labels = np.where(x < 0.5, "a", np.where(np.arange(600) % 12, "c", "b"))
    assert "mixes b with c" in judged(x, labels, "a>b a>c")[1]["doubt"]


@pytest.mark.deployment
def test_the_pancreas_has_its_four_fates_and_their_markers(shared_data):
    steps = [fm.analyse(ad.read_h5ad(shared_data / "pancreas_full.h5ad"), progress=False)]
    for name in ("field", "fixed_points", "pseudotime", "fates"):
        steps.append(in_memory(ANALYSES[name], steps, Settings(geometry={"resamples": 2})))
    tables = Steps(*steps).uns["flowmap"]["tables"]
    top = tables["fate_genes"].query("rank <= 20").groupby("fate")["gene"].agg(set)
    markers = {"Alpha": "Gcg Arx", "Beta": "Ins1 Ins2 Pdx1", "Delta": "Sst Hhex", "Epsilon": "Ghrl"}
    assert set(top.index) == set(markers)
    assert all(set(genes.split()) <= top[fate] for fate, genes in markers.items())
    scores = tables["fates"].set_index(["cluster", "fate"])["score"]
    assert scores["Alpha", "Beta"] < 0.1 < 0.3 < scores["Pre-endocrine", "Beta"] < 0.7
