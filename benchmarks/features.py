"""Time the analyses of a cohort, and how they grow with ten times its cells or its parts."""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from launch import step_seconds, watch, workflow_command

from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue


@dataclass(frozen=True)
class Cohort:
    """`pieces` is how many clusters each of the simulated fork's stages is cut into."""

    cells: int = 6000
    pieces: int = 2
    samples: int = 8
    conditions: int = 2
    merged: bool = True


BASE = Cohort()
CASES = {
    "base": BASE,
    "cells": replace(BASE, cells=60_000),
    "clusters": replace(BASE, pieces=20),
    "samples": replace(BASE, samples=80),
    "files": replace(BASE, samples=80, merged=False),
    "conditions": replace(BASE, samples=80, conditions=20),
}
IN_MEMORY = """
import json, sys, anndata, flowmap_pipeline
adata = anndata.read_h5ad(sys.argv[1])
flowmap_pipeline.analyse(adata, json.loads(sys.argv[2]), target=sys.argv[3])
"""


def write_cohort(cohort: Cohort, folder: Path) -> str:
    """Writes ``merged.h5ad``, and returns the text of the sample sheet."""
    adata = draw_cells(make_tissue("fork", genes=2000, depth=2000, seed=1), cohort.cells, seed=1)
    obs, sample = adata.obs, np.arange(cohort.cells) % cohort.samples
    place = obs.groupby("clusters", observed=True)["true_time"].rank(pct=True)
    piece = np.ceil(place * cohort.pieces).astype(int).astype(str)
    obs["clusters"] = obs["clusters"].astype(str) + " " + piece
    obs["sample"] = [f"s{number}" for number in sample]
    obs["condition"] = [f"c{number % cohort.conditions}" for number in sample]
    adata.write_h5ad(folder / "merged.h5ad")
    if cohort.merged:
        return "sample\tpath\ncohort\tmerged.h5ad\n"
    for name, cells in obs.groupby("sample", observed=True).indices.items():
        adata[cells].copy().write_h5ad(folder / f"{name}.h5ad")
    return "sample\tpath\n" + "".join(f"{name}\t{name}.h5ad\n" for name in obs["sample"].unique())


def main() -> None:
    ways = ["snakemake", "command", "python"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    parser.add_argument("--target", default="geometry")
    parser.add_argument("--settings", type=json.loads, default={}, help="as JSON")
    parser.add_argument("--cores", type=int, default=2)
    given = parser.parse_args()
    table: dict[str, dict[str, float]] = {case: {} for case in given.cases}
    for case, column in table.items():
        with tempfile.TemporaryDirectory() as name:
            folder, settings = Path(name), json.dumps(given.settings)
            merged, results = folder / "merged.h5ad", folder / "results"
            (folder / "settings.json").write_text(settings)
            options = ["--configfile", str(folder / "settings.json")]
            own = ["--samples", str(folder / "samples.tsv"), "--outdir", str(results)]
            flowmap = [str(Path(sys.executable).with_name("flowmap")), "run", given.target]
            commands = {
                "snakemake": workflow_command(
                    merged, folder, given.cores, *options, "--", given.target
                ),
                "command": [*flowmap, *own, "--cores", str(given.cores), *options],
                "python": [sys.executable, "-c", IN_MEMORY, str(merged), settings, given.target],
            }
            (folder / "samples.tsv").write_text(write_cohort(CASES[case], folder))
            for way in given.ways:
                shutil.rmtree(results, ignore_errors=True)
                column[way] = watch(commands[way], folder / "log")["seconds"]
                column |= step_seconds(results).to_dict()
    print(pd.DataFrame(table).round(1).to_string())


if __name__ == "__main__":
    main()
