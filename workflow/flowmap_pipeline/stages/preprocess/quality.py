"""Tables that account for every imported cell and gene."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from flowmap_pipeline.inputs.gene_names import repeated
from flowmap_pipeline.stages.preprocess.samples import SampleCounts

LOST = {
    "empty": "empty droplet",
    "elsewhere": "of another sample in the same library",
    "unlisted": "not in the metadata table",
    "unmatched": "no coordinates in the metadata table",
    "unassigned": "no sample, condition, donor or time",
}


def sample_table(
    samples: Sequence[SampleCounts],
    cells: pd.DataFrame,
    limits: Mapping[str, Mapping[str, float]],
    mixing: pd.Series,
) -> pd.DataFrame:
    rows = []
    for sample, (_, imported) in zip(samples, cells.groupby("sample", sort=False), strict=True):
        kept = imported[imported["reason"] == ""]
        spliced, unspliced = imported[["spliced_counts", "unspliced_counts"]].sum()
        rows.append(
            {
                "sample": sample.name,
                "condition": sample.row.get("condition", ""),
                "cells_imported": len(imported),
                "cells_kept": len(kept),
                **{
                    f"median_{key}": kept[key].median() for key in ("counts", "genes", "mito_share")
                },
                "unspliced_share": unspliced / (spliced + unspliced),
                "mixing": mixing.get(sample.name, np.nan),
                **limits[sample.name],
                **{key: sample.record[key] for key in ("format", "ambiguous", "match_rate")},
            }
        )
    return pd.DataFrame(rows)


def cell_funnel(samples: Sequence[SampleCounts], cells: pd.DataFrame) -> pd.DataFrame:
    """How many of each sample's barcodes met each fate."""
    rows = []
    for sample, (_, imported) in zip(samples, cells.groupby("sample", sort=False), strict=True):
        # What an import lost belongs to none of its samples, and is listed with the first.
        fates = {text: sample.record[key] for key, text in LOST.items() if not sample.cells.start}
        fates |= imported["reason"].value_counts().to_dict()
        kept = fates.pop("", 0)
        rows += [(sample.name, fate, count) for fate, count in fates.items() if count]
        rows.append((sample.name, "kept", kept))
    return pd.DataFrame(rows, columns=["sample", "outcome", "cells"])


def dropped_cells(cells: pd.DataFrame, barcodes: pd.Series) -> pd.DataFrame:
    columns = ["sample", "barcode", "reason", "counts", "genes", "mito_share"]
    return cells.assign(barcode=barcodes).loc[cells["reason"] != "", columns]


def dropped_genes(samples: Sequence[SampleCounts], var: pd.DataFrame) -> pd.DataFrame:
    inputs = {sample.store: sample for sample in samples}.values()
    unshared = pd.Index(np.concatenate([s.var.index.delete(s.columns) for s in inputs])).unique()
    repeats = np.concatenate(
        [s.var.index[repeated(s.var)] for s in inputs if "gene_id" not in s.var] + [[]]
    )
    reasons = np.where(unshared.isin(repeats), "repeated symbol", "not in every sample")
    dropped = var["reason"][var["reason"] != ""]
    return pd.DataFrame(
        {
            "gene": np.concatenate([unshared, dropped.index]),
            "reason": np.array([*reasons.tolist(), *dropped], dtype=object),
        }
    )
