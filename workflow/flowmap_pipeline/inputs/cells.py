"""Which of an input's cells are kept, and the names and columns that they get."""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs import coordinates
from flowmap_pipeline.inputs.columns import as_categories, make_way, plain_columns
from flowmap_pipeline.inputs.design import cells_of, sample_order
from flowmap_pipeline.inputs.gene_names import unique_index
from flowmap_pipeline.inputs.labels import LABEL_NAMES
from flowmap_pipeline.inputs.metadata import Metadata, combined
from flowmap_pipeline.inputs.tables import key
from flowmap_pipeline.settings.model import Input

logger = logging.getLogger(__name__)


def select_cells(
    name: str,
    design: pd.DataFrame,
    tables: Sequence[Metadata],
    chosen: Mapping[str, coordinates.Coordinates],
    settings: Input,
    rows: int,
) -> tuple[np.ndarray, dict[str, int]]:
    """The cells to keep, sample by sample, and how many were lost for each reason."""
    everyone = np.ones(len(design), bool)
    own = cells_of(name, design) if rows else None
    if own is None and settings.sample is not False:
        own = next((table.listed for table in tables if table.shared), None)
    if own is None and rows > 1:  # each row may have a table of its own cells
        own = next((table.listed for table in tables if not table.listed.all()), None)
    if own is None and rows > 1:
        raise InputError(
            f"the same counts are in {rows} rows of the sheet, and no column says which cells are "
            "this sample's. List them once, or add a column 'sample' that has the rows' names."
        )
    listed = everyone
    if settings.only_listed and tables:
        listed = np.all([table.listed for table in tables], 0)
        listed = listed if listed.any() else np.any([table.listed for table in tables], 0)
    tests = {
        "elsewhere": everyone if own is None else own,
        "unlisted": listed,
        "unmatched": coordinates.located(chosen, len(design)),
        "unassigned": design.notna().all(axis=1).to_numpy(),
    }
    kept, lost = everyone, {}
    for reason, passed in tests.items():
        kept, lost[reason] = kept & passed, int(np.sum(kept & ~passed))
    for reason, lack in {"unmatched": "coordinates", "unassigned": " or ".join(design)}.items():
        if lost[reason]:
            where = f" of {name}" if name else ""
            logger.warning("%d cells%s have no %s, and are left out.", lost[reason], where, lack)
    if not kept.any():
        raise InputError(
            f"no cell has all of its {', '.join([*chosen, *design])}. Fill them in, or change "
            "the settings under input that ask for them."
        )
    placed = np.flatnonzero(kept)
    return placed[sample_order(design.iloc[placed])], lost


def match_rate(
    name: str, tables: Sequence[Metadata], placed: np.ndarray, lost: Mapping[str, int]
) -> float:
    """The share of this sample's cells that have a row."""
    if not tables:
        return float("nan")
    listed = np.any([table.listed for table in tables], 0)
    if (unlisted := np.sum(~listed[placed])) > len(placed) / 10:
        logger.warning(
            "%d of the %d cells of %s have no row in its metadata. They are analysed without "
            "labels: set input.only_listed to true to leave them out.",
            *(unlisted, len(placed), name),
        )
    return float(np.mean(listed[placed] if lost["elsewhere"] else listed))


def cell_names(
    tables: Sequence[Metadata], barcodes: np.ndarray, placed: np.ndarray, design: pd.DataFrame
) -> pd.Index:
    """The user's names for the cells: those in their table, or else those in the counts."""
    sides = [*(table.names for table in tables), pd.Series(barcodes)]
    names = combined([side.to_frame("id") for side in sides])["id"].to_numpy(object)
    if pd.Index(names[placed]).is_unique:
        return pd.Index(names[placed], dtype=object)
    if "sample" in design and design["sample"].nunique() > 1:
        return unique_index(design["sample"].to_numpy(object) + ":" + names[placed])
    return unique_index(names)[placed]  # as obs_names_make_unique numbers them


def sole_source(tables: Sequence[Metadata], column: str) -> str:
    """The table that gives all of a column, or "" if several each give a part."""
    filled = np.array([table.text[column].notna() for table in tables])
    return str(tables[0].path) if np.array_equal(filled[0], filled.any(0)) else ""


def user_columns(
    frames: Sequence[pd.DataFrame], tables: Sequence[Metadata], design: Collection[str]
) -> pd.DataFrame:
    """The user's own columns. Those that name things stay as they were typed."""
    theirs = dict(frames[-1].items())
    if tables:
        for name, column in combined([t.values for t in tables]).loc[frames[0].index].items():
            is_name = key(name) in LABEL_NAMES or name in design
            theirs[name] = as_categories(frames[0][name]) if is_name else column
    return plain_columns(pd.DataFrame(theirs, index=frames[-1].index))


def ours_first(columns: Mapping[str, pd.Series | None], theirs: pd.DataFrame) -> pd.DataFrame:
    """Ours, then theirs. One of theirs gives up its name, unless it is the same column."""
    ours = {name: column for name, column in columns.items() if column is not None}
    if "clusters" in ours and ours["clusters"].name in theirs:
        theirs[ours["clusters"].name] = ours["clusters"].cat.remove_unused_categories()
    same = [n for n, x in ours.items() if n in theirs and (x.name == n or x.equals(theirs[n]))]
    return pd.DataFrame(ours).join(make_way(theirs.drop(columns=same), columns))
