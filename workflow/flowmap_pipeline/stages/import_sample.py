"""Importing one sample: its counts and the user's own analysis, as a clean AnnData."""

import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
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
from flowmap_pipeline.inputs.columns import as_categories, make_way, plain_columns
from flowmap_pipeline.inputs.counts import open_source, read_counts
from flowmap_pipeline.inputs.design import cells_of, find_design, sample_order
from flowmap_pipeline.inputs.gene_names import gene_names, unique_index
from flowmap_pipeline.inputs.labels import LABEL_NAMES, find_colours, find_doublets, find_labels
from flowmap_pipeline.inputs.layers import require_balance, require_whole_cells
from flowmap_pipeline.inputs.layouts import Layout, recognise, source_files, table_files
from flowmap_pipeline.inputs.metadata import Cells, Metadata, combined, join_metadata
from flowmap_pipeline.inputs.source import Source, text
from flowmap_pipeline.inputs.tables import examples, key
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
            digest = pool.submit(_sha256, [] if isinstance(path, AnnData) else source_files(path))
            suspension = suspension or settings.suspension
            adata = _build(name, path, tables, suspension, settings, fixed, rows)
    except (InputError, OSError) as error:
        raise InputError(
            f"Sample '{name}': {error}" if name else f"In the AnnData, {error}"
        ) from error
    Key.IMPORT.of(adata)["sha256"] = digest.result()
    Key.IMPORT.of(adata)["metadata_sha256"] = _sha256(table_files(tables))
    spliced, unspliced = (adata.layers[layer].data.sum() for layer in ("spliced", "unspliced"))
    logger.info(
        "%s: %d cells x %d genes, %.1f%% unspliced; %s",
        *(name, *adata.shape, 100 * unspliced / (spliced + unspliced), Key.IMPORT.of(adata)),
    )
    return adata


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
    placed, lost = _select(name, design, tables, chosen, settings, rows)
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
    obs = _columns(frames, tables, design_columns)
    ours = {"barcode": pd.Series(barcodes[placed], obs.index), "clusters": labels}
    obs = _beside(ours | {"doublet": find_doublets(frames, settings.doublets)}, obs)
    obs.index = _cell_names(tables, barcodes, placed, design)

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
        "labels_source": _sole_source(labelling, column) if labelling else str(layout.location),
        "match_rate": _match_rate(name, tables, placed, lost),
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


def _select(
    name: str,
    design: pd.DataFrame,
    tables: Sequence[Metadata],
    chosen: Mapping[str, coordinates.Coordinates],
    settings: Input,
    rows: int,
) -> tuple[np.ndarray, dict[str, int]]:
    """The cells to keep, sample by sample, and how many were lost for each reason."""
    everyone = np.ones(len(design), bool)
    own = cells_of(name, design) if rows else None
    if own is None and settings.sample is not False:
        own = next((table.listed for table in tables if table.shared), None)
    if own is None and rows > 1:  # each row may have a table of its own cells
        own = next((table.listed for table in tables if not table.listed.all()), None)
    if own is None and rows > 1:
        raise InputError(
            f"the same counts are in {rows} rows of the sheet, and no column says which cells are "
            "this sample's. List them once, or add a column 'sample' that has the rows' names."
        )
    listed = everyone
    if settings.only_listed and tables:
        listed = np.all([table.listed for table in tables], 0)
        listed = listed if listed.any() else np.any([table.listed for table in tables], 0)
    tests = {
        "elsewhere": everyone if own is None else own,
        "unlisted": listed,
        "unmatched": coordinates.located(chosen, len(design)),
        "unassigned": design.notna().all(axis=1).to_numpy(),
    }
    kept, lost = everyone, {}
    for reason, passed in tests.items():
        kept, lost[reason] = kept & passed, int(np.sum(kept & ~passed))
    for reason, lack in {"unmatched": "coordinates", "unassigned": " or ".join(design)}.items():
        if lost[reason]:
            where = f" of {name}" if name else ""
            logger.warning("%d cells%s have no %s, and are left out.", lost[reason], where, lack)
    if not kept.any():
        raise InputError(
            f"no cell has all of its {', '.join([*chosen, *design])}. Fill them in, or change "
            "the settings under input that ask for them."
        )
    placed = np.flatnonzero(kept)
    return placed[sample_order(design.iloc[placed])], lost


def _match_rate(
    name: str, tables: Sequence[Metadata], placed: np.ndarray, lost: Mapping[str, int]
) -> float:
    """The share of this sample's cells that have a row."""
    if not tables:
        return float("nan")
    listed = np.any([table.listed for table in tables], 0)
    if (unlisted := np.sum(~listed[placed])) > len(placed) / 10:
        logger.warning(
            "%d of the %d cells of %s have no row in its metadata. They are analysed without "
            "labels: set input.only_listed to true to leave them out.",
            *(unlisted, len(placed), name),
        )
    return float(np.mean(listed[placed] if lost["elsewhere"] else listed))


def _cell_names(
    tables: Sequence[Metadata], barcodes: np.ndarray, placed: np.ndarray, design: pd.DataFrame
) -> pd.Index:
    """The user's names for the cells: those in their table, or else those in the counts."""
    sides = [*(table.names for table in tables), pd.Series(barcodes)]
    names = combined([side.to_frame("id") for side in sides])["id"].to_numpy(object)
    if pd.Index(names[placed]).is_unique:
        return pd.Index(names[placed], dtype=object)
    if "sample" in design and design["sample"].nunique() > 1:
        return unique_index(design["sample"].to_numpy(object) + ":" + names[placed])
    return unique_index(names)[placed]  # as obs_names_make_unique numbers them


def _sole_source(tables: Sequence[Metadata], column: str) -> str:
    """The table that gives all of a column, or "" if several each give a part."""
    filled = np.array([table.text[column].notna() for table in tables])
    return str(tables[0].path) if np.array_equal(filled[0], filled.any(0)) else ""


def _columns(
    frames: Sequence[pd.DataFrame], tables: Sequence[Metadata], design: Collection[str]
) -> pd.DataFrame:
    """The user's own columns. Those that name things stay as they were typed."""
    theirs = dict(frames[-1].items())
    if tables:
        for name, column in combined([t.values for t in tables]).loc[frames[0].index].items():
            is_name = key(name) in LABEL_NAMES or name in design
            theirs[name] = as_categories(frames[0][name]) if is_name else column
    return plain_columns(pd.DataFrame(theirs, index=frames[-1].index))


def _beside(columns: Mapping[str, pd.Series | None], theirs: pd.DataFrame) -> pd.DataFrame:
    """Ours, then theirs. One of theirs gives up its name, unless it is the same column."""
    ours = {name: column for name, column in columns.items() if column is not None}
    if "clusters" in ours and ours["clusters"].name in theirs:
        theirs[ours["clusters"].name] = ours["clusters"].cat.remove_unused_categories()
    same = [n for n, x in ours.items() if n in theirs and (x.name == n or x.equals(theirs[n]))]
    return pd.DataFrame(ours).join(make_way(theirs.drop(columns=same), columns))


def _sha256(files: list[Path]) -> str:
    """The SHA-256 of the files' contents, one after another. Empty without files."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(2**24):
                digest.update(block)
    return digest.hexdigest() if files else ""
