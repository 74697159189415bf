"""Putting a result into the user's own object."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.extensions import take
from scipy import sparse

from flowmap_core.plots.style import palette
from flowmap_core.plots.view import GENE_LAYERS
from flowmap_core.result import PREFIX, SPACES, Key, Place
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.gene_names import gene_names, locate_genes
from flowmap_pipeline.inputs.tables import examples
from flowmap_pipeline.notebook.matching import match_cells
from flowmap_pipeline.notebook.options import chosen_settings, require_result
from flowmap_pipeline.runner.stages import in_memory
from flowmap_pipeline.stages.fit_spline import fit_spline
from flowmap_pipeline.stages.project_velocities import project_velocities
from flowmap_pipeline.store.reading import Steps

LABELS = ("sample", "condition", "clusters")
# Where the result's map goes if the object has a UMAP of its own.
BESIDE = {
    Key.EMBEDDING: "X_flowmap",
    Key.ARROWS: "velocity_flowmap",
    Key.CELL_ARROWS: "velocity_flowmap_lstsq",
}


def annotate(
    adata: AnnData,
    result: AnnData,
    *,
    basis: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Add the arrows, scores and columns of `result` to `adata`, matched by cell and by gene.

    Nothing of the object's own is replaced: a name that is taken gets the prefix ``flowmap_``, and
    beside a UMAP of its own the result's map becomes ``X_flowmap``. A second call replaces what
    the first one added.

    Parameters
    ----------
    basis
        Embeddings in ``adata.obsm`` to project the flow onto as well. By default, its own UMAP.
    overwrite
        Use the result's own names, such as ``X_umap``, whatever is there.
    """
    require_result(result)
    rows = match_cells(adata, result)
    earlier = Key.PLACED.get(adata)
    stale = set() if earlier is None else set(earlier["place"][earlier["added"]])
    values: dict[Place, Any] = {}
    record = []

    def is_free(place: Place, value: Any) -> bool:
        held = None if place in stale else place.get(adata)
        return overwrite or held is None or (place.slot == "obsm" and same(held, value))

    def add(key: Place, name: str, value: Any, scope: str = "", slot: str = "") -> None:
        place = Place(slot or key.slot) / name
        if not name.startswith(PREFIX) and not is_free(place, value):
            place = Place(place.slot) / f"{PREFIX}{name}"
        added = place in stale or place.get(adata) is None or overwrite
        record.append((scope, str(key), str(place), added))
        if added or place.slot != "obsm" or not same(place.of(adata), value):
            values[place] = value

    beside = not is_free(Key.EMBEDDING, by_row(Key.EMBEDDING.of(result), rows))
    for key, name in BESIDE.items():
        add(key, name if beside else key.entry, by_row(key.of(result), rows))
    for name in (
        ["umap"] * beside if basis is None else [basis] if isinstance(basis, str) else basis
    ):
        name = name.removeprefix("X_")
        positions = next((n for n in (f"X_{name}", name) if n in adata.obsm), None)
        if positions is None or f"obsm/{positions}" in stale:
            raise InputError(f"There is no basis {name!r}: obsm holds {examples(adata.obsm, 20)}.")
        arrows, against = project_onto(np.asarray(adata.obsm[positions], float), result, rows)
        add(Key.ARROWS, f"velocity_{name}", arrows, name)
        add(Key.AGAINST_LINEAGE, f"{Key.AGAINST_LINEAGE.entry}_{name}", against, name)
    for key in GENE_LAYERS:  # for the plots of genes; a layer would need all the object's genes
        add(key, PREFIX + key.entry, by_row(key.of(result), rows), slot="obsm")
    if (fates := Key.FATE_SCORES.get(result)) is not None:
        add(Key.FATE_SCORES, Key.FATE_SCORES.entry, by_row(fates, rows))
    for matrix in [each for space in SPACES.values() for each in (space.scores, space.cosines)]:
        add(matrix, matrix.entry, among(matrix.of(result), rows))
    for name, column in result.obs.items():
        if name in (*LABELS, Key.LATENT_TIME.entry) or name.startswith(PREFIX):
            add(Key.CELLS / name, PREFIX + name.removeprefix(PREFIX), by_row(column, rows))
    add(Key.ANALYSED, Key.ANALYSED.entry, rows >= 0)
    add(Key.COLOURS, PREFIX + Key.COLOURS.entry, np.array(palette(result), object))
    genes = locate_genes(gene_names(adata.var), result.var.filter(["symbol", "gene_id"]))
    for name, column in result.var.items():
        if name == Key.VELOCITY_GENES.entry or name.startswith(PREFIX):
            add(Key.GENES / name, PREFIX + name.removeprefix(PREFIX), by_row(column, genes))

    # Nothing has been changed so far, so an error above leaves the object as it was.
    uns = deepcopy(dict(Key.RESULTS.of(result)))
    table = pd.DataFrame(record, columns=["basis", "key", "place", "added"]).rename(index=str)
    uns["annotation"] = {Key.PLACED.entry: table, Key.PLACED_GENES.entry: result.var.copy()}
    for place in map(Place, stale - values.keys()):
        if place.get(adata) is not None:
            del getattr(adata, place.slot)[place.entry]
    for place, value in values.items():
        getattr(adata, place.slot)[place.entry] = value
    adata.uns[Key.RESULTS.entry] = uns


def project_onto(Z: np.ndarray, result: AnnData, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arrows on the user's own positions, and which of them run against the lineage."""
    Z = Z[:, : 3 if Z.shape[1] == 3 else 2]
    rows = np.where(np.isfinite(Z).all(1), rows, -1)
    cells = np.flatnonzero(rows >= 0)
    cells = cells[np.argsort(rows[cells])]
    part = result if len(cells) == result.n_obs else result[rows[cells]]
    stored = Key.PARAMETERS.of(result)
    settings = chosen_settings({"seed": stored["seed"], "spline": stored["spline"]})
    steps = [part, {"obsm": {Key.EMBEDDING.entry: Z[cells]}}]
    for function in (fit_spline, project_velocities):
        steps.append(in_memory(function, steps, settings))
    data, places = Steps(*steps), np.full(len(rows), -1)
    places[cells] = np.arange(len(cells))
    against = np.asarray(data.get(Key.AGAINST_LINEAGE, np.zeros(len(cells), bool)))
    return by_row(data[Key.ARROWS], places), by_row(against, places)


def by_row(values: Any, rows: np.ndarray) -> Any:
    """A copy of those rows of an array or column. Where `rows` is -1, it has NaN or False."""
    values = values.array if getattr(values, "dtype", None) == "category" else np.asarray(values)
    return take(values, rows, allow_fill=True, fill_value=False if values.dtype == bool else np.nan)


def among(matrix: Any, rows: np.ndarray) -> sparse.csr_matrix:
    """A matrix of cells by cells in the order of `rows`, empty where that is -1."""
    padded = sparse.csr_matrix(matrix, copy=True)
    padded.resize(matrix.shape[0] + 1, matrix.shape[1] + 1)
    return padded[rows][:, rows].sorted_indices()


def same(held: Any, value: np.ndarray) -> bool:
    """Whether the object has these coordinates already, in the cells that were analysed."""
    known = np.isfinite(value)
    return np.shape(held) == value.shape and np.allclose(np.asarray(held)[known], value[known])
