"""A cohort's imported samples, read in blocks of cells and lined up on the same genes."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths.arrays import blocks
from flowmap_core.result import Key, Place
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.design import split_rows
from flowmap_pipeline.inputs.gene_names import LEAST_OVERLAP, MITOCHONDRIAL, locate_genes
from flowmap_pipeline.inputs.sheet import CONFOUNDED, DESIGN, is_confounded
from flowmap_pipeline.inputs.source import MOST_CELLS
from flowmap_pipeline.inputs.tables import reading
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.words import listed

LAYERS = (Key.SPLICED, Key.UNSPLICED)
BLOCK_CELLS = 4096

logger = logging.getLogger(__name__)


class Import(Steps):
    """One imported file, which may hold many samples."""

    @cached_property
    def record(self) -> dict[str, Any]:
        return self[Key.IMPORT]


class SampleCounts:
    """One sample: some or all `cells` of an import, with its row of the sheet."""

    def __init__(self, store: Import, cells: slice, row: Mapping[str, str]) -> None:
        self.store, self.cells, self.row, self.name = store, cells, row, row["sample"]
        self.obs, self.var = store.obs.iloc[cells], store.var
        self.is_whole = len(self.obs) == len(store.obs)
        self.record: dict[str, Any] = store.record
        self.columns = np.arange(len(self.var))  # where the cohort's genes are in this sample
        self.mito = np.zeros(len(self.var), bool)

    def blocks(self) -> list[slice]:
        return blocks(len(self.obs), BLOCK_CELLS)

    def read(self, key: Place, rows: slice = slice(None)) -> Any:
        wanted = range(self.cells.start, self.cells.stop)[rows]
        return self.store.matrix(key)[wanted.start : wanted.stop]


def read_samples(imports: Steps, rows: Sequence[dict[str, str]]) -> list[SampleCounts]:
    """The samples in each import, which has one of `rows` in the sheet."""
    found = []
    for part, row in zip(imports.parts, rows, strict=True):
        store = Import(part, stage=imports.stage)
        found += [(store, *each, row["sample"]) for each in split_rows(store[Key.DESIGN], row)]
    stores, spans, own, inputs = zip(*found, strict=True)
    samples = list(map(SampleCounts, stores, spans, told_apart(own, inputs)))
    name, count = Counter(sample.name for sample in samples).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} samples are called {name}. Give each a name of its own, or set input.sample "
            "to false, which makes each input one sample."
        )
    if len(rows) == 1 and (others := samples[0].record["elsewhere"]):
        logger.warning(
            "The row %s has the name of one sample in its counts, so %d other cells are left out. "
            "To analyse them too, give the row another name.",
            *(rows[0]["sample"], others),
        )
    for role in ("sample", *DESIGN):
        if 0 < len(lacking := [s.name for s in samples if role not in s.row]) < len(samples):
            raise InputError(
                f"Some samples' cells have a {role}, but those of {', '.join(lacking)} have none. "
                f"Give every sample's in the sheet, or set input.{role} to false."
            )
        spellings: dict[str, str] = {}
        for value in (sample.row[role] for sample in samples if role in sample.row):
            if (first := spellings.setdefault(reading(value), value)) != value:
                raise InputError(
                    f"The {role} {value!r} is nearly {first!r}. Spell them alike, or apart."
                )
    if is_confounded({(s.row.get("condition"), s.row.get("batch")) for s in samples}):
        raise InputError(f"In this cohort {CONFOUNDED} Give no batch, in the sheet or input.batch.")
    return samples


def told_apart(rows: Sequence[dict[str, str]], inputs: Sequence[str]) -> Sequence[dict[str, str]]:
    """Where a pool of samples was run in several lanes, each lane's part is named after both."""
    counts = Counter(row["sample"] for row in rows)
    if not (repeated := [name for name, count in counts.items() if count > 1]):
        return rows
    logger.warning(
        "Several inputs hold samples called %s. The parts of each are one replicate. If they are "
        "different samples, give them names of their own.",
        listed(repeated),
    )
    has_donors, changed = any("donor" in row for row in rows), []
    for row, source in zip(rows, inputs, strict=True):
        name = row["sample"]
        # One donor's samples in one condition are one replicate. This one pairs no conditions.
        donor = {} if has_donors else {"donor": f"{name} {row.get('condition', '')}".strip()}
        changed.append(row | donor | {"sample": f"{source}_{name}" if counts[name] > 1 else name})
    return changed


def require_size(samples: Sequence[SampleCounts]) -> None:
    if (cells := sum(len(sample.obs) for sample in samples)) > MOST_CELLS:
        largest = max(samples, key=lambda sample: len(sample.obs))
        raise InputError(
            f"The cohort has {cells:,} cells ({len(largest.obs):,} in sample {largest.name}), and "
            f"the limit is {MOST_CELLS:,}. Split it with the sheet's `cohort` column, or subsample."
        )


def share_genes(samples: Sequence[SampleCounts]) -> pd.DataFrame:
    """Point every sample at the genes that all of them have, and return those genes."""
    first = max(samples, key=lambda sample: naming(sample.var))
    stores = dict.fromkeys(sample.store for sample in samples)  # a merged file has one list
    located = {store: locate_genes(first.var, store.var) for store in stores}
    positions = np.array([located[sample.store] for sample in samples])
    shared = (positions >= 0).all(0)
    if shared.sum() < LEAST_OVERLAP * min(len(sample.var) for sample in samples):
        odd = samples[(positions >= 0).sum(1).argmin()]
        raise InputError(
            f"Samples {first.name} and {odd.name} name different genes: the cohort shares only "
            f"{shared.sum()}. {first.name} has {', '.join(first.var.index[:3])}; {odd.name} has "
            f"{', '.join(odd.var.index[:3])}. Count all samples against one reference, or put "
            "them in separate cohorts."
        )
    mito = {s: s.var["symbol"].astype(str).str.match(MITOCHONDRIAL, case=False) for s in stores}
    for sample, columns in zip(samples, positions, strict=True):
        sample.columns, sample.mito = columns[shared], mito[sample.store].to_numpy(copy=True)
        # A sample that has only ids borrows the symbols of one that has both.
        sample.mito[sample.columns] |= mito[first.store].to_numpy()[shared]
    return first.var[shared].copy()


def naming(var: pd.DataFrame) -> int:
    """2 for genes with ids and symbols, 1 for only ids, 0 for only symbols."""
    return (
        1 + bool((var["symbol"].astype(str) != var["gene_id"].astype(str)).any())
        if "gene_id" in var
        else 0
    )
