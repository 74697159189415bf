"""Time the whole default run beside the usual notebook, with the peak memory of all processes.

On a new installation, the first case includes the time that libraries take to compile.
"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from launch import ROOT, workflow_command

from flowmap_core.result import Key
from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue
from flowmap_pipeline.store.reading import Steps

INTERVAL = 0.1


def step_name(words: list[str]) -> str:
    """A job's rule, which its log is named after. Blocks of one rule differ by a number."""
    return Path(words[words.index("--log") + 1]).stem.rstrip("_0123456789")


def watch(command: list[str], log: Path) -> pd.DataFrame:
    """Run `command`. Returns seconds and peak GB for each rule it runs, and for the whole."""
    start, samples = time.perf_counter(), []
    with log.open("w") as file:
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT)
        while process.poll() is None:
            now = time.perf_counter() - start
            with contextlib.suppress(psutil.Error):  # a process can end while it is being read
                for member in [process, *process.children(recursive=True)]:
                    words = member.cmdline()
                    step = step_name(words) if "--log" in words else ""
                    samples.append((now, step, member.pid, member.memory_info().rss / 1e9))
            time.sleep(INTERVAL)
    total = time.perf_counter() - start
    if process.returncode:
        sys.exit(log.read_text())
    table = pd.DataFrame(samples, columns=["time", "step", "pid", "GB"])
    jobs = table[table["step"] != ""].groupby(["step", "pid"], sort=False)
    jobs = jobs.agg(seconds=("time", lambda times: np.ptp(times) + INTERVAL), GB=("GB", "max"))
    steps = jobs.groupby("step", sort=False).agg({"seconds": "sum", "GB": "max"})
    steps.loc["whole run"] = total, table.groupby("time")["GB"].sum().max()
    return steps


def compare(counts: Path, folder: Path, given: argparse.Namespace) -> None:
    words = [f"velocity={{mode: {given.mode}}}", "--", given.target]
    steps = watch(workflow_command(counts, folder, given.cores, *words), folder / "workflow.log")
    result = Steps(folder / "results/cohorts/all/flowmap.h5ad")
    print(f"\n{len(result.obs):,} cells, {given.mode}\n{steps.round(2)}", flush=True)
    if not given.recipe_cores:
        return
    recipe = [sys.executable, str(ROOT / "benchmarks/recipe.py"), str(counts)]
    recipe += [
        str(folder / "recipe.h5ad"),
        "--mode",
        given.mode,
        "--cores",
        str(given.recipe_cores),
    ]
    ours, theirs = steps.loc["whole run"], watch(recipe, folder / "recipe.log").loc["whole run"]
    print(f"recipe: {theirs['seconds']:.1f} s, {theirs['GB']:.2f} GB")
    print(f"{theirs['seconds'] / ours['seconds']:.2f} times as fast", end=", ")
    print(f"in {ours['GB'] / theirs['GB']:.2f} of the memory")

    reference = Steps(folder / "recipe.h5ad")
    genes = result.var.query("velocity_genes").index.intersection(
        reference.var.query("velocity_genes").index
    )
    first, second = (
        pd.DataFrame(data.layer(Key.VELOCITY, data.var.index.get_indexer(genes)), data.obs.index)
        for data in (result, reference)
    )
    print(f"median velocity correlation, {len(genes)} genes: {first.corrwith(second).median():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[3000, 20_000], help="to simulate")
    parser.add_argument("--genes", type=int, default=3000)
    parser.add_argument("--depth", type=float, default=3000)
    parser.add_argument("--counts", type=Path, nargs="+", help=".h5ad files to use instead")
    parser.add_argument("--mode", default="stochastic")
    parser.add_argument("--target", choices=["all", "geometry"], default="all")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--recipe-cores", type=int, default=2, help="0 skips the recipe")
    parser.add_argument("--keep", type=Path, help="a folder to keep the results in")
    given = parser.parse_args()
    for source in given.counts or given.cells:
        with tempfile.TemporaryDirectory() as name:
            counts = source if given.counts else Path(name, "counts.h5ad")
            if not given.counts:
                tissue = make_tissue("fork", genes=given.genes, depth=given.depth, seed=0)
                draw_cells(tissue, source, seed=0).write_h5ad(counts)
            compare(counts, Path(name), given)
            if given.keep:
                given.keep.mkdir(parents=True, exist_ok=True)
                shutil.move(Path(name, "results"), tempfile.mkdtemp(dir=given.keep))


if __name__ == "__main__":
    main()
