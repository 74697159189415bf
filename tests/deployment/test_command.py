import json
import re
import shutil
import sys

import pytest
import yaml
from deployment.commands import call, flowmap, write_sample, write_sheet
from running import ROOT

from flowmap_pipeline.runner.resources import THREADS_VARIABLE, Scaled, most_threads
from flowmap_pipeline.settings.reading import load_settings

MODULE = """
module flowmap:
    snakefile: {source}
    config: config["flowmap"]

use rule * from flowmap as flowmap_*

rule mine:
    input: "theirs/samples/control1/counts.h5ad"
    output: "copy.h5ad"
    shell: "cp {{input:q}} {{output:q}}"
"""


def test_init_writes_files_that_check_accepts_once_filled_in(tmp_path):
    flowmap(tmp_path, "init", "study")
    study = tmp_path / "study"
    written = yaml.safe_load((study / "config.yaml").read_text())
    assert written == load_settings({"samples": "samples.tsv"}).model_dump()
    assert "exists already" in flowmap(study, "init", succeeds=False)

    write_sample(study / "a.h5ad")
    with (study / "samples.tsv").open("a") as sheet:
        sheet.write("one\ta.h5ad\twild\n")
    printed = flowmap(study, "check", "--configfile", "config.yaml")
    assert "one, condition wild: h5ad at" in printed
    assert "300 cells x 300 genes; labels from 'clusters'" in printed

    (study / "a.h5ad").write_text("not HDF5")
    assert "Sample 'one'" in flowmap(study, "check", "--samples", "samples.tsv", succeeds=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Name a sample sheet"),
        (["run", "--samples", "absent.tsv"], "absent.tsv"),
        (["run", "--configfile", "absent.yaml"], "Cannot read the configuration"),
        (["check", "--configfile", "broken.yaml"], "is not valid YAML"),
        (["demo", "--config", "transitions.tau=0"], "transitions.tau"),
        (["check", "--config", "sede=1"], "Did you mean seed?"),
        (["check", "--config", "seed"], "write KEY=VALUE"),
        (["check", "--use-conda"], "unrecognized arguments"),
    ],
)
def test_a_fault_is_explained_before_anything_is_written(tmp_path, arguments, message):
    (tmp_path / "broken.yaml").write_text("seed: [")
    assert message in flowmap(tmp_path, *arguments, succeeds=False)
    assert [path.name for path in tmp_path.iterdir()] == ["broken.yaml"]


def test_settings_are_layered_and_other_options_reach_snakemake(tmp_path):
    (tmp_path / "mine.yaml").write_text("seed: 5\noutdir: no\ntransitions: {tau: 0.5}")
    settings = ["--configfile", "mine.yaml", "--config", "transitions.tau=0.25", "--outdir", "007"]
    printed = flowmap(tmp_path, "demo", "-np", "--directory", "there", *settings)
    assert '"seed": 5, "transitions": {"tau": 0.25' in printed
    assert "--out 007/cohorts/all/flowmap.h5ad" in printed
    assert not (tmp_path / "there/007").exists()


def test_check_knows_the_labels_and_genes_and_is_not_content_after_a_warning(tmp_path):
    write_sheet(tmp_path / "sheet.tsv", ("a", write_sample(tmp_path / "a.h5ad"), "all"))
    command = ["check", "--samples", "sheet.tsv", "--config"]
    known = ["geometry.paths=[[cell1, Late A]]", "cells.max_mito_share=1"]
    assert "No faults found" in flowmap(tmp_path, *command, *known)
    printed = flowmap(
        tmp_path, *command, "geometry.fates=[Late a]", "genes.keep=[Ins2]", succeeds=False
    )
    assert "Did you mean Late A?" in printed and "no gene called Ins2" in printed
    printed = flowmap(tmp_path, *command, "figures.genes=[gene1, Ins2]", "cells.min_counts=3000")
    assert "no gene called Ins2" in printed and re.search(r"Warning: .*too few counts", printed)
    assert "No faults" not in printed


@pytest.mark.parametrize("version", ["3, 9", "3, 14"])
def test_make_refuses_an_unsupported_python_and_leaves_nothing_broken(tmp_path, version):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    pretend = f"import sys; sys.version_info = ({version}); exec(sys.argv[2])"
    (tmp_path / "other").write_text(f'#!/bin/sh\nexec {sys.executable} -c "{pretend}" "$@"\n')
    (tmp_path / "other").chmod(0o755)
    assert "3.11, 3.12 or 3.13" in call(tmp_path, "make", "run", "PYTHON=./other", succeeds=False)
    assert not (tmp_path / ".venv").exists()

    (tmp_path / ".venv/bin").mkdir(parents=True)
    shutil.copy(tmp_path / "other", tmp_path / ".venv/bin/python")
    call(tmp_path, "make", ".venv/.run", f"PYTHON=./other {sys.executable}", "INSTALL=true")
    assert (tmp_path / ".venv/pyvenv.cfg").exists()


def test_requests_grow_with_the_inputs_that_exist_and_with_each_attempt(tmp_path):
    (tmp_path / "a").write_bytes(bytes(2**21))
    assert Scaled(100, 10)(None, [tmp_path / "a", tmp_path / "later"], 3) == 360


def test_a_cluster_job_keeps_the_submitters_thread_count(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    assert most_threads(4, on_node=False) == most_threads(64, on_node=True) == 4


@pytest.mark.parametrize(
    "source",
    [
        repr(str(ROOT / "workflow/Snakefile")),
        pytest.param(
            f"gitfile({str(ROOT)!r}, path='workflow/Snakefile', ref='HEAD')",
            marks=pytest.mark.deployment,
        ),
    ],
    ids=["folder", "git"],
)
def test_the_workflow_is_a_module_of_another(tmp_path, source):
    (tmp_path / "Snakefile").write_text(MODULE.format(source=source))
    (tmp_path / "config.json").write_text(json.dumps({"flowmap": {"outdir": "theirs"}, "own": 1}))
    command = [sys.executable, "-m", "snakemake", "--configfile", "config.json", "--cores", 1]
    assert "flowmap_write_report" in call(tmp_path, *command, "--dry-run", "flowmap_all")
    planned = call(tmp_path, *command, "--dry-run", "flowmap_geometry")
    assert "fates.png" in re.search(r"rule flowmap_write_report:\n\s+input: (.*)", planned)[1]
    call(tmp_path, *command, "mine")
    assert (tmp_path / "copy.h5ad").stat().st_size


def test_five_hundred_samples_are_planned(tmp_path):
    rows = [(f"s{n}", f"{n}.h5ad", f"c{n % 5}") for n in range(500)]
    for _, path, _ in rows:
        (tmp_path / path).touch()
    write_sheet(tmp_path / "sheet.tsv", *rows)
    printed = flowmap(tmp_path, "run", "--samples", "sheet.tsv", "--dry-run")
    assert printed.count("rule import_sample:") == 500
    assert printed.count("rule preprocess:") == 5
