"""How the flow speeds up and turns, and the genes that turn it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.curvature import acceleration, gene_steering, width
from flowmap_core.geometry.flow import Flow
from flowmap_core.maths.arrays import ratio
from flowmap_core.result import Table
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, place, ranked
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

MEASURES = ["speed", "along", "steering", "normal", "steering_curvature", "normal_curvature"]
DRAWN = {"along": "along", "resolved_steering": "steering, where resolved", "normal": "normal"}
STEERING_GENES = 20  # for each cluster
# Widths, as multiples of a cell's usual distance from the surface.
HALF_RESOLVED, STRAND = 0.5, 0.2


def geometry_curvature(data: Steps, step: Step, *, seed: int) -> None:
    cohort = Cohort(data)
    columns = [*MEASURES, "width", "resolved_steering"]
    values, rankings = pd.DataFrame(np.nan, range(len(cohort.Z)), columns), []
    for part, rough in cohort.flows():
        flow = rough.smoothed()
        result, (widths, share) = acceleration(flow, part.Z), resolution(flow, part.Z)
        measures = [getattr(result, name) for name in MEASURES]
        values.iloc[part.cells] = np.column_stack([*measures, widths, share * result.steering])
        for labels, Z in part.samples(seed):
            rankings.append(steering_genes(flow, Z, {**labels, "gene": cohort.genes}))

    genes = step[Table.STEERING_GENES] = pd.concat(rankings)
    step[Table.CURVATURE_CELLS] = cohort.per_cell(values)
    clusters = step[Table.CURVATURE] = cohort.per_cluster(values)
    # A fork is a small part of its cluster, which a median would miss.
    clusters["resolved_steering"] = (
        cohort.per_cluster(values**2, "mean")["resolved_steering"] ** 0.5
    )
    cohort.describe(
        step,
        "Acceleration and curvature",
        "The embedding shows only a thin strand of cells, with no fork for the flow to steer at."
        if values["width"].quantile(0.99) < STRAND
        else strongest(clusters, genes),
        "Acceleration in gene space is split into three parts: along the flow, which changes its "
        "speed; steering, which turns it within the surface that the cells lie on; and normal, "
        "which is the bending of that surface. Steering is resolved only where the cells spread "
        "across the flow by more than noise, as at a fork. Small dots have no supported flow. "
        "steering_genes.tsv ranks each cluster's genes by their resolved steering.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.cell_maps(
        adata, Table.CURVATURE_CELLS.of(adata)[list(DRAWN)].rename(columns=DRAWN)
    )


def resolution(flow: Flow, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The width at each point, and the share of the steering there that it resolves."""
    # Each gene is in units of its own noise, so a cell is sqrt(genes) from the surface.
    widths = width(flow, Z) / np.sqrt(flow.surface.coefficients.shape[1])
    return widths, widths**2 / (widths**2 + HALF_RESOLVED**2)


def steering_genes(flow: Flow, Z: np.ndarray, labels: Mapping[str, Any]) -> pd.DataFrame:
    steering = gene_steering(flow, Z) * resolution(flow, Z)[1][:, None]
    # At a fork, cells turn both ways, and a gene's mean over them would cancel.
    power = (steering**2).mean(0)
    columns = {"steering": np.sqrt(power), "share": ratio(power, power.sum())}
    table = pd.DataFrame({**labels, **columns, "mean": steering.mean(0)})
    return ranked(table, power)[:STEERING_GENES]


def strongest(clusters: pd.DataFrame, genes: pd.DataFrame) -> str:
    top = clusters.sort_values(["supported", "resolved_steering"]).iloc[-1]
    there = (genes["cluster"] == top["cluster"]) & (genes["condition"] == top["condition"])
    leaders = ", ".join(genes.loc[there, "gene"][:5])
    return f"Steering is strongest in {place(top)}, where it is led by {leaders}."
