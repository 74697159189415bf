"""The analysis in memory, against the workflow's own results."""

import re
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from running import snakemake
from scipy import sparse
from stepping import simulated

import flowmap_pipeline as fm
from flowmap_core import plots
from flowmap_core.maths.arrays import unit
from flowmap_pipeline.stages.simulate_toy import toy_sample


def merged_toy(**options):
    names = [f"{condition}{n}" for condition in ("control", "treated") for n in (1, 2, 3)]
    parts = {name: toy_sample(n, treated=n > 2, seed=0) for n, name in enumerate(names)}
    for name, part in parts.items():
        part.obs["condition"], part.obs["sample"] = name[:-1], name
        part.obs_names = f"{name}_" + part.obs_names
    return ad.concat(parts.values(), **options)


def assert_same_result(ours, theirs):
    for slot in ("layers", "obsm", "obsp", "varm"):
        assert set(getattr(ours, slot)) == set(getattr(theirs, slot))
        for name, values in getattr(theirs, slot).items():
            pair = [
                x.toarray() if sparse.issparse(x) else x
                for x in (getattr(ours, slot)[name], values)
            ]
            np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-4, err_msg=name)
    assert abs(ours.X - theirs.X).max() == 0
    pd.testing.assert_frame_equal(ours.var, theirs.var, rtol=1e-3)
    tables = theirs.uns["flowmap"]["tables"]
    assert set(ours.uns["flowmap"]["tables"]) == set(tables)
    for name, table in tables.items():
        found = ours.uns["flowmap"]["tables"][name]
        pd.testing.assert_frame_equal(
            found, table, check_dtype=False, rtol=1e-3, atol=1e-5, obj=name
        )


def written(adata, path):
    adata.write_h5ad(path, convert_strings_to_categoricals=False)
    return path.read_bytes()


def axes():
    return Figure().add_subplot()


def test_a_merged_object_gives_the_toy_cohorts_result_and_is_left_as_it_was(toy, tmp_path, capsys):
    adata = merged_toy()
    before = written(adata, tmp_path / "before.h5ad")
    result = fm.analyse(adata)
    assert written(adata, tmp_path / "after.h5ad") == before
    assert "refit velocities" in capsys.readouterr().err
    assert_same_result(result, toy)
    assert result.obs_names.equals(adata.obs_names)
    result.write_h5ad(tmp_path / "result.h5ad")
    assert ad.read_h5ad(tmp_path / "result.h5ad").uns["flowmap"]["format_version"] == 1


@pytest.mark.deployment
def test_pancreas_gives_the_workflows_result(tmp_path, shared_data):
    (tmp_path / "sheet.tsv").write_text(f"sample\tpath\nsample\t{shared_data / 'pancreas.h5ad'}\n")
    path = "results/cohorts/all/flowmap.h5ad"
    snakemake(tmp_path, path, "--config", "samples=sheet.tsv", "transitions={tau: 0.2}")
    adata = ad.read_h5ad(shared_data / "pancreas.h5ad")
    assert_same_result(fm.analyse(adata, transitions={"tau": 0.2}), ad.read_h5ad(tmp_path / path))


def test_stored_zeros_and_dense_layers_are_read_and_not_tidied():
    adata = simulated(200)
    adata.layers["spliced"].data[::997] = 0
    adata.layers["unspliced"] = adata.layers["unspliced"].toarray().astype(int)
    stored = adata.layers["spliced"].nnz
    result = fm.analyse(adata, {"seed": 3}, velocity={"mode": "deterministic"}, progress=False)
    assert adata.layers["spliced"].nnz == stored
    assert result.uns["velocity_params"]["mode"] == "deterministic"
    assert result.uns["flowmap"]["parameters"]["seed"] == 3


