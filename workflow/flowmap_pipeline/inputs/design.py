"""The samples inside one input: each cell's own sample, condition, donor, batch and time."""

import logging
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import same_name, split_id
from flowmap_pipeline.inputs.columns import as_categories, is_sorted
from flowmap_pipeline.inputs.labels import HASHTAG_NAMES, find_named
from flowmap_pipeline.inputs.sheet import DESIGN
from flowmap_pipeline.inputs.tables import examples, key
from flowmap_pipeline.settings.model import Input

SAMPLE_NAMES = ("sample", "sampleid", "samplename", "origident", "library", "libraryid")
# What demultiplexers write in place of a sample. Without hashtags, "negative" may be a control.
MIXED, UNCALLED = {"doublet", "multiplet"}, {"negative", "unassigned", "blank", "undetermined"}
MOST_SAMPLES = 2000
FEWEST_CELLS = 5  # in the average sample: a column with smaller groups describes single cells
MOST_TIMES = 24  # within one library

logger = logging.getLogger(__name__)


def sample_columns(frames: Sequence[pd.DataFrame], asked: str | None) -> Iterator[pd.Series]:
    """The columns that could name samples, the likeliest first."""
    for frame in frames:
        for wanted in [key(asked), *SAMPLE_NAMES] if asked else SAMPLE_NAMES:
            yield from (column for name, column in frame.items() if key(str(name)) == wanted)


