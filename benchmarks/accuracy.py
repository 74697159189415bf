"""Score the stated transitions, and our arrows beside scVelo's on the same UMAP.

Runs on each ``.h5ad`` that has ``uns["known_transitions"]`` in the folders that FLOWMAP_TEST_DATA
lists, and on simulations. Prints the tables of docs/accuracy.md.
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scvelo as scv
from launch import workflow_command
from scoring import boundary_scores, count_transitions, coverage, rising, true_arrows, truth_scores

from flowmap_core.maths.field import Field, calibrate, estimate_field
from flowmap_core.maths.neighbours import nearest
from flowmap_core.maths.projection import project_velocities
from flowmap_core.maths.spline import fit_spline
from flowmap_core.result import Key
from flowmap_pipeline.stages.embed import umap
from flowmap_pipeline.stages.embed_with_velocity import refined_layout, velocity_layout
from flowmap_pipeline.stages.refit_velocities.reading import (
    flow_calibration,
    flow_hops,
    flow_velocities,
)
from flowmap_pipeline.stages.simulate_toy import FORK, STAGES, Shape, draw_cells, make_tissue
from flowmap_pipeline.store.reading import Steps

# name: shape, cells, spliced counts in a cell, overdispersion, the stages at rest (True: all)
SIMULATIONS: dict[str, tuple[Shape, int, int, float, bool | tuple[str, ...]]] = {
    "line": ("line", 2000, 2000, 0.1, False),
    "cycle": ("cycle", 2000, 2000, 0.1, False),
    "cycle of 250 cells": ("cycle", 250, 2000, 0.1, False),
    "fork": ("fork", 2000, 2000, 0.1, False),
    "shallow fork": ("fork", 2000, 400, 0.3, False),
    "still": ("fork", 2000, 2000, 0.0, True),
    "still, overdispersed": ("fork", 2000, 2000, 0.5, True),
    "still, 20,000 cells": ("fork", 20_000, 2000, 0.1, True),
    "cycle with Phase 2 at rest": ("cycle", 2000, 2000, 0.1, ("Phase 2",)),
    "fork with lineage B at rest": ("fork", 2000, 2000, 0.1, ("Early B", "Late B")),
}
OPTIONAL_CELLS = 2000  # the optional embeddings are scored on sets up to this size
HORMONES = {"Alpha": "Gcg", "Beta": "Ins2"}


def data_sets() -> Iterator[tuple[str, ad.AnnData]]:
    for folder in filter(None, os.environ.get("FLOWMAP_TEST_DATA", "").split(os.pathsep)):
        for path in sorted(Path(folder).glob("*.h5ad")):
            yield path.stem, ad.read_h5ad(path)
    for seed, (name, (shape, cells, depth, dispersion, still)) in enumerate(SIMULATIONS.items()):
        tissue = make_tissue(shape, genes=1000, depth=depth, seed=seed)
        adata = draw_cells(tissue, cells, seed=seed, dispersion=dispersion, stalled=still)
        pairs = {pair for stages in STAGES[shape] for pair in pairwise(stages)}
        pairs |= {("Phase 4", "Phase 1")} if shape == "cycle" else set()
        labels = adata.obs["clusters"]
        adata.obs["moving"] = ~labels.isin(labels if still is True else still or ())
        adata.uns = {"known_transitions": np.array(sorted(pairs)), "simulated": shape}
        yield name, adata


def run_to_refit(adata: ad.AnnData, folder: Path) -> Steps:
    """The workflow never sees the answers."""
    blind = ad.AnnData(obs=adata.obs[["clusters"]], var=adata.var, layers=dict(adata.layers))
    blind.write_h5ad(folder / "counts.h5ad")
    command = workflow_command(folder / "counts.h5ad", folder, 2, "--until", "refit_velocities")
    subprocess.run(command, check=True, capture_output=True)
    return Steps(*sorted(folder.glob("results/cohorts/all/steps/*.h5")))


def scvelo_graph(data: Steps) -> ad.AnnData:
    layers = {key.entry: data.layer(key) for key in (Key.MS, Key.SPLICED, Key.VELOCITY)}
    graphs = {key.entry: data[key] for key in (Key.DISTANCES, Key.GRAPH)}
    uns = {key: dict(data.uns[key]) for key in ("neighbors", "velocity_params")}
    adata = ad.AnnData(layers["spliced"], layers=layers, obsp=graphs, uns=uns)
    scv.tl.velocity_graph(adata, n_jobs=1, show_progress_bar=False)
    return adata


def estimates(data: Steps, seeds: int) -> Iterator[tuple[str, np.ndarray, np.ndarray | Field]]:
    """Each method's embedding and arrows, for each UMAP seed."""
    X, given, points = data.layer(Key.MS), data.layer(Key.VELOCITY), data[Key.PCA]
    graph, joint = data[Key.GRAPH], (data[Key.JOINT_NEIGHBOURS], data[Key.JOINT_DISTANCES])
    V, theirs = flow_velocities(data), scvelo_graph(data)
    weights, rates = flow_calibration(data, V, 0), calibrate(X, given)
    ours = partial(estimate_field, V=V, graph=graph, calibration=weights, hops=flow_hops(data))
    for seed in range(seeds):
        Z = theirs.obsm["X_umap"] = umap(points, *joint, dimensions=2, min_dist=0.5, seed=seed)
        spline = fit_spline(Z, X)
        yield "FlowMap Pipeline", Z, ours(spline, Z)
        scv.tl.velocity_embedding(theirs, basis="umap", autoscale=False)
        yield "scVelo", Z, theirs.obsm["velocity_umap"]
        unfitted = estimate_field(spline, Z, given, graph, calibration=rates)
        yield "without the refit", Z, unfitted.velocities
        yield "per-cell formula", Z, project_velocities(spline, Z, given)
        if len(Z) <= OPTIONAL_CELLS:
            layouts = {
                "velocity-aware UMAP": velocity_layout(points, X, V, weights, seed=seed)[0],
                "refined UMAP": refined_layout(Z, X, V, weights, graph, seed=seed),
            }
            for name, Z in layouts.items():
                yield name, Z, ours(fit_spline(Z, X), Z).velocities


