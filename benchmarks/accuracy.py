"""Score our arrows, the per-cell formula and scVelo's projection on the same velocities.

Runs on simulations, and on each ``.h5ad`` in the folder FLOWMAP_TEST_DATA that has
``uns["known_transitions"]``. Prints the tables of docs/accuracy.md.
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scvelo as scv
from launch import workflow_command
from scoring import boundary_scores, coverage, true_arrows, truth_scores

from flowmap_core.maths.field import Field, calibrate, estimate_field
from flowmap_core.maths.projection import project_velocities
from flowmap_core.maths.spline import fit_spline
from flowmap_core.neighbours import nearest
from flowmap_core.simulate import STAGES, Shape, draw_cells, make_tissue
from flowmap_core.steps.embed import umap
from flowmap_core.steps.embed_with_velocity import refined_layout, velocity_layout
from flowmap_core.store import Steps

# name: shape, cells, spliced counts in a cell, overdispersion, the stages at rest (True: all)
SIMULATIONS: dict[str, tuple[Shape, int, int, float, bool | tuple[str, ...]]] = {
    "line": ("line", 2000, 2000, 0.1, False),
    "cycle": ("cycle", 2000, 2000, 0.1, False),
    "fork": ("fork", 2000, 2000, 0.1, False),
    "shallow fork": ("fork", 2000, 400, 0.3, False),
    "still": ("fork", 2000, 2000, 0.0, True),
    "still, overdispersed": ("fork", 2000, 2000, 0.5, True),
    "still, 20,000 cells": ("fork", 20_000, 2000, 0.1, True),
    "cycle with Phase 2 at rest": ("cycle", 2000, 2000, 0.1, ("Phase 2",)),
    "fork with lineage B at rest": ("fork", 2000, 2000, 0.1, ("Early B", "Late B")),
}


def data_sets() -> Iterator[tuple[str, ad.AnnData]]:
    for seed, (name, (shape, cells, depth, dispersion, still)) in enumerate(SIMULATIONS.items()):
        tissue = make_tissue(shape, genes=1000, depth=depth, seed=seed)
        adata = draw_cells(tissue, cells, seed=seed, dispersion=dispersion, stalled=still)
        pairs = sorted({pair for stages in STAGES[shape] for pair in pairwise(stages)})
        adata.uns = {} if still else {"known_transitions": np.array(pairs), "simulated": shape}
        yield name, adata
    if folder := os.environ.get("FLOWMAP_TEST_DATA"):
        for path in sorted(Path(folder).glob("*.h5ad")):
            yield path.stem, ad.read_h5ad(path)


def run_to_evidence(adata: ad.AnnData, folder: Path) -> Steps:
    adata.write_h5ad(folder / "counts.h5ad")
    command = workflow_command(folder / "counts.h5ad", folder, 2, "--until", "weigh_evidence")
    subprocess.run(command, check=True, capture_output=True)
    return Steps(*sorted(folder.glob("results/cohorts/all/steps/*.h5")))


def scvelo_graph(data: Steps, V: np.ndarray) -> ad.AnnData:
    layers = {"Ms": data.layer("Ms"), "spliced": data.layer("spliced"), "velocity": V}
    graphs = {key: data[f"obsp/{key}"] for key in ("distances", "connectivities")}
    uns = {key: dict(data.uns[key]) for key in ("neighbors", "velocity_params")}
    adata = ad.AnnData(layers["spliced"], layers=layers, obsp=graphs, uns=uns)
    scv.tl.velocity_graph(adata, n_jobs=1, show_progress_bar=False)
    return adata


def estimates(data: Steps, seeds: int) -> Iterator[tuple[str, np.ndarray, np.ndarray | Field]]:
    """Each method's embedding and arrows, for each UMAP seed."""
    X, V, points = data.layer("Ms"), data.layer("velocity"), data["obsm/X_pca"]
    graph, joint = data["obsp/connectivities"], (data["joint/indices"], data["joint/distances"])
    calibration = calibrate(X, V)
    theirs = {"scVelo": scvelo_graph(data, V)}
    theirs["scVelo, our rates"] = scvelo_graph(data, V * calibration.rates)
    for seed in range(seeds):
        Z = umap(points, *joint, dimensions=2, min_dist=0.5, seed=seed)
        spline = fit_spline(Z, X)
        field = estimate_field(spline, Z, V, graph, calibration=calibration)
        yield "FlowMap Pipeline", Z, field
        yield "without calibration", Z, estimate_field(spline, Z, V, graph).velocities
        yield "per-cell formula", Z, project_velocities(spline, Z, V)
        for name, adata in theirs.items():
            adata.obsm["X_umap"] = Z
            scv.tl.velocity_embedding(adata, basis="umap", autoscale=False)
            yield name, Z, adata.obsm["velocity_umap"]
        yield "control: reversed", Z, -field.velocities
        yield "control: constant", Z, np.tile([1.0, 0.0], (len(Z), 1))
        layouts = {
            "velocity-aware UMAP": velocity_layout(points, X, V, seed=seed)[0],
            "refined UMAP": refined_layout(Z, X, V, graph, seed=seed),
        }
        for name, Z in layouts.items():
            field = estimate_field(fit_spline(Z, X), Z, V, graph, calibration=calibration)
            yield name, Z, field.velocities


