"""The geometry targets on the toy cohort: a fork whose treated cells stall on branch B."""

import json
import re
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from running import snakemake
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from stepping import TO_VELOCITY, Analysis

import flowmap_pipeline as fm
from flowmap_core import plots
from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner.stages import in_memory
from flowmap_pipeline.settings.reading import load_settings
from flowmap_pipeline.stages.embed_with_velocity import embed_with_velocity
from flowmap_pipeline.stages.geometry.analyses import ANALYSES, DRAW
from flowmap_pipeline.stages.geometry.fates import flow_scores
from flowmap_pipeline.stages.simulate_toy import FORK, make_tissue, toy_sample
from flowmap_pipeline.store.reading import Steps

GEOMETRY = "results/cohorts/all/geometry"


@pytest.fixture(scope="module")
def folder(toy_run, tmp_path_factory):
    folder = shutil.copytree(toy_run, tmp_path_factory.mktemp("geometry") / "run", symlinks=True)
    few = "robustness={models: [], seeds: 0}"
    snakemake(folder, "geometry", "robustness", "--config", few)
    return folder


def table(folder, name):
    return pd.read_csv(folder / GEOMETRY / f"{name}.tsv", sep="\t")


def settings(**options):
    return load_settings({"geometry": options})


def analyse(folder, name, **options):
    cohort = (folder / GEOMETRY).parent
    steps = [cohort / "flowmap.h5ad", *(cohort / "steps/geometry").glob("*.h5")]
    data = Steps(*steps, in_memory(ANALYSES[name], steps, settings(**options)))
    DRAW[name](data.annotations())
    return data[Key.TABLES / name]


def test_the_default_run_has_no_geometry(toy_run):
    assert not (toy_run / GEOMETRY).exists()


def test_every_analysis_has_a_table_a_figure_and_a_section(folder):
    sections = sorted((folder / GEOMETRY).glob("*.json"))
    assert {path.stem for path in sections} == set(ANALYSES) - {"embedding", "placement"}
    report = (folder / GEOMETRY).with_name("report.html").read_text(encoding="utf-8")
    for path in sections:
        section = json.loads(path.read_bytes())
        assert section["title"] in report
        names = [section["figure"], section["table"], f"{path.stem}.pdf"]
        assert all(path.with_name(name).stat().st_size for name in names)


def test_an_analysis_that_was_run_stays_in_the_report(tmp_path):
    (tmp_path / GEOMETRY).mkdir(parents=True)
    (tmp_path / GEOMETRY / "fixed_points.json").touch()
    inputs = re.search(r"rule write_report:\n\s+input: (.*)", snakemake(tmp_path, "--dry-run"))[1]
    assert re.findall(r"(\w+)\.png", inputs) == ["fixed_points"]


def test_control_flow_ends_in_both_fates(folder):
    ends = table(folder, "fixed_points").query("condition == 'control' and stability >= 0.7")
    assert sorted(ends["cluster"]) == ["Late A", "Late B"]


def test_steering_is_found_at_the_fork_and_led_by_genes_of_one_lineage(folder, toy):
    cells = table(folder, "curvature_cells").assign(time=toy.obs["true_time"].to_numpy())
    cells = cells.query("condition == 'control'")
    at_fork = cells["time"].between(FORK, FORK + 0.2)
    # Not the very largest values: where the UMAP kinks, a few cells can show as much.
    assert (
        cells["resolved_steering"][at_fork].median()
        > 2 * cells["resolved_steering"][~at_fork].median()
    )
    first, second = make_tissue("fork", genes=300, depth=2500, seed=0).spliced
    of_one_lineage = pd.Series((first != second).any(0), [f"gene{n}" for n in range(300)])
    chance = of_one_lineage[toy.var_names[toy.var["velocity_genes"]]].mean()
    genes = table(folder, "steering_genes").query("condition == 'control' and rank <= 10")
    at_fork = genes[genes["cluster"].isin(["Early A", "Early B"])]
    assert of_one_lineage[at_fork["gene"]].mean() > 1.5 * chance


def test_default_paths_run_from_the_root_to_each_fate(folder):
    paths = table(folder, "paths").set_index(["condition", "path"])
    control = paths.loc["control"]
    assert {"Progenitor to Late A", "Progenitor to Late B"} <= set(control.index)
    assert control["converged"].all() and (control["on_data"] > 0.9).all()
    assert (control["action"] < 0.01 * control["reverse_action"]).all()
    stalled = paths["reverse_action"].xs("Progenitor to Late B", level="path")
    assert stalled["treated"] < 0.6 * stalled["control"]


