"""Joining the steps into one result, and tabulating its cells and genes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from flowmap_core.maths.arrays import blocks
from flowmap_core.result import FORMAT_VERSION, PREFIX, Key
from flowmap_pipeline.estimators import DEGENERATE, ESTIMATORS, LEAST_RATIO
from flowmap_pipeline.nested import merged
from flowmap_pipeline.store.layers import gene_blocks
from flowmap_pipeline.store.nodes import find, unread
from flowmap_pipeline.store.reading import MATRIX_SLOTS, Steps, open_hdf5
from flowmap_pipeline.store.writing import CHUNK, tiled

COPIED_VALUES = 2**22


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
    for key, genes, values in made_layers(data, threads):
        made[key][:, genes] = values
    slots["layers"] |= {key.entry: layer for key, layer in made.items()}
    return AnnData(counts.log1p(), **slots)


def assemble(data: Steps, out: Path, threads: int = 1) -> None:
    """From step files to ``flowmap.h5ad``, without holding any large matrix in memory."""
    with open_hdf5(out, "w") as file, ThreadPoolExecutor(1) as writer:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        shape = len(data.obs), len(data.var)
        written = [writer.submit(copy_steps, data, file)]

        def write(key: Key, genes: slice, values: np.ndarray) -> None:
            (file[key] if key in file else tiled(file["layers"], key.entry, shape))[:, genes] = (
                values
            )

        # With a thread to spare, each block of genes is written while the next is being made.
        wait(written if threads == 1 else [])
        for key, genes, values in made_layers(data, threads):
            written.pop().result()
            written.append(writer.submit(write, key, genes, values))
            del values
            wait(written if threads == 1 else [])
        written.pop().result()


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
    return [key for key in (Key.MS, Key.MU, Key.VELOCITY) if key not in data]


def made_layers(data: Steps, threads: int) -> Iterator[tuple[Key, slice, np.ndarray]]:
    """The moments and, unless the estimator stored its own, the velocities, in blocks of genes."""
    keys = unstored(data)
    for genes in gene_blocks(len(data.obs), len(data.var)):
        layers = data.layers(keys, genes, threads=threads)
        for key in keys:
            yield key, genes, layers.pop(0)


def copy(node: Any, parent: h5py.Group, name: str, copies: dict[Any, h5py.Dataset]) -> None:
    """An array that several matrices share is stored once. Sparse ones get SciPy's own indices."""
    if isinstance(node, dict) or (isinstance(node, h5py.Group) and "indptr" in node):
        write_elem(parent, name, {})
        parent[name].attrs.update(getattr(node, "attrs", {}))
        for part, child in node.items():
            copy(child, parent[name], part, copies)
        return
    if not isinstance(node, h5py.HLObject):
        write_elem(parent, name, node)
        return
    if node in copies:
        parent[name] = copies[node]
    elif name == "indices" and node.dtype != (wanted := node.parent.get("indptr", node).dtype):
        convert(node, parent, name, wanted, np.asarray)
    else:
        parent.copy(node, name)
    copies[node] = parent[name]


def convert(
    values: h5py.Dataset, parent: h5py.Group, name: str, dtype: Any, function: Callable[..., Any]
) -> None:
    converted = parent.create_dataset(name, values.shape, dtype, maxshape=(None,), chunks=(CHUNK,))
    for part in blocks(len(values), COPIED_VALUES):
        converted[part] = function(values[part], dtype=dtype)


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
