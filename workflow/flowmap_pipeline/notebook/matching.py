"""Finding a result's cells in the user's own object."""

import numpy as np
from anndata import AnnData

from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import AmbiguousMatchError, match_ids
from flowmap_pipeline.inputs.metadata import rows_of_sample
from flowmap_pipeline.inputs.tables import examples


def match_cells(adata: AnnData, result: AnnData) -> np.ndarray:
    """For each cell of `adata`, its row in `result` or -1: by name, or by sample and barcode."""
    names = adata.obs_names
    named = result.obs_names.get_indexer(names)
    count, most = np.sum(named >= 0), min(len(names), result.n_obs)
    if not names.is_unique or count <= most / 2:
        rows = by_barcode(adata, result)
    elif count == most:
        rows = named
    else:  # cells that the user's table left out are named as in the counts, and the rest are not
        try:
            rows = by_barcode(adata, result)
            rows = np.where((named >= 0) | np.isin(rows, named), named, rows)
        except AmbiguousMatchError:
            rows = named
    if (rows < 0).all():
        raise InputError(
            f"The object has none of the result's cells. It has {examples(names)}, and the result "
            f"has {examples(result.obs_names)}."
        )
    return rows


def by_barcode(adata: AnnData, result: AnnData) -> np.ndarray:
    names, rows = adata.obs_names, np.full(adata.n_obs, -1)
    asked = Key.PARAMETERS.of(result).get("input", {}).get("sample") or None
    for sample, members in result.obs.groupby("sample", observed=True).indices.items():
        own = np.flatnonzero(rows_of_sample(adata.obs, sample, asked)[0])
        try:
            found = match_ids(list(result.obs["barcode"].iloc[members]), list(names[own]), sample)
        except AmbiguousMatchError as error:
            raise AmbiguousMatchError(f"For the cells of sample {sample}, {error}") from None
        except InputError:
            continue  # the object need not have every sample
        cells = own[found[found >= 0]]
        if len(twice := cells[rows[cells] >= 0]):
            raise AmbiguousMatchError(
                f"The cell {names[twice[0]]} could be from sample {sample} or from "
                f"{result.obs['sample'].iloc[rows[twice[0]]]}. Add a column 'sample' to obs."
            )
        rows[cells] = members[found >= 0]
    return rows
