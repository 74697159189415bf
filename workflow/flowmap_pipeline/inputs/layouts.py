"""Recognising a tool's output from its file names. No file is opened, and no library needed."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.tables import examples

# The files of each layout, by role. Any may be gzipped, and all may share a prefix, as in GEO.
REQUIRED = {
    "kb-nac": {
        "mature": "cells_x_genes.mature.mtx",
        "nascent": "cells_x_genes.nascent.mtx",
        "ambiguous": "cells_x_genes.ambiguous.mtx",
        "barcodes": "cells_x_genes.barcodes.txt",
        "genes": "cells_x_genes.genes.txt",
    },
    "kb-lamanno": {
        "barcodes": "spliced.barcodes.txt",
        "genes": "spliced.genes.txt",
        "spliced": "spliced.mtx",
        "unspliced": "unspliced.mtx",
        "unspliced_barcodes": "unspliced.barcodes.txt",
        "unspliced_genes": "unspliced.genes.txt",
    },
    "starsolo": {
        "spliced": "spliced.mtx",
        "unspliced": "unspliced.mtx",
        "barcodes": "barcodes.tsv",
        "genes": "features.tsv",
    },
    "starsolo-legacy": {
        "matrix": "matrix.mtx",
        "barcodes": "barcodes.tsv",
        "genes": "features.tsv",
    },
    "alevin-fry": {
        "matrix": "quants_mat.mtx",
        "barcodes": "quants_mat_rows.txt",
        "genes": "quants_mat_cols.txt",
    },
}
OPTIONAL = {
    "kb-nac": {"prefixes": "cells_x_genes.barcodes.prefix.txt"},
    "kb-lamanno": {"prefixes": "spliced.barcodes.prefix.txt"},
    "starsolo": {"ambiguous": "ambiguous.mtx"},
}
OTHER_NAMES = {"features.tsv": "genes.tsv"}
CONTAINERS = {".h5ad": "h5ad", ".loom": "loom", ".zarr": "zarr"}
TOOL_CONTAINERS = ("adata.h5ad", "quants.h5ad", "adata.loom")
WITHOUT_LAYERS = "filter_feature.h5ad"  # from dnbc4tools, above its matrices
KB_FOLDERS = ("counts_unfiltered", "counts_filtered")
RAW_FOLDERS = {"raw", "velocyto_raw", "counts_unfiltered"}
FILTERED_FOLDERS = {"filtered", "velocyto_filtered", "counts_filtered"}
# nf-core writes these beside a file that has "filtered" in their place.
NOT_FILTERED = re.compile(r"(?<![a-z])(raw|unfiltered|cellbender_filter)(?![a-z])")
READS = "cellranger"
BAMS = ("possorted_genome_bam.bam", "sample_alignments.bam")  # of count, and of multi
COUNTER = re.compile("velocyto|tidesurf")
CALLED = (
    "*filtered_feature_bc_matrix/barcodes.tsv*",
    "sample_feature_bc_matrix/barcodes.tsv*",
    "filtered_gene_bc_matrices/*/barcodes.tsv*",
)
DEPTH = 4  # from a run's folder down to outs/per_sample_outs/SAMPLE/count
EXPECTED = (
    "Name an .h5ad, .zarr or .loom, or an output folder of Cell Ranger (with its BAM file), "
    "STARsolo (--soloFeatures Gene Velocyto), kb-python (--workflow nac or lamanno) or "
    "alevin-fry (USA mode)."
)


@dataclass(frozen=True)
class Layout:
    """Where one sample's counts are. `location` is the file, or the folder of the matrices."""

    format: str
    location: Path
    files: dict[str, Path]
    unfiltered: bool = False


def source_files(path: Path) -> list[Path]:
    """The files that importing `path` reads."""
    layout = recognise(path)
    if layout.format != "zarr":
        return list(dict.fromkeys(layout.files.values()))
    store = layout.location
    parts = [store / name for name in ("obs", "var", "layers", "obsm")]
    parts += [
        *store.glob("uns/*_colors"),
        *[store / "X"] * (not (store / "layers/spliced").exists()),
    ]
    entries = [*store.iterdir(), *(entry for part in parts for entry in part.rglob("*"))]
    return sorted(entry for entry in entries if entry.is_file())


