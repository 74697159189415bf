"""What a run prints when it ends."""

import csv

from flowmap_core.result import Verdict
from flowmap_pipeline.runner.job import DISK_FULL, ERROR_SUFFIX
from flowmap_pipeline.runner.run import Run


def results(run: Run) -> str:
    """For each finished cohort, whether it has any flow, and where its results are."""
    lines = []
    for folder in (run.outdir / "cohorts" / name for name in run.cohorts):
        evidence = folder / "tables/cluster_evidence.tsv"
        if evidence.exists():
            with evidence.open(encoding="utf-8", newline="") as file:
                rows = list(csv.DictReader(file, delimiter="\t"))
            lines.append(f"Cohort {folder.name}: {verdict(rows)}")
        for name in ("report.html", "figures", "flowmap.h5ad"):
            if (folder / name).exists():
                lines.append(f"  {folder / name}")
    return "\n".join(lines)


def verdict(rows: list[dict[str, str]]) -> str:
    found = Verdict.of(
        [row["cluster"] for row in rows], [row["supported"] == "True" for row in rows]
    )
    if not found.supported:
        return f"{found.claim.upper()} The arrows cannot be told from noise: do not interpret them."
    return found.claim[0].lower() + found.claim[1:]


def failures(run: Run, since: float) -> str:
    """The messages of the jobs that have failed since that time, and the cohorts they hold up."""
    owners = {run.outdir / "cohorts" / name: name for name in run.cohorts}
    owners |= {run.outdir / "samples" / name: sample.cohort for name, sample in run.samples.items()}
    for name in run.library_of:
        owners[run.counted(name).parent] = run.samples[name].cohort
    lines, unfinished = [], set()
    for folder, cohort in owners.items():
        for note in sorted(folder.glob(f"logs/*{ERROR_SUFFIX}")):
            if note.stat().st_mtime >= since:
                message = note.read_text(encoding="utf-8") or DISK_FULL
                lines.append(f"\nError: {message}\n  Log: {note.with_suffix('.log')}")
                unfinished.add(cohort)
    lines += [
        f"\nCohort {name} is not finished. Once the fault is mended, run the same command again."
        for name in sorted(unfinished)
    ]
    return "\n".join(lines)
