"""Loom files, read as plain HDF5."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.source import Source, decoded, held, open_hdf5, require_few_cells, text
from flowmap_pipeline.inputs.tables import examples, key

CELL_NAMES = ("CellID", "obs_names", "cell_names", "barcode", "barcodes")
GENE_NAMES = ("Gene", "var_names", "gene_names", "target_name", "gene_name", "gene_id", "Accession")
ESCAPE = re.compile(r"&#(\d{3,6});")  # how loompy stores a character that is not ASCII


@contextmanager
def open_loom(path: Path) -> Iterator[Source]:
    with open_hdf5(path) as file:
        if not {"col_attrs", "row_attrs"} <= set(file):
            raise InputError(f"{path} is not a loom file. Give it the extension of its format.")
        columns = file["col_attrs"]
        layers = dict(file.get("layers", {})) | ({"X": file["matrix"]} if "matrix" in file else {})
        require_few_cells(max((len(values) for values in columns.values()), default=0))
        obs = _attributes(columns, CELL_NAMES)
        yield Source(
            format="loom",
            barcodes=text(obs.index),
            var=_attributes(file["row_attrs"], GENE_NAMES),
            layers={name: partial(layers.get, name) for name in layers},
            genes_first=True,
            obs=obs,
            obsm={n: partial(v.__getitem__, ...) for n, v in columns.items() if v.ndim == 2},
        )


def _values(stored: h5py.Dataset) -> np.ndarray:
    values = decoded(stored[...])
    if values.dtype != object or "&#" not in "".join(values):
        return values
    return text([ESCAPE.sub(lambda found: chr(int(found[1])), value) for value in values])


def _attributes(group: h5py.Group, index_names: tuple[str, ...]) -> pd.DataFrame:
    columns = {n: _values(v) for n, v in held(group).items() if v.ndim == 1 and not v.dtype.names}
    for wanted in index_names:
        for name in columns:
            if key(name) == key(wanted):
                return pd.DataFrame(columns).set_index(name)
    raise InputError(
        f"the loom's {group.name} has no names: it holds {examples(group, 10)}. "
        f"Store them as one of {', '.join(index_names)}."
    )
