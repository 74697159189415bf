"""Importing one sample: its counts and the user's own analysis, as a clean AnnData."""

import logging
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.maths.arrays import blocks
from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs import coordinates
from flowmap_pipeline.inputs.annotated import from_memory
from flowmap_pipeline.inputs.cells import (
    cell_names,
    match_rate,
    ours_first,
    select_cells,
    sole_source,
    user_columns,
)
from flowmap_pipeline.inputs.counts import open_source, read_counts
from flowmap_pipeline.inputs.design import find_design
from flowmap_pipeline.inputs.digests import sha256
from flowmap_pipeline.inputs.gene_names import gene_names
from flowmap_pipeline.inputs.labels import find_colours, find_doublets, find_labels
from flowmap_pipeline.inputs.layers import require_balance, require_whole_cells
from flowmap_pipeline.inputs.layouts import Layout, recognise, source_files, table_files
from flowmap_pipeline.inputs.metadata import Cells, combined, join_metadata
from flowmap_pipeline.inputs.source import Source, text
from flowmap_pipeline.inputs.tables import examples
from flowmap_pipeline.settings.model import Input

COORDINATES = ("embedding", "representation")

logger = logging.getLogger(__name__)


def import_sample(
    name: str,
    path: Path | AnnData,
    *,
    metadata: Path | Sequence[Path] | None = None,
    suspension: str | None = None,
    settings: Input,
    fixed: Collection[str] = (),
    rows: int = 1,
) -> AnnData:
    """Read the counts at `path`, or those of an AnnData, and join the user's analysis to them.

    Parameters
    ----------
    metadata
        Tables of cells, or AnnData files. What they offer wins over the input's own.
    suspension
        "cell" or "nucleus", if the user has said which.
    fixed
        The columns, such as "condition", that the sheet has set for all these cells.
    rows
        How many rows of the sheet name this input. A row that has the name of a sample inside it
        takes only that sample's cells, and each of several rows must. Without a sheet, it is 0.

    Returns
    -------
    An AnnData without X, with sparse `spliced` and `unspliced` layers. `uns["import"]` records
    what was read and what was dropped, and `obsm["design"]` the samples that the cells belong to.
    """
    tables = [metadata] if isinstance(metadata, Path) else list(metadata or [])
    try:
        # Hashing releases the interpreter, so it runs while the files are parsed.
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(sha256, [] if isinstance(path, AnnData) else source_files(path))
            suspension = suspension or settings.suspension
            adata = _build(name, path, tables, suspension, settings, fixed, rows)
    except (InputError, OSError) as error:
        raise InputError(
            f"Sample '{name}': {error}" if name else f"In the AnnData, {error}"
        ) from error
    Key.IMPORT.of(adata)["sha256"] = digest.result()
    Key.IMPORT.of(adata)["metadata_sha256"] = sha256(table_files(tables))
    spliced, unspliced = (adata.layers[layer].data.sum() for layer in ("spliced", "unspliced"))
    logger.info(
        "%s: %d cells x %d genes, %.1f%% unspliced; %s",
        *(name, *adata.shape, 100 * unspliced / (spliced + unspliced), Key.IMPORT.of(adata)),
    )
    return adata


def write_counts(adata: AnnData, out: Path) -> None:
    """Whole counts take 16 bits each if they fit, as in velocyto's files. Changes `adata`."""
    for key in (Key.SPLICED, Key.UNSPLICED):
        layer = key.of(adata)
        short = np.empty(layer.nnz, np.uint16)
        with np.errstate(invalid="ignore"):
            for part in blocks(layer.nnz, 2**17):  # each is compared while it is still in cache
                short[part] = layer.data[part]
                if not np.array_equal(short[part], layer.data[part]):
                    break
            else:
                layer.data = short
    adata.write_h5ad(out, convert_strings_to_categoricals=False)


