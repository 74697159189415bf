"""What a run prints when it ends."""

import csv
from pathlib import Path

from flowmap_core.job import ERROR_SUFFIX


def results(folders: list[Path]) -> str:
    """For each finished cohort, whether it has any flow, and where its results are."""
    lines = []
    for folder in folders:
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
    if not any(row["tested"] == "True" for row in rows):
        return f"THE FLOW WAS NOT TESTED: {rows[0]['note']}."
    supported = {row["cluster"] for row in rows if row["supported"] == "True"}
    if not supported:
        return "NO FLOW IS SUPPORTED. The arrows cannot be told from noise: do not interpret them."
    return f"flow is supported in {len(supported)} of {len({r['cluster'] for r in rows})} clusters."


def failures(outdir: Path, since: float) -> str:
    """The messages of the jobs that have failed since that time, each with its log."""
    notes = sorted(outdir.glob(f"*/*/logs/*{ERROR_SUFFIX}"))
    return "\n".join(
        f"\nError: {note.read_text(encoding='utf-8')}\n  Log: {note.with_suffix('.log')}"
        for note in notes
        if note.stat().st_mtime >= since
    )
