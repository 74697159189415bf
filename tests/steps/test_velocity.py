import anndata as ad
import numpy as np
import pytest
import scvelo as scv
from scipy.spatial.distance import cdist
from scvelo.plotting.simulation import compute_dynamics
from scvelo.tools.velocity import Velocity
from stepping import TO_ARROWS, TO_REFIT, TO_VELOCITY, Analysis, simulated

from flowmap_core.maths.graph import connectivities, smoother
from flowmap_core.maths.neighbours import nearest
from flowmap_core.plots.genes import fitted_course
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.stages import fit_dynamics as dynamical
from flowmap_pipeline.stages import latent_time
from flowmap_pipeline.stages.assemble import assemble, gene_table
from flowmap_pipeline.stages.estimate_velocity import stage as estimate
from flowmap_pipeline.stages.estimate_velocity.steady_state import fit_ratios
from flowmap_pipeline.store import layers


def direct_scvelo(data, mode):
    """One plain scVelo call on the same normalised counts and graph."""
    adata = data.annotations()
    adata.var = adata.var[[]]
    adata.X = data["layers/spliced"]
    for key in ("layers/spliced", "layers/unspliced", "obsp/distances", "obsp/connectivities"):
        slot, name = key.split("/")
        getattr(adata, slot)[name] = data[key]
    scv.pp.moments(adata, n_pcs=None, n_neighbors=None)
    if mode == "dynamical":
        scv.tl.recover_dynamics(adata, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity(adata, mode=mode)
    return adata


def gene_correlations(first, second):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)])


@pytest.mark.parametrize("mode", ["deterministic", "stochastic"])
@pytest.mark.parametrize("held", [2**27, 1])
def test_steady_state_velocities_are_scvelos(tmp_path, monkeypatch, mode, held):
    monkeypatch.setattr(layers, "HELD_VALUES", held)
    monkeypatch.setattr(layers, "TILE_GENES", 128 if held > 1 else 20)
    adata = simulated(genes=193)  # leaves a last block of one gene
    data = Analysis(tmp_path, {"s": adata}, velocity={"mode": mode}).run(*TO_VELOCITY).data
    reference = direct_scvelo(data, mode)
    assert data.uns["velocity_params"]["mode"] == mode
    np.testing.assert_array_equal(data.var["velocity_genes"], reference.var["velocity_genes"])
    assemble(data, tmp_path / "result.h5ad")
    result = ad.read_h5ad(tmp_path / "result.h5ad")
    for name in ("Ms", "Mu", "velocity"):
        for found in (data.layer(f"layers/{name}", slice(None)), result.layers[name]):
            np.testing.assert_allclose(found, reference.layers[name], 1e-4, 1e-4)


def test_ratios_from_a_sample_of_cells_are_close_to_those_from_all(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "MOST_FITTED", 2000)
    monkeypatch.setattr(estimate, "SAMPLED_CELLS", 1000)
    data = Analysis(tmp_path, {"s": simulated(2500)}).run(*TO_VELOCITY).data
    reference = direct_scvelo(data, "stochastic")
    np.testing.assert_allclose(data.layer("layers/Ms", slice(None)), reference.layers["Ms"], 1e-4)
    genes = data.var["velocity_genes"].to_numpy()
    assert (genes == reference.var["velocity_genes"]).mean() > 0.95
    assert (
        np.median(
            gene_correlations(data.layer("layers/velocity"), reference.layers["velocity"][:, genes])
        )
        > 0.99
    )


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")  # scVelo's own call
def test_dynamical_velocities_are_scvelos_whatever_the_blocks(tmp_path):
    settings = {"mode": "dynamical", "jobs": 12}  # more jobs than there is work for
    analysis = Analysis(tmp_path, {"s": simulated(300, genes=40)}, velocity=settings)
    data = analysis.run(*TO_VELOCITY).run_dynamics().data
    reference = direct_scvelo(data, "dynamical")
    genes = reference.var["velocity_genes"].to_numpy()
    np.testing.assert_array_equal(data.var["velocity_genes"], genes)
    np.testing.assert_array_equal(
        np.isnan(data["layers/velocity"]), np.isnan(reference.layers["velocity"])
    )
    np.testing.assert_allclose(data.var["fit_gamma"], reference.var["fit_gamma"], 1e-3)
    np.testing.assert_allclose(
        data.layer("layers/velocity"), reference.layers["velocity"][:, genes], 1e-3, 1e-3
    )
    scv.tl.velocity_graph(reference, approx=True, n_jobs=1, show_progress_bar=False)
    reference.obs["root_cells"] = latent_time.roots(reference)
    scv.tl.latent_time(reference)
    np.testing.assert_allclose(data.obs["latent_time"], reference.obs["latent_time"], atol=0.01)
    for gene in reference.var_names[genes][:5]:
        _, unspliced, spliced = compute_dynamics(reference, gene, extrapolate=True)
        course = fitted_course(data.var.loc[gene])
        scale = np.ptp(course, axis=0)
        gaps = cdist(np.column_stack([spliced, unspliced]) / scale, course / scale).min(1)
        assert gaps.max() < 0.05  # half of a step along the curve
    result = analysis.run(*TO_ARROWS[1:]).data
    assert result.uns["flowmap"]["arrows"] == "as given" and "varm/flowmap_refit" not in result
    assert set(result.var["flowmap_rate"][genes]) == {1}


