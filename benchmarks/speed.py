"""Time the whole default run beside the usual notebook, with the peak memory of all processes.

On a new installation, the first case includes the time that libraries take to compile.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from launch import ROOT, step_seconds, watch, workflow_command

from flowmap_pipeline.inputs.digests import sha256
from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue

IN_MEMORY = """
import sys, anndata, flowmap_pipeline
flowmap_pipeline.analyse(anndata.read_h5ad(sys.argv[1]), velocity={"mode": sys.argv[2]})
"""


def level(counts: Path) -> None:
    """Every run starts with its input in the system's cache, and no other run's writes pending."""
    os.sync()
    sha256([counts])


def compare(counts: Path, folder: Path, given: argparse.Namespace) -> None:
    words = [f"velocity={{mode: {given.mode}}}", "--", given.target]
    recipe = [sys.executable, str(ROOT / "benchmarks/recipe.py"), str(counts)]
    recipe += [
        str(folder / "recipe.h5ad"),
        "--mode",
        given.mode,
        "--cores",
        str(given.recipe_cores),
    ]
    commands = {
        "workflow": workflow_command(counts, folder, given.cores, *words),
        "analyse": [sys.executable, "-c", IN_MEMORY, str(counts), given.mode],
        "notebook": recipe,
        "peer": [*recipe, "--peer"],
    }
    rows = []
    for run in given.runs * given.repeats:  # in turn, so that a slow spell touches all
        if run == "workflow":
            shutil.rmtree(folder / "results", ignore_errors=True)
        level(counts)
        rows.append({"run": run, **watch(commands[run], folder / f"{run}.log")})
        print(f"{run}: {rows[-1]['seconds']:.1f} s", flush=True)
    table = pd.DataFrame(rows).groupby("run", sort=False).median()
    for baseline in table.index.intersection(["notebook", "peer"]):
        table[f"times as fast as the {baseline}"] = table["seconds"][baseline] / table["seconds"]
    print(f"\n{counts.name}, {given.mode}\n{table.round(2).to_string()}", flush=True)
    if "workflow" in given.runs:
        size = sum(path.stat().st_size for path in (folder / "results").rglob("*"))
        print(f"{size / 1e9:.2f} GB on disk\n{step_seconds(folder / 'results').to_string()}")


def main() -> None:
    runs = ["workflow", "analyse", "notebook", "peer"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[3000, 20_000], help="to simulate")
    parser.add_argument("--genes", type=int, default=3000)
    parser.add_argument("--depth", type=float, default=3000)
    parser.add_argument("--counts", type=Path, nargs="+", help=".h5ad files to use instead")
    parser.add_argument("--mode", default="stochastic")
    parser.add_argument("--target", default="all")
    parser.add_argument("--runs", nargs="+", choices=runs, default=runs)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--recipe-cores", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder to keep the results in")
    given = parser.parse_args()
    for source in given.counts or given.cells:
        with tempfile.TemporaryDirectory() as name:
            counts = source if given.counts else Path(name, f"{source}_cells.h5ad")
            if not given.counts:
                tissue = make_tissue("fork", genes=given.genes, depth=given.depth, seed=0)
                draw_cells(tissue, source, seed=0).write_h5ad(counts)
            compare(counts, Path(name), given)
            if given.keep:
                given.keep.mkdir(parents=True, exist_ok=True)
                shutil.move(Path(name, "results"), tempfile.mkdtemp(dir=given.keep))


if __name__ == "__main__":
    main()
