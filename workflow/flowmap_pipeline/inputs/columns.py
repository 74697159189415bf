"""The user's own columns: typed, free of stale results, and writable to h5ad."""

import re
from collections.abc import Collection, Iterable, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.source import text
from flowmap_pipeline.inputs.tables import examples, key

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
STALE = re.compile(
    r"_index|(velocity|flowmap|initial_size|latent_time|root_cells|end_points|macrostates"
    r"|term_states|terminal_states|init_states|initial_states|clusters_gradients)(_.*)?"
)
DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})?|0")
# Leading zeros and more digits than a float holds mark a name, not a quantity.
CODE = re.compile(r"0\d+|\d{16,}")


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The column called `wanted`, or else the one that differs only in case and punctuation."""
    alike = [name for name in names if key(name) == key(wanted)]
    if wanted in alike:
        return wanted
    if len(alike) > 1:
        raise InputError(
            f"the columns {examples(alike)} could each be '{wanted}'. Give the exact name in the "
            "config's input section, or keep one of them."
        )
    return alike[0] if alike else None


def parse_table(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text with each column parsed."""
    columns = {name: parse_column(column) for name, column in table.items()}
    floats = {name: "".join(table[name]) for name, v in columns.items() if v.dtype.kind == "f"}
    if any("," in digits for digits in floats.values()):
        # Beside decimal commas, a point may mark thousands.
        columns |= {n: without_missing(table[n]) for n, digits in floats.items() if "." in digits}
    return pd.DataFrame(columns, index=table.index)


def without_missing(cells: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Text with NaN wherever R, pandas or a spreadsheet marked a missing value."""
    return cells.where(~cells.isin(MISSING))


def parse_column(column: pd.Series) -> pd.Series:
    """Text as numbers or booleans, if every value is one beyond doubt."""
    column = without_missing(column)
    values = column.dropna().unique()
    if len(values) and all(value.lower() in {"true", "false"} for value in values):
        return column.map({value: value.lower() == "true" for value in values})
    numbers = column
    if all(DECIMAL_COMMA.fullmatch(value) for value in values):
        commas = [value for value in values if "," in value]
        if commas and all(THOUSANDS.fullmatch(value) for value in values):
            return column  # 1,234 may be a thousand or one
        numbers = column.str.replace(",", ".") if commas else column
    try:
        numbers = pd.to_numeric(numbers)
    except ValueError:
        return column
    return column if any(CODE.fullmatch(value) for value in values) else numbers


def as_categories(column: pd.Series, *, unused: bool = False) -> pd.Categorical:
    """Categories of plain strings: in the user's order if there is one, else in natural order."""
    values = pd.Categorical(column.map(_name, "ignore") if column.dtype == object else column)
    values = values if unused else values.remove_unused_categories()
    kind = np.float32 if column.dtype == np.float32 else None  # which prints 12.1 as 12.1
    names = [
        _name(name) for name in (values.categories.to_numpy(kind) if kind else values.categories)
    ]
    order = list(
        dict.fromkeys(names if column.dtype == "category" else sorted(names, key=_natural))
    )
    position = {name: code for code, name in enumerate(order)}
    codes = np.array([*(position[name] for name in names), -1])[values.codes]
    return pd.Categorical.from_codes(codes, pd.Index(order, dtype=object))


def is_sorted(names: Iterable[str]) -> bool:
    """Whether names are in an order that a program gives by default."""
    names = list(names)
    return names in (sorted(names), sorted(names, key=_natural))


def joint_order(orders: Sequence[Sequence[str]]) -> list[str]:
    """One order of labels that keeps each of several.

    >>> joint_order([["z", "a"], ["z", "m", "a"]]), joint_order([["1", "10"], ["2"]])
    (['z', 'm', 'a'], ['1', '2', '10'])
    """
    joint: list[str] = []
    distinct = sorted(dict.fromkeys(map(tuple, orders)), key=len, reverse=True)
    if len(distinct) > 1 and all(map(is_sorted, distinct)):
        return sorted({label for order in distinct for label in order}, key=_natural)
    for order in distinct:
        known, waiting = set(joint), []
        for label in order:
            if label not in known:
                waiting.append(label)
            elif waiting:
                place = joint.index(label)
                joint[place:place], waiting = waiting, []
        joint += waiting
    return joint


def make_way(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """`frame` with the suffix _input on the columns of these names, as often as that takes."""
    taken, renamed = {*frame, *names}, {}
    for name in sorted(set(names) & set(frame)):
        free = name
        while free in taken:
            free += "_input"
        taken.add(free)
        renamed[name] = free
    return frame.rename(columns=renamed)


def plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` without earlier runs' results, in types that every anndata version can write."""
    columns = {
        name.replace("/", "_"): _plain(column)
        for name, column in frame.items()
        if name and not STALE.fullmatch(name)
    }
    return pd.DataFrame(columns, index=frame.index)


def _plain(column: pd.Series) -> np.ndarray | pd.Categorical:
    column = column.infer_objects()
    complete = not column.isna().any()
    if column.dtype.kind in "iuf":
        return np.asarray(column) if complete else column.to_numpy(float, na_value=np.nan)
    if column.dtype.kind == "b" and complete:
        return column.to_numpy(bool)
    if complete and column.dtype != "category" and column.is_unique:
        return text(column.astype(object))
    return as_categories(column)


def _name(value: object) -> str:
    # A missing value turns a column of cluster numbers into floats.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return normalize("NFC", value.decode() if isinstance(value, bytes) else str(value))


def _natural(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
