import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from anndata.io import write_elem
from inputs import writers as w
from inputs.writers import BARCODES, A, S, U, assert_counts, load
from scipy import sparse

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.droplets import knee, looks_unfiltered
from flowmap_pipeline.inputs.gene_names import gene_names
from flowmap_pipeline.inputs.scale import is_normalised

rng = np.random.default_rng(0)
MEANS = rng.lognormal(-0.5, 1.5, 300) * rng.lognormal(0, 0.4, (100, 1))
COUNTS = rng.poisson(MEANS).astype(float)
SHARED_READS = COUNTS + rng.random(COUNTS.shape) * (rng.random(COUNTS.shape) < 0.1)
CONTINUOUS = rng.gamma(2, MEANS)
PLAIN_IDS = ["ENSG00001", "ENSG00002"]


def scaled(counts, total=1e4):
    return counts / counts.sum(axis=1, keepdims=True) * total


def normalised(values):
    return is_normalised(sparse.csr_matrix(values, dtype=np.float32), "spliced")


@pytest.mark.parametrize(
    "values",
    [COUNTS, COUNTS / 2, SHARED_READS, CONTINUOUS, CONTINUOUS.clip(0, 8), SHARED_READS.clip(0, 5)],
)
def test_fractional_counts_are_counts(values):
    assert not normalised(values)


@pytest.mark.parametrize(
    "values",
    [
        scaled(COUNTS),
        scaled(COUNTS, 1),
        scaled(COUNTS)[:, :100],
        scaled(SHARED_READS)[:, :100],
        scaled(CONTINUOUS),
    ],
)
def test_size_normalised_layers_are_recognised(values):
    assert normalised(values)


@pytest.mark.parametrize("base", [np.e, 2, 10])
@pytest.mark.parametrize(
    "values",
    [COUNTS, SHARED_READS, scaled(COUNTS), scaled(COUNTS, 300)[:, :100], scaled(CONTINUOUS)],
)
def test_logged_layers_are_refused(values, base):
    with pytest.raises(InputError, match="log-transformed"):
        normalised(np.log1p(values) / np.log(base))


def test_normalised_layers_are_kept_as_they_are(tmp_path):
    result = load(w.h5ad(tmp_path, scaled(S), scaled(U)))
    assert_counts(result, scaled(S), scaled(U))
    assert result.uns["import"]["normalised"] is True
    path = w.h5ad(tmp_path, scaled(S), scaled(U), layers={"ambiguous": A})
    with pytest.raises(InputError, match="'ambiguous' holds raw counts"):
        load(path, ambiguous="spliced")
    with pytest.raises(InputError, match="'unspliced' holds raw counts"):
        load(w.h5ad(tmp_path, scaled(S), U))


@pytest.mark.parametrize(
    ("unspliced", "message"),
    [
        (0 * U, "unspliced counts are all zero"),
        (U - 1, "negative"),
        (np.where(U == 3, np.nan, U), "NaN"),
        (np.where(U == 3, np.inf, U), "infinite"),
        (np.log1p(U), "log-transformed"),
    ],
)
def test_bad_values_name_the_sample(tmp_path, unspliced, message):
    with pytest.raises(InputError, match=f"Sample 'S1'.*{message}"):
        load(w.h5ad(tmp_path, S, unspliced))


@pytest.mark.parametrize("plugin", [32001, 32015], ids=["Blosc", "Zstandard"])
def test_a_file_compressed_with_an_hdf5_plugin(tmp_path, plugin):
    path = w.h5ad(tmp_path)
    with h5py.File(path, "a") as file:
        # By number, so that only the reader's own import can have made the filter known.
        layers = {"spliced": sparse.csr_matrix(S), "unspliced": U}
        write_elem(file, "layers", layers, dataset_kwargs={"compression": plugin})
    assert_counts(load(path), S, U)


def test_x_does_not_stand_in_for_a_layer(tmp_path):
    AnnData(S, layers={"spliced": S}).write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(InputError, match="no 'unspliced' layer"):
        load(tmp_path / "a.h5ad")