def test_shuffled_cells_are_split_by_the_named_columns():
    adata = merged_toy()[np.random.default_rng(0).permutation(1800)[:600]].copy()
    adata.obs = adata.obs.rename(columns={"sample": "mouse", "condition": "drug"})
    result = fm.analyse(adata, input={"sample": "mouse", "condition": "drug"}, progress=False)
    own = adata.obs.loc[result.obs_names]
    assert result.obs["sample"].tolist() == own["mouse"].tolist()
    assert result.obs["condition"].tolist() == own["drug"].tolist()
    totals = np.ravel(adata[result.obs_names].layers["spliced"].sum(1))
    np.testing.assert_array_equal(result.obs["flowmap_spliced_counts"], totals)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"tua": 1}, "no such key"), ({"input": {"condition": "drug"}}, "names the column 'drug'")],
)
def test_a_fault_is_explained(settings, message):
    with pytest.raises(fm.InputError, match=message):
        fm.analyse(simulated(60), **settings)


def test_geometry_and_the_report_need_no_files(tmp_path):
    result = fm.analyse(simulated(300), target="geometry", figures={"dpi": 50}, progress=False)
    times = result.uns["flowmap"]["tables"]["pseudotime_cells"]["pseudotime"]
    assert np.corrcoef(times, result.obs["true_time"])[0, 1] > 0.9
    result.write_h5ad(tmp_path / "result.h5ad")
    page = fm.write_report(ad.read_h5ad(tmp_path / "result.h5ad"), tmp_path / "r.html").read_text()
    assert "Fate scores" in page and page.count('src="data:image/png') == 9


def test_the_report_is_the_workflows_page(toy, toy_cohort, tmp_path):
    pages = fm.write_report(toy, tmp_path / "report.html"), toy_cohort / "report.html"
    ours, theirs = (re.sub(r'src="data:.*?"', "", page.read_text("utf-8")) for page in pages)
    assert ours == theirs


@pytest.fixture
def own():
    """A user's object: other names, order and genes, some cells of its own, and its own UMAP."""
    rng, adata = np.random.default_rng(0), merged_toy()
    adata = ad.concat([adata, simulated(50, genes=320)], join="outer")
    adata = adata[rng.permutation(adata.n_obs)[:-100], rng.permutation(adata.n_vars)].copy()
    adata.X = adata.layers["spliced"].copy()
    adata.layers.clear()
    return adata


def in_result(own):
    return own.obs_names.str.replace("_", ":")


def test_results_go_to_the_right_cells_and_genes(own, toy, tmp_path):
    fm.annotate(own, toy)
    found = in_result(own).isin(toy.obs_names)
    theirs = toy[in_result(own)[found]]
    assert own.shape == (1750, 320) and own.obs["flowmap_analysed"].tolist() == found.tolist()
    for key in ("X_umap", "velocity_umap"):
        np.testing.assert_array_equal(own.obsm[key][found], theirs.obsm[key])
        assert np.isnan(own.obsm[key][~found]).all()
    assert (
        (own[found].obsp["T_fwd"] != theirs.obsp["T_fwd"]).nnz == own.obsp["T_fwd"][~found].nnz == 0
    )
    np.testing.assert_array_equal(own.obs["flowmap_speed"][found], theirs.obs["flowmap_speed"])
    np.testing.assert_array_equal(
        own.var["flowmap_weight"][toy.var_names], toy.var["flowmap_weight"]
    )
    own.write_h5ad(tmp_path / "own.h5ad")
    assert plots.stream(
        ad.read_h5ad(tmp_path / "own.h5ad"), ax=axes(), condition="control"
    ).has_data()


