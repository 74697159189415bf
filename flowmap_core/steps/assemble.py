"""Joining the step files into ``flowmap.h5ad``, without holding any large matrix in memory."""

from pathlib import Path

import h5py
import numpy as np
from anndata.io import write_elem

from flowmap_core.keys import FORMAT_VERSION
from flowmap_core.maths.arrays import blocks
from flowmap_core.nested import merged
from flowmap_core.store import Steps, open_hdf5

MATRIX_SLOTS = ("layers", "obsm", "obsp", "varm", "varp")
COPIED_VALUES = 2**24


def assemble(data: Steps, out: Path) -> None:
    with open_hdf5(out, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "obs", data.obs)
        write_elem(file, "var", data.var)
        write_elem(file, "uns", merged(data.uns, {"flowmap": {"format_version": FORMAT_VERSION}}))
        for slot in MATRIX_SLOTS:
            write_elem(file, slot, {})
            for source in data.files:
                for name, node in source.get(slot, {}).items():
                    file.copy(node, f"{slot}/{name}")
        write_log_counts(file)


def write_log_counts(file: h5py.File) -> None:
    """X is log1p of the normalised spliced counts, which is what Scanpy's functions expect."""
    file.copy("layers/spliced", "X")
    values = file["X/data"]
    for part in blocks(len(values), COPIED_VALUES):
        values[part] = np.log1p(values[part])
