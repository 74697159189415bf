import hashlib
import subprocess
import sys
import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from inputs import writers as w
from inputs.writers import BARCODES, IDS, SYMBOLS, A, S, U, assert_counts, load
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs import source
from flowmap_pipeline.inputs.layouts import source_files


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_anndata_is_read_from_its_layers(tmp_path, kind, store):
    adata = w.anndata(X=-np.ones(S.shape), layers={"spliced": store(S), "unspliced": store(U)})
    path = tmp_path / f"a.{kind}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # notices about zarr's formats
        getattr(adata, f"write_{kind}")(path)
    result = load(path)
    assert_counts(result, S, U)
    assert result.X is None and result.uns["import"]["format"] == kind
    assert list(result.obs_names) == list(result.obs["barcode"]) == BARCODES
    assert list(result.var.columns) == ["symbol"]
    assert all(file.is_file() and "X" not in file.parts for file in source_files(path))


def test_input_is_untouched_and_only_needed_elements_are_read(tmp_path):
    path = w.h5ad(tmp_path)
    with h5py.File(path, "a") as file:
        for name in ("X", "uns/known_transitions", "layers/Ms", "obsm/X_pca"):
            file.create_group(name).attrs["encoding-type"] = "unreadable"
    before = path.read_bytes()
    path.chmod(0o444)
    result = load(path)
    assert path.read_bytes() == before
    assert result.uns["import"]["sha256"] == hashlib.sha256(before).hexdigest()
    assert set(result.uns) == {"import"}
    assert {type(value) for value in result.uns["import"].values()} == {str, int, float, bool}


@pytest.mark.parametrize("age", ["records", "groups", "0.7"])
def test_old_h5ad_without_encodings(tmp_path, age):
    codes = np.arange(w.CELLS) % 2
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        names, genes = np.array(BARCODES, "S"), np.array(SYMBOLS, "S")
        if age == "records":
            file["obs"] = np.rec.fromarrays([names, codes], names="index,clusters")
            file["var"] = np.rec.fromarrays([genes], names="index")
            file["uns/clusters_categories"] = np.array(["z", "a"], "S")
            file["obsm"] = np.array([(row,) for row in w.UMAP], dtype=[("X_umap", "f8", 2)])
        else:
            file["obs/_index"], file["var/_index"], file["obs/clusters"] = names, genes, codes
            file["obs/__categories/clusters"] = np.array(["z", "a"], "S")
            file["obsm/X_umap"] = w.UMAP
        if age == "0.7":  # only the tables had an encoding
            file["obs/clusters"].attrs["categories"] = file["obs/__categories/clusters"].ref
            for name, columns in {"obs": ["clusters"], "var": []}.items():
                file[name].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
                file[name].attrs.update({"_index": "_index", "column-order": columns})
        file["uns/clusters_colors"] = np.array(["#ff0000", "#00ff00"], "S")
        file["layers/unspliced"] = U
        group = file.create_group("layers/spliced")
        group.attrs.update(h5sparse_format="csr", h5sparse_shape=S.shape)
        for part in ("data", "indices", "indptr"):
            group[part] = getattr(sparse.csr_matrix(S), part)
    result = load(tmp_path / "old.h5ad", embedding="umap")
    assert_counts(result, S, U)
    assert list(result.obs["clusters"][:2]) == list(result.uns["colours"]["labels"]) == ["z", "a"]
    np.testing.assert_array_equal(result.obsm["embedding"], w.UMAP)


@pytest.mark.parametrize(
    ("cells", "genes"),
    [
        ("CellID", "Gene"),
        ("cell_names", "gene_names"),
        ("obs_names", "var_names"),
        ("barcode", "target_name"),
    ],
)
def test_loom_attribute_names(tmp_path, monkeypatch, cells, genes):
    monkeypatch.setattr(source, "BLOCK_VALUES", 1)
    layers = {"spliced": S, "unspliced": U, "ambiguous": A}
    result = load(w.loom(tmp_path / "a.loom", layers, {cells: BARCODES}, {genes: SYMBOLS}))
    assert_counts(result, S, U)
    assert list(result.obs_names) == BARCODES and list(result.var_names) == SYMBOLS


def test_velocyto_loom_with_repeated_symbols_gzipped(tmp_path):
    ids = [f"S1:{barcode}x" for barcode in BARCODES]
    columns = {"CellID": ids, "Clusters": np.arange(w.CELLS) % 3, "_X": w.UMAP[:, 0]}
    rows = {"Gene": ["Dup", "Dup", "", *SYMBOLS[3:]], "Accession": w.VERSIONED}
    big = S + 60_000
    w.loom(tmp_path / "a.loom", {"spliced": big, "unspliced": U, "ambiguous": big}, columns, rows)
    w.compress(tmp_path)
    result = load(tmp_path, ambiguous="spliced")
    assert_counts(result, 2 * big, U)  # beyond what the file's uint16 holds
    assert list(result.obs["barcode"]) == ids and "clusters" not in result.obs
    assert list(result.var_names[:3]) == ["Dup", "Dup-1", IDS[2]]
    assert list(result.var["symbol"][:2]) == ["Dup", "Dup"] and list(result.var["gene_id"]) == IDS


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize(
    ("write", "inner", "spliced"),
    [
        (w.starsolo, "Solo.out/Velocyto/filtered", S),
        (w.starsolo, "Solo.out/velocyto_raw", S),
        (lambda folder: w.starsolo(folder, legacy=True), "Solo.out/Velocyto/raw", S),
        (w.kb_nac, "counts_unfiltered", S + A),
        (w.alevin, "af_quant/alevin", S + A),
    ],
)
def test_matrix_folders_from_any_level(tmp_path, write, inner, spliced, gzipped):
    folder = write(tmp_path / inner)
    if gzipped:
        w.compress(tmp_path)
    for path in (tmp_path, folder.parent, folder, min(folder.glob("*.mtx*"))):
        result = load(path)
        assert_counts(result, spliced, U)
        assert list(result.obs_names) == BARCODES and list(result.var_names) == SYMBOLS
        assert sorted(source_files(path)) == sorted(folder.iterdir())


