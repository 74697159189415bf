"""The workflow as users call it: what reruns, and how faults are reported."""

import re
import shutil

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from running import ROOT, snakemake
from stepping import simulated

PRESENTATION = {"assemble", "draw_scores", "write_report", "flowmap"}


def planned(folder, *arguments):
    """The number of jobs of each rule that a run would start."""
    printed = snakemake(folder, "--quiet", "rules", "--dry-run", *arguments)
    jobs = dict(re.findall(r"^(\w+) +(\d+)$", printed, re.MULTILINE))
    return {rule: int(count) for rule, count in jobs.items() if rule != "total"}


def write_sheet(folder, samples, **columns):
    for name, adata in samples.items():
        if adata is not None:
            adata.write_h5ad(folder / f"{name}.h5ad")
    sheet = pd.DataFrame({"sample": list(samples), "path": [f"{name}.h5ad" for name in samples]})
    sheet.assign(**columns).to_csv(folder / "sheet.tsv", sep="\t", index=False)
    return ["--config", "samples=sheet.tsv"]


@pytest.mark.parametrize(
    ("setting", "rules"),
    [
        ("seed=0", set()),
        ("transitions={tau: 0.2}", {"score_transitions"} | PRESENTATION),
        ("figures={dpi: 80}", {"draw_flow", "draw_genes"} | PRESENTATION - {"assemble"}),
    ],
)
def test_a_change_reruns_only_what_depends_on_it(toy_run, setting, rules):
    assert set(planned(toy_run, "--config", setting)) == rules


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("transitions={tau: 0}", "transitions.tau: '0' cannot be used: it should be greater"),
        ("velocity={mdoe: dynamical}", "no such key. Did you mean velocity.mode?"),
        ("samples=absent.tsv", "absent.tsv"),
    ],
)
def test_a_fault_in_the_settings_stops_the_run_before_any_job(tmp_path, setting, message):
    printed = snakemake(tmp_path, "--config", setting, succeeds=False)
    assert message in printed and not re.search(r"Traceback|File \"|, line \d", printed)
    assert not (tmp_path / "results").exists()


