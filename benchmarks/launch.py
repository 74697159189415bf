"""The command that runs the workflow on one file of counts."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def workflow_command(counts: Path, folder: Path, cores: int, *more: str) -> list[str]:
    """Writes a sheet into `folder`, where the run also leaves ``results/``.

    `more` are further ``--config`` values, then any other options.
    """
    (folder / "samples.tsv").write_text(f"sample\tpath\nsample\t{counts.resolve()}\n")
    snakemake = [sys.executable, "-m", "snakemake", "-s", str(ROOT / "Snakefile")]
    places = ["--directory", str(folder), "--cores", str(cores)]
    return [*snakemake, *places, "--config", "samples=samples.tsv", *more]
