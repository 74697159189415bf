"""What the velocities did to an embedding that was made with them."""

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.result import PREFIX, Key, Table
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

CHANGES = {
    Key.NEIGHBOURS_REPLACED: "Velocity replaced {:.0%} of a cell's neighbours, on average.",
    Key.DISTANCE_MOVED: "The refinement moved cells by {:.2g} embedding units, on average.",
}


def geometry_embedding(data: Steps, step: Step) -> None:
    cohort = Cohort(data)
    changes = {key: data[key].to_numpy() for key in CHANGES if key in data}
    values = pd.DataFrame(changes).rename(columns=label)
    step[Table.EMBEDDING] = cohort.per_cluster(values, "mean")
    cohort.describe(
        step,
        "Embedding made with velocities",
        " ".join(CHANGES[key].format(change.mean()) for key, change in changes.items()),
        "This embedding was made from the velocities, so tidy arrows on it are no evidence for "
        "them. Compare with a run on the plain embedding. Small dots have no supported flow.",
    )


def draw(adata: AnnData) -> Figure:
    values = {label(key): key.of(adata) for key in CHANGES if key.get(adata) is not None}
    return plots.cell_maps(
        adata, pd.DataFrame(values).rename(columns=lambda n: n.replace("_", " "))
    )


def label(key: Key) -> str:
    return key.entry.removeprefix(PREFIX)
