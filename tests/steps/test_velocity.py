import numpy as np
import pytest
import scvelo as scv
from stepping import TO_SPLINE, TO_VELOCITY, Analysis, simulated

from flowmap_core.errors import InputError
from flowmap_core.velocity import dynamical, estimate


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
@pytest.mark.parametrize("reordered", [False, True])
def test_steady_state_velocities_are_scvelos(tmp_path, monkeypatch, mode, reordered):
    if reordered:
        monkeypatch.setattr(estimate, "UNSORTED_CELLS", 0)
    adata = simulated(genes=193)  # leaves a last block of one gene
    data = Analysis(tmp_path, {"s": adata}, velocity={"mode": mode}).run(*TO_VELOCITY).data
    reference = direct_scvelo(data, mode)
    assert data.uns["velocity_params"]["mode"] == mode
    np.testing.assert_array_equal(data.var["velocity_genes"], reference.var["velocity_genes"])
    for name in ("Ms", "Mu", "velocity"):
        np.testing.assert_allclose(data[f"layers/{name}"], reference.layers[name], 1e-4, 1e-4)


def test_ratios_from_a_sample_of_cells_are_close_to_those_from_all(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "UNSORTED_CELLS", 0)
    monkeypatch.setattr(estimate, "FITTED_CELLS", 1000)
    data = Analysis(tmp_path, {"s": simulated(2500)}).run(*TO_VELOCITY).data
    reference = direct_scvelo(data, "stochastic")
    np.testing.assert_allclose(data["layers/Ms"], reference.layers["Ms"], 1e-4)
    genes = data.var["velocity_genes"].to_numpy()
    assert (genes == reference.var["velocity_genes"]).mean() > 0.95
    assert (
        np.median(gene_correlations(data.layer("velocity"), reference.layers["velocity"][:, genes]))
        > 0.99
    )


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
        data.layer("velocity"), reference.layers["velocity"][:, genes], 1e-3, 1e-3
    )
    evidence = analysis.run("embed", "fit_spline", "weigh_evidence").table("cluster_evidence")
    assert set(evidence["note"]) == {"tested with the stochastic model"}


def test_dynamical_rates_from_a_sample_of_cells_give_similar_velocities(tmp_path, monkeypatch):
    monkeypatch.setattr(dynamical, "SAMPLED_CELLS", 400)
    settings = {"mode": "dynamical", "jobs": 1}
    analysis = Analysis(tmp_path, {"s": simulated(900, genes=30)}, velocity=settings)
    data = analysis.run(*TO_VELOCITY).run_dynamics().data
    full = direct_scvelo(data, "dynamical").layers["velocity"][:, data.var["velocity_genes"]]
    assert np.nanmedian(gene_correlations(data.layer("velocity"), full)) > 0.9


def test_too_few_velocity_genes_is_an_error_and_not_a_lower_threshold(tmp_path):
    analysis = Analysis(tmp_path, {"s": simulated()}, velocity={"min_r2": 0.9999})
    with pytest.raises(InputError, match="Too few velocity genes in s: 0 of"):
        analysis.run(*TO_VELOCITY)


def test_imported_velocities_are_used_as_given_and_marked_untested(tmp_path):
    adata = simulated()
    given = np.random.default_rng(0).normal(size=adata.shape).astype(np.float32)
    given[:, :50] = np.nan
    adata.layers["velovi"] = given
    analysis = Analysis(tmp_path, {"s": adata}, input={"velocity": "velovi"})
    data = analysis.run(*TO_SPLINE, "weigh_evidence").data
    used = adata.var_names.get_indexer(data.var.index[data.var["velocity_genes"]])
    assert used.min() == 50
    np.testing.assert_array_equal(data.layer("velocity"), given[:, used])
    evidence = analysis.table("cluster_evidence")
    assert not evidence["tested"].any() and not evidence["supported"].any()
