"""What the velocities did to an embedding that was made with them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from flowmap_core.keys import diagnostic
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Section
from flowmap_core.store import StepWriter

CHANGES = {
    "neighbours_replaced": "Velocity replaced {:.0%} of a cell's neighbours, on average.",
    "distance_moved": "The refinement moved cells by {:.2g} embedding units, on average.",
}


def describe_embedding(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
    obs = cohort.data.obs
    values = pd.DataFrame(
        {name: obs[diagnostic(name)].to_numpy() for name in CHANGES if diagnostic(name) in obs}
    )
    step.tables["embedding"] = cohort.per_cluster(values, "mean")
    return Section(
        "Embedding made with velocities",
        " ".join(CHANGES[name].format(values[name].mean()) for name in values),
        "This embedding was made from the velocities, so tidy arrows on it are no evidence for "
        "them. Compare with a run on the plain embedding. Small dots have no supported flow.",
        lambda: plots.cell_maps(cohort.adata, values.rename(columns=lambda n: n.replace("_", " "))),
    )
