"""Matching cells to a table's rows across the spellings of an id.

An id is a barcode and a tag: `S1_ACGT-1` is `ACGT` between `S1` and `1`. The ids of one tag are a
library. Barcodes recur between libraries, so libraries are paired first, and only then their cells.
A name pairs two libraries. A number does not, since each merge numbers them anew: barcodes decide.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.tables import examples

SEQUENCE = re.compile(
    r"(?:(.*?)[\W_]+)??([ACGTN]{8,}(?:[-_+][ACGTN]{6,})*)x?(?:[\W_]+(.*))?", re.DOTALL
)
# What velocyto leaves at the end of a well's file name, and of a cell's number.
ENDING = re.compile(r"([._]?Aligned[\w.]*|[._]sort(ed)?)?\.bam$|(?<=\d)x$")
NUMBERED = re.compile(r"(.+)[._](\d+)", re.DOTALL)
SEPARATOR = re.compile(r"[_:.#-]")
MOST = 0.5
NEARLY_ALL = 0.9  # a table may leave out any share of the cells if this share of its rows is found
CLEARLY_LESS = 0.2  # in the share of barcodes that two libraries have in common
BEYOND_CHANCE = 5  # barcodes in common
RANDOM_BASES = 12  # shorter barcodes come from a small set, which every library uses in full


class Tag(NamedTuple):
    before: str = ""
    after: str = ""
    sample: str = ""  # from a column beside the ids


Libraries = dict[Tag, dict[str, list[int]]]  # where each barcode of each library is


class AmbiguousMatchError(InputError):
    """Ids that could be joined in more than one way."""


def split_id(name: str, samples: Collection[str] = ()) -> tuple[str, str, str]:
    """The barcode in an id, and what stands before and after it. `samples` are folded names.

    >>> split_id("S1:ACGTACGTx"), split_id("ACGTACGT-1_2")
    (('ACGTACGT', 'S1', ''), ('ACGTACGT', '', '1_2'))
    >>> split_id("S1_well7", {"s1"}), split_id("run:A01.bam")
    (('well7', 'S1', ''), ('A01', 'run', ''))
    """
    if found := SEQUENCE.fullmatch(name):
        before, barcode, after = found.groups("")
        return re.sub("[-_+]", "", barcode), before, after
    before, _, barcode = ENDING.sub("", name).rpartition(":")
    after = ""
    for cut in reversed([] if before else [mark.start() for mark in SEPARATOR.finditer(barcode)]):
        head, tail = barcode[:cut], barcode[cut + 1 :]
        if folded(head) in samples:
            before, barcode = head, tail
            break
        if folded(tail) in samples and not tail.isdigit():
            barcode, after = head, tail
            break
    return barcode.replace("-", "."), before, after  # R turns dashes into points


def folded(name: str) -> str:
    """A sample's name without its case and the separators that R rewrites."""
    return re.sub(r"[\W_]+", "_", name.casefold())


def same_name(name: str, names: Collection[str]) -> set[str]:
    """`name` if it is among `names`, or else its other spellings there."""
    return {name} if name in names else {each for each in names if folded(each) == folded(name)}


def match_ids(
    cells: Sequence[str],
    ids: Sequence[str],
    sample: str,
    *,
    cell_samples: Sequence[str] | None = None,
    row_samples: Sequence[str] | None = None,
) -> np.ndarray:
    """Each cell's position among `ids`, or -1. Raises if the match is poor or ambiguous.

    Where ids alone do not tell the samples apart, each side may give the sample of each id.
    """
    positions = {name: row for row, name in enumerate(ids)}
    rows = np.array([positions.get(cell, -1) for cell in cells])
    if row_samples is None and np.array_equal(np.sort(rows[rows >= 0]), np.arange(len(ids))):
        return rows

    sides = f"The counts have {examples(cells)}; the table has {examples(sorted(ids))}."
    names = {sample, *(cell_samples or ()), *(row_samples or ())}
    names |= {name.rpartition(":")[0] for side in (cells, ids) for name in side}
    known = set(map(folded, names)) - {""}
    split = [[split_id(name, known) for name in side] for side in (cells, ids)]
    ours = _libraries(split[0], cell_samples, split[1])
    theirs = _libraries(split[1], row_samples, split[0])
    try:
        pairs = _pair(ours, theirs, sample)
    except AmbiguousMatchError as error:
        rivals = examples(ids[min(theirs[tag].values())[0]] for tag in error.args)
        raise AmbiguousMatchError(
            f"the match is ambiguous: the same barcodes fit rows of several samples ({rivals}). "
            f"{sides} Start each id with its sample's name, as in '{sample}_', or add a column "
            "'sample'."
        ) from None

    rows = np.full(len(cells), -1)
    for own, other in pairs:
        for barcode in ours[own].keys() & theirs[other].keys():
            places, found = ours[own][barcode], theirs[other][barcode]
            if len(found) > 1 or rows[places[0]] >= 0:
                raise AmbiguousMatchError(
                    f"the match is ambiguous: cell {cells[places[0]]!r} has several different "
                    f"rows. {sides} Keep one row a cell, or add a column 'sample' with "
                    f"'{sample}' in this sample's rows."
                )
            rows[places] = found[0]
    matched = rows[rows >= 0]
    if len(matched) > len(set(matched)):
        twice = np.flatnonzero(rows == np.bincount(matched).argmax())
        raise AmbiguousMatchError(
            f"the match is ambiguous: the id {ids[rows[twice[0]]]!r} fits the cells "
            f"{examples(cells[i] for i in twice)}. {sides} Give both sides the same, unique ids."
        )
    listed = sum(len(theirs[tag]) for tag in {other for _, other in pairs})
    enough = max(NEARLY_ALL * listed, min(BEYOND_CHANCE, len(ids)))
    if len(matched) < min(MOST * len(cells), enough):
        common = len(matched) or len({part[0] for part in split[0]} & {x[0] for x in split[1]})
        raise InputError(
            f"too few cells match: at most {common} of {len(cells)} have a row for this "
            f"sample. {sides} Check that the table is this sample's and has its cells' ids."
        )
    return rows


