import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scvelo as scv
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_mutual_info_score
from stepping import TO_ARROWS, Analysis, simulated

from flowmap_core.maths.neighbours import nearest
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.stages.embed import nearby_landmarks
from flowmap_pipeline.stages.preprocess.selection import variable_count


def edited(adata, change):
    """`adata` after ``change(spliced, unspliced)`` has worked on dense copies of its layers."""
    layers = [adata.layers[name].toarray() for name in ("spliced", "unspliced")]
    change(*layers)
    adata.layers["spliced"], adata.layers["unspliced"] = map(sparse.csr_matrix, layers)
    return adata


def test_genes_counts_and_components_are_those_of_the_scanpy_recipe(tmp_path):
    adata = simulated(genes=400, depth=800)
    data = Analysis(tmp_path, {"s": adata}, genes={"n_variable": 100}).data
    adata.X = adata.layers["spliced"].copy()
    scv.pp.filter_and_normalize(adata, min_shared_counts=20)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=100, subset=True)
    assert list(data.var.index) == list(adata.var_names)
    for name in ("spliced", "unspliced"):
        np.testing.assert_allclose(
            data[f"layers/{name}"].toarray(), adata.layers[name].toarray(), 1e-5
        )
    components = sc.pp.pca(adata.X.toarray(), n_comps=30)
    np.testing.assert_allclose(
        np.abs(data["obsm/X_pca"][:, :5]), np.abs(components[:, :5]), atol=1e-3
    )


def test_every_dropped_cell_and_gene_has_its_reason(tmp_path):
    def spoil(spliced, unspliced):
        spliced[0], unspliced[0] = np.arange(200) < 30, np.arange(200) < 5
        spliced[1] = 1000 * (np.arange(200) == 9)
        spliced[2, 0] = 5000
        unspliced[3] = 0
        spliced[4] = unspliced[4] = 0
        unspliced[:, 1] = 0

    adata = edited(simulated(), spoil)
    adata.var_names = ["mt-Co1", *adata.var_names[1:]]
    adata.obs["predicted_doublet"] = np.arange(400) == 5
    analysis = Analysis(tmp_path, {"s": adata}, genes={"exclude": ["GENE7"]})
    assert analysis.table("dropped_cells").set_index("barcode")["reason"].to_dict() == {
        "cell0": "too few counts",
        "cell1": "too few genes",
        "cell2": "high mitochondrial share",
        "cell3": "no spliced or no unspliced counts",
        "cell5": "marked as a doublet",
    }
    funnel = analysis.table("cell_funnel").set_index("outcome")["cells"]
    assert (funnel.sum(), funnel["kept"], funnel["empty droplet"]) == (400, 394, 1)
    genes = analysis.table("dropped_genes").set_index("gene")["reason"]
    assert (genes["gene1"], genes["gene7"]) == ("too few shared counts", "in genes.exclude")
    assert len(genes) + len(analysis.data.var) == 200


def test_a_cell_with_none_of_the_chosen_genes_is_dropped_and_the_rest_stay_aligned(tmp_path):
    def spoil(spliced, unspliced):
        spliced[7, 100:] = 0

    adata = edited(simulated(), spoil)
    analysis = Analysis(tmp_path, {"s": adata}, genes={"exclude": list(adata.var_names[:100])})
    assert analysis.table("dropped_cells")["reason"].tolist() == ["no counts in the chosen genes"]
    data = analysis.data
    raw = data["layers/unspliced"].multiply(data.obs[["flowmap_unspliced_size"]]).toarray()
    expected = adata[data.obs["barcode"], data.var.index].layers["unspliced"].toarray()
    np.testing.assert_allclose(raw, expected, rtol=1e-5)


@pytest.mark.parametrize(("cells", "genes", "depth"), [(500, 100, 200), (100, 500, 3000)])
def test_a_shallow_panel_and_a_tiny_sample_run_with_the_defaults(tmp_path, cells, genes, depth):
    analysis = Analysis(tmp_path, {"s": simulated(cells, genes=genes, depth=depth)})
    data = analysis.run(*TO_ARROWS, "score_transitions").data
    assert len(data.obs) == cells
    assert np.isfinite(data["obsm/velocity_umap"]).all()
    assert data.obs["flowmap_supported"].any()


def test_unlabelled_cells_get_leiden_clusters_and_the_seed_fixes_everything(tmp_path):
    adata = simulated()
    truth = adata.obs.pop("clusters")
    first, second = (Analysis(tmp_path / name, {"s": adata}).run("embed").data for name in "ab")
    assert first.uns["flowmap"]["labels"] == "leiden"
    assert adjusted_mutual_info_score(truth, first.obs["clusters"]) > 0.6
    pd.testing.assert_frame_equal(first.obs, second.obs)
    np.testing.assert_array_equal(first["obsm/X_umap"], second["obsm/X_umap"])


