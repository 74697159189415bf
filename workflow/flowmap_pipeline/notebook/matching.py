"""Finding a result's cells in the user's own object."""

import numpy as np
from anndata import AnnData

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import match_ids
from flowmap_pipeline.inputs.design import SAMPLE_NAMES
from flowmap_pipeline.inputs.metadata import rows_of_sample
from flowmap_pipeline.inputs.tables import examples, key


def match_cells(adata: AnnData, result: AnnData) -> np.ndarray:
    """For each cell of `adata`, its row in `result` or -1: by name, or by sample and barcode."""
    names = adata.obs_names
    rows = result.obs_names.get_indexer(names)
    if names.is_unique and np.sum(rows >= 0) > min(len(names), result.n_obs) / 2:
        return rows
    rows = np.full(len(names), -1)
    columns = adata.obs[[name for name in adata.obs if key(str(name)) in SAMPLE_NAMES]].astype(str)
    for sample, members in result.obs.groupby("sample", observed=True).indices.items():
        own = np.flatnonzero(rows_of_sample(columns, sample))
        try:
            found = match_ids(list(result.obs["barcode"].iloc[members]), list(names[own]), sample)
        except InputError as error:
            if "ambiguous" in str(error):
                raise InputError(f"For the cells of sample {sample}, {error}") from None
            continue  # the object need not have every sample
        cells = own[found[found >= 0]]
        if len(twice := cells[rows[cells] >= 0]):
            raise InputError(
                f"The cell {names[twice[0]]} could be from sample {sample} or from "
                f"{result.obs['sample'].iloc[rows[twice[0]]]}. Add a column 'sample' to obs."
            )
        rows[cells] = members[found >= 0]
    if (rows < 0).all():
        raise InputError(
            f"The object has none of the result's cells. It has {examples(names)}, and the result "
            f"has {examples(result.obs_names)}."
        )
    return rows