def table_files(tables: Iterable[Path]) -> list[Path]:
    """The files that reading these tables of cells reads."""
    return [file for path in tables for file in (source_files(path) if path.is_dir() else [path])]


def recognise(path: Path) -> Layout:
    """Find the one set of counts at or under `path`, preferring filtered cells to raw."""
    found = find_layouts(path)
    if len(found) > 1:
        places = examples(x.location.relative_to(path) for x in found)
        raise InputError(f"{path} holds several sets of counts: {places}. Name one of them.")
    layout = _complete(found[0])
    if (
        layout.format.startswith("starsolo")
        and layout.unfiltered
        and path in layout.location.parents
    ):
        # Older versions of STAR call cells for the Gene matrix only.
        for called in sorted(layout.location.parent.parent.glob("Gene/filtered/barcodes.tsv*")):
            return replace(layout, files=layout.files | {"cells": called}, unfiltered=False)
    return replace(layout, files=layout.files | _beside_kb(layout))


def find_layouts(path: Path) -> list[Layout]:
    """Every set of counts at or under `path`, but for those that another one supersedes."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Correct the path.")
        if layout := container(path) or (path.suffix == ".bam" and _reads(path)):
            return [layout]
        if path.is_dir():
            if found := _best(list(_search(path, DEPTH))):
                return found
            raise InputError(f"{path} holds no spliced and unspliced counts. {EXPECTED}")
        beside = _matrices(path.parent, _names(path.parent)) if ".mtx" in path.suffixes else []
        if found := [x for x in beside if path in x.files.values()]:
            return found
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Check its permissions.") from None
    raise InputError(f"{path} is not a known kind of counts. {EXPECTED}")


def _best(found: list[Layout]) -> list[Layout]:
    filtered = {_folder(x).parent for x in found if _folder(x).name in FILTERED_FOLDERS}
    places = {x.location for x in found}

    def is_superseded(layout: Layout) -> bool:
        twin = layout.location.with_name(NOT_FILTERED.sub("filtered", layout.location.name))
        in_folder = layout.unfiltered and _folder(layout).parent in filtered
        return in_folder or (twin != layout.location and twin in places)

    found = [x for x in found if not is_superseded(x)]
    reads = [x for x in found if x.format == READS]
    # An h5ad that is kept with the reads is usually an analysis, without the layers.
    counted = [
        x
        for x in found
        if x.format != READS
        and (x.format not in ("h5ad", "zarr") or COUNTER.search(str(x.location.parts[-2:])))
    ]
    if len(reads) == 1 and all(
        run_folder(reads[0].location) in x.location.parents for x in counted
    ):
        return counted or reads  # reads that someone has counted are not counted again
    return reads + counted if reads else found


def run_folder(bam: Path) -> Path:
    """The folder that Cell Ranger named after a run or a sample."""
    return next(folder for folder in bam.parents if folder.name not in ("outs", "count"))


def _folder(layout: Layout) -> Path:
    return next(iter(layout.files.values())).parent


def _names(folder: Path) -> dict[str, Path]:
    """A folder's visible entries by name without .gz. A plain file wins over its gzipped copy."""
    with os.scandir(folder) as entries:
        names = sorted((entry.name for entry in entries if entry.name[0] != "."), reverse=True)
    return {name.removesuffix(".gz"): folder / name for name in names}


def _search(folder: Path, depth: int) -> Iterator[Layout]:
    names = _names(folder)
    # Matrices win over the same tool's h5ad or loom, which may lack the gene symbols.
    if layouts := _matrices(folder, names):
        yield from layouts
        return
    own = [names[name] for name in TOOL_CONTAINERS if name in names]
    for entry in sorted(names.values()):
        if entry in own[1:] or entry.name == WITHOUT_LAYERS:
            continue
        if layout := container(entry) or (entry.name in BAMS and _reads(entry)):
            yield layout
        elif depth and entry.is_dir() and os.access(entry, os.R_OK | os.X_OK):
            yield from _search(entry, depth - 1)


