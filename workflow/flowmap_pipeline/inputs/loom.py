"""Loom files, read as plain HDF5."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.source import Source, decoded, open_hdf5, text
from flowmap_pipeline.inputs.tables import examples, key

CELL_NAMES = ("CellID", "obs_names", "cell_names", "barcode", "barcodes")
GENE_NAMES = ("Gene", "var_names", "gene_names", "target_name", "gene_name", "gene_id", "Accession")


@contextmanager
def open_loom(path: Path) -> Iterator[Source]:
    with open_hdf5(path) as file:
        if not {"col_attrs", "row_attrs"} <= set(file):
            raise InputError(f"{path} is not a loom file. Give it the extension of its format.")
        obs = _attributes(file["col_attrs"], CELL_NAMES)
        layers, columns = file.get("layers", {}), file["col_attrs"]
        yield Source(
            format="loom",
            barcodes=text(obs.index),
            var=_attributes(file["row_attrs"], GENE_NAMES),
            layers={name: partial(layers.get, name) for name in layers},
            genes_first=True,
            obs=obs,
            obsm={n: partial(v.__getitem__, ...) for n, v in columns.items() if v.ndim == 2},
        )


def _attributes(group: h5py.Group, index_names: tuple[str, ...]) -> pd.DataFrame:
    columns = {n: decoded(v[...]) for n, v in group.items() if v.ndim == 1 and not v.dtype.names}
    for wanted in index_names:
        for name in columns:
            if key(name) == key(wanted):
                return pd.DataFrame(columns).set_index(name)
    raise InputError(
        f"the loom's {group.name} has no names: it holds {examples(group, 10)}. "
        f"Store them as one of {', '.join(index_names)}."
    )
