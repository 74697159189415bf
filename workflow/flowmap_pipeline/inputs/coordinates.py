"""The embedding or representation that the config names, from a table or from obsm."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.columns import parse_column
from flowmap_pipeline.inputs.metadata import Metadata
from flowmap_pipeline.inputs.source import Source
from flowmap_pipeline.inputs.tables import examples, key


@dataclass(frozen=True)
class Coordinates:
    """A row for each cell, NaN where it has none, and the file that they came from."""

    values: np.ndarray
    path: Path


def from_input(source: Source, rows: np.ndarray, name: str, path: Path) -> Coordinates | None:
    """The obsm entry `name`, with or without X_, or else numbered columns of obs."""
    alike = [name] if name in source.obsm else [k for k in source.obsm if _stem(k) == _stem(name)]
    if len(alike) > 1:
        raise InputError(f"{examples(alike)} in obsm could each be '{name}'. Give the exact name.")
    if alike:
        stored = source.obsm[alike[0]]()
        values = np.asarray(stored.toarray() if sparse.issparse(stored) else stored, dtype=float)
        return Coordinates(values.reshape(len(source.barcodes), -1)[rows], path)
    columns = None if source.obs is None else _numbered_columns(source.obs.iloc[rows], name)
    return None if columns is None else Coordinates(columns, path)


def choose(
    setting: str, name: str, table: Metadata | None, stored: Coordinates | None, keys: list[str]
) -> Coordinates:
    """The table's coordinates if it has them, else the input's. `keys` are those of obsm."""
    values = _numbered_columns(table.values, name) if table else None
    if table and values is not None:
        stored = Coordinates(values, table.path)
    if stored is None:
        raise InputError(
            f"input.{setting} names '{name}', which is neither in obsm ({examples(keys, 10)}) nor "
            f"a set of columns such as {name}_1, {name}_2 in the metadata table "
            f"({examples(table.values if table else [], 20)}). Correct the name."
        )
    if setting == "embedding" and not 1 <= stored.values.shape[1] <= 3:
        raise InputError(
            f"the embedding '{name}' has {stored.values.shape[1]} dimensions, and at most 3 are "
            "allowed. To find neighbours in it, name it in input.representation."
        )
    return stored


def _stem(name: str) -> str:
    return key(re.sub("^[Xx]_", "", name))


def _numbered_columns(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    """The columns UMAP-1, umap_2, UMAP3 or umap_x of `name`, in the order of their numbers."""
    axes = []
    for column in frame:
        parts = re.fullmatch(r"(.*?)(?:[\W_]?(\d+)|[\W_]([xyzXYZ]))", str(column))
        if parts and _stem(parts[1]) == _stem(name):
            axes.append((int(parts[2] or "xyz".index(parts[3].lower())), parts[1], column))
    axes = sorted([axis for axis in axes if axis[1] == name] or axes)
    if not axes:
        return None
    numbers, _, columns = zip(*axes, strict=True)
    if numbers[0] > 1 or list(numbers) != list(range(numbers[0], numbers[0] + len(numbers))):
        raise InputError(
            f"the columns of '{name}' ({examples(columns, 10)}) repeat or skip a number. "
            "Keep one column for each dimension."
        )
    return np.column_stack([_numbers(frame[column]) for column in columns])


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        typed = column.astype(object).where(column.notna(), "").astype(str)
        column = parse_column(typed)
        if column.dtype.kind not in "iuf":
            bad = typed[column.notna() & pd.to_numeric(typed, errors="coerce").isna()]
            raise InputError(
                f"column '{column.name}' has values that are not plain numbers: "
                f"{examples(sorted(bad))}. Write them with a decimal point and nothing else."
            )
    return column.to_numpy(float, na_value=np.nan)
