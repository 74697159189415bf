"""Finding and loading the values in a step, whether it is a file or a dictionary."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

import h5py
from anndata.io import read_elem

from flowmap_core.result import Key, Place
from flowmap_pipeline.store.layers import StoredRows


def find(parts: list[Any], key: str) -> Iterator[Any]:
    for part in parts:
        with suppress(KeyError):
            yield reduce(getitem, key.split("/"), part)


def unread(node: Any) -> Any:
    """Stored dictionaries as real ones, whose values stay in their file."""
    is_dict = isinstance(node, h5py.Group) and node.attrs.get("encoding-type") == "dict"
    return {name: unread(child) for name, child in node.items()} if is_dict else node


def is_csr(node: Any) -> bool:
    return isinstance(node, h5py.Group) and node.attrs.get("encoding-type") == "csr_matrix"


def loaded(node: Any) -> Any:
    if is_csr(node):
        return StoredRows(node)[:]
    return read_elem(node) if isinstance(node, h5py.Group | h5py.Dataset) else node


@dataclass(frozen=True, eq=False)
class OnDemand(Mapping[str, Any]):
    """Reads each stored value when it is first used. A figure needs few of the many tables."""

    stored: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        self.stored[name] = mostly_loaded(self.stored[name], Place(name))
        return self.stored[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy cannot hold on to the files


def mostly_loaded(node: Any, place: Place) -> Any:
    if not isinstance(node, dict):
        return loaded(node)
    if place in (Key.TABLES, Key.INPUTS):
        return OnDemand(dict(node))
    return {name: mostly_loaded(child, place / name) for name, child in node.items()}