@pytest.mark.parametrize(
    ("write", "options", "spliced", "unspliced", "rule"),
    [
        (w.kb_nac, {"suspension": "nucleus"}, S, U + A, "unspliced"),
        (w.kb_nac, {"ambiguous": "drop"}, S, U, "drop"),
        (w.alevin, {"suspension": "nucleus"}, S + A, U, "spliced"),
        (w.starsolo, {"suspension": "nucleus"}, S, U, "drop"),
        (w.starsolo, {"ambiguous": "unspliced"}, S, U + A, "unspliced"),
    ],
)
def test_ambiguous_reads(tmp_path, write, options, spliced, unspliced, rule):
    result = load(write(tmp_path), **options)
    assert_counts(result, spliced, unspliced)
    assert result.uns["import"]["ambiguous"] == rule


def test_lamanno_matrices_are_aligned_by_barcode(tmp_path):
    for name, layer, rows in [
        ("spliced", S, slice(1, None)),
        ("unspliced", U, slice(-2, None, -1)),
    ]:
        w.mtx(tmp_path / f"{name}.mtx", layer[rows])
        w.lines(tmp_path / f"{name}.barcodes.txt", BARCODES[rows])
        w.lines(tmp_path / f"{name}.genes.txt", w.VERSIONED)
    spliced, unspliced = S.copy(), U.copy()
    spliced[0] = unspliced[-1] = 0
    result = load(tmp_path)
    assert_counts(result, spliced, unspliced)
    assert list(result.obs_names) == BARCODES and list(result.var_names) == IDS


def test_alevin_fractions_and_symbols(tmp_path):
    w.alevin(tmp_path / "alevin", w.VERSIONED, (S, U, A / 3))
    pairs = [f"{i}\t{s}" for i, s in zip(w.VERSIONED, SYMBOLS, strict=True)]
    w.lines(tmp_path / "gene_id_to_name.tsv", pairs[::-1])
    result = load(tmp_path)
    assert_counts(result, S + A / 3, U)
    assert list(result.var_names) == SYMBOLS and list(result.var["gene_id"]) == IDS
    assert not result.uns["import"]["normalised"]


def test_simpleaf_h5ad_gets_its_ambiguous_reads(tmp_path):
    obs = pd.DataFrame({"barcodes": BARCODES}).rename(index=str)
    var = pd.DataFrame({"gene_id": IDS, "gene_symbol": SYMBOLS}).rename(index=str)
    layers = {"spliced": S, "unspliced": U, "ambiguous": A}
    AnnData(obs=obs, var=var, layers=layers).write_h5ad(tmp_path / "quants.h5ad")
    result = load(tmp_path)
    assert_counts(result, S + A, U)
    assert list(result.obs_names) == BARCODES and list(result.var_names) == SYMBOLS


def test_filtered_cells_are_preferred_unless_raw_is_named(tmp_path):
    w.starsolo(tmp_path / "Velocyto/filtered", (S[:5], U[:5], A[:5]), BARCODES[:5])
    w.starsolo(tmp_path / "Velocyto/raw")
    assert load(tmp_path).n_obs == 5
    assert load(tmp_path / "Velocyto/raw").n_obs == w.CELLS


def test_old_starsolo_uses_the_cells_called_for_genes(tmp_path):
    w.starsolo(tmp_path / "Velocyto/raw", legacy=True)
    w.lines(tmp_path / "Gene/filtered/barcodes.tsv", BARCODES[3:9])
    assert_counts(load(tmp_path), S[3:9], U[3:9])


def test_unknown_incomplete_and_ambiguous_folders(tmp_path):
    w.starsolo(tmp_path / "filtered_feature_bc_matrix", legacy=True)
    with pytest.raises(InputError, match="holds no spliced and unspliced"):
        source_files(tmp_path)
    (w.starsolo(tmp_path / "one") / "unspliced.mtx").unlink()
    with pytest.raises(InputError, match=r"lacks unspliced\.mtx"):
        source_files(tmp_path)
    w.kb_nac(tmp_path / "two")
    with pytest.raises(InputError, match="several sets of counts: 'one', 'two'"):
        source_files(tmp_path)


def test_start_up_needs_no_numerical_library(tmp_path):
    w.kb_nac(tmp_path / "kb")
    sheet = w.lines(tmp_path / "s.tsv", ["sample\tpath", "a\tkb"])
    code = (
        "import sys, pathlib; from flowmap_pipeline.inputs.sheet import read_sheet;"
        f"read_sheet(pathlib.Path({str(sheet)!r}));"
        "assert not {'numpy', 'pandas', 'scipy', 'anndata'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
