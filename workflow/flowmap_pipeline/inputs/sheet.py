"""The sample sheet. Snakemake reads it at start-up, so this needs no numerical library."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from unicodedata import normalize

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import CONTAINERS, READS, container, find_layouts, recognise
from flowmap_pipeline.inputs.tables import Table, examples, key, read_table, reading

REQUIRED = ("sample", "path")
PATHS = ("path", "metadata")
DESIGN = ("condition", "batch", "donor", "time")
COLUMNS = (*REQUIRED, "cohort", *DESIGN, "metadata", "suspension")
RESERVED = re.compile(r"barcode|clusters|doublet|_index|flowmap_.*", re.IGNORECASE)
SUSPENSIONS = {"cell": "cell", "cells": "cell", "nucleus": "nucleus", "nuclei": "nucleus"}
# Braces are Snakemake's wildcards, and a leading dash would be read as an option.
NOT_IN_FOLDER_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|{}]|^[-.#]|\.$')
CONFOUNDED = (
    "each condition lies wholly in one batch, so correcting for batch would erase differences "
    "between conditions."
)
COUNTS_SUFFIX = re.compile(r"\.(h5ad|loom|zarr|mtx|bam)(\.gz)?$", re.IGNORECASE)
MULTI = "per_sample_outs"
LONGEST_NAME = 200  # bytes; file systems allow 255, and logs add a suffix


@dataclass(frozen=True)
class Sample:
    """One row of the sheet, with absolute paths.

    `rows` is how many rows of its cohort name the same counts, or 0 if there is no sheet.
    """

    name: str
    path: Path
    cohort: str = "all"
    condition: str | None = None
    batch: str | None = None
    donor: str | None = None
    time: str | None = None
    metadata: tuple[Path, ...] = ()
    suspension: str | None = None
    extra: dict[str, str] = field(default_factory=dict)
    rows: int = 1

    @property
    def design(self) -> dict[str, str]:
        return {name: value for name in DESIGN if (value := getattr(self, name))}


def read_sheet(path: Path, *, base: Path | None = None, must_exist: bool = True) -> list[Sample]:
    """Read and check a sample sheet, raising one `InputError` that lists every fault.

    Counts in place of a sheet are a sheet of one row.

    Parameters
    ----------
    base
        The folder that relative paths start from, if not the sheet's.
    must_exist
        Whether to check the files that the sheet names.
    """
    if path.is_dir() or COUNTS_SUFFIX.search(path.name):
        path = path.resolve() if path.name in ("", "..") else _absolute(str(path), Path.cwd())
        name = COUNTS_SUFFIX.sub("", path.name)
        name = NOT_IN_FOLDER_NAME.sub("_", name).encode()[:LONGEST_NAME].decode(errors="ignore")
        return _parts(Sample(name or "sample", path, rows=0))
    table = read_table(path, lambda cells: set(REQUIRED) <= {key(cell) for cell in cells})
    header = [key(name) if key(name) in COLUMNS else name for name in table.header]
    base = (base or path.parent).resolve()
    faults = [*_header_faults(header, table), *table.faults]

    samples: dict[int, Sample] = {}
    first_use: dict[tuple[str, Path], int] = {}
    uses: list[tuple[Sample, tuple[str, Path]]] = []
    for number, cells in table.rows:
        # An accent has two encodings, which mean the same except to the file system.
        row = {
            name: cell if name in PATHS else normalize("NFC", cell)
            for name, cell in zip(header, cells, strict=True)
        }
        sample = samples[number] = _sample(row, base)
        found = list(_value_faults(row))
        try:
            for part in _parts(sample) if must_exist and row.get("path") else [sample]:
                layout = recognise(part.path) if must_exist and row.get("path") else None
                counts = (part.cohort, (layout.location if layout else part.path).resolve())
                uses.append((part, counts))
                first = first_use.setdefault(counts, number)
                # Only a column of the cells' own can share a library out among several rows.
                has_columns = part.metadata or (
                    layout and (layout.format in CONTAINERS.values() or "prefixes" in layout.files)
                )
                if first != number and row.get("path") and not has_columns:
                    found.append(("path", f"the same counts as row {first}. List them once."))
        except InputError as error:
            found.append(("path", str(error)))
        for file in sample.metadata if must_exist else ():
            if not (file.is_file() or (file.is_dir() and container(file))):
                found.append(("metadata", f"there is no file {file}. Correct the path."))
        where = f"row {number} ({sample.name})" if sample.name else f"row {number}"
        faults += [f"{where}, column '{column}': {text}" for column, text in found]

    faults += _spelling_faults(samples)
    names = Counter(part.name for part, _ in uses)
    faults += [
        f"several rows hold a sample called {name!r}. Give each of their samples a row of its own."
        for name in sorted({part.name for part, _ in uses if not part.rows})
        if names[name] > 1
    ]
    cohorts: dict[str, dict[int, Sample]] = defaultdict(dict)
    for number, sample in samples.items():
        cohorts[sample.cohort][number] = sample
    for cohort, members in cohorts.items():
        faults += _design_faults(cohort, members)
    if faults:
        count = "1 fault" if len(faults) == 1 else f"{len(faults)} faults"
        raise InputError("\n  - ".join([f"The sample sheet {path} has {count}:", *faults]))
    rows = Counter(counts for _, counts in uses)
    return [replace(part, rows=part.rows and rows[counts]) for part, counts in uses]


def _parts(sample: Sample) -> list[Sample]:
    """A run of cellranger multi stands for all its samples, or for the one that the row names."""
    layouts = find_layouts(sample.path)
    folders = [x.location.parts for x in layouts if x.format == READS]
    names = [parts[parts.index(MULTI) + 1] for parts in folders if MULTI in parts]
    if len(layouts) == 1 or len(set(names)) < len(layouts):
        recognise(sample.path)
        return [sample]
    paths = {name: layout.location for name, layout in zip(names, layouts, strict=True)}
    if sample.rows and sample.name in paths:
        return [replace(sample, path=paths[sample.name])]
    return [replace(sample, name=name, path=path, rows=0) for name, path in paths.items()]


def _sample(row: dict[str, str], base: Path) -> Sample:
    return Sample(
        name=row.get("sample", ""),
        path=_absolute(row.get("path", ""), base),
        cohort=row.get("cohort") or "all",
        condition=row.get("condition") or None,
        batch=row.get("batch") or None,
        donor=row.get("donor") or None,
        time=row.get("time") or None,
        metadata=_tables(row.get("metadata", ""), base),
        suspension=SUSPENSIONS.get(row.get("suspension", "").lower()),
        extra={name: value for name, value in row.items() if name and name not in COLUMNS},
    )


def _tables(text: str, base: Path) -> tuple[Path, ...]:
    """One path, or several with commas or semicolons between them."""
    names = [text] if os.path.exists(_absolute(text, base)) else re.split("[,;]", text)  # noqa: PTH110
    return tuple(_absolute(name.strip(), base) for name in names if name.strip())


def _absolute(text: str, base: Path) -> Path:
    path = Path.home() / text[2:] if text.startswith("~/") else base / text
    # A link keeps its own name, because the name tells the format and its target's may not.
    return path.parent.resolve() / path.name


def _header_faults(header: list[str], table: Table) -> Iterator[str]:
    for name in REQUIRED:
        if name not in header:
            yield f"column '{name}' is missing. Add it; the header has {examples(header, 10)}."
    if not table.rows:
        yield "there are no samples. Add a row for each under the header."
    for position, name in enumerate(header):
        if not name:
            # R and pandas write row numbers in an unnamed first column.
            values = [cells[position] for _, cells in table.rows if cells[position]]
            if values and (position or not all(value.isdigit() for value in values)):
                yield f"column {position + 1} has values ({examples(values)}) but no name. Name it."
        elif name in header[:position]:
            yield f"column '{name}' appears twice. Keep one."
        elif RESERVED.fullmatch(name):
            yield f"column '{name}' would replace the cells' own column of that name. Rename it."
        elif "/" in name:
            yield f"column '{name}': an h5ad file cannot hold a name with '/'. Rename it."
        elif name not in COLUMNS and (meant := _near_miss(name, header)):
            yield f"column '{name}' looks like '{meant}'. Correct it, or use a distinct name."


def _near_miss(name: str, header: list[str]) -> str | None:
    first, *rest = re.split(r"[\W_]+", name.casefold())
    if rest and first in COLUMNS and first in header:  # donor_id beside donor is deliberate
        return None
    stem = re.sub(r"(id|name|type|file)$", "", key(name))
    return next(iter(get_close_matches(stem, COLUMNS, n=1, cutoff=0.8)), None)


def _value_faults(row: dict[str, str]) -> Iterator[tuple[str, str]]:
    for column in REQUIRED:
        if row.get(column) == "":
            yield column, "is empty. Fill it in, or remove the row."
    for column in ("sample", "cohort"):
        name = row.get(column, "")
        if bad := NOT_IN_FOLDER_NAME.search(name):
            yield column, f"{name!r} cannot be a folder name. Remove the {bad.group()!r}."
        elif len(name.encode()) > LONGEST_NAME:
            yield column, f"too long for a folder name. Use at most {LONGEST_NAME} bytes."
    if row.get("suspension") and row["suspension"].lower() not in SUSPENSIONS:
        yield "suspension", f"{row['suspension']!r} is not known. Write cell or nucleus."


def _spelling_faults(samples: dict[int, Sample]) -> Iterator[str]:
    """Repeated sample names, and groups that a slip of typing would split in two."""
    seen: dict[tuple[str, str, str], tuple[int, str]] = {}
    for number, sample in samples.items():
        values = {"sample": sample.name, "cohort": sample.cohort}
        for column, value in (values | {name: getattr(sample, name) for name in DESIGN}).items():
            if not value:
                continue
            scope = sample.cohort if column in DESIGN else ""
            first, spelt = seen.setdefault((column, scope, reading(value)), (number, value))
            where = f"row {number}, column '{column}': {value!r}"
            if column == "sample" and first != number:
                yield f"{where} repeats {spelt!r} of row {first}. Give each row its own name."
            elif value != spelt:
                yield f"{where} is nearly {spelt!r} of row {first}. Spell them alike, or apart."


def _design_faults(cohort: str, members: dict[int, Sample]) -> Iterator[str]:
    for column in DESIGN:
        blank = [number for number, sample in members.items() if not getattr(sample, column)]
        if len(blank) < len(members):
            for number in blank:
                yield (
                    f"row {number}, column '{column}': is empty, but other samples of cohort "
                    f"'{cohort}' have one. Fill it in for all of them or for none."
                )
    if is_confounded({(sample.condition, sample.batch) for sample in members.values()}):
        yield f"column 'batch': in cohort '{cohort}' {CONFOUNDED} Leave batch empty."


def is_confounded(pairs: Collection[tuple[str | None, str | None]]) -> bool:
    """Whether the distinct pairs of condition and batch put each condition in one batch."""
    conditions, batches = (set(values) for values in zip(*pairs, strict=True))
    return None not in conditions | batches and len(batches) > 1 and len(pairs) == len(conditions)
