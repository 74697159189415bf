"""Refusing a cohort that holds the same cells twice, since they would pass for replicates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import split_id
from flowmap_pipeline.stages.preprocess.samples import SampleCounts

FEWEST_GENES = 10  # cells with fewer can be alike by chance
FEWEST_COPIES, MOST_COPIED = 5, 0.05  # of a sample's cells
CELLS_EXAMINED = 100


def require_distinct(
    samples: Sequence[SampleCounts], cells: pd.DataFrame, barcodes: pd.Series
) -> None:
    _require_no_copies(cells.assign(barcode=barcodes))
    _require_genes_in_common(
        [sample for sample in samples if len(sample.obs) >= CELLS_EXAMINED / 2]
    )


def _require_no_copies(cells: pd.DataFrame) -> None:
    marks = ["fingerprint", "spliced_counts", "unspliced_counts"]
    alike = cells[cells.duplicated(marks, keep=False) & (cells["genes"] >= FEWEST_GENES)]
    if alike.empty:
        return
    alike = alike.assign(core=[split_id(name)[0] for name in alike["barcode"]])
    first = alike.groupby(marks)["sample"].transform("first")
    copies = alike.assign(first=first)[
        (first != alike["sample"]) | alike.duplicated([*marks, "core"])
    ]
    sizes = cells["sample"].value_counts()
    for (one, other), count in copies.value_counts(["first", "sample"]).items():
        if count >= max(FEWEST_COPIES, MOST_COPIED * min(sizes[one], sizes[other])):
            where = f"Sample {one} holds" if one == other else f"Samples {one} and {other} hold"
            raise InputError(
                f"{where} the same cells twice: {count:,} have identical counts. A copy is no "
                "replicate. Give each library once. If one library holds several samples, name "
                "each cell's in a column 'sample', in the file or in its metadata table."
            )


def _require_genes_in_common(samples: Sequence[SampleCounts]) -> None:
    def detected(sample: SampleCounts) -> np.ndarray:
        return sample.read(Key.SPLICED, slice(CELLS_EXAMINED)).getnnz(axis=0)[sample.columns] > 0

    first = detected(samples[0]) if len(samples) > 1 else None
    for sample in samples[1:]:
        if not (first & detected(sample)).any():
            raise InputError(
                f"Samples {samples[0].name} and {sample.name} have counts in no gene in common. "
                "They seem to be the same cells, counted chromosome by chromosome. Add up the "
                "parts of each barcode, or count the library whole."
            )
