"""Finding the user's cell labels, their colours and the doublet calls."""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.columns import as_categories, find_column
from flowmap_pipeline.inputs.tables import examples, key, reading

# In order of preference: names that a person gave come before numbers that a program gave.
LABEL_NAMES = (
    *("clusters", "celltype", "celltypes", "annotation", "annotations", "label", "labels"),
    *("clustername", "cluster", "ident", "idents", "seuratclusters", "leiden", "louvain"),
    "graphbased",
)
DOUBLET_NAMES = (
    *("doublet", "doublets", "isdoublet", "predicteddoublet", "predicteddoublets"),
    *("scdblfinderclass", "doubletclass"),
)
HASHTAG_NAMES = (
    "htoclassificationglobal",
    "hashtagclassificationglobal",
    "adtclassificationglobal",
)
IS_DOUBLET = {
    **dict.fromkeys(("true", "t", "1", "yes", "doublet", "multiplet"), True),
    **dict.fromkeys(("false", "f", "0", "no", "singlet", "negative", "unassigned"), False),
}
HEX = re.compile(r"#([0-9a-f]{6})(?:[0-9a-f]{2})?|#([0-9a-f]{3})")

logger = logging.getLogger(__name__)


def find_labels(frames: Sequence[pd.DataFrame], asked: str | None) -> pd.Series | None:
    """The labels as categories, under the name of their column in the first frame that has one."""
    if asked is None:
        # velocyto copies Cell Ranger's clusters, which are numbered anew in every sample.
        frames = [f.drop(columns="Clusters", errors="ignore") if "_X" in f else f for f in frames]
    column = find_named(frames, asked, LABEL_NAMES, "labels")
    if column is None:
        return None
    column = column.where(column != "")
    if column.dtype == object and all(re.fullmatch(r"-?\d+\.0", str(v)) for v in column.dropna()):
        column = column.astype(float)
    labels = as_categories(column, unused=True)  # the order of labels that only other files have
    readings = pd.Index([reading(name) for name in labels.categories])
    if alike := list(labels.categories[readings.duplicated(keep=False)]):
        logger.warning("Labels that are spelt nearly alike stay apart: %s.", examples(alike, 10))
    return pd.Series(labels, index=column.index, name=column.name)


def find_doublets(frames: Sequence[pd.DataFrame], asked: str | None) -> pd.Series | None:
    """Whether each cell was called a doublet. A cell without a call is not one."""
    # DoubletFinder adds a column for each run, named after its parameters.
    runs = sorted({n for frame in frames for n in frame if n.startswith("DF.classifications")})
    column = find_named(frames, asked, [*DOUBLET_NAMES, *runs], "doublets")
    if column is not None and not asked and column.name in runs and len(runs) > 1:
        raise InputError(f"{examples(runs)} all call doublets. Name one in input.doublets.")
    # Hashtags find other doublets than expression does, so both count.
    hashed = None if asked else find_named(frames, None, HASHTAG_NAMES, "doublets")
    calls = [_doublets(each) for each in (column, hashed) if each is not None]
    return calls[0] | calls[1] if len(calls) > 1 else next(iter(calls), None)


def _doublets(column: pd.Series) -> pd.Series:
    calls = as_categories(column)
    words = [name.lower().removesuffix(".0") for name in calls.categories]
    if unknown := [word for word in words if word and word not in IS_DOUBLET]:
        raise InputError(
            f"the doublet column '{column.name}' holds {examples(unknown)}. Use True and False, "
            "1 and 0, or doublet and singlet, or name another column in input.doublets."
        )
    flags = np.array([*(IS_DOUBLET.get(word, False) for word in words), False])
    return pd.Series(flags[calls.codes], index=column.index, name=column.name)


def find_colours(
    labels: pd.Series, frames: Sequence[pd.DataFrame], palette: Mapping[str, str]
) -> dict[str, np.ndarray] | None:
    """A hex colour for each label, from a column of colours or else from Scanpy's `palette`."""
    names = [f"{stem}{word}" for stem in (labels.name, "") for word in ("colour", "color")]
    column = find_named(frames, None, [key(name + s) for name in names for s in ("", "s")], "")
    if column is not None:
        pairs = pd.DataFrame({"label": labels, "colour": column}).dropna().drop_duplicates()
        if pairs["label"].is_unique:
            palette = dict(zip(pairs["label"], pairs["colour"], strict=True))
    order = list(labels.cat.remove_unused_categories().cat.categories)
    found = {name: HEX.fullmatch(str(palette.get(name)).lower()) for name in order}
    colours = {n: "#" + (m[1] or re.sub("(.)", r"\1\1", m[2])) for n, m in found.items() if m}
    if not colours or len(colours) < len(order):
        if palette:
            logger.warning("The colours are not used: each label needs one, such as #1f77b4.")
        return None
    return {
        "labels": np.array(order, dtype=object),
        "colours": np.array(list(colours.values()), dtype=object),
    }


def find_named(
    frames: Sequence[pd.DataFrame], asked: str | None, usual: Sequence[str], setting: str
) -> pd.Series | None:
    """The column that input.`setting` asks for, or else one with a usual name."""
    for frame in frames:
        for wanted in [asked] if asked else usual:
            if name := find_column(frame, wanted):
                return frame[name]
    if asked:
        raise InputError(
            f"input.{setting} names the column '{asked}', which is not among "
            f"{examples((name for frame in frames for name in frame), 20)}. Correct the name, or "
            "give a metadata table that has it."
        )
    return None
