"""What changes along the flow: its speed and direction, and each gene."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.curvature import acceleration, gene_steering
from flowmap_core.geometry.gradients import gene_gradients
from flowmap_core.maths.arrays import ratio
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Finding, listed, place
from flowmap_core.store import StepWriter

MEASURES = ["speed", "along", "steering", "normal", "steering_curvature", "normal_curvature"]
STEERING_GENES = 20  # for each cluster


def measure_curvature(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Finding:
    values, rankings = pd.DataFrame(np.nan, range(len(cohort.Z)), MEASURES), []
    for part, flow in cohort.flows():
        result = acceleration(flow, part.Z)
        values.iloc[part.cells] = np.column_stack([getattr(result, name) for name in MEASURES])
        for labels, Z in part.samples(settings["seed"]):
            steering = gene_steering(flow, Z)
            # At a fork, cells turn both ways, and a gene's mean over them would cancel.
            power = (steering**2).mean(0)
            columns = {"steering": np.sqrt(power), "share": ratio(power, power.sum())}
            table = pd.DataFrame({**labels, "gene": cohort.genes, **columns})
            rankings.append(ranked(table.assign(mean=steering.mean(0)), power)[:STEERING_GENES])
    genes = step.tables["steering_genes"] = pd.concat(rankings)
    step.tables["curvature_cells"] = cohort.per_cell(values)
    clusters = step.tables["curvature"] = cohort.per_cluster(values)
    top = clusters.sort_values(["supported", "steering"]).iloc[-1]
    there = (genes["cluster"] == top["cluster"]) & (genes["condition"] == top["condition"])
    leaders = ", ".join(genes.loc[there, "gene"][:5])
    return Finding(
        "Acceleration and curvature",
        f"Steering is strongest in {place(top)}, where it is led by {leaders}."
        if cohort.Z.shape[1] > 1
        else "On an embedding with one axis, the flow cannot steer.",
        "Acceleration in gene space is split into three parts: along the flow, which changes its "
        "speed; steering, which turns it within the surface that the cells lie on; and normal, "
        "which is the bending of that surface. Steering is poorly determined on a thin strand of "
        "cells. Small dots have no supported flow. The table has each cluster's medians, and "
        "steering_genes.tsv ranks its genes.",
        lambda: plots.cell_maps(cohort.adata, values[["along", "steering", "normal"]]),
    )


def measure_gradients(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Finding:
    points, tables = cohort.table("path_points"), []
    for part, flow in cohort.flows():
        regions = list(part.samples(settings["seed"]))
        for name, path in points[points["condition"] == part.condition].groupby("path"):
            labels = {"condition": part.condition, "supported": path["supported"].all()}
            regions.append(({"path": name, **labels}, path.filter(like="umap_").to_numpy()))
        for labels, Z in regions:
            along, across = gene_gradients(flow, Z)
            columns = {"gene": cohort.genes, "along": along.mean(0), "across": across.mean(0)}
            table = pd.DataFrame({"cluster": "", "path": "", **labels, **columns})
            tables.append(ranked(table, np.abs(along.mean(0))))
    gradients = step.tables["gene_gradients"] = pd.concat(tables, ignore_index=True)
    leaders = gradients[(gradients["rank"] == 1) & (gradients["path"] == "")]
    names = [
        f"{row['gene']} {'rises' if row['along'] > 0 else 'falls'} in {place(row)}"
        for _, row in leaders.sort_values("supported", ascending=False, kind="stable").iterrows()
    ]
    return Finding(
        "Gene gradients",
        f"The steepest gene along the flow in each cluster: {listed(names)}.",
        "A gradient is a gene's change, in units of its own noise, for each unit of distance "
        "in gene space. Along the flow, red genes rise and blue ones fall. Across it, the gradient "
        "has a size but no sign: such genes tell apart cells that move side by side. A starred "
        "row has flow that is not supported.",
        lambda: plots.gradients(gradients),
    )


def ranked(table: pd.DataFrame, merit: np.ndarray) -> pd.DataFrame:
    table = table.iloc[np.argsort(-merit, kind="stable")]
    return table.assign(rank=np.arange(1, len(table) + 1))
