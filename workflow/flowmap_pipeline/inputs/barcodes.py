"""Matching cells to a table's rows across the spellings of a barcode.

An id is a barcode and a tag: `S1_ACGT-1` is `ACGT` tagged `("S1", "1")`. Barcodes recur between
samples, so all of a sample's cells are matched to the rows of one tag, never each to any row.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.tables import examples

Tag = tuple[str, str]

SEQUENCE = re.compile(
    r"(?:(.*?)[\W_]+)??([ACGTN]{8,}(?:[-_+][ACGTN]{6,})*)x?(?:[\W_]+(.*))?", re.DOTALL
)
MOST = 0.5
# A table may leave out many cells if nearly every row that it does have is found.
SUBSET_CELLS, SUBSET_ROWS = 0.2, 0.9

logger = logging.getLogger(__name__)


def split_id(name: str, sample: str) -> tuple[str, Tag]:
    """The barcode in an id, and what stands before and after it.

    >>> split_id("S1:ACGTACGTx", "S1"), split_id("ACGTACGT-1_2", "S1"), split_id("S1_well7", "S1")
    (('ACGTACGT', ('S1', '')), ('ACGTACGT', ('', '1_2')), ('well7', ('S1', '')))
    """
    if found := SEQUENCE.fullmatch(name):
        before, barcode, after = found.groups("")
        return re.sub("[-_+]", "", barcode), (before, after)
    size = len(sample)
    if name.startswith(sample) and name[size : size + 1] in set("_:.-#"):
        return name[size + 1 :], (sample, "")
    if name.endswith(sample) and name[-size - 1 : -size] in set("_:.-#") and not sample.isdigit():
        return name[: -size - 1], ("", sample)
    before, _, barcode = name.rpartition(":")
    return barcode, (before, "")


def same_name(a: str, b: str) -> bool:
    """Whether two sample names agree but for case and the separators that R rewrites."""
    return re.split(r"[\W_]+", a.casefold()) == re.split(r"[\W_]+", b.casefold())


def match_ids(cells: Sequence[str], ids: Sequence[str], sample: str) -> np.ndarray:
    """Each cell's position among `ids`, or -1. Raises if the match is poor or ambiguous."""
    sides = f"The counts have {examples(cells)}; the table has {examples(sorted(ids))}."
    ours, theirs = _by_tag(cells, sample), _by_tag(ids, sample)
    tags_of: dict[str, list[Tag]] = defaultdict(list)
    for tag, group in theirs.items():
        for barcode in group:
            tags_of[barcode].append(tag)

    rows = np.full(len(cells), -1)
    used: set[Tag] = set()
    for own, group in ours.items():
        overlap = Counter(tag for barcode in group for tag in tags_of.get(barcode, ()))
        named = _named(own, theirs, sample if len(ours) == 1 else None)
        best = _likeliest(named or list(overlap), overlap)
        if len(best) > 1:
            barcode = min(set(theirs[best[0]]) & set(group))
            rivals = [ids[min(theirs[tag].values())[0]] for tag in best]
            raise InputError(
                f"the match is ambiguous: barcodes such as {barcode} fit rows of several samples "
                f"({examples(rivals)}). {sides} Start this sample's ids with '{sample}_', or add "
                "a column 'sample'."
            )
        # A few barcodes in common with another sample are chance.
        if not best or overlap[best[0]] < MOST * min(len(group), len(theirs[best[0]])):
            continue
        used.add(best[0])
        if len(ours) == 1 and not named and len(theirs) > 1:
            taken = ids[min(theirs[best[0]].values())[0]]
            logger.info("%s: by their barcodes, its rows are those spelt like %r", sample, taken)
        for barcode, positions in group.items():
            found = theirs[best[0]].get(barcode, [])
            if len(found) > 1:
                raise InputError(
                    f"the match is ambiguous: cell {cells[positions[0]]!r} has {len(found)} "
                    f"different rows. {sides} Keep one row a cell, or add a column 'sample' with "
                    f"'{sample}' in this sample's rows."
                )
            rows[positions] = found[0] if found else -1

    matched = rows[rows >= 0]
    if len(matched) > len(set(matched)):
        twice = np.flatnonzero(rows == np.bincount(matched).argmax())
        raise InputError(
            f"the match is ambiguous: the id {ids[rows[twice[0]]]!r} fits the cells "
            f"{examples(cells[i] for i in twice)}. {sides} Give both sides the same, unique ids."
        )
    listed = sum(len(theirs[tag]) for tag in used)
    subset = len(matched) >= max(SUBSET_CELLS * len(cells), SUBSET_ROWS * listed)
    if len(matched) < MOST * len(cells) and not subset:
        found_here = len(matched) or sum(b in tags_of for group in ours.values() for b in group)
        raise InputError(
            f"too few cells match: at most {found_here} of {len(cells)} have a row for this "
            f"sample. {sides} Check that the table is this sample's and has its cells' ids."
        )
    return rows


def _by_tag(ids: Sequence[str], sample: str) -> dict[Tag, dict[str, list[int]]]:
    groups: dict[Tag, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, name in enumerate(ids):
        barcode, tag = split_id(name, sample)
        groups[tag][barcode].append(position)
    return groups


def _named(own: Tag, theirs: dict[Tag, dict[str, list[int]]], sample: str | None) -> list[Tag]:
    """The table's tags that name these cells' sample. `sample` is None for a merged input."""
    # Each Cell Ranger run ends its ids in -1, so alone that tag says nothing of the sample.
    if own in theirs and (sample is None or own not in {("", ""), ("", "1")}):
        return [own]
    for name in filter(None, (sample, own[0])):
        named = [
            (before, after)
            for before, after in theirs
            # Numbers after a barcode count the samples in some order; they are not names.
            if same_name(before, name) or same_name(re.sub(r"^(\d+([\W_]|$))+", "", after), name)
        ]
        if named:
            return named
    return []


def _likeliest(tags: list[Tag], overlap: Counter[Tag]) -> list[Tag]:
    """The tag that shares most barcodes, with any that comes near it."""
    most = max((overlap[tag] for tag in tags), default=0)
    return sorted(tag for tag in tags if overlap[tag] > MOST * most)