def test_bad_samples_are_named_on_the_terminal_and_leave_nothing_behind(tmp_path):
    samples = {name: simulated(60) for name in ("half", "negative", "cut")}
    del samples["half"].layers["unspliced"]
    samples["negative"].layers["spliced"].data[5] = -1
    config = write_sheet(tmp_path, samples)
    whole = (tmp_path / "cut.h5ad").read_bytes()
    (tmp_path / "cut.h5ad").write_bytes(whole[: len(whole) // 2])
    before = {path: path.read_bytes() for path in tmp_path.glob("*.h5ad")}

    printed = snakemake(tmp_path, "--keep-going", *config, succeeds=False)
    for name, cause in [
        ("half", "unspliced"),
        ("negative", "negative"),
        ("cut", "trunc|cut short"),
    ]:
        assert re.search(rf"Error: Sample \W?{name}\W.*({cause})", printed)
    assert "Traceback" not in printed
    assert not list((tmp_path / "results").rglob("*.h5ad"))
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.deployment
def test_two_cohorts_with_the_dynamical_model_and_then_one_more_sample(tmp_path):
    samples = {"007": simulated(300, genes=50), "other": simulated(60)}
    samples["007"].obs["clusters"] = (
        samples["007"].obs["clusters"].cat.rename_categories({"Late A": "=1+1"})
    )
    config = write_sheet(tmp_path, samples, cohort=["x", "y"])
    config += ["velocity={mode: dynamical, jobs: 2}", "embedding={dimensions: 3}"]
    config += ["transitions={expected: [[Progenitor, Precursor], [Precursor, Progenitor], [a, b]]}"]
    targets = ["results/cohorts/x/flowmap.h5ad", "results/samples/other/counts.h5ad"]
    assert planned(tmp_path, *targets, *config)["fit_dynamics"] == 2
    snakemake(tmp_path, *targets, *config)

    cohort = tmp_path / "results/cohorts/x"
    result = ad.read_h5ad(cohort / "flowmap.h5ad")
    assert set(result.obs["sample"]) == {"007"} and result.obsm["velocity_umap"].shape == (300, 3)
    assert result.uns["velocity_params"]["mode"] == "dynamical"
    assert np.isfinite(result.layers["velocity"][:, result.var["velocity_genes"]]).all()
    assert "'=1+1" in set(pd.read_csv(cohort / "tables/cells.tsv", sep="\t")["clusters"])
    expected = pd.read_csv(cohort / "tables/expected_transitions.tsv", sep="\t")
    forward, backward, unknown = expected.query("space == 'embedding'").itertuples()
    assert forward.boundary_score > 0.5 > -0.5 > backward.boundary_score and forward.cells > 10
    assert (unknown.cells, unknown.note) == (0, "no cluster is called a")

    write_sheet(
        tmp_path, {"007": None, "other": None, "new": simulated(60)}, cohort=["x", "y", "y"]
    )
    assert planned(tmp_path, *config)["import_sample"] == 1
    assert not planned(tmp_path, targets[0], *config)


@pytest.mark.deployment
def test_pancreas_flows_from_progenitors_to_alpha_and_beta(tmp_path, shared_data):
    shutil.copyfile(shared_data / "pancreas.h5ad", tmp_path / "pancreas.h5ad")
    with h5py.File(tmp_path / "pancreas.h5ad", "a") as file:
        del file["uns/known_transitions"]
    config = write_sheet(tmp_path, {"pancreas": None})
    steps = "[Ngn3 high EP, Pre-endocrine], [Pre-endocrine, Alpha], [Pre-endocrine, Beta]"
    tables = [
        f"results/cohorts/all/tables/{name}.tsv"
        for name in ("expected_transitions", "cluster_evidence")
    ]
    paths = "results/cohorts/all/geometry/paths.tsv"
    config += [f"transitions={{expected: [{steps}]}}", "geometry={paths: [[Ngn3 high EP, Beta]]}"]
    snakemake(tmp_path, *tables, paths, *config)
    expected, evidence = (pd.read_csv(tmp_path / name, sep="\t") for name in tables)
    assert (expected.query("space == 'embedding'")["boundary_score"] > 0.3).all()
    supported = set(evidence.query("supported")["cluster"])
    assert {"Ngn3 high EP", "Pre-endocrine"} <= supported and "Alpha" not in supported

    (path,) = pd.read_csv(tmp_path / paths, sep="\t").itertuples()
    assert "Pre-endocrine" in path.clusters and path.action < 0.1 * path.reverse_action
    genes = pd.read_csv(tmp_path / paths.replace("paths", "path_genes"), sep="\t", index_col="gene")
    assert genes.loc["Ins2", "step_60"] > 10 * genes.loc["Ins2", "step_0"]


def test_an_edit_to_the_code_reruns_what_could_use_it(tmp_path):
    for name in ("flowmap_core", "workflow", "scripts", "envs", "config"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    counts, copy = "results/samples/control1/counts.h5ad", ["-s", tmp_path / "workflow/Snakefile"]
    snakemake(tmp_path, counts, *copy)

    def after_editing(name):
        with (tmp_path / name).open("a") as file:
            file.write("\n# edited\n")
        printed = snakemake(tmp_path, "--dry-run", "--printshellcmds", *copy)
        return re.search(r"CODE=(\w+) .*draw_scores", printed)[1], printed.count(
            "rule import_sample:"
        )

    drawing, imports = after_editing("config/config.yaml")
    assert imports == 5
    redrawing, imports = after_editing("flowmap_core/plots/diagnostics.py")
    assert imports == 5 and redrawing != drawing
    assert after_editing("workflow/flowmap_pipeline/runner/launch.py")[1] == 6
