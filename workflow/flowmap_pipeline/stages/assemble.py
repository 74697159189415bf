"""Joining the steps into one result, and tabulating its cells and genes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from flowmap_core.maths.arrays import blocks
from flowmap_core.result import FORMAT_VERSION, PREFIX, Key
from flowmap_pipeline.estimators import DEGENERATE, ESTIMATORS, LEAST_RATIO
from flowmap_pipeline.nested import merged
from flowmap_pipeline.store.reading import MATRIX_SLOTS, Steps, find, open_hdf5

COPIED_VALUES = 2**24


def contents(data: Steps) -> dict[str, Any]:
    """A result's slots but X, which is log1p of the spliced counts, as Scanpy expects."""
    uns = merged(data.uns, {Key.RESULTS.entry: {Key.FORMAT.entry: FORMAT_VERSION}})
    matrices = {slot: merged(*map(dict, find(data.parts, slot))) for slot in MATRIX_SLOTS}
    return {"obs": data.obs, "var": data.var, "uns": uns, **matrices}


def as_anndata(data: Steps) -> AnnData:
    """From steps in memory, whose matrices it shares."""
    return AnnData(data[Key.SPLICED].log1p(), **contents(data))


def assemble(data: Steps, out: Path) -> None:
    """From step files to ``flowmap.h5ad``, without holding any large matrix in memory."""
    with open_hdf5(out, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for slot, value in contents(data).items():
            write_elem(file, slot, {} if slot in MATRIX_SLOTS else value)
            for name, node in value.items() if slot in MATRIX_SLOTS else ():
                file.copy(node, f"{slot}/{name}")
        file.copy(file[Key.SPLICED], "X")
        values = file["X/data"]
        for part in blocks(len(values), COPIED_VALUES):
            values[part] = np.log1p(values[part])


def cell_table(data: Steps) -> pd.DataFrame:
    obs = data.obs
    columns = {"cell": obs.index.to_series()}
    columns |= obs.filter(["sample", "barcode", "condition", "clusters"]).to_dict("series")
    for key in (Key.EMBEDDING, Key.ARROWS, Key.CELL_ARROWS):
        for axis, values in enumerate(data[key].T, 1):
            columns[f"{key.entry.removeprefix('X_')}_{axis}"] = values
    ours = obs.filter(regex=f"^{PREFIX}")
    columns |= {name.removeprefix(PREFIX): values for name, values in ours.items()}
    return pd.DataFrame(columns)


def gene_table(data: Steps) -> pd.DataFrame:
    var, estimator = data.var, ESTIMATORS[data[Key.ESTIMATOR]]
    reason = np.array(estimator.unfitted)
    if estimator.has_ratios:
        least = data.uns[Key.RESULTS.entry][Key.PARAMETERS.entry]["velocity"]["min_r2"]
        faults = {
            "R2 is not above velocity.min_r2": ~(data[Key.STEADY_R2] > least),
            "too little unspliced": data[Key.EXTREME_RATIO] <= LEAST_RATIO,
            DEGENERATE: data[Key.DEGENERATE],
        }
        reason = np.select(list(faults.values()), list(faults), reason)
    var = var.assign(why_no_velocity=np.where(data[Key.VELOCITY_GENES], "", reason))
    var = var.rename(columns=lambda name: name.removeprefix(PREFIX))
    return var.rename_axis("gene").reset_index()
