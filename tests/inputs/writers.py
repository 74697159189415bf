"""One small sample, written in each layout that users bring."""

import gzip

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from flowmap_pipeline.settings.model import Input
from flowmap_pipeline.stages.import_sample import import_sample


def random_barcodes(n, seed):
    letters = np.random.default_rng(seed).choice(list("ACGT"), (n, 16))
    return ["".join(row) for row in letters]


CELLS, GENES = 40, 12
S, U, A = np.random.default_rng(0).poisson([[[4]], [[2]], [[1]]], (3, CELLS, GENES))
BARCODES = sorted(random_barcodes(CELLS, 1))
IDS = [f"ENSG{i:011}" for i in range(GENES)]
VERSIONED = [f"{gene}.{i + 1}" for i, gene in enumerate(IDS)]
SYMBOLS = ["HLA-A", "HLA", *(f"G{i}" for i in range(2, GENES))]
LABELS = [("Beta", "Alpha", "T cell")[i % 3] for i in range(CELLS)]
UMAP = np.random.default_rng(2).normal(size=(CELLS, 2)).round(4)


def load(path, metadata=None, *, name="S1", suspension="cell", **settings):
    return import_sample(
        name, path, metadata=metadata, suspension=suspension, settings=Input(**settings)
    )


def assert_counts(adata, spliced, unspliced):
    for name, expected in {"spliced": spliced, "unspliced": unspliced}.items():
        layer = adata.layers[name]
        assert type(layer) is sparse.csr_matrix
        assert layer.dtype == np.float32 and layer.has_canonical_format and layer.data.all()
        np.testing.assert_allclose(layer.toarray(), expected, rtol=1e-6)


def anndata(spliced=S, unspliced=U, *, barcodes=BARCODES, obs=None, layers=None, **slots):
    counts = {"spliced": sparse.csr_matrix(spliced), "unspliced": sparse.csr_matrix(unspliced)}
    slots.setdefault("var", pd.DataFrame(index=SYMBOLS))
    return AnnData(obs=pd.DataFrame(obs, index=barcodes), layers=counts | (layers or {}), **slots)


def h5ad(folder, *args, **kwargs):
    folder.mkdir(parents=True, exist_ok=True)
    anndata(*args, **kwargs).write_h5ad(folder / "sample.h5ad")
    return folder / "sample.h5ad"


def loom(path, layers, columns, rows):
    with h5py.File(path, "w") as file:
        file["matrix"] = sum(layers.values()).T
        for name, values in layers.items():
            file.create_dataset(f"layers/{name}", data=values.T.astype("u2"), chunks=(5, 7))
        for group, attributes in {"col_attrs": columns, "row_attrs": rows}.items():
            for name, values in attributes.items():
                values = np.asarray(values)
                file[f"{group}/{name}"] = values.astype("S") if values.dtype.kind == "U" else values
    return path


def lines(path, items):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{item}\n" for item in items), encoding="utf-8")
    return path


def mtx(path, *matrices):
    """Every entry is written, so the file has explicit zeros, as STARsolo's do."""
    n, m = matrices[0].shape
    field = "integer" if matrices[0].dtype.kind == "i" else "real"
    entries = [
        " ".join(map(str, [i + 1, j + 1, *(matrix[i, j] for matrix in matrices)]))
        for i, j in np.ndindex(n, m)
    ]
    header = [f"%%MatrixMarket matrix coordinate {field} general", "%", f"{n} {m} {n * m}"]
    lines(path, header + entries)


def starsolo(folder, layers=(S, U, A), barcodes=BARCODES, *, legacy=False):
    if legacy:
        mtx(folder / "matrix.mtx", *(layer.T for layer in layers))
    else:
        for name, layer in zip(("spliced", "unspliced", "ambiguous"), layers, strict=True):
            mtx(folder / f"{name}.mtx", layer.T)
    lines(folder / "barcodes.tsv", barcodes)
    features = zip(VERSIONED, SYMBOLS, strict=True)
    lines(folder / "features.tsv", (f"{i}\t{s}\tGene Expression" for i, s in features))
    return folder


def kb_nac(folder):
    for name, layer in {"mature": S, "nascent": U, "ambiguous": A}.items():
        mtx(folder / f"cells_x_genes.{name}.mtx", layer)
    for name, items in {"barcodes": BARCODES, "genes": VERSIONED, "genes.names": SYMBOLS}.items():
        lines(folder / f"cells_x_genes.{name}.txt", items)
    return folder


def alevin(folder, genes=SYMBOLS, layers=(S, U, A)):
    mtx(folder / "quants_mat.mtx", np.hstack(layers))
    lines(folder / "quants_mat_rows.txt", BARCODES)
    lines(folder / "quants_mat_cols.txt", (g + end for end in ("", "-U", "-A") for g in genes))
    return folder


def compress(folder):
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


def with_droplets(n=300):
    """The cells, ten times as deep, followed by droplets of a few counts or none."""
    rng = np.random.default_rng(3)
    layers = [np.vstack([10 * layer, rng.poisson(0.1, (n, GENES))]) for layer in (S, U, A)]
    return layers, BARCODES + random_barcodes(n, 4)


def combined_loom(path, parts):
    """AnnData objects by sample, as loompy.combine joins velocyto's files."""
    layers = {
        name: np.vstack([part.layers[name].toarray() for part in parts.values()])
        for name in ("spliced", "unspliced")
    }
    ids = [f"{name}:{cell}x" for name, part in parts.items() for cell in part.obs_names]
    return loom(path, layers, {"CellID": ids}, {"Gene": list(next(iter(parts.values())).var_names)})
