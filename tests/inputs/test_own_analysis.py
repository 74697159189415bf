import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from inputs import writers as w
from inputs.writers import BARCODES, LABELS, UMAP, S, U, load

from flowmap_pipeline.errors import InputError

ORDER = ["T cell", "Unused", "Beta", "Alpha"]
VELOCITY = np.where(np.arange(w.GENES) == 0, np.nan, U - S / 2)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    stale = ["velocity_length", "latent_time", "root_cells", "initial_size_spliced", "flowmap_x"]
    obs = {"cell_type": pd.Categorical(LABELS, ORDER), "leiden": "0", "sample": "x", "age": 3.5}
    spliced, unspliced = S.copy(), U.copy()
    spliced[0] = unspliced[0] = 0
    return w.h5ad(
        tmp_path_factory.mktemp("analysed"),
        spliced,
        unspliced,
        obs=obs | dict.fromkeys(stale, 1.0),
        var=pd.DataFrame({"velocity_genes": True}, index=w.SYMBOLS),
        layers={"velovi": VELOCITY, "Ms": S},
        obsm={"X_umap": UMAP, "X_scVI": np.tile(UMAP, 5), "velocity_umap": UMAP},
        uns={"cell_type_colors": ["#000001", "#000002", "#000003", "#000004"], "neighbors": {}},
    )


def test_labels_and_colours_are_taken_and_stale_results_are_not(analysed):
    result = load(analysed)
    assert list(result.obs) == ["barcode", "clusters", "cell_type", "leiden", "sample", "age"]
    assert list(result.obs["clusters"]) == LABELS[1:]
    assert list(result.obs["clusters"].cat.categories) == ORDER
    assert list(result.uns["colours"]["colours"]) == ["#000001", "#000003", "#000004"]
    assert set(result.layers) == {"spliced", "unspliced"} and set(result.obsm) == {"design"}
    assert set(result.uns) == {"import", "colours"} and list(result.var) == ["symbol"]


def test_named_results_are_reused(analysed):
    result = load(
        analysed, labels="leiden", embedding="umap", representation="X_scVI", velocity="velovi"
    )
    assert set(result.obs["clusters"]) == {"0"} and "colours" not in result.uns
    np.testing.assert_array_equal(result.obsm["embedding"], UMAP[1:])
    assert result.obsm["representation"].shape == (39, 10)
    np.testing.assert_array_equal(result.layers["velocity"], VELOCITY[1:].astype("f4"), strict=True)
    assert result.uns["import"]["representation_source"] == str(analysed)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": "type"}, "input.labels names the column 'type'.*'cell_type'"),
        ({"doublets": "dbl"}, "input.doublets names"),
        ({"doublets": "age"}, "holds '3.5'"),
        ({"embedding": "tsne"}, "input.embedding names 'tsne'.*'X_umap'"),
        ({"embedding": "scvi"}, "10 dimensions"),
        ({"velocity": "velocity"}, "input.velocity names.*'velovi'"),
    ],
)
def test_wrong_names(analysed, settings, message):
    with pytest.raises(InputError, match=message):
        load(analysed, **settings)


def test_the_table_wins_and_the_displaced_labels_are_kept(tmp_path):
    path = w.h5ad(tmp_path, obs={"clusters": "old"})
    pd.DataFrame({"Cell Type": LABELS}, BARCODES).to_csv(tmp_path / "t.csv")
    obs = load(path, tmp_path / "t.csv").obs
    assert list(obs["clusters"]) == LABELS and set(obs["clusters_input"]) == {"old"}


@pytest.mark.parametrize(
    ("column", "calls"),
    [
        ("predicted_doublet", [True, False]),
        ("doublet", [1.0, np.nan]),
        ("is_doublet", [1, 0]),
        ("scDblFinder.class", ["doublet", "singlet"]),
        ("DF.classifications_0.25_0.09_913", ["Doublet", "Singlet"]),
    ],
)
def test_doublet_calls(tmp_path, column, calls):
    pd.DataFrame({column: calls * 20}, BARCODES).to_csv(tmp_path / "t.csv")
    own = load(w.h5ad(tmp_path, obs={column: calls * 20}))
    for result in (own, load(w.h5ad(tmp_path), tmp_path / "t.csv")):
        assert result.obs["doublet"].dtype == bool
        assert list(result.obs["doublet"]) == [True, False] * 20


def test_awkward_columns_can_be_saved(tmp_path):
    obs = {
        "count": pd.array([1, None] * 20, "Int64"),
        "flag": pd.array([True, None] * 20, "boolean"),
        "note": pd.array(BARCODES, "string"),
        "group": pd.Categorical([1, 2] * 20),
    }
    with anndata.settings.override(allow_write_nullable_strings=True):
        path = w.h5ad(tmp_path, obs=obs, barcodes=pd.Index(BARCODES, dtype="string", name="cell"))
    with h5py.File(path, "a") as file:  # as SeuratDisk leaves it
        anndata.io.write_elem(file["obs"], "_index", np.array(BARCODES, dtype=object))
        file["obs"].attrs["column-order"] = [*obs, "_index"]
    pd.DataFrame({"G2/M": 0.5, "empty": ""}, BARCODES).to_csv(tmp_path / "t.csv")
    with anndata.settings.override(allow_write_nullable_strings=False):
        load(path, tmp_path / "t.csv").write_h5ad(tmp_path / "out.h5ad")
    saved = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert list(saved) == ["barcode", *obs, "G2_M", "empty"] and saved.index.name is None
    assert saved.iloc[0, 1:6].tolist() == [1, "True", BARCODES[0], "1", 0.5]
