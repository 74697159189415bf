"""Starting the workflow on one file of counts, and measuring a run."""

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

ROOT = Path(__file__).parents[1]
INTERVAL = 0.5


def workflow_command(counts: Path, folder: Path, cores: int, *more: str) -> list[str]:
    """Writes a sheet into `folder`, where the run also leaves ``results/``.

    `more` are further ``--config`` values, then any other options.
    """
    (folder / "samples.tsv").write_text(f"sample\tpath\nsample\t{counts.resolve()}\n")
    snakemake = [sys.executable, "-m", "snakemake", "-s", str(ROOT / "Snakefile")]
    places = ["--directory", str(folder), "--cores", str(cores)]
    return [*snakemake, *places, "--config", "samples=samples.tsv", *more]


def watch(command: list[str], log: Path) -> dict[str, float]:
    """Run `command`. Memory that forked processes share is counted once."""
    start, peak = time.perf_counter(), 0
    with log.open("w") as file:
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT)
        while process.returncode is None:
            with contextlib.suppress(psutil.Error):  # a process can end while it is being read
                members = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in members))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(INTERVAL)
    if process.returncode:
        sys.exit(log.read_text())
    return {"seconds": time.perf_counter() - start, "GB": peak / 1e9}


def step_seconds(results: Path) -> pd.Series:
    """Each rule's time, from its logs. Blocks of one rule differ by a number."""
    logs = sorted(results.glob("*/*/logs/*.log"), key=lambda log: log.stat().st_mtime)
    seconds = [float(re.findall(r"Finished in (\S+)", log.read_text())[-1]) for log in logs]
    names = [log.stem.rstrip("_0123456789") for log in logs]
    return pd.Series(seconds, names).groupby(level=0, sort=False).sum()
