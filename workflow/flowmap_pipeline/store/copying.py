"""Copying the values of step files into a result, a piece at a time."""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from anndata.io import write_elem

from flowmap_core.maths.arrays import blocks
from flowmap_pipeline.store.writing import CHUNK

COPIED_VALUES = 2**20


def copy(node: Any, parent: h5py.Group, name: str, copies: dict[Any, h5py.Dataset]) -> None:
    """An array that several matrices share is stored once. Sparse ones get SciPy's own indices."""
    if isinstance(node, dict) or (isinstance(node, h5py.Group) and "indptr" in node):
        if name not in parent:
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
    elif name == "data" and node.size > COPIED_VALUES:  # HDF5's own copy stops other threads
        convert(node, parent, name, node.dtype, np.asarray)
    else:
        parent.copy(node, name)
    copies[node] = parent[name]


def convert(
    values: h5py.Dataset, parent: h5py.Group, name: str, dtype: Any, function: Callable[..., Any]
) -> None:
    converted = parent.create_dataset(name, values.shape, dtype, maxshape=(None,), chunks=(CHUNK,))
    for part in blocks(len(values), COPIED_VALUES):
        converted[part] = function(values[part], dtype=dtype)
