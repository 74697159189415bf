"""Reading a table as people save it. Snakemake imports this, so it needs no numerical library."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from flowmap_pipeline.errors import InputError

Row = tuple[int, list[str]]  # the number that an editor shows, and the cells

DELIMITERS = "\t;,|"  # ties go to the earlier one, since commas are also decimal marks
TOP_ROWS = 30  # how far down the header may be
PADDING = " \t\r\n\u200b\u202f\u3000\ufeff"
SAVE_AS = "Save it as CSV UTF-8, TSV or xlsx."


@dataclass(frozen=True)
class Table:
    """Text cells under a header. Unnamed columns are called "". Rows are padded to the header."""

    header: list[str]
    rows: list[Row]
    faults: list[str]


def key(name: str) -> str:
    """A name without the case and punctuation in which its spellings differ.

    >>> key("Cell.Type") == key("cell_type")
    True
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def reading(value: str) -> str:
    """A value without the slips of typing that would split one group in two.

    >>> reading("Day  1.") == reading("day 1"), reading("CD4+") == reading("CD4-")
    (True, False)
    """
    return " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())


def examples(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, for a message.

    >>> examples("abcd")
    "'a', 'b', 'c', ..."
    """
    shown = [repr(str(value)) for value in islice(values, limit + 1)]
    return ", ".join([*shown[:limit], "..."] if len(shown) > limit else shown) or "none"


def read_bytes(path: Path) -> bytes:
    """The content of a file, gzipped or not."""
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix == ".gz" else content


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table:
    """Read delimited text or xlsx. `is_header` tells the header from a title above it."""
    try:
        if path.suffix.lower() in {".xlsx", ".xlsm"}:
            rows = _workbook_rows(path, is_header)
        else:
            rows = _tidy(_text_rows(path))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Correct the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS}") from None
    except (OSError, EOFError, BadZipFile, KeyError, SyntaxError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). {SAVE_AS}") from None
    if not rows:
        raise InputError(f"{path} is empty. It needs a header and at least one row.")
    start = _header_position([cells for _, cells in rows[:TOP_ROWS]], is_header)
    header = rows[start][1]
    # Tables that were pasted together repeat their header.
    return _align(header, [row for row in rows[start + 1 :] if row[1] != header])


def _text_rows(path: Path) -> Iterator[Row]:
    text = read_bytes(path).decode("utf-8-sig")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS}")
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=_delimiter(lines), skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: a quotation mark is unclosed or has text after it ({error}). "
            "Remove it, or put the whole value in quotation marks."
        ) from None


def _delimiter(lines: list[str]) -> str:
    top = list(islice((line for line in lines if line.strip()), 10 * TOP_ROWS))
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in top if not line.startswith("#")] or top
    split = {mark: sum(mark in line for line in unquoted) for mark in DELIMITERS}
    best = max(split, key=split.__getitem__)
    # R's write.table separates with spaces, which are only padding beside any other delimiter.
    return best if split[best] > 1 or split[best] == len(unquoted) else " "


def _workbook_rows(path: Path, is_header: Callable[[list[str]], bool]) -> list[Row]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheets = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers record a wrong size
        rows = _tidy(enumerate(([_shown(cell) for cell in row] for row in sheet.rows), 1))
        if rows and sheet.sheet_state == "visible":
            sheets[sheet.title] = rows
    headed = [t for t, rows in sheets.items() if any(is_header(r) for _, r in rows[:TOP_ROWS])]
    titles = headed or list(sheets)
    if len(titles) > 1:
        raise InputError(
            f"{path} has several worksheets that could be the table: {examples(titles)}. "
            "Save the right one as a file of its own."
        )
    return sheets[titles[0]] if titles else []


def _shown(cell: Any) -> str:
    """A worksheet cell as text: 7 in the format 000 is 007, and a date has no time of day."""
    if cell.value is None:
        return ""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value).removesuffix(" 00:00:00")


def _tidy(rows: Iterable[Row]) -> list[Row]:
    """Drop padding, empty rows and lines of comment."""
    stripped = (
        (number, [cell.replace("\u00a0", " ").strip(PADDING) for cell in cells])
        for number, cells in rows
    )
    return [
        (number, cells)
        for number, cells in stripped
        if any(cells) and not (cells[0].startswith("#") and _extent(cells) == 1)
    ]


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    extent = len(cells)
    while extent and not cells[extent - 1]:
        extent -= 1
    return extent


def _header_position(top: list[list[str]], is_header: Callable[[list[str]], bool]) -> int:
    for position, cells in enumerate(top):
        if is_header(cells):
            return position
    extents = [_extent(cells) for cells in top]
    full = extents.index(max(extents))
    short_header = full > 0 and len(top[full - 1]) == extents[full] - 1 and top[full][0]
    return full - 1 if short_header else full


def _align(header: list[str], rows: list[Row]) -> Table:
    widest = max((_extent(cells) for _, cells in rows), default=0)
    # R's write.table gives the column of row names no field in the header.
    if widest == len(header) + 1 and all(len(cells) >= widest for _, cells in rows):
        header = ["", *header]
    header = header[: _extent(header)]
    width = len(header)
    faults = [
        f"row {number}: {_extent(cells)} values under {width} column names. Name every column, "
        "and put quotation marks round a value that holds the delimiter."
        for number, cells in rows
        if any(cells[width:])
    ]
    padded = [
        (number, cells if len(cells) == width else (cells + [""] * width)[:width])
        for number, cells in rows
    ]
    return Table(header, padded, faults)
