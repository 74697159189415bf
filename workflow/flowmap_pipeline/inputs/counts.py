"""From any layout to the spliced and unspliced counts of its cells."""

import logging
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.annotated import open_h5ad, open_zarr
from flowmap_pipeline.inputs.design import sample_columns
from flowmap_pipeline.inputs.droplets import has_droplets, knee, looks_unfiltered
from flowmap_pipeline.inputs.kallisto import with_names
from flowmap_pipeline.inputs.layers import require_different
from flowmap_pipeline.inputs.layouts import READS, Layout
from flowmap_pipeline.inputs.loom import open_loom
from flowmap_pipeline.inputs.matrix_market import read_folder
from flowmap_pipeline.inputs.scale import check_scale
from flowmap_pipeline.inputs.source import Source
from flowmap_pipeline.inputs.tables import examples
from flowmap_pipeline.settings.model import Input

OPENERS = {"h5ad": open_h5ad, "zarr": open_zarr, "loom": open_loom}
LAYER_PAIRS = (("spliced", "unspliced"), ("mature", "nascent"))

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counts:
    """The two layers for the cells at positions `rows` of the input."""

    layers: dict[str, sparse.csr_matrix]
    rows: np.ndarray
    ambiguous: str
    normalised: bool


@contextmanager
def open_source(layout: Layout) -> Iterator[Source]:
    """Open an input. Whatever fails to be read while it is open becomes an `InputError`."""
    if layout.format == READS:
        raise InputError(f"{layout.location} holds reads, which `flowmap run` has to count first.")
    try:
        opener = OPENERS.get(layout.format)
        with opener(layout.location) if opener else nullcontext(read_folder(layout)) as source:
            yield with_names(source, layout.files)
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        OverflowError,
        RuntimeError,
        zlib.error,
    ) as error:
        raise InputError(
            f"{layout.location} cannot be read as {layout.format} ({error}). It may be truncated, "
            "damaged or of another format: copy or export it again."
        ) from error


def read_counts(
    source: Source, settings: Input, *, unfiltered: bool, suspension: str | None
) -> Counts:
    """Read the layers, assign the ambiguous reads, and drop barcodes that are not cells."""
    names = _layer_names(source.layers, settings)
    layers = {role: source.counts(names[role]) for role in ("spliced", "unspliced")}
    if "spanning" in names:  # velocyto's mode for plates keeps exon-intron reads apart
        layers["unspliced"] = layers["unspliced"] + source.counts(names["spanning"])
    _require_counts(layers, source.format)
    require_different(**layers)
    rule = _ambiguous_rule(source.format, names, suspension, settings.ambiguous)
    if rule != "drop":
        layers["ambiguous"] = source.counts(names["ambiguous"])
    normalised = check_scale({names[role]: matrix for role, matrix in layers.items()})
    if rule != "drop":
        layers[rule] = layers[rule] + layers.pop("ambiguous")

    totals = layers["spliced"].sum(1).A1 + layers["unspliced"].sum(1).A1
    cells = totals > 0
    if source.called is not None:
        cells &= source.called
    elif not (normalised or source.is_plate or "spanning" in names) and (
        unfiltered or looks_unfiltered(totals)
    ):
        for library in _libraries(source):
            if cells[library].any() and has_droplets(totals[library]):
                least = knee(totals[library])
                cells[library] &= totals[library] >= least
                logger.info("Barcodes under %.0f counts are empty droplets", least)
    rows = np.flatnonzero(cells)
    if len(rows) < len(totals):
        for role in layers:
            layers[role] = layers[role][rows]
        _require_counts(layers, source.format)
    return Counts(layers, rows, rule, normalised)


def _libraries(source: Source) -> list[np.ndarray | slice]:
    """The barcodes of each library in a raw matrix, since each has a knee of its own."""
    groups = source.libraries
    if groups is None and source.obs is not None:
        # A column that leaves the droplets out is from a later analysis.
        groups = next((x for x in sample_columns([source.obs], None) if x.notna().all()), None)
    if groups is None:
        return [slice(None)]
    codes = pd.factorize(groups)[0]
    return list(pd.Series(codes).groupby(codes).indices.values())


def _layer_names(stored: Mapping[str, object], settings: Input) -> dict[str, str]:
    """The input's own names for spliced and unspliced reads, and for any others that it has."""
    # Sorting lets a lower-case name win over another spelling of it.
    known = {name.lower(): name for name in sorted(stored)}
    usual = max(LAYER_PAIRS, key=lambda pair: sum(name in known for name in pair))
    wanted = {"spliced": settings.spliced or usual[0], "unspliced": settings.unspliced or usual[1]}
    names = {
        role: name if name in stored else known[name.lower()]
        for role, name in (wanted | {"ambiguous": "ambiguous", "spanning": "spanning"}).items()
        if name.lower() in known
    }
    if missing := [role for role in wanted if role not in names]:
        remedy = "Give Cell Ranger's folder, or count with STARsolo, kb-python or alevin-fry."
        if missing == ["spliced"] and "X" in stored:
            remedy = "If X holds the spliced counts, and no logarithm, set input.spliced to X."
        raise InputError(
            f"there is no {' or '.join(repr(wanted[role]) for role in missing)} layer (it has "
            f"{examples(stored, 10)}). Velocity needs both, and input.spliced and input.unspliced "
            f"can name others. {remedy}"
        )
    return names


def _ambiguous_rule(kind: str, names: dict[str, str], suspension: str | None, asked: str) -> str:
    if "ambiguous" not in names:
        if asked in {"spliced", "unspliced"}:
            logger.warning("input.ambiguous is %s, but the input has no ambiguous reads", asked)
        return "drop"
    if asked != "auto":
        return asked
    if names["spliced"].lower() == "mature":
        return "unspliced" if suspension == "nucleus" else "spliced"
    return "spliced" if kind in {"alevin-fry", "simpleaf"} else "drop"


def _require_counts(layers: dict[str, sparse.csr_matrix], kind: str) -> None:
    if empty := [role for role, matrix in layers.items() if not matrix.nnz]:
        remedy = "Count again, against a reference that includes introns."
        if kind == "starsolo":
            remedy = "Run STAR with --soloFeatures Gene Velocyto: Velocyto alone counts nothing."
        raise InputError(f"the {' and '.join(empty)} counts are all zero. {remedy}")