def _libraries(
    parts: list[tuple[str, str, str]],
    samples: Sequence[str] | None,
    others: list[tuple[str, str, str]],
) -> Libraries:
    libraries: Libraries = defaultdict(lambda: defaultdict(list))
    known = {barcode for barcode, _, _ in others}
    # A well may end in a number of its own, so only the other side shows that a merge added one.
    renumbered = known.isdisjoint(part[0] for part in parts) and known.isdisjoint({"0", "1"})
    for position, (barcode, before, after) in enumerate(parts):
        if renumbered and (found := NUMBERED.fullmatch(barcode)) and found[1] in known:
            barcode, after = found.groups()
        tag = Tag(before, after, samples[position] if samples else "")
        libraries[tag][barcode].append(position)
    return libraries


def _names(tag: Tag) -> set[str]:
    return {tag.before, re.sub(r"^(\d+([\W_]|$))+", "", tag.after), tag.sample} - {""}


def _pair(ours: Libraries, theirs: Libraries, sample: str) -> list[tuple[Tag, Tag]]:
    """Which of the table's libraries hold the cells of each of ours."""
    holders: dict[str, list[Tag]] = defaultdict(list)
    called: dict[str, list[Tag]] = defaultdict(list)
    for tag, library in theirs.items():
        for barcode in library:
            holders[barcode].append(tag)
        for name in _names(tag):
            called[name].append(tag)

    claims: dict[Tag, dict[Tag, tuple[bool, int]]] = defaultdict(dict)
    for own, library in ours.items():
        overlap = Counter(tag for barcode in library for tag in holders.get(barcode, ()))
        # A few barcodes in common with another library are chance.
        fits = [t for t, n in overlap.items() if n >= MOST * min(len(library), len(theirs[t]))]
        names = [sample] * (len(ours) == 1) + sorted(_names(own))
        name = next((name for name in names if same_name(name, called)), "")
        named = sorted({tag for spelling in same_name(name, called) for tag in called[spelling]})
        is_named = bool(named) and (name == sample or not name.isdigit())
        if not _are_random(library):  # every plate has the same wells, so they cannot overrule
            fits = [tag for tag in fits if tag in named or not (own.before and tag.before)]
        if is_named:
            chosen = [tag for tag in named if tag in fits]
            if not chosen and len(ours) > 1 and _are_random(library):  # misnamed, and not absent
                chosen = [tag for tag in fits if overlap[tag] >= BEYOND_CHANCE]
        else:  # a table without tags may have a few rows for each of our libraries
            chosen = fits or [tag for tag in overlap if len(theirs) == 1 and not _names(tag)]
        if len(chosen) > 1:
            # Each Cell Ranger run ends its ids in -1, so alone that tag says nothing.
            alike = [own] if len(ours) > 1 or own[:2] not in {("", ""), ("", "1")} else []
            chosen = _among(chosen, [alike, named], library, theirs, overlap)
        for tag in chosen:
            claims[tag][own] = (is_named and tag in named, overlap[tag])
    return [(own, tag) for tag in claims for own in _owners(claims[tag], theirs[tag], ours)]


def _are_random(barcodes: Iterable[str]) -> bool:
    return bool(re.fullmatch(f"[ACGTN]{{{RANDOM_BASES},}}", next(iter(barcodes))))


def _among(
    tags: list[Tag],
    alike: Iterable[list[Tag]],
    library: Collection[str],
    theirs: Libraries,
    overlap: Counter[Tag],
) -> list[Tag]:
    """Of several libraries that fit ours: its parts, or else the one that fits clearly best."""
    parts = [tag for tag in tags if overlap[tag] >= BEYOND_CHANCE]
    found = [barcode for tag in parts for barcode in theirs[tag] if barcode in library]
    # A hashed library that was split into samples, each with a tag of its own.
    if found and len(found) == len(set(found)) and _are_random(found):
        return parts
    best = sorted(tag for tag in tags if overlap[tag] > MOST * max(overlap[t] for t in tags))
    shares = {tag: overlap[tag] / min(len(library), len(theirs[tag])) for tag in best}
    best = [tag for tag in best if shares[tag] > max(shares.values()) - CLEARLY_LESS]
    if len(best) == 1:
        return best
    for preferred in alike:
        if len(tied := [tag for tag in best if tag in preferred]) == 1:
            return tied
    raise AmbiguousMatchError(*best)


def _owners(
    claims: dict[Tag, tuple[bool, int]], rows: Collection[str], ours: Libraries
) -> list[Tag]:
    """Of our libraries that claim the same rows, those that are not outdone on most of them."""
    owners: list[Tag] = []
    taken: set[str] = set()
    ranked = sorted(claims, key=claims.__getitem__, reverse=True)
    for own in ranked:
        wanted = {barcode for barcode in ours[own] if barcode in rows}
        (named, overlap), (best_named, best) = claims[own], claims[ranked[0]]
        outdone = overlap <= MOST * best and len(wanted & taken) > MOST * len(wanted)
        if named == best_named and not outdone:
            owners.append(own)
            taken |= wanted
    return owners
