"""The tables with a row for each cell and for each gene."""

import numpy as np
import pandas as pd

from flowmap_core.genes import LEAST_RATIO
from flowmap_core.keys import diagnostic
from flowmap_core.store import Steps


def cell_table(data: Steps) -> pd.DataFrame:
    obs = data.obs
    columns = obs.filter(["sample", "barcode", "condition", "clusters"]).to_dict("series")
    for key in ("X_umap", "velocity_umap", "velocity_umap_lstsq"):
        for axis, values in enumerate(data[f"obsm/{key}"].T, 1):
            columns[f"{key.removeprefix('X_')}_{axis}"] = values
    ours = obs.filter(regex=f"^{diagnostic('')}")
    columns |= {name.removeprefix(diagnostic("")): values for name, values in ours.items()}
    return pd.DataFrame(columns)


def gene_table(data: Steps) -> pd.DataFrame:
    var, settings = data.var, data.uns["flowmap"]["parameters"]["velocity"]
    if "velocity_r2" in var:
        faults = {
            "R2 is not above velocity.min_r2": ~(var["velocity_r2"] > settings["min_r2"]),
            "too little unspliced": var["velocity_qreg_ratio"] <= LEAST_RATIO,
            "counts too few or too tied to fit": var[diagnostic("degenerate")],
        }
        reason = np.select(list(faults.values()), list(faults), "poor dynamical fit")
    else:
        reason = np.array("no finite imported velocity")
    var = var.assign(why_no_velocity=np.where(var["velocity_genes"], "", reason))
    var = var.rename(columns=lambda name: name.removeprefix(diagnostic("")))
    return var.rename_axis("gene").reset_index()
