"""The user's analysis, from tables of cells or from an AnnData file, joined to a sample."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import (
    MOST,
    SEQUENCE,
    folded,
    match_ids,
    same_name,
    split_id,
)
from flowmap_pipeline.inputs.columns import parse_table, without_missing
from flowmap_pipeline.inputs.counts import open_source
from flowmap_pipeline.inputs.design import sample_columns
from flowmap_pipeline.inputs.labels import LABEL_NAMES
from flowmap_pipeline.inputs.layouts import container
from flowmap_pipeline.inputs.source import text
from flowmap_pipeline.inputs.tables import examples, key, read_table

ID_NAMES = {
    *("barcode", "barcodes", "cellbarcode", "cellid", "cellids", "cellindex"),
    *("cellname", "cellnames", "obsnames", "rownames"),
}
VAGUE_ID_NAMES = {"cell", "cells", "id", "index", "well"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Metadata:
    """A row for each cell, empty where the table has none: as it was typed, and with types.

    `names` are the table's own ids. `shared` says that other samples have cells in these counts.
    """

    path: Path
    text: pd.DataFrame
    values: pd.DataFrame
    names: pd.Series
    shared: bool = False
    obsm: Mapping[str, np.ndarray] = field(default_factory=dict)
    palettes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def listed(self) -> np.ndarray:
        return self.names.notna().to_numpy()


@dataclass(frozen=True)
class Cells:
    """The cells of an input: each spelling of their ids, and the columns that name samples."""

    spellings: Sequence[list[str]]
    own: pd.DataFrame
    sample: str
    sample_column: str | None = None


def join_metadata(path: Path, cells: Cells, wanted: Callable[[str], bool]) -> Metadata:
    """Join the table at `path` to `cells` by id. Of an AnnData's obsm, read the keys `wanted`."""
    obsm: dict[str, Any] = {}
    palettes: Mapping[str, Mapping[str, str]] = {}
    if layout := container(path):
        with open_source(layout) as source:
            assert source.obs is not None
            table = source.obs.reset_index(drop=True).rename(columns=str)
            ids, palettes = pd.DataFrame({0: text(source.barcodes)}), source.palettes
            obsm = {name: source.coordinates(name) for name in source.obsm if wanted(name)}
    else:
        table = ids = _read(path)
    try:
        column, rows, shared = _join(ids, table, cells)
    except InputError as error:
        raise InputError(f"in the metadata table {path}, {error}") from None
    logger.info("%d of %d cells have a row in %s", np.sum(rows >= 0), len(rows), path)

    def joined(frame: Any) -> Any:
        return frame.reindex(rows).reset_index(drop=True)

    table = table[[name for name in table if name != column and isinstance(name, str)]]
    if layout:
        typed = values = joined(table)
    else:  # Types come from the whole table, so that every sample that shares it gets the same.
        typed, values = without_missing(joined(table)), joined(parse_table(table))
    obsm = {name: np.where(rows[:, None] >= 0, x[rows], np.nan) for name, x in obsm.items()}
    return Metadata(path, typed, values, joined(ids[column]), shared, obsm, palettes)


