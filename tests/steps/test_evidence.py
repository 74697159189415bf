from itertools import pairwise

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from stepping import TO_ARROWS, TO_REFIT, TO_VELOCITY, Analysis, simulated

from flowmap_core.maths.arrays import unit
from flowmap_core.plots.flow import solid_cells
from flowmap_pipeline.stages.project_velocities import against_lineage
from flowmap_pipeline.stages.refit_velocities.reading import flow_velocities
from flowmap_pipeline.stages.simulate_toy import STAGES, draw_cells, make_tissue


def refit(folder, samples, sheet=None, **config):
    return Analysis(folder, samples, sheet, **config).run(*TO_REFIT)


def supported(analysis):
    return analysis.table("cluster_evidence")["supported"].tolist()


def stated(analysis, condition=""):
    rows = analysis.table("lineage").query("supported and condition == @condition")
    return set(zip(rows["source"], rows["target"], strict=True))


def true_transitions(shape):
    pairs = {pair for stages in STAGES[shape] for pair in pairwise(stages)}
    return pairs | ({("Phase 4", "Phase 1")} if shape == "cycle" else set())


@pytest.mark.parametrize("dispersion", [0, 0.5])
@pytest.mark.parametrize("stalled", [False, True])
def test_flow_is_supported_exactly_where_there_is_some(tmp_path, stalled, dispersion):
    adata = simulated(900, genes=400, stalled=stalled, dispersion=dispersion)
    analysis = refit(tmp_path, {"s": adata})
    assert supported(analysis) == [not stalled] * 6
    assert stated(analysis) == (set() if stalled else true_transitions("fork"))
    lineage = analysis.table("lineage")
    assert ((lineage["reason"] == "") == lineage["supported"]).all()
    assert not lineage[["source", "target"]].apply(frozenset, axis=1).duplicated().any()
    assert analysis.table("driver_genes").empty == stalled


def test_a_still_cluster_does_not_borrow_flow_from_its_neighbours(tmp_path):
    analysis = refit(
        tmp_path, {"s": simulated(900, shape="cycle", genes=400, stalled=("Phase 2",))}
    )
    assert supported(analysis) == [True, False, True, True]
    assert stated(analysis) == true_transitions("cycle") - {("Phase 2", "Phase 3")}


def test_each_condition_has_its_own_lineage(tmp_path):
    still = ("Early B", "Late B")
    samples = {
        "a": simulated(900, genes=400),
        "b": simulated(900, genes=400, seed=1, stalled=still),
    }
    analysis = refit(tmp_path, samples, {"condition": ["control", "treated"]})
    assert stated(analysis, "control") == true_transitions("fork")
    assert stated(analysis, "treated") >= {("Precursor", "Early A"), ("Early A", "Late A")}
    assert not {source for source, _ in stated(analysis, "treated")} & set(still)


def test_no_transition_is_stated_across_a_gap(tmp_path):
    adata = simulated(1200, shape="line", genes=400)
    adata = adata[~adata.obs["true_time"].between(0.05, 0.4)].copy()
    analysis = refit(tmp_path, {"s": adata}, graph={"n_neighbors": 100})
    lineage = analysis.table("lineage")
    across = lineage[(lineage[["source", "target"]] == "Early").any(axis=1)]
    assert across.loc[across["links"].idxmax(), "reason"].startswith("there is a gap")
    assert stated(analysis) == {("Middle", "Late"), ("Late", "Mature")}


def test_the_seed_does_not_change_the_lineage(tmp_path):
    first, second = (refit(tmp_path / str(n), {"s": simulated()}, seed=n) for n in (0, 1))
    pd.testing.assert_frame_equal(first.table("lineage"), second.table("lineage"))


def test_a_slow_flow_beside_a_fast_one_is_supported(tmp_path):
    fast = simulated(700, shape="line", genes=800)
    tissue = make_tissue("line", genes=800, depth=2000, seed=1)
    tissue.unspliced[:] = tissue.resting + (tissue.unspliced - tissue.resting) / 4
    slow = draw_cells(tissue, 700, seed=1)
    slow.obs["clusters"] = slow.obs["clusters"].cat.rename_categories("slow {}".format)
    analysis = refit(tmp_path, {"s": ad.concat([fast, slow], index_unique="-")})
    line = true_transitions("line")
    slower = {(f"slow {a}", f"slow {b}") for a, b in line}
    assert line <= stated(analysis) <= line | slower and len(stated(analysis) & slower) >= 2


@pytest.mark.parametrize("stalled", [False, True])
@pytest.mark.parametrize(("cells", "depth"), [(600, 3000), (600, 100_000), (6000, 3000)])
def test_more_counts_or_cells_neither_lose_flow_nor_invent_it(tmp_path, cells, depth, stalled):
    analysis = refit(tmp_path, {"s": simulated(cells, genes=300, depth=depth, stalled=stalled)})
    assert supported(analysis) == [not stalled] * 6
    assert stated(analysis) == (set() if stalled else true_transitions("fork"))


def test_batch_effects_are_not_taken_for_flow(tmp_path):
    samples = {f"s{n}": simulated(300, seed=n, stalled=True, batch_effect=0.3) for n in range(3)}
    for number, adata in enumerate(samples.values()):  # each also captures introns its own way
        capture = np.random.default_rng(number).uniform(0.4, 1, adata.n_vars)
        counts = adata.layers["unspliced"].toarray().astype(int)
        adata.layers["unspliced"] = np.random.default_rng(number).binomial(counts, capture)
    assert not any(supported(refit(tmp_path, samples, {"batch": list("xyz")})))


