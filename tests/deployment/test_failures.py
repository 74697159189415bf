import os
import signal
import subprocess

import anndata as ad
import pytest
from deployment.commands import (
    FLOWMAP,
    assert_same_numbers,
    call,
    flowmap,
    needs_root,
    wait_for,
    write_sample,
    write_sheet,
)
from running import snakemake

pytestmark = pytest.mark.deployment

ODD = """it's "$(touch ran)" `touch ran`; $HOME"""


def test_a_run_with_odd_paths_gets_past_a_kill_and_a_bad_sample(tmp_path):
    study = tmp_path / ODD
    study.mkdir()
    good = write_sample(study / "a $b.h5ad")
    late = study / "late.h5ad"
    late.write_bytes(good.read_bytes()[:5000])
    name = "it's $(touch ran)"
    write_sheet(study / "sheet.tsv", (name, good.name, "$first"), ("late", late.name, "second"))
    outdir = study / ODD
    first, second = outdir / "cohorts/$first", outdir / "cohorts/second"
    command = ["run", "--samples", study / "sheet.tsv", "--outdir", outdir, "--cores", "2"]

    with subprocess.Popen(
        [FLOWMAP, *command], cwd=study, stderr=subprocess.DEVNULL, start_new_session=True
    ) as running:
        try:
            wait_for(lambda: running.poll() or list(first.glob("steps/.partial.*preprocess.h5")))
            os.killpg(running.pid, signal.SIGSTOP)
            assert "in use by another run" in flowmap(tmp_path, *command, succeeds=False)
            settings = [f"samples={study / 'sheet.tsv'}", f"outdir={outdir}"]
            assert "in use by" in snakemake(tmp_path, "--config", *settings, succeeds=False)
        finally:
            os.killpg(running.pid, signal.SIGKILL)

    printed = flowmap(study, *command, succeeds=False)
    assert "Error: Sample 'late'" in printed
    assert "Cohort second is not finished" in printed
    assert (first / "report.html").exists()
    assert not (second / "flowmap.h5ad").exists()
    assert not list(outdir.rglob(".partial.*"))

    finished = (first / "flowmap.h5ad").stat().st_mtime_ns
    late.write_bytes(good.read_bytes())
    flowmap(study, *command)
    assert (first / "flowmap.h5ad").stat().st_mtime_ns == finished
    # The same counts, once through a kill and once undisturbed.
    assert_same_numbers(first, second)
    assert ad.read_h5ad(first / "flowmap.h5ad").uns["flowmap"]["threads"]["preprocess"] == 2
    assert not list(tmp_path.rglob("ran"))

    printed = flowmap(tmp_path, *command)
    assert "Nothing to be done" in printed
    assert str(first / "report.html") in printed
    changed = flowmap(tmp_path, *command, "--dry-run", "--config", "transitions.tau=0.3")
    assert "score_transitions" in changed


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    call(tmp_path, "mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", disk)
    yield disk
    call(tmp_path, "umount", disk)


@needs_root
def test_a_full_disk_leaves_no_result_and_the_same_command_recovers(tmp_path, small_disk):
    sample = write_sample(tmp_path / "a.h5ad")
    sheet = write_sheet(tmp_path / "sheet.tsv", ("a", sample, "all"))
    counts = "results/samples/a/counts.h5ad"
    command = ["run", counts, "--samples", sheet]
    assert "disk or your quota is full" in flowmap(small_disk, *command, succeeds=False)
    assert not (small_disk / counts).exists()
    call(tmp_path, "mount", "-o", "remount,size=50m", small_disk)
    flowmap(small_disk, *command)
    assert ad.read_h5ad(small_disk / counts).n_obs == 300


@needs_root
@pytest.mark.parametrize("size", ["2m", "5m"])
def test_a_disk_that_fills_in_a_later_job_is_named_as_the_cause(tmp_path, small_disk, size):
    call(tmp_path, "mount", "-o", f"remount,size={size}", small_disk)
    sheet = write_sheet(tmp_path / "sheet.tsv", ("a", write_sample(tmp_path / "a.h5ad"), "all"))
    printed = flowmap(tmp_path, "run", "--samples", sheet, "--outdir", small_disk, succeeds=False)
    assert "disk or your quota is full" in printed and "memory" not in printed