def test_gradients_agree_with_the_counts_along_a_path(folder):
    where = "path == 'Progenitor to Late A' and condition == 'control'"
    gradients, counts = (table(folder, n).query(where) for n in ("gene_gradients", "path_genes"))
    both = gradients.merge(counts, on="gene").query("rank <= 30")
    assert len(both) == 30 and (np.sign(both["along"]) == np.sign(both["change"])).all()


def test_pseudotime_and_fates_follow_the_truth(folder, toy):
    control = (toy.obs["condition"] == "control").to_numpy()
    times = table(folder, "pseudotime_cells")["pseudotime"]
    assert spearmanr(times[control], toy.obs["true_time"][control])[0] > 0.95
    scores = table(folder, "fates").query("condition == 'control' and fate == 'Late A'")
    scores = scores.set_index("cluster")["score"]
    assert scores["Early A"] > 0.75 and scores["Early B"] < 0.25


def test_pseudotime_is_one_function_of_state_in_both_conditions(folder, toy):
    cells = table(folder, "pseudotime_cells").assign(truth=toy.obs["true_time"].to_numpy())
    assert spearmanr(cells["pseudotime"], cells["truth"])[0] > 0.95
    medians = cells.pivot_table("pseudotime", "cluster", "condition", "median")
    assert (medians["treated"] - medians["control"]).abs().max() < 0.06  # Late B has stalled


def test_the_genes_of_a_fate_are_higher_on_its_branch(folder):
    first, second = make_tissue("fork", genes=300, depth=2500, seed=0).spliced
    lead = pd.Series((first - second).sum(0), [f"gene{n}" for n in range(300)])
    genes = table(folder, "fate_genes").query("rank <= 10").groupby("fate")["gene"]
    assert (lead[genes.get_group("Late A")] > 0).all()
    assert (lead[genes.get_group("Late B")] < 0).all()
    trend = table(folder, "fate_trends").query("fate == 'Late A' and condition == 'control'")
    trend = trend[trend["gene"] == genes.get_group("Late A").iloc[0]]
    assert trend["expression"][trend["pseudotime"] > FORK].max() > 3 * trend["expression"].iloc[0]


def test_a_stalled_cluster_gives_the_walk_no_direction(toy):
    T = flow_scores(Steps(toy), 0.1, 0)
    even = np.isclose(T.max(axis=1).toarray().ravel(), 1 / (T > 0).getnnz(axis=1))
    assert even[(toy.obs["condition"] == "treated") & (toy.obs["clusters"] == "Late B")].all()
    assert not even[toy.obs["condition"] == "control"].any()


def test_one_fate_is_no_choice(folder):
    alone = analyse(folder, "fates", fates=["Late A"])
    assert set(alone["cluster"]) == {"Late A"} and alone["score"].isna().all()


def test_pseudotime_and_fates_reach_the_result_and_the_users_object(folder, toy):
    result = ad.read_h5ad((folder / GEOMETRY).with_name("flowmap.h5ad"))
    own = ad.AnnData(obs=toy.obs[["sample", "barcode"]][::-1], var=toy.var[[]])
    fm.annotate(own, result)
    times, scores = table(folder, "pseudotime_cells"), table(folder, "fate_cells")
    np.testing.assert_allclose(own.obs["flowmap_pseudotime"][::-1], times["pseudotime"], 1e-4)
    assert list(own.uns["flowmap"]["fates"]) == ["Late A", "Late B"]
    np.testing.assert_allclose(own.obsm["flowmap_fates"][::-1, 1], scores["to Late B"], atol=1e-5)
    (dots,) = plots.fate_map(own, "Late B", ax=Figure().add_subplot()).collections
    assert dots.get_array().mean() == pytest.approx(scores["to Late B"].mean(), abs=1e-4)
    with pytest.raises(ValueError, match="Late A"):
        plots.fate_map(own, "Early A")


def test_a_path_is_supported_only_along_stated_transitions(folder):
    paths = table(folder, "paths").set_index(["condition", "target"])
    assert paths.loc["control", "supported"].all()
    assert (
        paths.loc[("control", "Late B"), "clusters"] == "Progenitor > Precursor > Early B > Late B"
    )
    assert not paths.loc[("treated", "Late B"), "supported"]


