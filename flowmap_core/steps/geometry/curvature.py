"""How the flow speeds up and turns, and the genes that turn it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.geometry.curvature import acceleration, gene_steering
from flowmap_core.maths.arrays import ratio
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Section, place, ranked
from flowmap_core.store import StepWriter

MEASURES = ["speed", "along", "steering", "normal", "steering_curvature", "normal_curvature"]
STEERING_GENES = 20  # for each cluster


def measure_curvature(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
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
    return Section(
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
