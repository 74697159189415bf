"""AnnData in memory, h5ad or zarr, of any age. Elements are read one by one, when needed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData, OldFormatWarning
from anndata.io import read_elem
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.source import Source, decoded, held, open_hdf5, text

STORED = (h5py.Group, h5py.Dataset, zarr.Group, zarr.Array)


@contextmanager
def open_h5ad(path: Path) -> Iterator[Source]:
    with open_hdf5(path) as file:
        yield _source(file, path, "h5ad")


@contextmanager
def open_zarr(path: Path) -> Iterator[Source]:
    yield _source(zarr.open_group(path, mode="r"), path, "zarr")


def from_memory(adata: AnnData) -> Source:
    """The object is left as it is."""
    root = {slot: getattr(adata, slot) for slot in ("layers", "obsm")}
    root |= {"obs": adata.obs.copy(), "var": adata.var}
    root |= {} if adata.isbacked or adata.X is None else {"X": adata.X}
    return _source(root | {f"uns/{key}": value for key, value in adata.uns.items()}, Path(), "h5ad")


def _source(root: Any, path: Path, kind: str) -> Source:
    if "obs" not in root or "var" not in root:
        raise InputError(f"{path} is not an AnnData file. Save it with anndata's write_{kind}.")
    obs, var = _frame(root, "obs"), _frame(root, "var")
    simpleaf = "barcodes" in {obs.index.name, *obs} and "gene_id" in {var.index.name, *var}
    layers = root.get("layers", {})
    obsm = root.get("obsm", {})
    # Before anndata 0.7, obsm was one array with a field for each key.
    obsm_keys = obsm.dtype.names if hasattr(obsm, "dtype") else obsm
    matrices = {name: partial(_matrix, layers, name) for name in layers}
    if "X" in root:
        # zellkonverter moves the first assay to X, and notes its name.
        name = text([_element(root, "uns/X_name")])[0] if "uns/X_name" in root else "X"
        matrices = dict.fromkeys((name, "X"), partial(_matrix, root, "X")) | matrices
    counted = "uns/tidesurf" in root
    return Source(
        format="tidesurf"
        if counted
        else "simpleaf"
        if simpleaf and "ambiguous" in layers
        else kind,
        barcodes=_barcodes(obs),
        var=var,
        layers=matrices,
        obs=obs,
        obsm={name: partial(_element, obsm, name) for name in obsm_keys},
        palettes=_palettes(root, obs),
        called=np.ones(len(obs), bool) if counted else None,
    )


def _element(group: Any, name: str) -> Any:
    element = group[name]
    if not isinstance(element, STORED):
        return element
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OldFormatWarning)
        return read_elem(held(element))


def _matrix(layers: Any, name: str) -> Any:
    element = layers[name]
    if sparse.issparse(element):
        return element.copy()  # the reader tidies it in place
    if hasattr(element, "dtype"):
        return element
    attrs = held(element).attrs
    kind = text([attrs.get("encoding-type", attrs.get("h5sparse_format"))])[0]
    shape = attrs["shape"] if "shape" in attrs else attrs["h5sparse_shape"]
    build = sparse.csc_matrix if "csc" in kind else sparse.csr_matrix
    values = element["data"][...].astype(np.float32, copy=False)
    matrix = build((values, element["indices"][...], element["indptr"][...]), shape=tuple(shape))
    matrix.check_format()  # SciPy would otherwise follow a damaged index out of bounds
    return matrix


def _frame(root: Any, name: str) -> pd.DataFrame:
    element = root[name]
    if isinstance(element, pd.DataFrame):
        return element
    if hasattr(element, "dtype"):  # before anndata 0.7: records, with the categories in uns
        records = held(element)[...]
        columns = {column: records[column] for column in records.dtype.names}
        index = records.dtype.names[0]
        stored = {c: f"uns/{c}_categories" for c in columns if f"uns/{c}_categories" in root}
        categories = {column: root[place][...] for column, place in stored.items()}
    else:
        columns = _element(root, name)
        if isinstance(columns, pd.DataFrame):
            # SeuratDisk stores a factor's levels here, with no link from its codes.
            levels = _element(element, "__categories") if "__categories" in element else {}
            return _with_levels(columns, levels)
        index = text([element.attrs.get("_index", "_index")])[0]
        categories = columns.pop("__categories", {})
    frame = pd.DataFrame({c: decoded(np.asarray(v)) for c, v in columns.items() if np.ndim(v) == 1})
    return _with_levels(frame, categories).set_index(index)


def _with_levels(frame: pd.DataFrame, levels: dict[str, Any]) -> pd.DataFrame:
    for column, names in levels.items():
        if column in frame and frame[column].dtype.kind in "iuf":
            codes = frame[column].fillna(-1).to_numpy(int)
            codes = codes - (codes.max() == len(names) and 0 not in codes)  # R counts from 1
            frame[column] = pd.Categorical.from_codes(codes.clip(-1), text(names))
    return frame


def _barcodes(obs: pd.DataFrame) -> np.ndarray:
    """The index, unless it only numbers the rows and a column has the barcodes."""
    names = text(obs.index)
    for column in ("barcodes", "barcode", "CellID"):
        if column in obs and all(name.isdigit() for name in names):
            return text(obs.pop(column))
    return names


def _palettes(root: Any, obs: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Scanpy keeps a colour for each category, in order; a list of another length is stale."""
    palettes = {}
    for column, values in obs.select_dtypes("category").items():
        if f"uns/{column}_colors" in root:
            colours = _element(root, f"uns/{column}_colors")
            labels = text(values.cat.categories)
            if np.shape(colours) == labels.shape:
                palettes[str(column)] = dict(zip(labels, text(colours), strict=True))
    return palettes