@pytest.mark.parametrize("legacy", [False, True])
def test_star_run_without_gene(tmp_path, legacy):
    folder = w.starsolo(tmp_path / "Velocyto/raw", legacy=legacy)
    for path in folder.glob("*.mtx"):
        w.lines(path, ["%%MatrixMarket matrix coordinate integer general", "%", "12 40 0"])
    with pytest.raises(InputError, match="--soloFeatures Gene Velocyto"):
        load(tmp_path)


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize(
    "write",
    [w.h5ad, w.starsolo, w.kb_nac, w.alevin, lambda folder: w.starsolo(folder, legacy=True)],
)
def test_every_truncated_file_is_refused(tmp_path, write, gzipped):
    write(tmp_path / "Velocyto")
    if gzipped:
        w.compress(tmp_path)
    for path in (tmp_path / "Velocyto").iterdir():
        whole = path.read_bytes()
        for size in (0, len(whole) // 2):
            path.write_bytes(whole[:size])
            with pytest.raises(InputError, match="Sample 'S1'"):
                load(tmp_path, ambiguous="spliced")
        path.write_bytes(whole)


@pytest.mark.parametrize("name", ["a.h5ad", "a.loom", "a.rds"])
def test_missing_and_foreign_files(tmp_path, name):
    with pytest.raises(InputError, match=r"Sample 'S1'.*does not exist"):
        load(tmp_path / name)
    with pytest.raises(InputError, match=r"Sample 'S1'.*(cannot be read|not a known kind)"):
        load(w.lines(tmp_path / name, ["<html>Not found</html>"]))


def test_alevin_without_usa_mode(tmp_path):
    w.lines(w.alevin(tmp_path) / "quants_mat_cols.txt", (f"g{i}" for i in range(36)))
    with pytest.raises(InputError, match="USA mode"):
        load(tmp_path)


def test_droplets_go_when_the_layout_or_the_shape_says_so(tmp_path):
    layers, barcodes = w.with_droplets()
    raw = w.starsolo(tmp_path / "raw", layers, barcodes)
    for path in (raw, w.h5ad(tmp_path, *layers[:2], barcodes=barcodes)):
        result = load(path)
        assert_counts(result, 10 * S, 10 * U)
        assert list(result.obs_names) == BARCODES
        assert (result.uns["import"]["barcodes"], result.uns["import"]["empty"]) == (340, 300)


def test_filtered_input_loses_only_cells_without_counts(tmp_path):
    spliced, unspliced = 100 * S, 100 * U
    spliced[:2] = unspliced[:2] = 0
    unspliced[1, 0] = 1
    result = load(w.h5ad(tmp_path, spliced, unspliced))
    assert_counts(result, spliced[1:], unspliced[1:])
    assert result.uns["import"]["empty"] == 1


def test_barcode_rank_shapes():
    rng = np.random.default_rng(0)
    cells = rng.lognormal(np.log(8000), 0.4, 10_000)
    for ambient in (5, 200):
        totals = np.concatenate([cells, rng.poisson(ambient, 80_000)])
        assert looks_unfiltered(totals)
        assert 9950 <= np.sum(totals >= knee(totals)) <= 10_000
    # Filtered cells of very uneven depth, a shallow atlas, and a tiny gene panel.
    for median, spread in [(3000, 1.2), (400, 1.2), (60, 0.5), (2, 1)]:
        assert not looks_unfiltered(rng.lognormal(np.log(median), spread, 50_000))


def test_repeated_barcodes_get_a_unique_index(tmp_path):
    ids = [BARCODES[0], *BARCODES[:-1]]
    result = load(w.starsolo(tmp_path, barcodes=ids))
    assert result.obs_names.is_unique and list(result.obs["barcode"]) == ids


@pytest.mark.parametrize(
    ("index", "columns", "symbols", "ids"),
    [
        (["AC004.1", "AC004.2"], {}, ["AC004.1", "AC004.2"], None),
        (["ENSG00001.5", "ENSG00002.1"], {"gene_name": ["A", None]}, ["A", "ENSG00002"], PLAIN_IDS),
        (["A", "B"], {"gene_ids": ["ENSG00001.5", "ENSG00002.1"]}, ["A", "B"], PLAIN_IDS),
        (
            ["A", "B"],
            {"gene_id": ["AC00004.1", "AC00004.2"]},
            ["A", "B"],
            ["AC00004.1", "AC00004.2"],
        ),
    ],
)
def test_symbols_and_ids(index, columns, symbols, ids):
    genes = gene_names(pd.DataFrame(columns, index=index))
    assert list(genes["symbol"]) == symbols
    assert (list(genes["gene_id"]) if "gene_id" in genes else None) == ids


@pytest.mark.parametrize("end", ["1", "1.5e", "12 "])
def test_matrix_cut_within_its_last_line(tmp_path, end):
    matrix = w.alevin(tmp_path) / "quants_mat.mtx"
    matrix.write_text(f"%%MatrixMarket matrix coordinate real general\n40 36 1\n1 1 {end}")
    with pytest.raises(InputError, match="last line is unfinished"):
        load(tmp_path)
