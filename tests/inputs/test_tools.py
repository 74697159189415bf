"""The ways in which each tool's output, and each user's export of it, can mislead."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from inputs import writers as w
from inputs.writers import BARCODES, LABELS, SYMBOLS, UMAP, A, S, U, assert_counts, load
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.sheet import read_sheet

CODES = ["A" * 14 + a + b for a in "ACGT" for b in "ACGT"]


def kb(folder, spliced, unspliced, barcodes):
    w.kb_nac(folder)
    for name, layer in {"mature": spliced, "nascent": unspliced, "ambiguous": 0 * spliced}.items():
        w.mtx(folder / f"cells_x_genes.{name}.mtx", layer)
    w.lines(folder / "cells_x_genes.barcodes.txt", barcodes)
    return folder


def test_kb_filtered_counts_take_their_symbols_from_the_unfiltered(tmp_path):
    w.kb_nac(tmp_path / "counts_unfiltered")
    filtered = w.kb_nac(tmp_path / "counts_filtered")
    (filtered / "cells_x_genes.genes.names.txt").unlink()
    w.lines(filtered / "cells_x_genes.genes.txt", w.VERSIONED[::-1])
    own = w.h5ad(filtered, var=pd.DataFrame(index=w.VERSIONED[::-1]))
    for path in (tmp_path, filtered, own):
        var = load(path).var
        assert list(var.index) == SYMBOLS[::-1] and list(var["gene_id"]) == w.IDS[::-1]


@pytest.mark.parametrize("listed", [False, True])
def test_kb_wells_get_their_names_and_are_never_droplets(tmp_path, listed):
    depth = np.repeat([1000, 1], [4, 12])[:, None]
    kb(tmp_path / "counts_unfiltered", S[:16] * depth, U[:16] * depth, CODES)
    wells = [f"A{number:02}" for number in range(16)]
    w.lines(tmp_path / "matrix.cells", wells[:: -1 if listed else 1])
    if listed:
        w.lines(tmp_path / "matrix.sample.barcodes", CODES[::-1])
    assert list(load(tmp_path).obs_names) == wells
    for ids in (wells, CODES):
        pd.DataFrame({"label": LABELS[:16]}, ids)[::-1].to_csv(tmp_path / "t.csv")
        assert list(load(tmp_path, tmp_path / "t.csv").obs["clusters"]) == LABELS[:16]


def test_shallow_wells_in_an_unfiltered_folder_are_no_droplets(tmp_path):
    depth = np.repeat([10_000, 100], [33, 7])[:, None]
    assert load(kb(tmp_path / "counts_unfiltered", S * depth, U * depth, BARCODES)).n_obs == 40


def test_kb_prefixes_are_samples_with_a_knee_each(tmp_path):
    (spliced, unspliced, _), barcodes = w.with_droplets(100)
    layers = [np.vstack([30 * layer, layer]) for layer in (spliced, unspliced)]
    folder = kb(tmp_path / "counts_unfiltered", *layers, barcodes * 2)
    w.lines(folder / "cells_x_genes.barcodes.prefix.txt", np.repeat(CODES[:2], 140))
    w.lines(tmp_path / "matrix.cells", ["deep", "shallow"])
    w.lines(tmp_path / "matrix.sample.barcodes", CODES[:2])
    result = load(tmp_path)
    assert list(result.obs_names) == [f"{s}:{b}" for s in ("deep", "shallow") for b in BARCODES]
    assert list(result.obsm["design"]["sample"]) == ["deep"] * 40 + ["shallow"] * 40


def test_spanning_reads_of_a_plate_are_unspliced_and_escapes_are_text(tmp_path):
    layers = {"spliced": S, "unspliced": U, "ambiguous": A, "spanning": A}
    columns = {"CellID": [f"run:W{i}.bam" for i in range(40)], "label": ["&#946; &amp;"] * 40}
    result = load(w.loom(tmp_path / "a.loom", layers, columns, {"Gene": SYMBOLS}))
    assert_counts(result, S, U + A)
    assert set(result.obs["clusters"]) == {"\N{GREEK SMALL LETTER BETA} &amp;"}


def test_files_with_a_prefix_are_told_apart_by_it(tmp_path):
    for prefix, layers in {"GSM1_a.": (S, U, A), "GSM2_": (2 * S, U, A)}.items():
        for file in w.starsolo(tmp_path / "made", layers).iterdir():
            file.rename(tmp_path / ("GSE_genes.tsv" if "feat" in file.name else prefix + file.name))
        if prefix == "GSM1_a.":
            assert_counts(load(tmp_path), S, U)
    w.compress(tmp_path)
    with pytest.raises(InputError, match=r"several sets of counts: 'GSM1_a.spliced.mtx.gz'"):
        load(tmp_path)
    assert_counts(load(tmp_path / "GSM2_unspliced.mtx.gz"), 2 * S, U)


def test_dnbc4tools_has_its_spanning_reads_in_unspliced_already(tmp_path):
    folder = w.starsolo(tmp_path / "output/attachment/RNAvelocity_matrix")
    (folder / "ambiguous.mtx").rename(folder / "spanning.mtx")
    w.lines(folder / "features.tsv", SYMBOLS)
    ad.AnnData(S).write_h5ad(tmp_path / "output/filter_feature.h5ad")
    assert_counts(load(tmp_path), S, U)


def test_of_nf_cores_files_the_filtered_one_is_taken(tmp_path):
    for name, factor in {"raw": 1, "filtered": 2, "cellbender_filter": 3}.items():
        w.anndata(factor * S).write_h5ad(tmp_path / f"s_{name}_matrix.h5ad")
    assert_counts(load(tmp_path), 2 * S, U)


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_matrix])
def test_x_is_spliced_only_if_it_is_named_so(tmp_path, store):
    adata, path = w.anndata(X=store(S)), tmp_path / "a.h5ad"
    del adata.layers["spliced"]
    adata.write_h5ad(path)
    with pytest.raises(InputError, match=r"set input\.spliced to X"):
        load(path)
    assert_counts(load(path, spliced="X"), S, U)
    adata.uns["X_name"] = "spliced"
    adata.write_h5ad(path)
    for given in (path, adata):
        assert_counts(load(given), S, U)


@pytest.mark.parametrize("first", [0, 1])
def test_seuratdisk_factors_are_decoded(tmp_path, first):
    path, levels = w.h5ad(tmp_path), ["T cell", "Beta", "Alpha"]
    codes = [levels.index(label) + first for label in LABELS]
    with h5py.File(path, "a") as file:
        del file["obs"]
        file["obs/_index"], file["obs/__categories/ident"] = BARCODES, levels
        file["obs/ident"] = np.array([-(2**31), *codes[1:]], "i4")  # R's NA
        file["obs"].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        file["obs"].attrs.update({"_index": "_index", "column-order": ["ident"]})
    labels = load(path).obs["clusters"]
    assert list(labels[1:]) == LABELS[1:] and pd.isna(labels.iloc[0])
    assert list(labels.cat.categories) == levels


def test_mostly_unspliced_counts_need_a_word_from_the_user(tmp_path):
    path = w.h5ad(tmp_path, U, 2 * S)
    with pytest.raises(InputError, match=r"80% .* If they are nuclei.* If the layers are swapped"):
        load(path, suspension=None)
    assert_counts(load(path, suspension="nucleus"), U, 2 * S)
    assert_counts(load(path, suspension=None, spliced="unspliced", unspliced="spliced"), 2 * S, U)
    half = w.h5ad(
        tmp_path,
        *(np.vstack(x) for x in ([S[:20], U[20:]], [U[:20], 2 * S[20:]])),
        obs={"sample": np.repeat(["x", "y"], 20)},
    )
    with pytest.raises(InputError, match="of the counts of y are unspliced"):
        load(half, suspension=None)
    with pytest.raises(InputError, match="layers are identical"):
        load(w.h5ad(tmp_path, S, S))


@pytest.mark.parametrize("suspension", [None, "nucleus"])
def test_genes_without_introns_give_away_a_swap_that_the_share_does_not(tmp_path, suspension):
    var = pd.DataFrame(index=["mt-Co1", "mt-Nd1", "MT-CYB", "Rpl13", "RPS3A", *SYMBOLS[5:]])
    mature = np.arange(w.GENES) < 5
    spliced, unspliced = S, np.where(mature, U // 5, 5 * U)
    load(w.h5ad(tmp_path, spliced, unspliced, var=var), suspension=suspension)
    path = w.h5ad(tmp_path, unspliced, spliced, var=var)
    with pytest.raises(InputError, match="look swapped"):
        load(path, suspension=suspension)
    assert_counts(load(path, spliced="spliced"), unspliced, spliced)


@pytest.mark.parametrize("cells", [3_000_000, 1_000_000])
def test_a_small_loom_that_declares_a_huge_matrix_is_refused(tmp_path, cells):
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file.create_dataset("col_attrs/CellID", (cells,), "S1", chunks=True)
        file["row_attrs/Gene"] = [f"g{number}" for number in range(20_000)]
        for name in ("matrix", "layers/spliced", "layers/unspliced"):
            file.create_dataset(name, (20_000, cells), "f4", chunks=(64, 64))
    with pytest.raises(InputError, match=f"declare.*{cells:,}|{cells:,} cells is declared"):
        load(tmp_path / "a.loom")


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("size", ["40 36 4000000000", "40 36 9000000", "4000000000 36 1"])
def test_a_false_size_in_a_matrix_header_is_refused(tmp_path, size, gzipped):
    header = "%%MatrixMarket matrix coordinate real general"
    w.lines(w.alevin(tmp_path) / "quants_mat.mtx", [header, size, "1 1 1"])
    if gzipped:
        w.compress(tmp_path)
    with pytest.raises(InputError, match=r"declares|4000000000 x 36"):
        load(tmp_path)


def test_an_analysis_in_an_h5ad_brings_its_names_order_colours_and_coordinates(tmp_path):
    names, order = [f"S1_{barcode}-1" for barcode in BARCODES], ["T cell", "Beta", "Alpha"]
    obs = pd.DataFrame({"celltype": pd.Categorical(LABELS, order), "score": UMAP[:, 0]}, names)
    uns = {"celltype_colors": ["#000001", "#000002", "#000003"]}
    ad.AnnData(obs=obs, obsm={"X_umap": UMAP}, uns=uns)[:5:-1].copy().write_h5ad(
        tmp_path / "t.h5ad"
    )
    result = load(w.starsolo(tmp_path / "star"), tmp_path / "t.h5ad", embedding="umap")
    assert list(result.obs_names) == names[6:] and list(result.obs["barcode"]) == BARCODES[6:]
    pd.testing.assert_frame_equal(result.obs[list(obs)], obs[6:])
    np.testing.assert_array_equal(result.obsm["embedding"], UMAP[6:])
    assert list(result.uns["colours"]["colours"]) == uns["celltype_colors"]


@pytest.mark.parametrize("axes", [["UMAP-1", "UMAP-2"], ["X Coordinate", "Y Coordinate"]])
def test_several_tables_and_a_table_of_one_lineage(tmp_path, axes):
    ids = pd.Index([f"{barcode}-1" for barcode in BARCODES], name="Barcode")
    pd.DataFrame(UMAP, ids, axes)[::-1].to_csv(tmp_path / "a, b.csv")
    pd.DataFrame({"Graph-based": LABELS}, ids)[:3].to_csv(tmp_path / "few.csv")
    pd.DataFrame({"Graph-based": LABELS}, ids)[3:].to_csv(tmp_path / "rest.csv")
    w.h5ad(tmp_path)
    rows = ["x\tsample.h5ad\ta, b.csv", "y\tsample.h5ad\tfew.csv; rest.csv"]
    one, two = read_sheet(w.lines(tmp_path / "s.tsv", ["sample\tpath\tmetadata", *rows]))
    result = load(one.path, one.metadata + two.metadata, embedding="umap")
    assert list(result.obs["clusters"]) == LABELS
    np.testing.assert_array_equal(result.obsm["embedding"], UMAP)
    lineage = load(one.path, [*one.metadata, two.metadata[0]], only_listed=True)
    assert_counts(lineage, S[:3], U[:3])


@pytest.mark.parametrize(
    ("cell", "column", "row"),
    [
        ("run:W{}.bam", "cell", "W{}"),
        ("run:W{}_Aligned.sortedByCoord.out.bam", "", "W{}"),
        ("run:A-{}.bam", "", "A.{}"),
        ("run:W{}.bam", "", "run_W{}.bam"),
        ("W{}", "", "W{}_2"),
        ("run:10{}x", "Cell_Index", "10{}"),
        ("run:10{}x", "", "10{}"),
        ("run:10{}x", "", "S1_10{}"),
        ("CELL{}_N2", "", "S1_CELL{}_N2"),
    ],
)
def test_ids_that_are_not_sequences(tmp_path, cell, column, row):
    path = w.h5ad(tmp_path, barcodes=[cell.format(number) for number in range(40)])
    ids = pd.Index([row.format(number) for number in range(40)], name=column)
    pd.DataFrame({"label": LABELS}, ids)[::-1].to_csv(tmp_path / "t.csv")
    result = load(path, tmp_path / "t.csv")
    assert list(result.obs["clusters"]) == LABELS and list(result.obs_names) == list(ids)


def test_repeated_barcodes_are_joined_by_the_sample_column_on_each_side(tmp_path):
    samples = np.repeat(["x", "y"], 20)
    path = w.h5ad(
        tmp_path,
        barcodes=[f"{b}{e}" for e in ("", "-1") for b in BARCODES[:20]],
        obs={"sample": samples},
    )
    cells = pd.DataFrame({"barcode": BARCODES[:20] * 2, "orig.ident": samples, "n": range(40)})
    cells[::-1].to_csv(tmp_path / "t.csv", index=False)
    result = load(path, tmp_path / "t.csv")
    assert list(result.obs["n"]) == list(range(40)) and result.obs_names[20] == f"y:{BARCODES[0]}"
