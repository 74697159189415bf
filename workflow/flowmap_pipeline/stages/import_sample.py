"""Importing one sample: its counts and the user's own analysis, as a clean AnnData."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs import coordinates
from flowmap_pipeline.inputs.annotated import from_memory
from flowmap_pipeline.inputs.barcodes import SUBSET_CELLS
from flowmap_pipeline.inputs.columns import as_categories, plain_columns
from flowmap_pipeline.inputs.counts import open_source, read_counts
from flowmap_pipeline.inputs.design import find_design, sample_order
from flowmap_pipeline.inputs.gene_names import gene_names, unique_index
from flowmap_pipeline.inputs.labels import LABEL_NAMES, find_colours, find_doublets, find_labels
from flowmap_pipeline.inputs.layouts import Layout, recognise, source_files
from flowmap_pipeline.inputs.metadata import Metadata, join_metadata
from flowmap_pipeline.inputs.source import Source, text
from flowmap_pipeline.inputs.tables import examples, key
from flowmap_pipeline.settings.model import Input

COORDINATES = ("embedding", "representation")

logger = logging.getLogger(__name__)


def import_sample(
    name: str,
    path: Path | AnnData,
    *,
    metadata: Path | None = None,
    suspension: str = "cell",
    settings: Input,
    fixed: Collection[str] = (),
) -> AnnData:
    """Read the counts at `path`, or those of an AnnData, and join the user's analysis to them.

    Parameters
    ----------
    metadata
        A table of cells. Where it and the input both offer something, the table's is used.
    suspension
        "cell" or "nucleus".
    fixed
        The columns, such as "condition", that the sheet has set for all these cells.

    Returns
    -------
    An AnnData without X, with sparse `spliced` and `unspliced` layers. `uns["import"]` records
    what was read and what was dropped, and `obsm["design"]` the samples that the cells belong to.
    """
    try:
        # Hashing releases the interpreter, so it runs while the files are parsed.
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(_sha256, [] if isinstance(path, AnnData) else source_files(path))
            adata = _build(name, path, metadata, suspension, settings, fixed)
    except (InputError, OSError) as error:
        raise InputError(
            f"Sample '{name}': {error}" if name else f"In the AnnData, {error}"
        ) from error
    Key.IMPORT.of(adata)["sha256"] = digest.result()
    Key.IMPORT.of(adata)["metadata_sha256"] = _sha256([metadata] if metadata else [])
    spliced, unspliced = (adata.layers[layer].data.sum() for layer in ("spliced", "unspliced"))
    logger.info(
        "%s: %d cells x %d genes, %.1f%% unspliced; %s",
        *(name, *adata.shape, 100 * unspliced / (spliced + unspliced), Key.IMPORT.of(adata)),
    )
    return adata


def _build(
    name: str,
    path: Path | AnnData,
    metadata: Path | None,
    suspension: str,
    settings: Input,
    fixed: Collection[str],
) -> AnnData:
    wanted = {setting: asked for setting in COORDINATES if (asked := getattr(settings, setting))}
    opened: AbstractContextManager[Source]
    if isinstance(path, AnnData):
        layout, opened = Layout("h5ad", Path("the AnnData"), {}), nullcontext(from_memory(path))
    else:
        opened = open_source(layout := recognise(path.absolute()))
    with opened as source:
        counts = read_counts(
            source,
            unfiltered=layout.unfiltered,
            suspension=suspension,
            ambiguous=settings.ambiguous,
        )
        layers: dict[str, Any] = dict(counts.layers)
        if settings.velocity:
            layers["velocity"] = _velocity(source, settings.velocity, counts.rows)
        stored = {
            setting: coordinates.from_input(source, counts.rows, asked, layout.location)
            for setting, asked in wanted.items()
        }
        barcodes = text(source.barcodes[counts.rows])

    table = join_metadata(metadata.absolute(), list(barcodes), name) if metadata else None
    chosen = {
        setting: coordinates.choose(setting, asked, table, stored[setting], list(source.obsm))
        for setting, asked in wanted.items()
    }
    own = pd.DataFrame(index=range(len(barcodes)))
    if source.obs is not None:
        own = source.obs.iloc[counts.rows].reset_index(drop=True).rename(columns=str)
    design = find_design([table.text, own] if table else [own], settings, fixed)
    located, assigned = _placed(chosen, len(barcodes)), design.notna().all(axis=1).to_numpy()
    if not assigned.all():
        logger.warning(
            "%d cells have no %s and are dropped", (~assigned).sum(), " or ".join(design)
        )
    placed = np.flatnonzero(located & assigned)
    placed = placed[sample_order(design.iloc[placed])]
    if not np.array_equal(placed, np.arange(len(barcodes))):
        layers = {layer: values[placed] for layer, values in layers.items()}
    obs, label_column, colours = _annotate(own, table, barcodes, placed, source, settings)

    record = {
        "format": source.format,
        "ambiguous": counts.ambiguous,
        "normalised": counts.normalised,
        "barcodes": len(source.barcodes),
        "empty": len(source.barcodes) - len(barcodes),
        "unmatched": int(np.sum(~located)),
        "unassigned": int(np.sum(located & ~assigned)),
        "labels": label_column,
        "match_rate": table.match_rate if table else float("nan"),
    }
    for setting in COORDINATES:
        record[f"{setting}_source"] = str(chosen[setting].path) if setting in chosen else ""
    return AnnData(
        obs=obs,
        var=gene_names(source.var),
        layers=layers,
        obsm={setting: found.values[placed] for setting, found in chosen.items()}
        | {Key.DESIGN.entry: design.iloc[placed].set_axis(obs.index)},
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


def _placed(chosen: Mapping[str, coordinates.Coordinates], cells: int) -> np.ndarray:
    """The cells that have all the coordinates asked for."""
    placed = np.ones(cells, dtype=bool)
    for setting, found in chosen.items():
        placed &= np.isfinite(found.values).all(axis=1)
        if placed.mean() < SUBSET_CELLS:
            raise InputError(
                f"only {placed.sum()} of {cells} cells have finite coordinates for the {setting} "
                f"in {found.path}. Export them for every cell, or leave input.{setting} out."
            )
    if not placed.all():
        logger.warning("%d of %d cells have no coordinates and are dropped", (~placed).sum(), cells)
    return placed


def _annotate(
    own: pd.DataFrame,
    table: Metadata | None,
    barcodes: np.ndarray,
    placed: np.ndarray,
    source: Source,
    settings: Input,
) -> tuple[pd.DataFrame, str, dict[str, np.ndarray] | None]:
    """The obs of the placed cells, the name of the column of labels, and the labels' colours."""
    frames = [frame.iloc[placed] for frame in ([table.text, own] if table else [own])]
    labels = find_labels(frames, settings.labels)
    doublets = find_doublets(frames, settings.doublets)

    theirs = dict(frames[-1].items())
    if table:
        for name, column in table.values.iloc[placed].items():
            theirs[name] = as_categories(frames[0][name]) if key(name) in LABEL_NAMES else column
    obs = plain_columns(pd.DataFrame(theirs, index=frames[-1].index))
    ours = {"barcode": pd.Series(barcodes[placed], index=obs.index)}
    colours = None
    if labels is not None:
        ours["clusters"] = labels
        if labels.name in obs:
            obs[labels.name] = labels
        colours = find_colours(labels, frames, source.palettes.get(str(labels.name), {}))
    elif table:
        logger.warning("No column has a usual name for labels: name one in input.labels")
    if doublets is not None:
        ours["doublet"] = doublets

    # A column of the user's gives up a name that the pipeline needs, unless it is the same column.
    taken = [name for name in ("sample", *ours) if name in obs]
    same = [n for n in taken if n in ours and (ours[n].name == n or ours[n].equals(obs[n]))]
    obs = obs.drop(
        columns=[*same, *(f"{n}_input" for n in taken if n not in same)], errors="ignore"
    )
    obs = pd.DataFrame(ours).join(obs.rename(columns={name: f"{name}_input" for name in taken}))
    obs.index = unique_index(barcodes[placed])
    return obs, "" if labels is None else str(labels.name), colours


def _sha256(files: list[Path]) -> str:
    """The SHA-256 of the files' contents, one after another. Empty without files."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(2**24):
                digest.update(block)
    return digest.hexdigest() if files else ""