def test_dynamical_rates_from_a_sample_of_cells_give_similar_velocities(tmp_path, monkeypatch):
    monkeypatch.setattr(dynamical, "SAMPLED_CELLS", 400)
    monkeypatch.setattr(latent_time, "TIMED_CELLS", 400)
    settings = {"mode": "dynamical", "jobs": 1}
    analysis = Analysis(tmp_path, {"s": simulated(900, genes=30)}, velocity=settings)
    data = analysis.run(*TO_VELOCITY).run_dynamics().data
    full = direct_scvelo(data, "dynamical").layers["velocity"][:, data.var["velocity_genes"]]
    assert np.nanmedian(gene_correlations(data.layer("layers/velocity"), full)) > 0.9
    assert data.obs["latent_time"].corr(data.obs["true_time"], "spearman") > 0.8


def test_too_few_velocity_genes_is_an_error_and_not_a_lower_threshold(tmp_path):
    analysis = Analysis(tmp_path, {"s": simulated()}, velocity={"min_r2": 0.9999})
    with pytest.raises(InputError, match="Too few velocity genes in s: 0 of"):
        analysis.run(*TO_VELOCITY)


def test_imported_velocities_are_used_as_given_and_noise_is_not_supported(tmp_path):
    adata = simulated()
    given = np.random.default_rng(0).normal(size=adata.shape).astype(np.float32)
    given[:, :50] = np.nan
    adata.layers["velovi"] = given
    analysis = Analysis(tmp_path, {"s": adata}, input={"velocity": "velovi"})
    data = analysis.run(*TO_REFIT).data
    used = adata.var_names.get_indexer(data.var.index[data.var["velocity_genes"]])
    assert used.min() == 50
    np.testing.assert_array_equal(data.layer("layers/velocity"), given[:, used])
    evidence = analysis.table("cluster_evidence")
    assert evidence["tested"].all() and not evidence["supported"].any()
    assert not analysis.table("lineage")["supported"].any()


@pytest.mark.parametrize("mode", ["deterministic", "stochastic", "dynamical"])
@pytest.mark.parametrize("seed", range(12))
def test_no_small_sparse_or_tied_counts_crash_the_steady_state_fit(mode, seed):
    rng = np.random.default_rng(seed)
    cells, genes = rng.integers(20, 80), rng.choice([1, 2, 3, 30])
    spliced = rng.poisson(rng.choice([0, 0.02, 0.3, 4], genes), (cells, genes)).astype(np.float32)
    kinds = [spliced, 2 * spliced, spliced > 0, np.ones_like(spliced), rng.poisson(spliced / 3)]
    unspliced = np.choose(rng.integers(5, size=genes), kinds).astype(np.float32)
    spliced[:, rng.random(genes) < 0.1] = 1
    graph = connectivities(*nearest(rng.normal(size=(cells, 2)), 5))
    average, options = smoother(graph), {"adjusted": mode == "dynamical"}
    fit = fit_ratios(
        spliced, unspliced, average, 0.01, stochastic=mode != "deterministic", **options
    )
    velocity = average @ unspliced - fit.gamma * (average @ spliced)
    assert fit.selected.shape == (genes,) and not (fit.selected & fit.degenerate).any()
    assert np.isfinite(velocity).all() and (velocity[:, fit.selected].std(0) > 0).all()


def test_a_gene_that_stops_scvelo_is_dropped_and_leaves_the_others_as_they_were(monkeypatch):
    adata = simulated(200, genes=20)
    spliced, unspliced = (adata.layers[name].toarray() for name in ("spliced", "unspliced"))
    average = smoother(connectivities(*nearest(adata.obs[["true_time"]].to_numpy(), 15)))
    usual = fit_ratios(spliced, unspliced, average, 0.01, stochastic=True)
    bad, compute = np.flatnonzero(usual.selected)[2], Velocity.compute_stochastic

    def failing(self, **options):
        if (self._Ms == (average @ spliced)[:, [bad]]).all(0).any():
            raise np.linalg.LinAlgError
        compute(self, **options)

    monkeypatch.setattr(Velocity, "compute_stochastic", failing)
    fit = fit_ratios(spliced, unspliced, average, 0.01, stochastic=True)
    assert np.flatnonzero(fit.degenerate).tolist() == [bad]
    np.testing.assert_array_equal(fit.selected, usual.selected & ~fit.degenerate)
    np.testing.assert_allclose(fit.gamma[fit.selected], usual.gamma[fit.selected], 1e-5)


def test_a_degenerate_gene_is_dropped_and_counted(tmp_path, caplog):
    adata = simulated()
    for name in ("spliced", "unspliced"):
        adata.layers[name] = adata.layers[name].toarray()
        adata.layers[name][:, 0] = 30 * (np.arange(adata.n_obs) == 7)
    data = Analysis(tmp_path, {"s": adata}).run(*TO_VELOCITY).data
    table = gene_table(data).set_index("gene")
    assert table.index[table["degenerate"]].tolist() == ["gene0"]
    assert "too tied" in table.loc["gene0", "why_no_velocity"]
    assert "Dropped 1 gene " in caplog.text
