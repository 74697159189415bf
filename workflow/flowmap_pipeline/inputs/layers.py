"""Refusing layers that cannot be the spliced and unspliced counts of whole cells."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_core.maths.arrays import ratio
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import split_id
from flowmap_pipeline.inputs.gene_names import MITOCHONDRIAL
from flowmap_pipeline.inputs.tables import examples

MOST_UNSPLICED = 0.7  # whole neurons reach 0.6
# Mitochondrial genes have no introns, and those of ribosomal proteins lose theirs at once.
MATURE = rf"{MITOCHONDRIAL}|Rp[ls]\d+[a-z]?$"
MOST_IN_MATURE, FEWEST_MATURE = 0.8, 5
FEWEST_CELLS, CELLS_EXAMINED = 20, 200
SWAP = "exchange them, or set input.spliced to unspliced and input.unspliced to spliced"


def require_different(spliced: sparse.csr_matrix, unspliced: sparse.csr_matrix) -> None:
    parts = ("indptr", "indices", "data")
    if all(np.array_equal(getattr(spliced, x), getattr(unspliced, x)) for x in parts):
        raise InputError(
            "the spliced and unspliced layers are identical, so one matrix was read into both. "
            "Build the file again, or name the counting tool's own output."
        )


def require_balance(
    layers: Mapping[str, sparse.csr_matrix],
    symbols: pd.Series,
    samples: pd.Series,
    suspension: str | None,
    *,
    trusted: bool,
) -> None:
    """Refuse a sample whose layers look swapped. If they are `trusted`, only its share counts."""
    mature = symbols.str.match(MATURE, case=False).to_numpy()
    chosen = mature.astype(np.float32)
    spliced, unspliced = (
        pd.DataFrame(np.column_stack([x.sum(1).A1, x @ chosen]), dtype=float)
        .groupby(samples.to_numpy())
        .sum()
        for x in (layers["spliced"], layers["unspliced"])
    )
    sizes = samples.value_counts()
    shares = ratio(unspliced.to_numpy(), (spliced + unspliced).to_numpy())
    for name, (share, in_mature) in zip(spliced.index, shares, strict=True):
        where = f" of {name}" if len(sizes) > 1 else ""
        if len(sizes) > 1 and sizes[name] < FEWEST_CELLS:
            continue
        if share > MOST_UNSPLICED and not suspension:
            raise InputError(
                f"{share:.0%} of the counts{where} are unspliced, which is too many for whole "
                "cells. If they are nuclei, set suspension to nucleus, in the sheet's column or "
                f"in input.suspension. If the layers are swapped, {SWAP}. If neither is so, set "
                "suspension to cell."
            )
        # For nuclei, kb's recipe counts the reads of genes without introns as unspliced.
        excused = (
            trusted or mature.sum() < FEWEST_MATURE or (suspension == "nucleus" and share > 0.5)
        )
        if in_mature > MOST_IN_MATURE and not excused:
            raise InputError(
                f"the layers{where} look swapped: {in_mature:.0%} of the counts of mitochondrial "
                f"and ribosomal genes are unspliced, which they hardly ever are. If so, {SWAP}. "
                "If the cells are nuclei, set suspension to nucleus. If the layers are right, set "
                "input.spliced to the name of its layer."
            )


def require_whole_cells(spliced: sparse.csr_matrix, ids: np.ndarray) -> None:
    """Refuse a library that was counted in parts, such as chromosomes, and then stacked."""
    some = spliced[:: 1 + len(ids) // CELLS_EXAMINED]
    if (some @ some.T).nnz > 0.75 * some.shape[0] ** 2:  # most cells have a gene in common
        return
    barcodes = pd.Series([split_id(name)[0] for name in ids])
    again = np.flatnonzero(barcodes.duplicated())
    if len(again) < len(ids) / 4:
        return
    again = again[:: 1 + len(again) // CELLS_EXAMINED]
    firsts = barcodes.drop_duplicates()
    first = firsts.index[pd.Index(firsts).get_indexer(barcodes[again])]
    if spliced[again].nnz > len(again) and not spliced[again].multiply(spliced[first]).nnz:
        raise InputError(
            f"the same cells occur in several parts that share barcodes and no genes, such as "
            f"{examples(ids[[first[0], again[0]]])}. One library seems to have been counted "
            "chromosome by chromosome. Add up the parts of each barcode, or count it whole."
        )