def score(data: Steps, answers: dict[str, Any], seeds: int) -> Iterator[tuple[str, str, float]]:
    near, labels = nearest(data["obsm/X_pca"], 29)[0], data.obs["clusters"].to_numpy(str)
    for method, Z, result in estimates(data, seeds):
        U = result.velocities if isinstance(result, Field) else result
        scores = boundary_scores(Z, U, near, labels, answers["known_transitions"])
        scores["boundary"] = float(np.nanmean(list(scores.values())))
        if "simulated" in answers:
            truth = true_arrows(Z, data.obs, periodic=answers["simulated"] == "cycle")
            scores |= truth_scores(U, truth)
            if isinstance(result, Field):
                scores |= coverage(U, truth, result.uncertainty)
        yield from ((method, measure, value) for measure, value in scores.items())


def show(title: str, rows: pd.DataFrame, index: Any, columns: str) -> None:
    table = rows.pivot_table("value", index, columns, sort=False)
    print(f"\n{title}\n\n{table.reset_index().to_markdown(index=False, floatfmt='.3f')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4, help="UMAP seeds to average over")
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    scv.settings.verbosity = 0
    rows, public = [], []
    for name, adata in data_sets():
        answers, adata.uns = dict(adata.uns), {}  # the workflow never sees the answers
        with tempfile.TemporaryDirectory() as folder:
            data = run_to_evidence(adata, Path(folder))
            evidence = data.uns["flowmap"]["tables"]["cluster_evidence"]
            found = evidence["cluster"][evidence["supported"]].tolist()
            print(f"{name}: {len(found)} of {len(evidence)} supported: {found}", flush=True)
            if "known_transitions" in answers:
                rows += [(name, *row) for row in score(data, answers, seeds)]
                public += [name] * ("simulated" not in answers)
    table = pd.DataFrame(rows, columns=["data", "method", "measure", "value"])
    for measure in ("direction error", "speed", "boundary"):
        show(measure, table[table["measure"] == measure], "method", "data")
    show("uncertainty", table[table["measure"].str.startswith("within")], "measure", "data")
    main_methods = table["method"].isin(["FlowMap Pipeline", "per-cell formula", "scVelo"])
    pairs = table[table["measure"].str.contains(" > ") & main_methods]
    show(
        "each transition",
        pairs[pairs["data"].isin(public or SIMULATIONS)],
        ["data", "measure"],
        "method",
    )


if __name__ == "__main__":
    main()