def find_design(
    frames: Sequence[pd.DataFrame], ids: np.ndarray, settings: Input, fixed: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """A column of categories for each role that the cells fill, and the columns that they are from.

    The sheet sets the roles that are `fixed`.
    """
    design, used = pd.DataFrame(index=frames[0].index), []
    hashed = find_named(frames, None, HASHTAG_NAMES, "doublets") is not None
    for role in ("sample", *DESIGN):
        asked = getattr(settings, role)
        if asked is False or role in fixed:
            continue
        if role == "sample" and not asked:
            column = _usual_samples(frames, ids)
        else:
            # A batch is never looked for: AnnData's concatenate invents one.
            column = find_named(frames, asked, [] if role == "batch" else [role], role)
        if column is None or not len((values := _values(column, ids, design, hashed)).categories):
            continue
        if asked or _suits(role, values, design):
            design[role] = values
            used.append(str(column.name))
    if (count := len(design.drop_duplicates())) > MOST_SAMPLES and len(design.columns):
        raise InputError(
            f"by their {' and '.join(design)}, the cells make {count:,} samples, and the limit is "
            f"{MOST_SAMPLES:,}. Name another column in input.{design.nunique().idxmax()}, or set "
            "that to false."
        )
    return design, used


def _usual_samples(frames: Sequence[pd.DataFrame], ids: np.ndarray) -> pd.Series | None:
    """The first column that divides the cells, or else the prefix that velocyto gives each id."""
    prefixes = pd.Series([name.rpartition(":")[0] for name in ids], frames[0].index, name="")
    columns = [*sample_columns(frames, None), *[prefixes] * bool((prefixes != "").all())]
    counts = [column.nunique() for column in columns]
    dividing = [x for x, n in zip(columns, counts, strict=True) if 1 < n <= len(x) / FEWEST_CELLS]
    if (
        counts[:1] == [1]
        and key(str(columns[0].name)) in SAMPLE_NAMES[:3]
        and columns[0].notna().all()
    ):
        return columns[0]  # the libraries of one sample are no replicates
    # Without any, a table may still name the one sample that its cells are of.
    return next(iter(dividing), columns[0] if counts[:1] == [1] else None)


def _values(
    column: pd.Series, ids: np.ndarray, design: pd.DataFrame, hashed: bool
) -> pd.Categorical:
    """A role's values in the user's order, with those filled in that a table leaves out."""
    values = as_categories(column.where(column != ""))
    words = values.categories.str.casefold()
    if words.isin(MIXED | UNCALLED if hashed and "sample" not in design else MIXED).any():
        values = values.remove_categories(values.categories[words.isin(MIXED | UNCALLED)])
    elif values.isna().any():
        libraries = design.get("sample")
        if libraries is None:
            libraries = pd.Series([split_id(name)[1:] for name in ids])
        groups = pd.Series(values.codes).where(values.notna()).groupby(pd.factorize(libraries)[0])
        low, high = groups.transform("min"), groups.transform("max")
        sole = low.where((low == high) & libraries.notna().to_numpy(), -1).astype(int)
        values = pd.Categorical.from_codes(
            np.where(values.isna(), sole, values.codes), dtype=values.dtype
        )
    # Alphabetical order is nobody's choice. Samples that were joined in some order keep that.
    chosen = getattr(column.dtype, "ordered", False) or not is_sorted(values.categories)
    known = values.codes[values.codes >= 0]
    runs = np.count_nonzero(np.diff(known)) + 1
    samples = len(design.drop_duplicates()) if len(design.columns) else 0
    if not chosen and runs <= max(len(values.categories), samples):
        values = values.reorder_categories(values.categories[pd.unique(known)])
    return values


def _suits(role: str, values: pd.Categorical, design: pd.DataFrame) -> bool:
    """Whether a column that only has a role's name can play it."""
    if role not in ("donor", "time"):
        return True
    samples = design.get("sample", pd.Series(0, design.index))
    kinds = pd.Series(values, design.index).groupby(samples, observed=True).nunique()
    if role == "time":
        numbers = pd.to_numeric(values.categories, errors="coerce")
        # Within a library, times come from a few hashtags. A pseudotime has fine steps.
        coarse = kinds.max() <= MOST_TIMES and not np.any(np.nan_to_num(numbers) % 0.25)
        few = len(values.categories) <= len(values) / FEWEST_CELLS
        if not (
            values.categories.str.contains(r"\d").all() and few and (kinds.max() == 1 or coarse)
        ):
            logger.info("The column 'time' does not hold times of sampling, and is not used")
            return False
    if len(lacking := kinds.index[kinds == 0]):
        logger.warning("The cells' %s is not used, as %s have none.", role, examples(lacking))
    return not len(lacking)


def cells_of(sample: str, design: pd.DataFrame) -> np.ndarray | None:
    """The cells of the input's own sample of that name, if it has that one among others."""
    names = design["sample"].cat.categories if "sample" in design else []
    spellings = same_name(sample, set(names)) if len(names) > 1 else None
    return design["sample"].isin(spellings).to_numpy() if spellings else None


def sample_order(design: pd.DataFrame) -> np.ndarray:
    """An order of the cells in which each sample's are together: their own, if that is one."""
    if len(starts(design)) == len(design.drop_duplicates()) or not len(design.columns):
        return np.arange(len(design))
    roles = sorted(design, key=lambda role: role != "condition")
    return np.lexsort([design[role].cat.codes for role in reversed(roles)])


def starts(design: pd.DataFrame) -> np.ndarray:
    """The first cell of each run of cells with the same design."""
    changes = np.zeros(len(design) - 1, bool)
    for _, column in design.items():
        changes |= np.diff(column.cat.codes) != 0
    return np.flatnonzero([True, *changes])


def split_rows(design: pd.DataFrame, row: dict[str, str]) -> list[tuple[slice, dict[str, str]]]:
    """Each sample's cells, and the row of the sheet that it would have had as a file of its own."""
    edges = [*starts(design), len(design)]
    own = design.iloc[edges[:-1]].astype(str).reset_index(drop=True)
    if "sample" not in own or (own["sample"].nunique() == 1 and row["sample"]):
        own["sample"] = row["sample"]
    for role in own.columns.drop("sample"):  # a library can hold several donors or conditions
        mixed = own.groupby("sample")[role].transform("nunique") > 1
        own.loc[mixed, "sample"] = (own["sample"] + "_" + own[role]).str.lstrip("_")
    own["sample"] = own["sample"].str.replace("/", "_").replace("", "sample")
    return [
        (slice(start, stop), row | values)
        for start, stop, values in zip(edges, edges[1:], own.to_dict("records"), strict=False)
    ]
