"""From any layout to the spliced and unspliced counts of its cells."""

import logging
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.annotated import open_h5ad, open_zarr
from flowmap_pipeline.inputs.droplets import knee, looks_unfiltered
from flowmap_pipeline.inputs.layouts import Layout
from flowmap_pipeline.inputs.loom import open_loom
from flowmap_pipeline.inputs.matrix_market import read_folder
from flowmap_pipeline.inputs.scale import check_scale
from flowmap_pipeline.inputs.source import Source
from flowmap_pipeline.inputs.tables import examples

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
    try:
        opener = OPENERS.get(layout.format)
        with opener(layout.location) if opener else nullcontext(read_folder(layout)) as source:
            yield source
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zlib.error) as error:
        raise InputError(
            f"{layout.location} cannot be read as {layout.format} ({error}). It may be truncated, "
            "damaged or of another format: copy or export it again."
        ) from error


def read_counts(source: Source, *, unfiltered: bool, suspension: str, ambiguous: str) -> Counts:
    """Read the layers, assign the ambiguous reads, and drop barcodes that are not cells."""
    names = _layer_names(source.layers)
    layers = {role: source.counts(names[role]) for role in ("spliced", "unspliced")}
    _require_counts(layers, source.format)
    rule = _ambiguous_rule(source.format, names, suspension, ambiguous)
    if rule != "drop":
        layers["ambiguous"] = source.counts(names["ambiguous"])
    normalised = check_scale({names[role]: matrix for role, matrix in layers.items()})
    if rule != "drop":
        layers[rule] = layers[rule] + layers.pop("ambiguous")

    ones = np.ones(len(source.var), dtype=np.float32)
    totals = layers["spliced"] @ ones + layers["unspliced"] @ ones
    cells = totals > 0
    if source.called is not None:
        cells &= source.called
    elif not normalised and (unfiltered or looks_unfiltered(totals)):
        least = knee(totals)
        cells &= totals >= least
        logger.info("The matrix is unfiltered: barcodes under %.0f counts are droplets", least)
    rows = np.flatnonzero(cells)
    if len(rows) < len(totals):
        for role in layers:
            layers[role] = layers[role][rows]
        _require_counts(layers, source.format)
    return Counts(layers, rows, rule, normalised)


def _layer_names(stored: Mapping[str, object]) -> dict[str, str]:
    """The input's own names for spliced, unspliced and, if it has them, ambiguous reads."""
    # Sorting lets a lower-case name win over another spelling of it.
    known = {name.lower(): name for name in sorted(stored)}
    for spliced, unspliced in LAYER_PAIRS:
        if spliced in known and unspliced in known:
            roles = {"spliced": spliced, "unspliced": unspliced, "ambiguous": "ambiguous"}
            return {role: known[name] for role, name in roles.items() if name in known}
    missing = " or ".join(f"'{name}'" for name in LAYER_PAIRS[0] if name not in known)
    raise InputError(
        f"there is no {missing} layer (layers: {examples(stored, 10)}). Velocity needs both, and "
        "X is never used: count with velocyto, STARsolo, kb-python or alevin-fry."
    )


def _ambiguous_rule(kind: str, names: dict[str, str], suspension: str, asked: str) -> str:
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