def combined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The columns of several tables. An earlier table wins, in the cells that it fills."""

    def fill(first: pd.Series, second: pd.Series) -> pd.Series:
        adds = (first.isna() & second.notna()).any()
        return first.astype(object).where(first.notna(), second.astype(object)) if adds else first

    names = dict.fromkeys(name for frame in frames for name in frame)
    columns = {name: reduce(fill, [f[name] for f in frames if name in f]) for name in names}
    return pd.DataFrame(columns, index=frames[0].index)


def rows_of_sample(
    table: pd.DataFrame, sample: str, asked: str | None = None
) -> tuple[np.ndarray, pd.Series | None]:
    """The rows that a column gives to this sample, and the column. Without one, all rows."""
    for column in sample_columns([table], asked):
        values = column.dropna().unique()
        if spellings := same_name(sample, set(map(str, values))):
            return column.isin(
                [v for v in values if str(v) in spellings]
            ).to_numpy(), column.astype(str)
    return np.ones(len(table), dtype=bool), None


def _is_header(cells: list[str]) -> bool:
    names = [key(cell) for cell in cells if cell]
    known = any(name in ID_NAMES or name in LABEL_NAMES for name in names)
    return len(names) > 1 and (known or names[0] in VAGUE_ID_NAMES)


def _read(path: Path) -> pd.DataFrame:
    """The table as text. A column without a name is known by its position."""
    table = read_table(path, _is_header)
    names = [name or position for position, name in enumerate(table.header)]
    faults = [f"column '{n}' appears twice. Keep one." for n in set(names) if names.count(n) > 1]
    if not table.rows:
        faults.append("there are no rows under the header. Export it again.")
    if any(SEQUENCE.fullmatch(name) for name in table.header):
        faults.append(f"the first row is a cell ({examples(table.header)}). Add a header above it.")
    if faults := faults + table.faults:
        raise InputError(f"in the metadata table {path}, {' '.join(faults[:3])}")
    frame = pd.DataFrame([cells for _, cells in table.rows], columns=names, dtype=object)
    return frame.drop_duplicates(ignore_index=True)


def _join(ids: pd.DataFrame, table: pd.DataFrame, cells: Cells) -> tuple[object, np.ndarray, bool]:
    """The column of `ids` that fits, each cell's row, and whether the library is a shared one."""
    own, samples = rows_of_sample(table, cells.sample, cells.sample_column)
    errors = []
    for spelling in cells.spellings:
        likely, possible = _id_columns(ids[own], spelling)
        for name in likely + possible:
            filled = np.flatnonzero(own & (ids[name] != ""))
            if not len(filled):
                continue
            listed = ids[name].iloc[filled].tolist()
            beside = _samples_beside(spelling, listed, table.iloc[filled], cells)
            try:
                found = match_ids(spelling, listed, cells.sample, **beside)
            except InputError as error:
                errors += [error] * (name in likely)
                continue
            shared = samples is not None and _is_shared(
                spelling, found >= 0, ids[name][~own], samples[~own]
            )
            return name, np.where(found >= 0, filled[found], -1), shared
    if errors:
        raise errors[0]
    raise InputError(
        f"no column holds this sample's cell ids. The counts have {examples(cells.spellings[0])}; "
        f"the table's first column has {examples(sorted(ids.iloc[:, 0]))}. Add a column 'barcode': "
        "rows are never matched by position."
    )


def _id_columns(table: pd.DataFrame, cells: Sequence[str]) -> tuple[list[Any], list[Any]]:
    """The columns that are likely to hold the ids, and those that only might."""
    known = set(cells)
    numbers = all(split_id(cell)[0].isdigit() for cell in cells)
    not_numbered = numbers and all(split_id(cell)[0] not in ("0", "1") for cell in cells)
    likely, possible = [], []
    for position, (name, column) in enumerate(table.items()):
        named, vague = key(str(name)) in ID_NAMES, key(str(name)) in VAGUE_ID_NAMES
        if not named and all(value.isdigit() for value in column):
            # Row numbers would join by position, and R's start at 1 where Python's start at 0.
            own_numbers = not_numbered and {"0", "1"}.isdisjoint(column)
            if (position == 0 or vague) and (set(column) == known or own_numbers):
                likely.append(name)
        elif named or SEQUENCE.fullmatch(column.max()) or not known.isdisjoint(column):
            likely.append(name)
        elif position == 0 or vague:
            possible.append(name)
    return likely, possible


def _samples_beside(
    names: list[str], ids: list[str], table: pd.DataFrame, cells: Cells
) -> dict[str, Any]:
    """Each side's column of samples, if it names the other side's or the ids need it."""
    ours, theirs = (
        [column.astype(str).tolist() for column in sample_columns([side], cells.sample_column)]
        for side in (cells.own, table)
    )

    def choose(columns: list[list[str]], own: list[str], others: Collection[str]) -> Any:
        known = {folded(name) for name in others if not name.isdigit()}
        columns = [column for column in columns if len(set(column)) > 1]
        naming = [column for column in columns if not known.isdisjoint(map(folded, set(column)))]
        return next(iter(naming or (columns if len(set(own)) < len(own) else [])), None)

    def called(side: list[str], columns: list[list[str]]) -> set[str]:
        return {split_id(name)[1] for name in side[:: 1 + len(side) // 10_000]}.union(*columns)

    return {
        "cell_samples": choose(ours, names, called(ids, theirs)),
        "row_samples": choose(theirs, ids, called(names, ours)),
    }


def _is_shared(
    cells: Sequence[str], matched: np.ndarray, ids: pd.Series, samples: pd.Series
) -> bool:
    """Whether another sample's rows are mostly among the cells that this sample's left over."""
    if matched.all() or ids.empty:
        return False
    known = {folded(name) for name in set(samples)}
    barcodes = np.array([split_id(cell, known)[0] for cell in cells], dtype=object)
    others = pd.Series([split_id(name, known)[0] for name in ids], ids.index)
    left, taken = (
        others.isin(set(barcodes[part])).groupby(samples).mean() for part in (~matched, matched)
    )
    return bool(((left > MOST) & (taken < 0.1)).any())
