"""Results follow their inputs, settings and code, and users' files are never lost."""

import hashlib
import json
import os
import shutil

import anndata as ad
import numpy as np
import pytest
from deployment.commands import flowmap, write_sheet
from running import snakemake
from stepping import simulated

from flowmap_pipeline.inputs.digests import sha256
from flowmap_pipeline.runner import fingerprints

COUNTS = "out/samples/a/counts.h5ad"
QC = "out/cohorts/all/tables/sample_qc.tsv"
SETTINGS = ["--config", "samples=sheet.tsv", "outdir=out"]


def write_study(folder, cells=(120, 130)):
    for seed, (name, count) in enumerate(zip("ab", cells, strict=True)):
        simulated(count, genes=80, seed=seed).write_h5ad(folder / f"{name}.h5ad")
    write_conditions(folder, "xx")


def write_conditions(folder, conditions):
    rows = [(name, f"{name}.h5ad", c) for name, c in zip("ab", conditions, strict=True)]
    write_sheet(folder / "sheet.tsv", *rows, header=("sample", "path", "condition"))


@pytest.fixture(scope="module")
def preprocessed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preprocessed")
    write_study(folder)
    snakemake(folder, QC, *SETTINGS)
    return folder


@pytest.fixture
def study(preprocessed, tmp_path):
    """A copy with new dates and inodes, and without any hidden folder."""
    hidden = shutil.ignore_patterns(".*")
    return shutil.copytree(
        preprocessed, tmp_path / "copy", ignore=hidden, copy_function=shutil.copy
    )


@pytest.fixture
def finished(toy_run, tmp_path):
    return shutil.copytree(toy_run, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))


def plan(folder, *settings):
    return snakemake(folder, "--dry-run", QC, *SETTINGS, *settings)


def replace_with_older(path, cells):
    simulated(cells, genes=80, seed=cells).write_h5ad(path)
    os.utime(path, (0, 0))


def swap(folder):
    for old, new in ["ac", "ba", "cb"]:
        (folder / f"{old}.h5ad").rename(folder / f"{new}.h5ad")


def test_a_copy_with_other_dates_needs_nothing_until_something_changes(study):
    (study / "a.h5ad").touch()
    assert "Nothing to be done" in plan(study)
    assert "graph.n_pcs was 30, and is now 9" in plan(study, "graph={n_pcs: 9}")
    write_conditions(study, "xy")
    printed = plan(study)
    assert "condition of b was x, and is now y" in printed and "rule import_sample" not in printed


@pytest.mark.parametrize(
    ("change", "imports"), [(lambda study: replace_with_older(study / "a.h5ad", 99), 1), (swap, 2)]
)
def test_another_input_is_noticed_whatever_its_date(study, change, imports):
    change(study)
    printed = plan(study)
    assert "a.h5ad has changed" in printed and printed.count("rule import_sample:") == imports


def test_a_restored_backup_is_judged_by_its_own_records(study):
    shutil.copytree(study / "out", study / "backup")
    snakemake(study, QC, *SETTINGS, "cells={min_counts: 2000}")
    shutil.rmtree(study / "out")
    (study / "backup").rename(study / "out")
    assert "rule preprocess:" in plan(study, "cells={min_counts: 2000}")
    assert "Nothing to be done" in plan(study)
    shutil.rmtree(study / "out/cohorts/all/records")
    assert "there is no record" in plan(study)


def test_an_input_is_read_again_only_when_it_may_have_changed(tmp_path, monkeypatch):
    reads, digest, path = [], hashlib.file_digest, tmp_path / "input"
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: reads.append(1) or digest(*given))

    def hashed():
        hashes = fingerprints.InputHashes(tmp_path / "cache.json")
        found = hashes.ask(path).result()
        hashes.save()
        return found

    path.write_text("one")
    assert hashed() == hashed() == hashlib.sha256(b"one").hexdigest() and len(reads) == 1
    path.write_text("two")
    os.utime(path, (0, 0))
    assert hashed() == hashlib.sha256(b"two").hexdigest()


def test_a_hash_that_a_job_logged_is_used_unless_the_file_has_changed(tmp_path, caplog):
    path = tmp_path / "input"
    path.write_text("one")
    with caplog.at_level("INFO"):
        digest = sha256([path])
    log = caplog.text.replace(digest, "f" * 64)

    def hashed(meanwhile):
        hashes = fingerprints.InputHashes(tmp_path / "cache.json")
        hashes.watch(path)
        meanwhile()
        hashes.learn(log)
        return hashes.ask(path).result()

    assert hashed(lambda: None) == "f" * 64
    assert hashed(lambda: path.write_text("three")) == "changed while it was read"
    assert hashed(lambda: None) == hashlib.sha256(b"three").hexdigest()