def test_each_day_of_a_time_course_is_fitted_with_the_others(tmp_path):
    whole = simulated(900, shape="line")
    days = {
        name: whole[whole.obs["clusters"] == name].copy() for name in whole.obs["clusters"].unique()
    }
    assert supported(refit(tmp_path, days, {"condition": list(days)})) == [True] * 4


def test_normalised_layers_are_tested_like_counts(tmp_path):
    adata = simulated(900, genes=400)
    for name in ("spliced", "unspliced"):
        layer = adata.layers[name]
        adata.layers[name] = layer.multiply(1000 / layer.sum(1)).tocsr()
    assert stated(refit(tmp_path, {"s": adata})) == true_transitions("fork")


@pytest.mark.parametrize("sign", [1, -1])
def test_imported_velocities_lead_only_where_the_counts_agree(tmp_path, sign):
    adata = simulated(900, genes=400)
    data = Analysis(tmp_path / "first", {"s": adata}).run(*TO_VELOCITY).data
    adata = adata[data.obs.index, data.var.index].copy()
    adata.layers["mine"] = sign * data.layer("layers/velocity", slice(None))
    analysis = refit(tmp_path / "second", {"s": adata}, input={"velocity": "mine"})
    assert stated(analysis) == (true_transitions("fork") if sign > 0 else set())
    assert supported(analysis) == [sign > 0] * 6
    assert analysis.table("lineage")["reason"].str.contains("are drawn").any() == (sign < 0)


@pytest.mark.parametrize("stalled", [False, True])
def test_a_whole_cycle_under_one_label_is_judged_from_within(tmp_path, stalled):
    adata = simulated(600, shape="cycle", stalled=stalled)
    adata.obs["clusters"] = "cycling"
    analysis = refit(tmp_path, {"s": adata})
    assert supported(analysis) == [not stalled] and analysis.table("lineage").empty


def test_drivers_lag_and_a_gene_that_changes_without_lag_is_none(tmp_path):
    tissue = make_tissue("fork", genes=400, depth=3000, seed=0)
    tissue.unspliced[..., ::2] = tissue.resting[..., ::2]
    analysis = refit(tmp_path, {"s": draw_cells(tissue, 900, seed=0)})
    var, lineage = analysis.data.var, analysis.table("lineage").query("supported")
    portraits = var.index[var["flowmap_portrait"].notna()]
    leading = analysis.table("driver_genes").query("rank <= 5")["gene"]
    assert len(portraits) == 6 and all(int(gene[4:]) % 2 for gene in [*portraits, *leading])
    assert all(set(genes.split(", ")) & set(portraits) for genes in lineage["genes"])


def test_the_refit_can_be_turned_off_and_leaves_scvelos_results_alone(tmp_path):
    on, off = (
        Analysis(tmp_path / str(choice), {"s": simulated()}, velocity={"refit": choice})
        .run(*TO_ARROWS, "score_transitions")
        .data
        for choice in (True, False)
    )
    np.testing.assert_array_equal(*(x.layer("layers/velocity", slice(None)) for x in (on, off)))
    np.testing.assert_array_equal(*(x["obsm/velocity_umap_lstsq"] for x in (on, off)))
    assert (on["obsp/T_fwd"] != off["obsp/T_fwd"]).nnz == 0
    np.testing.assert_array_equal(flow_velocities(off), off.layer("layers/velocity"))
    assert off.var["flowmap_rate"].std() > 0 and on.var["flowmap_rate"].std() == 0
    stored, patches = on["varm/flowmap_refit"].T, on["obsm/flowmap_patches"]
    as_documented = sum(stored[column] for column in patches.T) / patches.shape[1]
    np.testing.assert_allclose(
        flow_velocities(on), as_documented[:, on.var["velocity_genes"]], atol=1e-4
    )
    cosines = np.vecdot(*(unit(data["obsm/velocity_umap"]) for data in (on, off)))
    assert 0.9 < cosines.mean() < 1 - 1e-6


def test_an_arrow_against_a_stated_transition_is_faded(toy):
    Z = np.column_stack([np.arange(6.0), np.zeros(6)])
    U = np.array([[-1, 0], [1, 0], [-1, 0.2], [1, 0], [-1, 0], [-1, 0]])
    graph = sparse.diags([1, 1], [-1, 1], (6, 6), "csr", float)
    obs = pd.DataFrame({"clusters": pd.Categorical(list("aaabbb"))})
    transition = pd.DataFrame({"condition": [""], "source": ["a"], "target": ["b"]})
    assert np.flatnonzero(against_lineage(Z, U, graph, obs, transition)).tolist() == [2]
    toy.obs["flowmap_against_lineage"] = np.arange(toy.n_obs) < 100
    assert not solid_cells(toy, True)[:100].any() and solid_cells(toy, False).all()


@pytest.mark.parametrize(
    ("name", "fewest"),
    [
        ("pancreas_full", 5),
        ("pancreas", 4),
        ("stem_cell_days", 1),
        ("dentate_gyrus", 0),
        ("interneurons", 0),
        ("interneurons_two_libraries", 0),
    ],
)
def test_real_tissues_get_their_known_transitions_and_none_reversed(
    tmp_path, shared_data, name, fewest
):
    adata = ad.read_h5ad(shared_data / f"{name}.h5ad")
    known = set(map(tuple, adata.uns.pop("known_transitions")))
    analysis = refit(tmp_path, {"s": adata})
    found = stated(analysis)
    assert len(found & known) >= fewest and not {pair[::-1] for pair in found} & known
    assert not found & {("Alpha", "Beta"), ("Beta", "Alpha")}
    assert known or not any(supported(analysis))