def score(data: Steps, cells: ad.AnnData, seeds: int) -> Iterator[tuple[str, str, float]]:
    near, labels = nearest(data[Key.PCA], 29)[0], data.obs["clusters"].to_numpy(str)
    shape, moving = cells.uns.get("simulated"), cells.obs["moving"].to_numpy()
    for method, Z, result in estimates(data, seeds):
        U = result.velocities if isinstance(result, Field) else result
        scores = boundary_scores(Z, U, near, labels, cells.uns["known_transitions"])
        scores["boundary"] = float(np.nanmean(list(scores.values())))
        if set(HORMONES) <= set(labels):
            parts = [(labels == label, hormone(cells, gene)) for label, gene in HORMONES.items()]
            scores["rising"] = np.concatenate([rising(Z[k], U[k], x[k]) for k, x in parts]).mean()
        if "true_time" in cells.obs and "lineage" in cells.obs:
            options: dict[str, Any] = {"periodic": shape == "cycle", "fork": FORK} if shape else {}
            truth = true_arrows(Z[moving], cells.obs[moving], **options)
            scores |= truth_scores(U[moving], truth)
            if isinstance(result, Field):
                scores |= coverage(U[moving], truth, result.uncertainty[moving])
        yield from ((method, measure, value) for measure, value in scores.items())


def hormone(cells: ad.AnnData, gene: str) -> np.ndarray:
    counts = cells.layers["spliced"]
    return np.log1p(1e4 * counts[:, cells.var_names.get_loc(gene)].toarray() / counts.sum(1)).A1


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n\n{table.reset_index().to_markdown(index=False, floatfmt='.3f')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4, help="UMAP seeds to average over")
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore")
    scv.settings.verbosity = 0
    rows, verdicts = [], {}
    for name, adata in data_sets():
        known = adata.uns["known_transitions"]
        adata.obs["moving"] = adata.obs.get("moving", len(known) > 0)
        with tempfile.TemporaryDirectory() as folder:
            data = run_to_refit(adata, Path(folder))
            cells, tables = adata[data.obs["barcode"].to_numpy(str)], data.uns["flowmap"]["tables"]
            moves = cells.obs["moving"].groupby(cells.obs["clusters"].astype(str)).mean() > 0.5
            found = tables["cluster_evidence"].set_index("cluster")["supported"][moves.index]
            verdicts[name] = count_transitions(tables["lineage"], known, set(moves.index[~moves]))
            verdicts[name]["clusters supported"] = f"{found.sum()} of {len(found)}"
            verdicts[name]["of them at rest"] = str(found[~moves].sum())
            if moves.any() and "at rest" not in name:
                rows += [(name, *row) for row in score(data, cells, seeds)]
    show("transitions", pd.DataFrame(verdicts).T.rename_axis("data"))
    table = pd.DataFrame(rows, columns=["data", "method", "measure", "value"])
    means = table.pivot_table("value", ["measure", "data"], "method", sort=False)
    for measure in ("boundary", "rising", "backward", "direction error", "speed"):
        if measure in means.index:
            show(measure, means.loc[measure])
    show("uncertainty", means.loc[["within 1", "within 2"], "FlowMap Pipeline"].unstack(0))
    pairs = means[means.index.get_level_values("measure").str.contains(" > ")]
    show("each transition", pairs[["FlowMap Pipeline", "scVelo"]].swaplevel().sort_index())


if __name__ == "__main__":
    main()
