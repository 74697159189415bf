"""Each gene's gradient along and across the flow, in each cluster and on each path."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.gradients import gene_gradients
from flowmap_core.result import Table
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, place, ranked
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised


def geometry_gene_gradients(data: Steps, step: Step, *, seed: int) -> None:
    cohort = Cohort(data)
    points, tables = data[Table.PATH_POINTS], []
    supported = data[Table.PATHS].set_index(["path", "condition"])["supported"]
    for part, flow in cohort.flows():
        regions = list(part.samples(seed))
        for name, path in points[points["condition"] == part.condition].groupby("path"):
            labels = {"condition": part.condition, "supported": supported[name, part.condition]}
            regions.append(({"path": name, **labels}, path.filter(like="umap_").to_numpy()))
        for labels, Z in regions:
            along, across = gene_gradients(flow, Z)
            columns = {"gene": cohort.genes, "along": along.mean(0), "across": across.mean(0)}
            table = pd.DataFrame({"cluster": "", "path": "", **labels, **columns})
            tables.append(ranked(table, np.abs(along.mean(0))))
    gradients = step[Table.GENE_GRADIENTS] = pd.concat(tables, ignore_index=True)
    leaders = gradients[(gradients["rank"] == 1) & (gradients["path"] == "")]
    names = [
        f"{row['gene']} {'rises' if row['along'] > 0 else 'falls'} in {place(row)}"
        for _, row in leaders.sort_values("supported", ascending=False, kind="stable").iterrows()
    ]
    cohort.describe(
        step,
        "Gene gradients",
        f"The steepest gene along the flow in each cluster: {itemised(names)}.",
        "A gradient is a gene's change, in units of its own noise, for each unit of distance "
        "in gene space. Along the flow, yellow genes rise and blue ones fall. Across it, the "
        "gradient has a size but no sign: such genes tell apart cells that move side by side. A "
        "starred row has flow that is not supported.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.gradients(Table.GENE_GRADIENTS.of(adata))
