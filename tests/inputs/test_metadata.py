import numpy as np
import pandas as pd
import pytest
from inputs import writers as w
from inputs.writers import BARCODES, LABELS, UMAP, load

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.barcodes import match_ids

TABLE = pd.DataFrame({"cell_type": LABELS, "UMAP_1": UMAP[:, 0], "UMAP_2": UMAP[:, 1]}, BARCODES)
TWO_RUNS = pd.DataFrame("Singlet", BARCODES, ["DF.classifications_1", "DF.classifications_2"])
# Another sample, which has three barcodes in common with this one by chance.
OTHER = BARCODES[:3] + w.random_barcodes(50, 9)


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    return w.h5ad(tmp_path_factory.mktemp("counts"))


def spelt(pattern, barcodes=BARCODES):
    return [pattern.format(barcode) for barcode in barcodes]


@pytest.mark.parametrize("cell", ["{}", "{}-1", "S1:{}x", "possorted_bam_X1:{}x"])
@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("S1_{}-1", "S10_{}-1"),
        ("S1.{}", "S2.{}"),
        ("{}-1_2", "{}-1_1"),
        ("{}-2", "{}-1"),
        ("{}-1-S1", "{}-1-S2"),
        ("ctrl_{}-1", "stim_{}-1"),
    ],
)
def test_barcode_spellings(cell, own, other):
    match = match_ids(spelt(cell), spelt(other, OTHER) + spelt(own)[1:], "S1")
    # The first cell has no row, and must not take the other sample's.
    assert list(match) == [-1, *range(len(OTHER), len(OTHER) + w.CELLS - 1)]


@pytest.mark.parametrize("barcodes", [BARCODES, [f"cell{i}" for i in range(w.CELLS)]])
@pytest.mark.parametrize("pattern", ["{sample}_{{}}", "{{}}-{sample}", "{sample}:{{}}"])
def test_the_name_decides_between_samples_with_the_same_barcodes(barcodes, pattern):
    ids = [i for sample in ("S10", "S1") for i in spelt(pattern.format(sample=sample), barcodes)]
    assert list(match_ids(barcodes, ids, "S1")) == list(range(w.CELLS, 2 * w.CELLS))


def test_merged_input_is_matched_sample_by_sample():
    cells = spelt("a:{}x") + spelt("b:{}x")
    rows = match_ids(cells, spelt("b_{}-1") + spelt("a_{}-1"), "S1")
    assert list(rows) == list(np.roll(range(2 * w.CELLS), w.CELLS))


@pytest.mark.parametrize(
    ("cells", "ids", "message"),
    [
        (spelt("{}-1"), spelt("{}-1") + spelt("{}-2"), "ambiguous"),
        (BARCODES, BARCODES + BARCODES[:1], "ambiguous"),
        (spelt("a:{}x") + spelt("b:{}x"), BARCODES, "ambiguous"),
        (BARCODES, OTHER, "too few"),
        (BARCODES, BARCODES[:5] + OTHER[3:6], "too few"),
        (BARCODES, [barcode[:12] for barcode in BARCODES], "too few"),
        (BARCODES, spelt("S1_{}", OTHER) + spelt("S2_{}"), "too few"),
    ],
)
def test_bad_matches_show_ids_from_both_sides(cells, ids, message):
    with pytest.raises(InputError, match=message) as error:
        match_ids(cells, ids, "S1")
    assert cells[0] in str(error.value) and min(ids) in str(error.value)


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.to_csv(quoting=2),
        lambda t: t.to_csv(sep=" ", quoting=2, index_label=False),
        lambda t: t.to_csv(sep="\t", index_label=False),
        lambda t: t.to_csv(sep=";", decimal=","),
        lambda t: "Cell types\n\n" + t.to_csv(index_label="Barcode").replace("UMAP_", "UMAP-"),
        lambda t: "Exported,,,\n" + t.to_csv(lineterminator="\r\n"),
        lambda t: t.assign(key=t.index).reset_index(drop=True).to_csv(),
        lambda t: t[:20].to_csv() + t[19:].to_csv(),
        lambda t: t[["UMAP_2", "cell_type", "UMAP_1"]].to_csv(),
    ],
)
def test_tables_as_tools_save_them_in_any_order(counts, tmp_path, save):
    path = w.lines(tmp_path / "t.csv", [save(TABLE.sample(frac=1, random_state=0))])
    result = load(counts, path, embedding="X_umap")
    assert list(result.obs["clusters"]) == LABELS
    assert list(result.obs["clusters"].cat.categories) == ["Alpha", "Beta", "T cell"]
    np.testing.assert_allclose(result.obsm["embedding"], UMAP)
    record = result.uns["import"]
    assert (record["match_rate"], record["embedding_source"]) == (1, str(path))


