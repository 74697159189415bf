import json
import re
from pathlib import Path

import pytest
from deployment.commands import (
    CONDA_PREFIX,
    FLOWMAP,
    assert_same_numbers,
    call,
    every_option,
    flowmap,
    needs,
    write_sheet,
)
from running import ROOT, snakemake

MAIN = ROOT / "workflow/nextflow/main.nf"
STEPS = re.findall(r"done\.mix\((\w+)\(ready\('\1', jobs, done\)\)\.folder\)", MAIN.read_text())
# What Nextflow's own launcher opens, so that it can save a task's variables for -resume.
OPENED = ["java.lang", "java.io", "java.net", "java.nio", "java.util", "sun.nio.fs"]


def test_the_steps_are_snakemakes_rules_with_its_commands_and_in_its_order(tmp_path):
    settings = every_option(tmp_path)
    planned = flowmap(tmp_path, "plan", "--cores", 2, "--target", "geometry", *settings)
    jobs = json.loads(planned)["jobs"]
    included = re.findall(r"include \{ step as (\w+) \}", MAIN.read_text())
    rules = snakemake(tmp_path, "--list-rules", *settings)
    rules = set(re.findall(r"(?m)^(\w+)(?: \(|$)", rules)) - {
        "flowmap",
        "all",
        "geometry",
        "robustness",
    }
    assert set(STEPS) == set(included) == rules, f"give each rule its two lines in {MAIN}"

    printed = snakemake(tmp_path, "geometry", "--dry-run", "--printshellcmds", *settings)
    assert sorted(job["command"] for job in jobs) == sorted(re.findall("env FLOWMAP.*", printed))
    for job in jobs:
        for needed in job["needs"]:
            assert STEPS.index(needed.split("/")[0]) < STEPS.index(job["rule"])
        first, second, _ = (attempt["mem_mb"] for attempt in job["attempts"])
        assert second == pytest.approx({part: 2 * value for part, value in first.items()})
    assert any(job["attempts"][0]["mem_mb"]["per_mb"] for job in jobs)


@pytest.fixture(scope="module")
def nextflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("nextflow")
    pom = Path(__file__).with_name("pom.xml")
    call(home, "mvn", "-q", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={home}")
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", home / "*"]
    java += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
    command = [*java, "nextflow.cli.Launcher", "run", MAIN, "--flowmap", FLOWMAP, "--cores", 2]
    variables = {"NXF_HOME": home, "NXF_OFFLINE": "true", "NXF_ANSI_LOG": "false"}
    return lambda folder, *words, **options: call(folder, *command, *words, **options, **variables)


@pytest.mark.deployment
@needs("mvn")
def test_both_engines_give_the_same_toy_result(tmp_path, nextflow, conda_toy):
    options = ["-profile", "conda", "--conda_prefix", CONDA_PREFIX, "--outdir", "my results"]
    options += ["--target", "geometry"]
    nextflow(tmp_path, *options)
    ours, theirs = (root / "cohorts/all" for root in (tmp_path / "my results", conda_toy))
    assert_same_numbers(ours, theirs)
    assert files(ours) == files(theirs)
    for table in theirs.glob("*/*.tsv"):
        assert (ours / table.relative_to(theirs)).read_text() == table.read_text()
    assert "Submitted" not in nextflow(tmp_path, *options, "-resume")


def files(folder):
    """Without the records, in place of which Nextflow has its own cache."""
    found = {path.relative_to(folder) for path in folder.rglob("[!.]*")}
    return {path for path in found if path.parts[0] != "records"}


@pytest.mark.deployment
@needs("mvn")
def test_a_bad_sample_fails_the_run_with_its_message(tmp_path, nextflow):
    (tmp_path / "cut.h5ad").write_text("not HDF5")
    write_sheet(tmp_path / "sheet.tsv", ("it's $(touch ran)", "cut.h5ad", "all"))
    printed = nextflow(tmp_path, "--samples", "sheet.tsv", succeeds=False)
    assert "Error: Sample 'it's $(touch ran)'" in printed
    assert printed.count("Submitted") == 1
    assert not list(tmp_path.rglob("ran"))
