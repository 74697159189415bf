"""The default toy run: its truth, its stored format, and the tools that read it."""

import cellrank as cr
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scvelo as scv
from scipy import sparse

from flowmap_core import Spline, project_velocities, transition_scores
from flowmap_core.maths.arrays import unit

STALLED = "condition == 'treated' and {0} in ['Early B', 'Late B']"


def table(cohort, name):
    return pd.read_csv(cohort / "tables" / f"{name}.tsv", sep="\t")


def test_the_arrows_follow_true_time(toy):
    Z, U = toy.obsm["X_umap"], toy.obsm["velocity_umap"]
    time, graph = toy.obs["true_time"].to_numpy(), toy.obsp["connectivities"].tolil().rows
    true = np.array([(time[near] - time[near].mean()) @ Z[near] for near in graph])
    cosines = np.vecdot(unit(true), unit(U))[~toy.obs.eval(STALLED.format("clusters"))]
    assert cosines.mean() > 0.95 and (cosines > 0).mean() > 0.99


def test_only_the_stalled_clusters_are_unsupported_and_differ_most(toy_cohort):
    evidence = table(toy_cohort, "cluster_evidence")
    assert evidence["supported"].tolist() == (~evidence.eval(STALLED.format("cluster"))).tolist()
    top = table(toy_cohort, "condition_comparison").nlargest(2, "effect")
    assert set(top["cluster"]) == {"Early B", "Late B"} and (top["q_value"] < 0.001).all()


def test_cluster_flows_lead_forward_in_every_space(toy_cohort):
    flows = table(toy_cohort, "cluster_flows").query("condition == 'control'")
    np.testing.assert_allclose(flows.groupby(["space", "source"])["score"].sum(), 1, rtol=1e-5)
    excess = flows.set_index(["source", "target"]).sort_index()["excess"]
    for pair in [("Progenitor", "Precursor"), ("Early A", "Late A"), ("Early B", "Late B")]:
        assert len(excess[pair]) == 3
        assert (excess[pair] > 0).all() and (excess[pair[::-1]] < 0).all()


def test_the_stored_spline_and_scores_follow_from_the_stored_layers(toy):
    genes, record = toy.var["velocity_genes"].to_numpy(), toy.uns["flowmap"]
    X, V, Z = toy.layers["Ms"][:, genes], toy.layers["velocity"][:, genes], toy.obsm["X_umap"]
    U = project_velocities(Spline(**record["spline"]), Z, V)
    np.testing.assert_allclose(toy.obsm["velocity_umap_lstsq"], U, atol=1e-8)
    axes = toy.varm["flowmap_PCs"][genes]
    spaces = {"": (X, V), "_pca": (X @ axes, V @ axes), "_umap": (Z, toy.obsm["velocity_umap"])}
    for suffix, pair in spaces.items():
        result = transition_scores(*pair, toy.obsp["connectivities"], tau=record["tau"])
        assert abs(result.scores - toy.obsp[f"T_fwd{suffix}"]).max() < 1e-4
        stored = toy.obsp[f"cosines{suffix}"]
        np.testing.assert_allclose(result.cosines.data, stored.data, atol=1e-4)


def test_format_1(toy):
    """Stored results must stay readable: changing any of this needs a new format version."""
    record = toy.uns["flowmap"]
    assert record["format_version"] == 1
    assert {"spliced", "unspliced", "Ms", "Mu", "velocity"} <= set(toy.layers)
    assert {"sample", "barcode", "clusters", "condition", "flowmap_supported"} <= set(toy.obs)
    assert {"velocity_genes", "flowmap_rate", "flowmap_weight"} <= set(toy.var)
    assert set(record["spline"]) == {
        *("origin", "scale", "centres", "coefficients", "smoothing", "degrees_of_freedom", "r2")
    }
    assert set(record["spaces"]) == {"genes", "pca", "embedding"}
    assert record["parameters"]["transitions"]["tau"] == record["tau"] == 0.1
    assert record["versions"]["estimate_velocity"]["scvelo"] == scv.__version__
    assert len(record["inputs"]["control1"]["sha256"]) == 64
    scores = toy.obsp["T_fwd"]
    assert isinstance(scores, sparse.csr_matrix) and scores.dtype == np.float64
    np.testing.assert_allclose(toy.X.toarray(), np.log1p(toy.layers["spliced"].toarray()))


def test_the_cell_table_keeps_barcodes_and_matches_the_file(toy, toy_cohort):
    cells = table(toy_cohort, "cells")
    assert cells["barcode"].tolist() == toy.obs["barcode"].tolist()
    assert cells["barcode"][300] == "cell0" and cells["sample"][300] == "control2"
    np.testing.assert_allclose(
        cells.filter(regex=r"^velocity_umap_\d"), toy.obsm["velocity_umap"], 1e-5
    )


def test_the_driver_genes_are_ones_that_change_as_reported(toy, toy_cohort):
    drivers = table(toy_cohort, "driver_genes").query(
        "condition == 'control' and cluster == 'Precursor'"
    )
    cells = toy[toy.obs["clusters"] == "Precursor"]
    slopes = np.polyfit(cells.obs["true_time"], cells[:, drivers["gene"]].layers["Ms"], 1)[0]
    assert np.where(slopes > 0, "rising", "falling").tolist() == drivers["change"].tolist()
    assert drivers["share"].is_monotonic_decreasing and len(drivers) == 10


# What these libraries and their dependencies warn about is not ours to mend.
@pytest.mark.filterwarnings("ignore")
def test_scvelo_and_cellrank_take_the_file_unchanged(toy, tmp_path):
    ours = toy.obsm["velocity_umap"].copy()
    axes = scv.pl.velocity_embedding_stream(toy, basis="umap", color="clusters", show=False)
    plt.close(axes.figure)
    assert axes.patches
    np.testing.assert_array_equal(toy.obsm["velocity_umap"], ours)

    kernel = cr.kernels.PrecomputedKernel(toy, obsp_key="T_fwd")
    assert abs(kernel.transition_matrix - toy.obsp["T_fwd"]).max() < 1e-12

    scv.tl.velocity_graph(toy, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity_embedding(toy, basis="umap")
    assert np.median(np.vecdot(unit(ours), unit(toy.obsm["velocity_umap"]))) > 0.9
    toy.write_h5ad(tmp_path / "again.h5ad")


@pytest.mark.filterwarnings("ignore")
def test_the_calls_that_the_manual_shows_work_on_one_condition(toy):
    one = toy[toy.obs["condition"] == "control"].copy()
    bars = scv.pl.proportions(one, show=False)[1].patches
    plt.close("all")
    totals = one.obs[["flowmap_spliced_counts", "flowmap_unspliced_counts"]]
    shares = (totals.iloc[:, 0] / totals.sum(axis=1)).groupby(one.obs["clusters"]).mean()
    assert sorted(bar.get_width() for bar in bars[:6]) == pytest.approx(sorted(shares), abs=1e-4)
    assert np.ptp(shares) > 0.01

    scv.tl.velocity_graph(one, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity_pseudotime(one)
    assert one.obs["velocity_pseudotime"].corr(one.obs["true_time"], method="spearman") > 0.8
    kernel = cr.kernels.VelocityKernel(one)
    kernel.compute_transition_matrix(softmax_scale=4, n_jobs=1, show_progress_bar=False)
    np.testing.assert_allclose(kernel.transition_matrix.sum(1), 1)