def test_what_followed_from_redone_results_is_removed_and_no_old_verdict_is_printed(finished):
    cohort = finished / "results/cohorts/all"
    (cohort / "figures/mine.png").write_text("mine")
    shutil.rmtree(cohort / "steps")
    snakemake(finished, "results/cohorts/all/steps/preprocess.h5")
    assert (cohort / "report.html").exists()  # the same step again outdates nothing

    write_study(finished)
    printed = snakemake(finished, "results/samples/a/counts.h5ad", "--config", "samples=sheet.tsv")
    assert "supported" not in printed and "report.html" not in printed
    assert "from an earlier sheet" in printed and "samples/control1" in printed
    assert not (finished / "results/.flowmap/config.json").exists()

    printed = snakemake(finished, QC.replace("out", "results"), "--config", "samples=sheet.tsv")
    assert "were removed" in printed and "supported" not in printed
    left = {path.name for path in cohort.rglob("*.*") if path.suffix in (".html", ".h5ad", ".png")}
    assert left == {"mine.png"} and not (cohort / "tables/lineage.tsv").exists()
    assert json.loads((finished / "results/.flowmap/config.json").read_text())["samples"].endswith(
        "sheet.tsv"
    )


def test_users_files_among_the_results_survive_and_a_run_says_what_it_redoes(finished):
    cohort = finished / "results/cohorts/all"
    (cohort / "figures/paper").mkdir()
    mine = ["figures/paper/figure 1.svg", "figures/stream.pdf", "report.html"]
    for name in mine:
        (cohort / name).write_text(name)
    settings = ["figures.dpi=50", "figures.genes=[Absent]"]
    printed = flowmap(finished, "demo", "--outdir", "results", "--config", *settings)
    assert (cohort / mine[0]).read_text() == mine[0]
    for name in mine[1:]:
        (kept,) = finished.glob(f"results/set_aside/*/cohorts/all/{name}")
        assert kept.read_text() == name and (cohort / name).stat().st_size > 1000
    for part in ["figures.dpi was 150, and is now 50", "set_aside", "Warning: ", "Absent"]:
        assert part in printed
    assert "control: Progenitor -> Precursor; Precursor -> Early" in printed
    assert "rule " not in printed and len(printed.splitlines()) <= 15


@pytest.mark.parametrize(
    ("place", "column"),
    [
        ("samples/a/counts.h5ad", "path"),
        ("cohorts/all/flowmap.h5ad", "path"),
        ("cohorts/all/tables/cells.tsv", "metadata"),
        ("cohorts/all/figures/cells.tsv", "metadata"),
    ],
)
def test_an_input_that_is_also_an_output_is_refused(study, place, column):
    (study / place).parent.mkdir(parents=True)
    shutil.copy(study / "a.h5ad", study / place)
    (study / "link.h5ad").symlink_to(study / place)
    row = {"sample": "a", "path": "a.h5ad", column: "link.h5ad" if "flowmap" in place else place}
    write_sheet(study / "sheet.tsv", row.values(), header=row)
    command = ["plan"] if "figures" in place else ["run", "--forceall"]
    printed = flowmap(study, *command, "--samples", "sheet.tsv", "--outdir", ".", succeeds=False)
    assert "is an input, but a run into" in printed
    assert (study / place).read_bytes() == (study / "a.h5ad").read_bytes()


def test_an_unrelated_file_is_neither_taken_for_an_import_nor_lost(tmp_path):
    write_study(tmp_path)
    (tmp_path / COUNTS).parent.mkdir(parents=True)
    (tmp_path / COUNTS).write_text("mine")
    snakemake(tmp_path, COUNTS, *SETTINGS)
    assert ad.read_h5ad(tmp_path / COUNTS).n_obs == 120
    assert [p.read_text() for p in tmp_path.glob("out/set_aside/*/samples/a/*")] == ["mine"]


@pytest.mark.deployment
@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOWMAP_TEST_SEQUENCES", 1))))
def test_any_sequence_of_edits_and_copies_ends_with_a_fresh_runs_tables(study, seed):
    target, rounds = "out/cohorts/all/flowmap.h5ad", 5
    rng, settings = np.random.default_rng(seed), {}
    shutil.copytree(study / "out", study / "backup")

    def replace(name, source):
        shutil.copytree(study / source, study / "copying", ignore=shutil.ignore_patterns(".*"))
        shutil.rmtree(study / name)
        (study / "copying").rename(study / name)

    edits = [
        lambda: replace_with_older(
            study / f"{rng.choice(['a', 'b'])}.h5ad", rng.integers(110, 160)
        ),
        lambda: swap(study),
        lambda: write_conditions(study, rng.choice(["xx", "xy", "yx"])),
        lambda: settings.update(cells=f"{{min_counts: {rng.integers(900, 1700)}}}"),
        lambda: settings.update(transitions=f"{{tau: {rng.integers(1, 9) / 10}}}"),
        settings.clear,
    ]
    moves = [
        lambda: replace("backup", "out"),
        lambda: replace("out", "backup"),
        lambda: replace("out/cohorts", "backup/cohorts"),
        lambda: shutil.rmtree(study / ".snakemake", ignore_errors=True),
        lambda: shutil.rmtree(study / "out/cohorts/all/steps", ignore_errors=True),
    ]

    def run(outdir, path):
        given = [f"{key}={value}" for key, value in settings.items()]
        snakemake(study, path.replace("out", outdir, 1), *SETTINGS[:2], f"outdir={outdir}", *given)

    for number in range(rounds):
        for actions in (moves, edits, moves, edits):
            actions[rng.integers(len(actions))]()
        run("out", target if number == rounds - 1 else rng.choice([COUNTS, QC, target]))
    run("fresh", target)
    fresh, found = (
        {p.name: p.read_text() for p in study.glob(f"{o}/cohorts/all/tables/*")}
        for o in ("fresh", "out")
    )
    assert fresh and found == fresh
