import re
from pathlib import Path

import anndata as ad
import pytest
from deployment.commands import (
    CONDA_PREFIX,
    FLOWMAP,
    USE_CONDA,
    call,
    every_option,
    flowmap,
    needs,
    needs_root,
    write_sample,
    write_sheet,
)
from running import ROOT


@pytest.mark.deployment
@pytest.mark.usefixtures("environments")
@needs_root
@needs("slurmd")
def test_a_cohort_finishes_on_read_only_nodes_after_a_failed_job(tmp_path):
    home, study = tmp_path / "home", tmp_path / "my study"
    home.mkdir()
    study.mkdir()
    rows = [(f"$s {n}", write_sample(study / f"{n}.h5ad", n), f"day{n}") for n in range(2)]
    write_sheet(study / "sheet.tsv", *rows, header=("sample", "path", "batch"))
    outdir = 'a "$(touch ran)" `touch ran`'
    call(
        study,
        *("bash", Path(__file__).with_name("cluster.sh"), tmp_path, FLOWMAP, "run", "--slurm"),
        *("--samples", "sheet.tsv", "--outdir", outdir, "--cores", 2, *USE_CONDA),
        *("--config", "velocity={mode: dynamical, jobs: 2}", "genes.n_variable=30"),
        *("--slurm-status-command", "squeue", "--slurm-no-account", "--latency-wait", 2),
        *("--slurm-init-seconds-before-status-checks", 1, "--seconds-between-status-checks", 1),
        HOME=home,
        READ_ONLY=f"{home}\n{CONDA_PREFIX}\n{ROOT}",
    )

    jobs = [line.split("|") for line in (tmp_path / "jobs.txt").read_text().splitlines()]
    (_, failed, less, _), (_, retried, more, _) = jobs[:2]
    assert (failed, retried) == ("FAILED", "COMPLETED")
    assert megabytes(more) >= 1.9 * megabytes(less)
    assert sum(name.startswith("rule_fit_dynamics") for name, *_ in jobs) == 2
    assert len(jobs) == 9  # prepare twice, embed, velocity, two blocks, gathering, refit, flow

    result = ad.read_h5ad(study / outdir / "cohorts/all/flowmap.h5ad")
    assert result.uns["velocity_params"]["mode"] == "dynamical"
    assert result.uns["flowmap"]["threads"]["preprocess"] == 2
    assert (study / outdir / "cohorts/all/report.html").exists()
    assert not list(tmp_path.rglob("ran"))


def megabytes(text):
    return float(text[:-1]) * {"M": 1, "G": 1024}[text[-1]]


def test_every_short_step_is_in_one_of_two_groups(tmp_path):
    printed = flowmap(tmp_path, "demo", "geometry", "--slurm", "-n", *every_option(tmp_path))
    alone = set(re.findall(r"(?m)^rule (\w+):", printed)) - {"geometry"}
    velocity = {"estimate_velocity", "fit_dynamics", "gather_dynamics", "refit_velocities"}
    assert alone == {"embed", *velocity}
    assert printed.count("Group job") == 2


@pytest.mark.parametrize(
    ("name", "path", "outdir"),
    [
        ("it's $HOME", "a.h5ad", "out"),
        ("a", "it's `id`.h5ad", "out"),
        ("$HOME", "a.h5ad", "it's"),
        ("a", "a.h5ad", '"$HOME"'),
    ],
)
def test_text_that_a_job_script_would_run_is_refused(tmp_path, name, path, outdir):
    (tmp_path / path).touch()
    write_sheet(tmp_path / "sheet.tsv", (name, path, "all"))
    options = ["--slurm", "--samples", "sheet.tsv", "--outdir", outdir]
    assert "cannot be passed safely" in flowmap(tmp_path, "run", *options, succeeds=False)
