"""The samples inside one input: each cell's own sample, condition, donor and batch."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.columns import as_categories
from flowmap_pipeline.inputs.labels import find_named
from flowmap_pipeline.settings.model import Input

SAMPLE_NAMES = ("sample", "sampleid", "samplename", "origident", "library", "libraryid")
# A batch is never looked for: AnnData's concatenate invents one, and correcting it erases biology.
USUAL = {"sample": SAMPLE_NAMES, "condition": ("condition",), "donor": ("donor",), "batch": ()}
MOST_SAMPLES = 2000


def find_design(
    frames: Sequence[pd.DataFrame], settings: Input, fixed: Collection[str]
) -> pd.DataFrame:
    """A column of categories for each role that the cells fill. The sheet sets those `fixed`."""
    design = pd.DataFrame(index=frames[0].index)
    for role, usual in USUAL.items():
        asked = getattr(settings, role)
        column = None if asked is False or role in fixed else find_named(frames, asked, usual, role)
        if column is not None and len(
            (values := as_categories(column.where(column != ""))).categories
        ):
            # A table that leaves some cells out does not make them another sample.
            design[role] = (
                values.fillna(values.categories[0]) if len(values.categories) == 1 else values
            )
    if (count := len(design.drop_duplicates())) > MOST_SAMPLES and len(design.columns):
        raise InputError(
            f"by their {' and '.join(design)}, the cells make {count:,} samples, and the limit is "
            f"{MOST_SAMPLES:,}. Name another column in input.{design.nunique().idxmax()}, or set "
            "that to false."
        )
    return design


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