def test_workbook_and_gzip(counts, tmp_path):
    for name, save in {"t.xlsx": TABLE.to_excel, "t.csv.gz": TABLE.to_csv}.items():
        save(tmp_path / name)
        assert list(load(counts, tmp_path / name).obs["clusters"]) == LABELS


def test_sample_column_selects_the_rows(counts, tmp_path):
    both = pd.concat([TABLE.assign(sample="7", cell_type="x"), TABLE.assign(sample="007")])
    both.to_csv(tmp_path / "t.csv")
    result = load(counts, tmp_path / "t.csv", name="007", embedding="umap")
    assert list(result.obs["clusters"]) == LABELS
    assert set(result.obs["sample"]) == {"007"}


def test_cells_without_a_row_are_dropped_only_for_coordinates(counts, tmp_path):
    TABLE[10:].to_csv(tmp_path / "t.csv")
    kept = load(counts, tmp_path / "t.csv")
    assert kept.obs["clusters"].isna().sum() == 10 and kept.uns["import"]["match_rate"] == 0.75
    dropped = load(counts, tmp_path / "t.csv", embedding="UMAP")
    w.assert_counts(dropped, w.S[10:], w.U[10:])
    assert dropped.uns["import"]["unmatched"] == 10 and list(dropped.obs_names) == BARCODES[10:]


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (["10", "2", "NA", "1"], ["1", "2", "10"]),
        (["10.0", "2.0", "", "1.0"], ["1", "2", "10"]),
        (["1.1", "1.10", "007", "1.2"], ["1.1", "1.2", "1.10", "007"]),
    ],
)
def test_cluster_numbers_are_categories(counts, tmp_path, values, categories):
    pd.DataFrame({"seurat_clusters": values * 10}, BARCODES).to_csv(tmp_path / "t.csv")
    obs = load(counts, tmp_path / "t.csv").obs
    assert list(obs["clusters"].cat.categories) == categories
    assert obs["seurat_clusters"].equals(obs["clusters"])


def test_types_colours_and_many_dimensions(counts, tmp_path):
    latent = np.random.default_rng(0).normal(size=(w.CELLS, 12))
    table = pd.DataFrame(latent, BARCODES, [f"harmony_{i + 1}" for i in range(12)])
    table = table.sort_index(axis=1).assign(label=LABELS, n=3, ok="TRUE", plate="007")
    table["colour"] = table["label"].map(
        {"Alpha": "#F00", "Beta": "#00FF00FF", "T cell": "#0000ff"}
    )
    table.to_csv(tmp_path / "t.csv")
    result = load(counts, tmp_path / "t.csv", representation="harmony")
    np.testing.assert_allclose(result.obsm["representation"], latent)
    assert result.obs[["n", "ok", "plate"]].iloc[0].tolist() == [3, True, "007"]
    assert list(result.uns["colours"]["colours"]) == ["#ff0000", "#00ff00", "#0000ff"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.to_csv(index=False), "no column holds this sample's cell ids"),
        (TABLE.reset_index(drop=True).to_csv(), "never matched by position"),
        (TABLE.set_axis([""] * w.CELLS).to_csv(index_label="barcode"), "no column holds"),
        (TABLE.to_csv(header=False), "Add a header"),
        (TABLE.assign(UMAP_1="1,234").to_csv(), "'UMAP_1'.*not plain numbers: '1,234'"),
        (TABLE.rename(columns={"UMAP_2": "UMAP_3"}).to_csv(), "skip a number"),
        (TABLE.assign(UMAP_1=np.nan).to_csv(), "only 0 of 40 cells have finite"),
        (TABLE.join(TWO_RUNS).to_csv(), "Name one in input.doublets"),
        (TABLE[["cell_type"]].to_csv(), "input.embedding names 'umap'"),
        (TABLE.to_csv().replace("T cell", "T, cell"), "5 values under 4"),
    ],
    ids=range(10),
)
def test_bad_tables(counts, tmp_path, text, message):
    with pytest.raises(InputError, match=f"Sample 'S1'.*{message}"):
        load(counts, w.lines(tmp_path / "t.csv", [text]), embedding="umap")


def test_r_row_numbers_are_not_ids_of_numbered_cells(tmp_path):
    path = w.h5ad(tmp_path, barcodes=[str(i) for i in range(w.CELLS)])
    TABLE.set_axis(range(1, w.CELLS + 1)).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="never matched by position"):
        load(path, tmp_path / "t.csv")


def test_numbers_that_may_mark_thousands_stay_as_typed(counts, tmp_path):
    TABLE.assign(a="1.000", b="1,000").to_csv(tmp_path / "t.csv", sep=";", decimal=",")
    first = load(counts, tmp_path / "t.csv").obs.iloc[0]
    assert first[["a", "b", "UMAP_1"]].tolist() == ["1.000", "1,000", UMAP[0, 0]]