def test_a_lineage_can_be_chosen_and_a_gene_kept(tmp_path):
    labels = ["Precursor", "Early A"]
    config = {"cells": {"keep_labels": labels}, "genes": {"n_variable": 20, "keep": ["gene0"]}}
    adata = simulated()
    data = Analysis(tmp_path, {"s": adata}, **config).data
    assert list(data.obs["barcode"]) == list(adata.obs_names[adata.obs["clusters"].isin(labels)])
    assert list(data.obs["clusters"].cat.categories) == labels
    assert "gene0" in data.var.index and len(data.var) <= 21


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        ({"depth": 15}, {}, "Sample s is too shallow"),
        ({"cells": 12}, {}, "Sample s has too few cells: 12 of 12"),
        ({"cells": 30}, {}, r"too few cells: 30 are left after filtering \(samples: s\)"),
        ({}, {"cells": {"min_counts": 10**6}}, "400 dropped: too few counts"),
        ({}, {"genes": {"min_shared_counts": 10**7}}, "Only 0 genes in s"),
        ({}, {"genes": {"keep": ["Ins2"]}}, r"No gene in genes.keep \(Ins2\)"),
        ({}, {"cells": {"keep_labels": ["Beta"]}}, "keep_labels names Beta, but the labels in s"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(tmp_path, options, config, message):
    with pytest.raises(InputError, match=message):
        Analysis(tmp_path, {"s": simulated(**options)}, **config)


def test_input_past_a_limit_of_size_is_refused(tmp_path, monkeypatch):
    adata = simulated()
    adata.obs["clusters"] = adata.obs_names
    with pytest.raises(InputError, match="400 different labels, such as cell0"):
        Analysis(tmp_path / "labels", {"s": adata})
    with pytest.raises(InputError, match=r"Set genes\.n_variable to 4000 or less"):
        variable_count(5000, 10**6)
    monkeypatch.setattr("flowmap_pipeline.stages.preprocess.samples.MOST_CELLS", 399)
    with pytest.raises(InputError, match=r"400 cells \(400 in sample s\), and the limit is 399"):
        Analysis(tmp_path / "cells", {"s": adata})


def test_axes_from_a_sample_of_cells_are_close_to_those_from_all(tmp_path, monkeypatch):
    samples = {"s": simulated(1200)}
    whole = Analysis(tmp_path / "whole", samples).data["obsm/X_pca"]
    monkeypatch.setattr("flowmap_pipeline.stages.preprocess.counts.SURVEY_CELLS", 400)
    data = Analysis(tmp_path / "some", samples).data
    assert "400 random cells" in data.uns["flowmap"]["shortcuts"]["axes"]
    assert data["obsm/X_pca"].shape == whole.shape
    assert np.corrcoef(pdist(whole[:, :5]), pdist(data["obsm/X_pca"][:, :5]))[0, 1] > 0.99


def test_clusters_found_in_some_cells_are_extended_to_the_rest(tmp_path, monkeypatch):
    types = {name: simulated(300, tissue=number, seed=number) for number, name in enumerate("abc")}
    adata = ad.concat(types, label="type", index_unique="-")
    del adata.obs["clusters"]
    monkeypatch.setattr("flowmap_pipeline.stages.preprocess.graph.CLUSTERED_CELLS", 300)
    data = Analysis(tmp_path, {"s": adata}).data
    assert "extended to the rest" in data.uns["flowmap"]["shortcuts"]["leiden"]
    assert data.obs["clusters"].notna().all() and len(data.obs) == 900
    assert (data.obs.groupby("clusters", observed=True)["type"].nunique() == 1).all()


def test_a_umap_started_from_landmarks_keeps_neighbours_together(tmp_path, monkeypatch):
    monkeypatch.setattr("flowmap_pipeline.stages.embed.MOST_WITHOUT_LANDMARKS", 500)
    monkeypatch.setattr("flowmap_pipeline.stages.embed.LANDMARKS", (400, 400))
    data = Analysis(tmp_path, {"s": simulated(1500, shape="line")}).run("embed").data
    assert "landmarks" in data.uns["flowmap"]["shortcuts"]["umap"]
    times = data.obs["true_time"].to_numpy()
    gaps = np.abs(times[nearest(data["obsm/X_umap"], 10)[0]] - times[:, None]).mean(1)
    assert np.median(gaps) < 0.03 and np.quantile(gaps, 0.99) < 0.12  # at random, 0.33


def test_every_cell_starts_at_a_landmark_of_its_own_island_or_else_the_nearest():
    rng = np.random.default_rng(0)
    island = np.repeat([0, 1, 2], [500, 500, 40])
    points = rng.normal(size=(len(island), 5)) + np.array([0, 100, 130])[island, None]
    chosen = np.arange(0, 1000, 20)
    found = chosen[nearby_landmarks(points, nearest(points, 15)[0], chosen)]
    np.testing.assert_array_equal(island[found], island.clip(max=1))
    np.testing.assert_array_equal(found[chosen], chosen)