def _build(
    name: str,
    path: Path | AnnData,
    metadata: list[Path],
    suspension: str | None,
    settings: Input,
    fixed: Collection[str],
    rows: int,
) -> AnnData:
    wanted = {setting: asked for setting in COORDINATES if (asked := getattr(settings, setting))}
    opened: AbstractContextManager[Source]
    if isinstance(path, AnnData):
        layout, opened = Layout("h5ad", Path("the AnnData"), {}), nullcontext(from_memory(path))
    else:
        opened = open_source(layout := recognise(path.absolute()))
    with opened as source:
        counts = read_counts(source, settings, unfiltered=layout.unfiltered, suspension=suspension)
        layers: dict[str, Any] = dict(counts.layers)
        if settings.velocity:
            layers["velocity"] = _velocity(source, settings.velocity, counts.rows)
        stored = {
            setting: coordinates.from_input(source, counts.rows, asked, layout.location)
            for setting, asked in wanted.items()
        }
    spellings = [text(x[counts.rows]) for x in (source.barcodes, source.other_ids) if x is not None]
    barcodes, var = spellings[0], gene_names(source.var)
    require_whole_cells(layers["spliced"], barcodes)
    own = pd.DataFrame(index=range(len(barcodes)))
    if source.obs is not None:
        own = source.obs.iloc[counts.rows].reset_index(drop=True).rename(columns=str)

    cells = Cells([list(ids) for ids in spellings], own, name, settings.sample or None)
    is_wanted = coordinates.among(wanted.values())
    tables = [join_metadata(table.absolute(), cells, is_wanted) for table in metadata]
    chosen = {
        setting: coordinates.choose(setting, asked, tables, stored[setting], list(source.obsm))
        for setting, asked in wanted.items()
    }
    frames = [combined([table.text for table in tables]), own] if tables else [own]
    design, design_columns = find_design(frames, barcodes, settings, fixed)
    placed, lost = select_cells(name, design, tables, chosen, settings, rows)
    if not np.array_equal(placed, np.arange(len(barcodes))):
        layers = {layer: values[placed] for layer, values in layers.items()}
    design = design.iloc[placed]
    require_balance(
        layers,
        var["symbol"],
        design.get("sample", pd.Series("", design.index)).astype(str),
        suspension,
        trusted=bool(settings.spliced) or counts.ambiguous == "unspliced",
    )

    frames = [frame.iloc[placed] for frame in frames]
    labels = find_labels(frames, settings.labels)
    if labels is None and tables:
        logger.warning("No column has a usual name for labels: name one in input.labels.")
    obs = user_columns(frames, tables, design_columns)
    ours = {"barcode": pd.Series(barcodes[placed], obs.index), "clusters": labels}
    obs = ours_first(ours | {"doublet": find_doublets(frames, settings.doublets)}, obs)
    obs.index = cell_names(tables, barcodes, placed, design)

    column = "" if labels is None else str(labels.name)
    labelling = [table for table in tables if column in table.text]
    palette = (labelling[0] if labelling else source).palettes.get(column, {})
    colours = None if labels is None else find_colours(labels, frames, palette)
    record = {
        "format": source.format,
        "ambiguous": counts.ambiguous,
        "normalised": counts.normalised,
        "barcodes": len(source.barcodes),
        "empty": len(source.barcodes) - len(barcodes),
        **lost,
        "labels": column,
        "labels_source": sole_source(labelling, column) if labelling else str(layout.location),
        "match_rate": match_rate(name, tables, placed, lost),
    }
    for setting in COORDINATES:
        record[f"{setting}_source"] = str(chosen[setting].path) if setting in chosen else ""
    return AnnData(
        obs=obs,
        var=var,
        layers=layers,
        obsm={setting: found.values[placed] for setting, found in chosen.items()}
        | {Key.DESIGN.entry: design.set_axis(obs.index)},
        uns={Key.IMPORT.entry: record} | ({Key.IMPORTED_COLOURS.entry: colours} if colours else {}),
    )


def _velocity(source: Source, layer: str, rows: np.ndarray) -> np.ndarray:
    if layer not in source.layers:
        raise InputError(
            f"input.velocity names the layer '{layer}', which is not among "
            f"{examples(source.layers, 20)}. Correct the name, or leave it out to use scVelo."
        )
    velocity = source.dense(layer)
    if len(rows) < len(velocity):
        velocity = velocity[rows]
    largest = np.fmax(np.fmax.reduce(velocity, axis=None), -np.fmin.reduce(velocity, axis=None))
    if not 0 < largest < np.inf:
        raise InputError(
            f"the velocity layer '{layer}' has infinite values, or only zeros and NaN. "
            "Estimate it again, or leave input.velocity out to use scVelo."
        )
    return velocity
