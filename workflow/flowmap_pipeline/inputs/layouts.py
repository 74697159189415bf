"""Recognising a tool's output from its file names. No file is opened, and no library needed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.tables import examples

# The files of each layout, by role. Any may be gzipped.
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
    "kb-nac": {"symbols": "cells_x_genes.genes.names.txt"},
    "kb-lamanno": {"symbols": "spliced.genes.names.txt"},
    "starsolo": {"ambiguous": "ambiguous.mtx"},
}
CONTAINERS = {".h5ad": "h5ad", ".loom": "loom", ".zarr": "zarr"}
TOOL_CONTAINERS = ("adata.h5ad", "quants.h5ad", "adata.loom")
RAW_FOLDERS = {"raw", "velocyto_raw", "counts_unfiltered"}
FILTERED_FOLDERS = {"filtered", "velocyto_filtered", "counts_filtered"}
DEPTH = 3  # from a run's folder down to Solo.out/Velocyto/filtered
EXPECTED = (
    "Name an .h5ad, .zarr or .loom, or an output folder of STARsolo (--soloFeatures Gene "
    "Velocyto), kb-python (--workflow nac or lamanno) or alevin-fry (USA mode)."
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
        return list(layout.files.values())
    store = layout.location
    parts = [store / name for name in ("obs", "var", "layers", "obsm")]
    parts += store.glob("uns/*_colors")
    entries = [*store.iterdir(), *(entry for part in parts for entry in part.rglob("*"))]
    return sorted(entry for entry in entries if entry.is_file())


def recognise(path: Path) -> Layout:
    """Find the one set of counts at or under `path`, preferring filtered cells to raw."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Correct the path.")
        if container := _container(path):
            return container
        if path.is_dir():
            return _choose(path, list(_search(path, DEPTH)))
        if ".mtx" in path.suffixes and (layout := _matrices(path.parent, _names(path.parent))):
            return _complete(layout)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Check its permissions.") from None
    raise InputError(f"{path} is not a known kind of counts. {EXPECTED}")


def _choose(path: Path, found: list[Layout]) -> Layout:
    if not found:
        raise InputError(f"{path} holds no spliced and unspliced counts. {EXPECTED}")
    filtered = {_folder(x).parent for x in found if _folder(x).name in FILTERED_FOLDERS}
    found = [x for x in found if not (x.unfiltered and _folder(x).parent in filtered)]
    if len(found) > 1:
        places = examples(x.location.relative_to(path) for x in found)
        raise InputError(f"{path} holds several sets of counts: {places}. Name one of them.")
    layout = _complete(found[0])
    if layout.format.startswith("starsolo") and layout.unfiltered and layout.location != path:
        # Older versions of STAR call cells for the Gene matrix only.
        for called in sorted(layout.location.parent.parent.glob("Gene/filtered/barcodes.tsv*")):
            return replace(layout, files=layout.files | {"cells": called}, unfiltered=False)
    return layout


def _folder(layout: Layout) -> Path:
    return layout.location.parent if layout.format in CONTAINERS.values() else layout.location


def _names(folder: Path) -> dict[str, Path]:
    """A folder's visible entries by name without .gz. A plain file wins over its gzipped copy."""
    with os.scandir(folder) as entries:
        names = sorted((entry.name for entry in entries if entry.name[0] != "."), reverse=True)
    return {name.removesuffix(".gz"): folder / name for name in names}


def _search(folder: Path, depth: int) -> Iterator[Layout]:
    names = _names(folder)
    # Matrices win over the same tool's h5ad or loom, which may lack the gene symbols.
    if layout := _matrices(folder, names):
        yield layout
        return
    own = [names[name] for name in TOOL_CONTAINERS if name in names]
    for entry in sorted(names.values()):
        if entry in own[1:]:
            continue
        if container := _container(entry):
            yield container
        elif depth and entry.is_dir() and os.access(entry, os.R_OK | os.X_OK):
            yield from _search(entry, depth - 1)


def _container(path: Path) -> Layout | None:
    kind = CONTAINERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if kind is None or path.is_dir() != (kind == "zarr"):
        return None
    # A user's own folder called raw says nothing about droplets; kb's name does.
    return Layout(kind, path, {"matrix": path}, path.parent.name == "counts_unfiltered")


def _matrices(folder: Path, names: dict[str, Path]) -> Layout | None:
    """The layout whose first file is here, with as many of its files as are present."""
    for kind, required in REQUIRED.items():
        if next(iter(required.values())) not in names:
            continue
        # Cell Ranger and STARsolo's Gene folder have a matrix.mtx too, of total counts.
        if kind == "starsolo-legacy" and "velocyto" not in str(folder.parts[-2:]).lower():
            continue
        roles = required | OPTIONAL.get(kind, {})
        files = {role: names[name] for role, name in roles.items() if name in names}
        if kind == "alevin-fry":
            for place in (names, _names(folder.parent)):
                if "gene_id_to_name.tsv" in place:
                    files["symbols"] = place["gene_id_to_name.tsv"]
        return Layout(kind, folder, files, folder.name in RAW_FOLDERS)
    return None


def _complete(layout: Layout) -> Layout:
    required = REQUIRED.get(layout.format, {})
    present = {role for role, file in layout.files.items() if file.exists()}
    if missing := [name for role, name in required.items() if role not in present]:
        raise InputError(
            f"{layout.location} looks like {layout.format} output but lacks "
            f"{', '.join(missing)}. Copy the tool's whole folder, with what its links point to."
        )
    return layout