def container(path: Path) -> Layout | None:
    """The layout of an h5ad, loom or zarr."""
    kind = CONTAINERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if kind is None or path.is_dir() != (kind == "zarr"):
        return None
    # A user's own folder called raw says nothing about droplets; kb's and nf-core's names do.
    unfiltered = path.parent.name == "counts_unfiltered" or "_raw_matrix." in path.name
    return Layout(kind, path, {"matrix": path}, unfiltered)


def _reads(bam: Path) -> Layout:
    called = [file for pattern in CALLED for file in sorted(bam.parent.glob(pattern))]
    return Layout(READS, bam, {"bam": bam} | ({"barcodes": called[0]} if called else {}))


def _matrices(folder: Path, names: dict[str, Path]) -> list[Layout]:
    """The layouts whose first file is here, each with as many of its files as are present."""
    for kind, required in REQUIRED.items():
        # Cell Ranger and STARsolo's Gene folder have a matrix.mtx too, of total counts.
        if kind == "starsolo-legacy" and "velocyto" not in str(folder.parts[-2:]).lower():
            continue
        first = re.compile(rf"(.*[\W_])?{re.escape(next(iter(required.values())))}")
        prefixes = sorted(found[1] or "" for name in names if (found := first.fullmatch(name)))
        layouts = []
        for prefix in prefixes:
            roles = required | OPTIONAL.get(kind, {})
            files = {r: f for r, name in roles.items() if (f := _file(names, prefix, r, name))}
            if kind == "alevin-fry":
                for place in (names, _names(folder.parent)):
                    if "gene_id_to_name.tsv" in place:
                        files["symbols"] = place["gene_id_to_name.tsv"]
            matrix = next((f for f in files.values() if ".mtx" in f.suffixes), folder)
            location = matrix if len(prefixes) > 1 else folder
            layouts.append(Layout(kind, location, files, folder.name in RAW_FOLDERS))
        if layouts:
            return layouts
    return []


def _file(names: dict[str, Path], prefix: str, role: str, name: str) -> Path | None:
    spellings = (name, OTHER_NAMES.get(name, name))
    found = [names[prefix + each] for each in spellings if prefix + each in names]
    if not found and prefix and role == "genes":  # a series may list its genes once
        found = [path for each, path in names.items() if each.endswith(spellings)]
        return found[0] if len(found) == 1 else None
    return next(iter(found), None)


def _beside_kb(layout: Layout) -> dict[str, Path]:
    """kb's lists of names. With --filter, only its unfiltered folder has the gene symbols."""
    folder = _folder(layout)
    files: dict[str, Path] = {}
    if not layout.format.startswith("kb") and folder.name not in KB_FOLDERS:
        return {}
    for place in (folder.parent / KB_FOLDERS[0], folder):
        names = _names(place) if place.is_dir() else {}
        for name, path in names.items():
            ids = names.get(name.replace(".genes.names.txt", ".genes.txt"))
            own = place != folder or layout.files.get("genes", ids) == ids
            if ids and ids != path and own:
                files |= {"symbols": path, "symbol_ids": ids}
    lists = {"batch_names": "matrix.cells", "batch_codes": "matrix.sample.barcodes"}
    for place in (folder.parent, folder) if folder.name in KB_FOLDERS else (folder,):
        names = _names(place)
        files |= {role: names[name] for role, name in lists.items() if name in names}
    return files


def _complete(layout: Layout) -> Layout:
    reads = {"bam": layout.location.name, "barcodes": "filtered_feature_bc_matrix/barcodes.tsv.gz"}
    required = reads if layout.format == READS else REQUIRED.get(layout.format, {})
    present = {role for role, file in layout.files.items() if file.exists()}
    if missing := [name for role, name in required.items() if role not in present]:
        raise InputError(
            f"{layout.location} looks like {layout.format} output but lacks "
            f"{', '.join(missing)}. Copy the tool's whole folder, with what its links point to."
        )
    return layout