def test_the_robustness_target_writes_its_table_figure_and_section(folder):
    cohort = (folder / GEOMETRY).parent
    held = pd.read_csv(cohort / "tables/robustness.tsv", sep="\t").query("condition == 'control'")
    assert held["main_run"].sum() == 5 and held["neighbours_15"][held["main_run"]].all()
    assert (cohort / "robustness/robustness.pdf").stat().st_size
    assert "The analysis was repeated in" in (cohort / "report.html").read_text(encoding="utf-8")


def test_paths_between_cells_stay_within_their_condition(folder, toy, tmp_path):
    control = toy.obs.query("condition == 'control'")["true_time"]
    paths = analyse(folder, "paths", paths=[[control.idxmin(), control.idxmax()]])
    assert paths["opposition"].iloc[0] < 0.1 and "not in this condition" in paths["note"].iloc[1]


@pytest.mark.parametrize("option", [{"paths": [["Late A", "Late C"]]}, {"fates": ["Late C"]}])
def test_an_unknown_name_is_refused(folder, tmp_path, option):
    with pytest.raises(InputError, match="called Late C"):
        analyse(folder, *option, **option)


def test_cells_of_another_depth_with_fewer_genes_return_to_their_places(folder, toy, tmp_path):
    some = toy[toy.obs["clusters"] == "Late A", 50:]
    layers = {name: 3 * np.asarray(some.layers[name]) for name in ("Ms", "velocity")}
    new = ad.AnnData(obs=some.obs[[]], var=some.var[[]], layers=layers)
    new.write_h5ad(tmp_path / "new.h5ad")
    placed = analyse(folder, "placement", new_cells=str(tmp_path / "new.h5ad"))
    assert (placed["cluster"] == "Late A").mean() > 0.9 and placed["fits"].all()
    errors = np.linalg.norm(placed[["umap_1", "umap_2"]] - some.obsm["X_umap"], axis=1)
    assert np.median(errors) < 0.05 * np.ptp(toy.obsm["X_umap"])
    assert placed["velocity_umap_lstsq_1"].notna().all()
    del new.layers["Ms"]
    new.write_h5ad(tmp_path / "bare.h5ad")
    with pytest.raises(InputError, match="no layer called Ms"):
        analyse(folder, "placement", new_cells=str(tmp_path / "bare.h5ad"))


def test_independent_cells_of_the_same_tissue_fit_and_land_at_their_times(folder, toy, tmp_path):
    samples = {f"s{n}": toy_sample(n, treated=False, seed=0) for n in (97, 98, 99)}
    data = Analysis(tmp_path, samples).run(*TO_VELOCITY).data
    ad.AnnData(var=data.var[[]], layers={"Ms": data.layer("layers/Ms", slice(None))}).write_h5ad(
        tmp_path / "new.h5ad"
    )
    placed = analyse(folder, "placement", new_cells=str(tmp_path / "new.h5ad"))
    beside = KDTree(toy.obsm["X_umap"]).query(placed[["umap_1", "umap_2"]])[1]
    assert spearmanr(toy.obs["true_time"].iloc[beside], data.obs["true_time"])[0] > 0.98
    assert placed["fits"].mean() > 0.9


def test_foreign_cells_are_flagged_and_leave_the_others_as_they_are(folder, toy, tmp_path):
    Ms = np.asarray(toy.layers["Ms"])[:600]
    Ms[200:] = 2 * Ms[200:, np.random.default_rng(0).permutation(toy.n_vars)]
    ad.AnnData(var=toy.var[[]], layers={"Ms": Ms / 4}).write_h5ad(tmp_path / "new.h5ad")
    placed = analyse(folder, "placement", new_cells=str(tmp_path / "new.h5ad"))
    assert placed["fits"].tolist() == [True] * 200 + [False] * 400


@pytest.mark.parametrize(
    ("option", "recorded"), [("velocity_embedding", "velocity"), ("refine", "refined")]
)
def test_an_embedding_made_with_velocities_says_so(toy_cohort, toy, option, recorded):
    steps = [toy_cohort / f"steps/{name}.h5" for name in ("preprocess", "velocity", "refit")]
    result = Steps(in_memory(embed_with_velocity, steps, settings(**{option: True})))
    assert result.uns["flowmap"]["embedding"] == recorded
    Z = result["obsm/X_umap"]
    assert np.isfinite(Z).all() and not np.allclose(Z, toy.obsm["X_umap"])
