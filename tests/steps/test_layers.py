"""Layers that steps do not store are made on reading, and equal those of the result."""

import anndata as ad
import h5py
import numpy as np
import pytest
from scipy import sparse
from stepping import TO_ARROWS, Analysis, simulated

from flowmap_pipeline.stages.assemble import assemble
from flowmap_pipeline.store import layers
from flowmap_pipeline.store.reading import Steps

NAMES = ("Ms", "Mu", "velocity")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    samples = {name: simulated(350, genes=300, seed=seed) for seed, name in enumerate("ab")}
    analysis = Analysis(folder, samples, {"condition": ["x", "y"]})
    assemble(analysis.run(*TO_ARROWS, "score_transitions").data, folder / "result.h5ad", threads=2)
    return analysis, folder / "result.h5ad"


@pytest.mark.parametrize("seed", range(8))
def test_any_part_of_a_layer_is_the_results_whatever_the_blocks(finished, monkeypatch, seed):
    rng, (analysis, path) = np.random.default_rng(seed), finished
    for name, choices in {"HELD_VALUES": [1, 2**27], "TILE_GENES": [7, 128]}.items():
        monkeypatch.setattr(layers, name, int(rng.choice(choices)))
    result, data = ad.read_h5ad(path), analysis.data
    genes = rng.choice(result.n_vars, [0, 1, 9, 200][seed % 4])  # in any order, with repeats
    cells = np.flatnonzero(rng.random(result.n_obs) < [1, 0.02, 0.5][seed % 3])
    weights = sparse.random(5, result.n_obs, 0.1, rng=rng)
    for name in NAMES:
        whole = result.layers[name]
        for source in (data, Steps(path)):
            found = source.layer(f"layers/{name}", genes, cells, threads=1 + seed % 2)
            np.testing.assert_array_equal(found, whole[cells][:, genes])
        np.testing.assert_allclose(
            data.means(f"layers/{name}", weights), weights @ whole, 1e-4, 1e-3
        )


@pytest.mark.parametrize("seed", range(6))
def test_the_compiled_loop_averages_each_cell_with_its_neighbours(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    for name, value in {"FEWEST_COMPILED": 0, "HELD_VALUES": 1, "TILE_GENES": 7}.items():
        monkeypatch.setattr(layers, name, value)
    count, genes = rng.integers(50, 3000), np.arange(rng.integers(1, 70))
    graph = sparse.random(count, count, 6 / count, "csr", rng=rng)  # some cells have no neighbour
    counts = rng.poisson(2, (count, len(genes))).astype(np.float32)
    members = (graph.toarray() != 0) | np.eye(count, dtype=bool)
    cells = np.flatnonzero(rng.random(count) < [1, 0.3][seed % 2])
    found = layers.Smoothing(graph, cells).of(layers.reader(counts), genes, 1 + seed // 3)
    np.testing.assert_allclose(found, (members @ counts / members.sum(1)[:, None])[cells], 1e-5)


def test_steps_hold_no_dense_layer_and_the_result_stands_alone(finished):
    analysis, path = finished
    assert not any(f"layers/{name}" in analysis.data for name in NAMES)
    result = ad.read_h5ad(path)
    np.testing.assert_array_equal(result.X.toarray(), np.log1p(result.layers["spliced"].toarray()))
    for name in result.obsp:
        stored = analysis.data[f"obsp/{name}"]
        np.testing.assert_array_equal(result.obsp[name].toarray(), stored.toarray())
    with h5py.File(path) as file:
        links = []
        file.visititems_links(lambda name, link: links.append((name, link)))
        assert all(isinstance(link, h5py.HardLink) for _, link in links)
        # Older releases of anndata hand SciPy the indices in the type that they are stored in.
        assert {file[n].dtype.name for n, _ in links if n.endswith("/indices")} == {"int32"}
        assert file["X/indices"] == file["layers/spliced/indices"]
        assert file["obsp/T_fwd/indices"] == file["obsp/cosines/indices"]


@pytest.mark.parametrize("count, dtype", [(65_535, "uint16"), (65_536, "float32")])
def test_imported_counts_are_stored_without_loss(tmp_path, count, dtype):
    adata = simulated()
    adata.layers["spliced"] = adata.layers["spliced"].astype(np.float32)
    adata.layers["spliced"].data[0] = count
    data = Analysis(tmp_path, {"s": adata}).data
    stored = ad.read_h5ad(tmp_path / "s.counts.h5ad").layers["spliced"]
    assert stored.dtype == dtype and (stored != adata.layers["spliced"]).nnz == 0
    assert data.obs["flowmap_spliced_counts"].iloc[0] == adata.layers["spliced"][0].sum()
