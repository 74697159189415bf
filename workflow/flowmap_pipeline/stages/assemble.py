"""Joining the steps into one result, and tabulating its cells and genes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from flowmap_core.maths.arrays import in_threads
from flowmap_core.result import FORMAT_VERSION, PREFIX, Key
from flowmap_pipeline.estimators import DEGENERATE, ESTIMATORS, LEAST_RATIO
from flowmap_pipeline.nested import merged
from flowmap_pipeline.store.copying import convert, copy
from flowmap_pipeline.store.layers import gene_blocks
from flowmap_pipeline.store.nodes import find, unread
from flowmap_pipeline.store.reading import MATRIX_SLOTS, Steps, open_hdf5
from flowmap_pipeline.store.writing import tiled

LANES = 2  # one computes while the other waits for the disk
Task = Callable[[], None]


def contents(data: Steps) -> dict[str, Any]:
    """A result's slots but X, which is log1p of the spliced counts, as Scanpy expects."""
    version = {Key.RESULTS.entry: {Key.FORMAT.entry: FORMAT_VERSION}}
    uns = merged(*map(unread, find(data.parts, "uns")), version)
    matrices = {slot: merged(*map(dict, find(data.parts, slot))) for slot in MATRIX_SLOTS}
    return {"obs": data.obs, "var": data.var, "uns": uns, **matrices}


def as_anndata(data: Steps, threads: int = 1) -> AnnData:
    """From steps in memory, whose matrices it shares."""
    slots, counts = contents(data), data[Key.SPLICED]
    made = {key: np.empty(counts.shape, np.float32) for key in unstored(data)}
    for genes in gene_blocks(*counts.shape):
        fill(made, data, genes, threads)
    slots["layers"] |= {key.entry: layer for key, layer in made.items()}
    return AnnData(counts.log1p(), **slots)


def assemble(data: Steps, out: Path, threads: int = 1, beside: Sequence[Task] = ()) -> None:
    """From step files to ``flowmap.h5ad``, by blocks of genes. It also runs the tasks `beside`."""
    shape, counts = (len(data.obs), len(data.var)), data.held_counts()
    with open_hdf5(out, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "layers", {})
        made = {key: tiled(file["layers"], key.entry, shape, whole=True) for key in unstored(data)}
        each = max(threads // LANES, 1)
        fills = [partial(fill, made, counts, genes, each) for genes in gene_blocks(*shape, LANES)]
        tasks: list[Task] = [partial(copy_steps, data, file), *fills, *beside]
        list(in_threads(lambda task: task(), tasks, LANES))


def fill(layers: dict[Key, Any], data: Steps, genes: slice, threads: int) -> None:
    values = data.layers(list(layers), genes, threads=threads)
    for layer in layers.values():
        layer[:, genes] = values.pop(0)


def copy_steps(data: Steps, file: h5py.File) -> None:
    copies: dict[h5py.Dataset, h5py.Dataset] = {}
    for slot, value in contents(data).items():
        copy(value, file, slot, copies)
    counts, X = data.node(Key.SPLICED), file.create_group("X")
    X.attrs.update(counts.attrs)
    convert(counts["data"], X, "data", np.float32, np.log1p)
    for name in ("indices", "indptr"):
        X[name] = copies[counts[name]]


def unstored(data: Steps) -> list[Key]:
    """The moments and, unless the estimator stored its own, the velocities."""
    return [key for key in (Key.MS, Key.MU, Key.VELOCITY) if key not in data]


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
        least = data.everything[Key.PARAMETERS / "velocity/min_r2"]
        faults = {
            "R2 is not above velocity.min_r2": ~(data[Key.STEADY_R2] > least),
            "too little unspliced": data[Key.EXTREME_RATIO] <= LEAST_RATIO,
            DEGENERATE: data[Key.DEGENERATE],
        }
        reason = np.select(list(faults.values()), list(faults), reason)
    var = var.assign(why_no_velocity=np.where(data[Key.VELOCITY_GENES], "", reason))
    var = var.rename(columns=lambda name: name.removeprefix(PREFIX))
    return var.rename_axis("gene").reset_index()
