"""The embedding or representation that the config names, from a table or from obsm."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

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
    if entry := _entry(source.obsm, name):
        return Coordinates(source.coordinates(entry)[rows], path)
    columns = None if source.obs is None else _numbered_columns(source.obs.iloc[rows], name)
    return None if columns is None else Coordinates(columns, path)


def among(names: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether a key of obsm could be one of `names`."""
    stems = set(map(_stem, names))
    return lambda entry: _stem(entry) in stems


def choose(
    setting: str, name: str, tables: Sequence[Metadata], stored: Coordinates | None, keys: list[str]
) -> Coordinates:
    """The tables' coordinates if they have them, else the input's. `keys` are those of obsm."""
    found = []
    for table in tables:
        entry = _entry(table.obsm, name)
        values = table.obsm[entry] if entry else _numbered_columns(table.values, name)
        if values is None and setting == "embedding" and stored is None:
            values = _loupe_columns(table.values)
        if values is not None:
            found.append((table, Coordinates(values, table.path)))
    if found:
        first, stored = found[0]
        if others := [table for table, _ in found if (table.listed & ~first.listed).any()]:
            raise InputError(
                f"{first.path} and {others[0].path} each have '{name}' for different cells, and "
                "coordinates that were computed separately cannot be combined. Keep one table."
            )
    if stored is None:
        raise InputError(
            f"input.{setting} names '{name}', which is neither in obsm ({examples(keys, 10)}) nor "
            f"a set of columns such as {name}_1, {name}_2 in the metadata "
            f"({examples((c for table in tables for c in table.values), 20)}). Correct the name."
        )
    if setting == "embedding" and not 1 <= stored.values.shape[1] <= 3:
        raise InputError(
            f"the embedding '{name}' has {stored.values.shape[1]} dimensions, and at most 3 are "
            "allowed. To find neighbours in it, name it in input.representation."
        )
    return stored


def located(chosen: Mapping[str, Coordinates], cells: int) -> np.ndarray:
    """The cells that have all the coordinates asked for."""
    placed = np.ones(cells, dtype=bool)
    for setting, found in chosen.items():
        placed &= np.isfinite(found.values).all(axis=1)
        if not placed.any():
            raise InputError(
                f"only 0 of {cells} cells have finite coordinates for the {setting} in "
                f"{found.path}. Export them again, or leave input.{setting} out."
            )
    return placed


def _entry(keys: Collection[str], name: str) -> str | None:
    alike = [name] if name in keys else [entry for entry in keys if _stem(entry) == _stem(name)]
    if len(alike) > 1:
        raise InputError(f"{examples(alike)} in obsm could each be '{name}'. Give the exact name.")
    return alike[0] if alike else None


def _loupe_columns(frame: pd.DataFrame) -> np.ndarray | None:
    """Loupe exports whichever projection is on the screen under the same two names."""
    columns = [column for column in frame if key(column) in ("xcoordinate", "ycoordinate")]
    return np.column_stack([_numbers(frame[c]) for c in sorted(columns)]) if columns else None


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
