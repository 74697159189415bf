"""Time importing the same counts from each layout: 30,000 genes, about 8% of them non-zero."""

import argparse
import gzip
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
from anndata import AnnData
from scipy import io, sparse

from flowmap_pipeline.settings.model import Input
from flowmap_pipeline.stages.import_sample import import_sample
from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue


def write_folder(
    folder: Path, matrices: dict[str, sparse.spmatrix], lists: dict[str, Iterable[str]]
) -> Path:
    folder.mkdir()
    for name, matrix in matrices.items():
        with gzip.open(folder / f"{name}.mtx.gz", "wb", compresslevel=1) as file:
            io.mmwrite(file, matrix.astype("int32"))
    for name, lines in lists.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def layouts(adata: AnnData, folder: Path) -> Iterator[Path]:
    S, U = adata.layers["spliced"], adata.layers["unspliced"]
    cells, genes, none = adata.obs_names, adata.var_names, sparse.csr_matrix(S.shape)
    adata.write_h5ad(folder / "counts.h5ad")
    yield folder / "counts.h5ad"
    adata.write_zarr(folder / "counts.zarr")
    yield folder / "counts.zarr"
    with h5py.File(folder / "counts.loom", "w") as file:
        file["col_attrs/CellID"], file["row_attrs/Gene"] = list(cells), list(genes)
        for name, layer in {"spliced": S, "unspliced": U}.items():
            dense = layer.astype("uint16").T.toarray("C")
            file.create_dataset(f"layers/{name}", data=dense, chunks=(64, 64), compression=2)
    yield folder / "counts.loom"
    names = {"barcodes.tsv": cells, "features.tsv": genes + "\t" + genes}
    yield write_folder(folder / "starsolo", {"spliced": S.T, "unspliced": U.T}, names)
    parts = {"mature": S, "nascent": U, "ambiguous": none}
    names = {"cells_x_genes.barcodes.txt": cells, "cells_x_genes.genes.txt": genes}
    yield write_folder(folder / "kb", {f"cells_x_genes.{k}": v for k, v in parts.items()}, names)
    columns = [gene + suffix for suffix in ("", "-U", "-A") for gene in genes]
    names = {"quants_mat_rows.txt": cells, "quants_mat_cols.txt": columns}
    yield write_folder(folder / "alevin", {"quants_mat": sparse.hstack([S, U, none])}, names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[1000, 10_000])
    tissue = make_tissue("fork", genes=30_000, depth=3000, seed=0)
    for cells in parser.parse_args().cells:
        with tempfile.TemporaryDirectory() as folder:
            for path in layouts(draw_cells(tissue, cells, seed=0), Path(folder)):
                start = time.perf_counter()
                adata = import_sample("s", path, settings=Input())
                print(f"{adata.n_obs:,} cells, {path.name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
