"""Output of the real tools, where it is available."""

import numpy as np
import pandas as pd
import pytest
from inputs.writers import load


@pytest.mark.parametrize(
    "name",
    [
        "starsolo",
        "starsolo/Solo.out/Velocyto/raw",
        "kb_nac",
        "kb_nac/counts_unfiltered/adata.h5ad",
        "kb_nac.loom",
        "velocyto.loom",
    ],
)
def test_counts_equal_the_truth(shared_data, name):
    folder = shared_data / "formats"
    result = load(folder / name)
    assert result.shape == (120, 60)
    features = folder / "starsolo/Solo.out/Gene/raw/features.tsv"
    symbols = pd.read_table(features, header=None, index_col=0).loc[result.var["gene_id"], 1]
    cells = result.obs["barcode"].str.extract("([ACGT]{16})")[0]
    for layer in ("spliced", "unspliced"):
        truth = pd.read_csv(folder / f"truth_{layer}.csv", index_col=0).loc[cells, symbols]
        missed = 21 if (name, layer) == ("velocyto.loom", "spliced") else 0
        assert np.abs(truth.to_numpy() - result.layers[layer].toarray()).sum() == missed


@pytest.mark.parametrize(("name", "cells"), [("organoid1", 346), ("organoid2", 509)])
def test_shallow_alevin_samples_keep_their_cells_and_labels(shared_data, name, cells):
    folder = shared_data / "formats/alevin_fry"
    result = load(folder / name, folder / "cell_types.txt", name=name)
    truth = pd.read_table(folder / "cell_types.txt", index_col=0)["cell_type"]
    assert result.n_obs == cells and not result.uns["import"]["normalised"]
    assert list(result.obs["clusters"]) == list(truth[f"{name}." + result.obs["barcode"]])


@pytest.mark.parametrize(
    ("name", "cells"), [("pancreas", 739), ("gorin_1", 2000), ("sergio_ds4", 900)]
)
def test_published_sets_are_whole_counts(shared_data, name, cells):
    result = load(shared_data / f"{name}.h5ad")
    assert result.n_obs == cells and not result.uns["import"]["normalised"]
    assert result.uns["import"]["labels"] == "clusters" and set(result.uns) == {"import"}
