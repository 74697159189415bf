"""A table of cells exported from Seurat, Loupe, Cell Ranger or pandas, joined to a sample."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import SEQUENCE, match_ids, same_name
from flowmap_pipeline.inputs.columns import parse_table, without_missing
from flowmap_pipeline.inputs.design import SAMPLE_NAMES
from flowmap_pipeline.inputs.labels import LABEL_NAMES
from flowmap_pipeline.inputs.tables import examples, key, read_table

ID_NAMES = {
    *("barcode", "barcodes", "cellbarcode", "cellid", "cellids"),
    *("cellname", "cellnames", "obsnames", "rownames"),
}
VAGUE_ID_NAMES = {"cell", "cells", "id", "index"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Metadata:
    """A row for each cell, empty where the table has none: as it was typed, and with types."""

    path: Path
    text: pd.DataFrame
    values: pd.DataFrame
    match_rate: float


def join_metadata(path: Path, cells: Sequence[str], sample: str) -> Metadata:
    """Join the table at `path` to `cells` by id."""
    table = _read(path)
    own = rows_of_sample(table, sample)
    try:
        column, found = _match(table[own], cells, sample)
    except InputError as error:
        raise InputError(f"in the metadata table {path}, {error}") from None
    rows = np.where(found >= 0, table.index[own][found], -1)
    rate = float(np.mean(rows >= 0))
    logger.log(
        logging.INFO if rate >= 0.9 else logging.WARNING,
        "%s: %d of %d cells (%.1f%%) have a row in %s",
        *(sample, np.sum(rows >= 0), len(cells), 100 * rate, path),
    )
    table = table[[name for name in table if name != column and isinstance(name, str)]]
    # Types come from the whole table, so that every sample that shares it gets the same.
    text, values = (x.reindex(rows).reset_index(drop=True) for x in (table, parse_table(table)))
    text = without_missing(text)
    return Metadata(path, text, values, rate)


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


def rows_of_sample(table: pd.DataFrame, sample: str) -> np.ndarray:
    """The rows that a column of sample names gives to this sample; without one, all rows."""
    for wanted in SAMPLE_NAMES:
        for name, column in table.items():
            if key(str(name)) == wanted:
                values = set(column)
                spellings = {sample} & values or {v for v in values if same_name(v, sample)}
                if spellings:
                    return column.isin(spellings).to_numpy()
    return np.ones(len(table), dtype=bool)


def _match(table: pd.DataFrame, cells: Sequence[str], sample: str) -> tuple[object, np.ndarray]:
    """Try each column that could hold the ids, and report the likeliest one's fault."""
    known = set(cells)
    not_numbered = all(cell.isdigit() for cell in cells) and known.isdisjoint({"0", "1"})
    likely, possible = [], []
    for position, (name, column) in enumerate(table.items()):
        named = key(str(name)) in ID_NAMES
        if not named and all(value.isdigit() for value in column):
            # Row numbers would join by position, and R's start at 1 where Python's start at 0.
            if position == 0 and (set(column) == known or not_numbered):
                likely.append(name)
        elif named or SEQUENCE.fullmatch(column.max()) or not known.isdisjoint(column):
            likely.append(name)
        elif position == 0 or key(str(name)) in VAGUE_ID_NAMES:
            possible.append(name)
    errors = []
    for name in likely + possible:
        filled = np.flatnonzero(table[name] != "")
        try:
            found = match_ids(cells, table[name].iloc[filled].tolist(), sample)
        except InputError as error:
            errors.append(error)
        else:
            return name, np.where(found >= 0, filled[found], -1)
    if likely:
        raise errors[0]
    raise InputError(
        f"no column holds this sample's cell ids. The counts have {examples(cells)}; the table's "
        f"first column has {examples(sorted(table.iloc[:, 0]))}. Add a column 'barcode': rows "
        "are never matched by position."
    )
