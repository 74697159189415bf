"""What a run prints: why it redoes results, and at the end its warnings, verdict and faults."""

import csv
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from flowmap_core.result import Table, Verdict, upstream_first
from flowmap_pipeline.runner.job import (
    CRASHED,
    DISK_FULL,
    ERROR_SUFFIX,
    FAILED,
    KILLED,
    explain,
    remove,
)
from flowmap_pipeline.runner.records import KINDS, Ledger, Task, read_log
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.runner.safekeeping import Safekeeping, own_folders
from flowmap_pipeline.words import counted, itemised, listed

MOST_CHANGES, MOST_WARNINGS, MOST_CONDITIONS, MOST_SOURCES = 5, 5, 3, 8
PROBE_BYTES = 2**22


def changes(found: list[str], dry: bool) -> list[str]:
    opening = f"Earlier results {'would be' if dry else 'are being'} redone, because"
    return [f"{opening} {itemised(found, MOST_CHANGES)}."] if found else []


def tidying(run: Run, safekeeping: Safekeeping, removed: list[Path]) -> list[str]:
    """What was moved or removed, and what lies in the output folder without being of this run."""
    lines, own = [], own_folders(run)
    if safekeeping.moved:
        names = listed(map(str, safekeeping.moved), 3)
        lines.append(f"Files that may be yours were moved to {safekeeping.kept}: {names}.")
    if names := listed(dict.fromkeys(p.name for p in removed if "steps" not in p.parts[-3:]), 4):
        lines.append(f"These came from results that were redone, and were removed: {names}.")
    found = [logs.parent for kind in KINDS for logs in run.outdir.glob(f"{kind}/*/logs")]
    if names := listed((str(folder) for folder in sorted(found) if folder not in own), 4):
        lines.append(f"These are from an earlier sheet, and were left as they are: {names}.")
    return lines


def results(run: Run, current: Sequence[Task], ledger: Ledger) -> list[str]:
    """The warnings, verdicts and paths of the results that follow this run's settings."""
    warnings: dict[str, None] = {}
    for task in sorted(current, key=lambda task: (task.name.startswith("cohorts"), task.name)):
        folder = task.log.parents[1]
        for text in ledger.records[task.name].warnings if task.name in ledger.records else ():
            named = folder.parent.name == "samples" and folder.name not in text
            warnings[f"Warning: {f'sample {folder.name}: ' * named}{text}"] = None
    lines = list(warnings)[:MOST_WARNINGS]
    if (more := len(warnings) - len(lines)) > 0:
        lines.append(f"The logs in {run.outdir} have {counted(more, 'more warning')}.")
    made = {path for task in current for path in task.outputs if path.exists()}
    for folder in (run.outdir / "cohorts" / name for name in run.cohorts):
        tables = [
            folder / f"tables/{table.entry}.tsv"
            for table in (Table.CLUSTER_EVIDENCE, Table.LINEAGE)
        ]
        if made.issuperset(tables):
            evidence, lineage = map(read_rows, tables)
            lines += [f"Cohort {folder.name}: {verdict(evidence)}", *transitions(lineage)]
        paths = (folder / name for name in ("report.html", "figures", "flowmap.h5ad"))
        lines += [f"  {path}" for path in paths if path in made]
    return lines


def read_rows(path: Path) -> list[dict[str, str]]:
    """Without the apostrophe that keeps a spreadsheet from running a label."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return [{k: re.sub(r"^'(?=\s*[=+\-@])", "", v) for k, v in row.items()} for row in rows]


def verdict(rows: list[dict[str, str]]) -> str:
    found = Verdict.of(
        [row["cluster"] for row in rows], [row["supported"] == "True" for row in rows]
    )
    if not found.supported:
        return f"{found.claim.upper()} The arrows cannot be told from noise: do not interpret them."
    return found.claim[0].lower() + found.claim[1:]


def transitions(rows: list[dict[str, str]]) -> list[str]:
    """A line for each condition, with the transitions that lineage.tsv states."""
    stated: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for row in rows:
        if row["supported"] == "True":
            stated[row["condition"]].append((row["source"], row["target"]))
    lines = []
    for condition, pairs in stated.items():
        routes = [
            f"{source} -> {listed(targets)}" for source, targets in upstream_first(pairs).items()
        ]
        lines.append(f"  {condition or 'Transitions'}: {itemised(routes, MOST_SOURCES)}")
    more = len(lines) - MOST_CONDITIONS
    return (
        lines
        if more < 2
        else [*lines[:MOST_CONDITIONS], f"  The report has {more} more conditions."]
    )


def failures(run: Run, unfinished: Sequence[Task]) -> list[str]:
    """The message of each job that failed, and the cohorts that they hold up."""
    owners, lines = own_folders(run), []
    drafts = [
        p for task in unfinished for out in task.outputs for p in out.parent.glob(".partial.*")
    ]
    full = disk_is_full(run.outdir)
    for draft in drafts:
        remove(draft)
    notes = {task.log: task.log.with_suffix(ERROR_SUFFIX) for task in unfinished}
    for cohort in sorted({owners[log.parents[1]] for log in notes}):
        logs = sorted(log for log in notes if owners[log.parents[1]] == cohort)
        # A group of jobs fails as one, and only the member at fault has a note.
        for log in [log for log in logs if notes[log].exists()] or logs[:1]:
            lines.append(f"\nError: {message(notes[log], full)}\n  Log: {log}")
        lines.append(
            f"\nCohort {cohort} is not finished. Mend the fault, and run the same command again."
        )
        if (run.outdir / "cohorts" / cohort / "report.html").exists():
            lines.append("Its report is still that of an earlier run.")
    return lines


def message(note: Path, full: bool) -> str:
    """On a full disk, HDF5 can crash, or raise an error that names another cause."""
    text = read_log(note)
    if (note.exists() and not text) or (
        full and (KILLED in text or f".py {FAILED}" in text or not text)
    ):
        return DISK_FULL
    if CRASHED in text:
        return f"{note.stem} crashed inside a compiled library. {note} shows where."
    return text or f"{note.stem} could not start. Add --verbose to flowmap run to see why."


def disk_is_full(folder: Path) -> bool:
    """Tried by writing, since a quota does not show as a lack of free space."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(PROBE_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return explain(error) == DISK_FULL
    return False