def test_their_own_analysis_stays_and_gets_arrows_on_its_embedding(own, toy):
    turn = np.array([[0, 1.0], [-1, 0]])
    theirs = (
        pd.DataFrame(toy.obsm["X_umap"] @ turn, toy.obs_names).reindex(in_result(own)).fillna(0)
    )
    own.obsm["X_umap"], own.obsm["velocity_umap"] = theirs.to_numpy(), np.ones((own.n_obs, 2))
    own.obsp["T_fwd"], labels = sparse.eye(own.n_obs, format="csr"), own.obs["clusters"].copy()
    for _ in range(2):
        fm.annotate(own, toy)
        assert (own.obsm["X_umap"] == theirs.to_numpy()).all() and (
            own.obsm["velocity_umap"] == 1
        ).all()
        assert own.obsp["T_fwd"].nnz == own.n_obs and "flowmap_T_fwd" in own.obsp
        assert own.obs["clusters"].equals(labels)
    found = own.obs["flowmap_analysed"].to_numpy()
    arrows = own.obsm["flowmap_velocity_umap"][found], own.obsm["velocity_flowmap"][found] @ turn
    assert np.median(np.vecdot(*map(unit, arrows))) > 0.99
    for basis, key in [(None, "X_flowmap"), ("umap", "X_umap")]:
        dots = plots.stream(own, ax=axes(), condition="control", basis=basis).collections[0]
        assert set(map(tuple, dots.get_offsets().tolist())) <= set(
            map(tuple, own.obsm[key].tolist())
        )

    fm.annotate(own, toy, overwrite=True)
    np.testing.assert_array_equal(
        own.obsm["X_umap"][found], toy[in_result(own)[found]].obsm["X_umap"]
    )
    assert "X_flowmap" not in own.obsm and "flowmap_T_fwd" not in own.obsp


def test_cells_that_cannot_be_told_apart_are_refused_and_nothing_is_added(toy):
    for adata, message in [
        (simulated(300), "could be from sample"),
        (ad.AnnData(shape=(9, 2)), "none of"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            fm.annotate(adata, toy)
        assert not adata.obsm and "flowmap" not in adata.uns


def test_plots_take_a_colour_and_draw_the_same_on_either_object(own, toy):
    fm.annotate(own, toy)
    own.uns["sample_colors"] = given = [f"#{n}0{n}0ff" for n in range(1, 7)]
    ax = plots.grid_arrows(own, ax=axes(), condition="control", color="sample")
    assert {to_hex(colour) for colour in ax.collections[0].get_facecolors()} == set(given[:3])
    assert ax.get_legend().get_texts()[0].get_text() == "control1"

    gene, same = toy.var_names[5], toy[in_result(own)[own.obs["flowmap_analysed"]]].copy()
    for plot, options in [
        (plots.stream, {"condition": "treated"}),
        (plots.phase_portrait, {"gene": gene}),
    ]:
        for color in (gene, "true_time"):
            a, b = (plot(x, ax=axes(), color=color, **options).collections[0] for x in (own, same))
            np.testing.assert_array_equal(a.get_offsets(), b.get_offsets())
            np.testing.assert_array_equal(a.get_array(), b.get_array())
    assert plots.cell_arrows(own, ax=axes(), condition="control", color="gene310").has_data()
    for options in [{"color": "absent"}, {"basis": "absent"}]:
        with pytest.raises(ValueError, match="absent"):
            plots.stream(own, ax=axes(), condition="control", **options)


def test_a_script_without_a_main_guard_and_its_pools_workers_get_one_result(tmp_path):
    """The UMAP is made in a second process, except in a worker, which may start none."""
    simulated(300, genes=80).write_h5ad(tmp_path / "cells.h5ad")
    script = """
import anndata, multiprocessing, flowmap_pipeline.notebook.analyse as module
print("started", flush=True)
module.FEWEST_ASIDE, module.available_cores = 0, lambda: 2
def layout():
    return module.analyse(anndata.read_h5ad("cells.h5ad"), progress=False).obsm["X_umap"]
with multiprocessing.get_context("fork").Pool(1) as pool:
    inside = pool.apply(layout)
print((inside == layout()).all())
"""
    (tmp_path / "script.py").write_text(script)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.split() == ["started", "True"]
