import numpy as np
import pytest
from stepping import TO_SPLINE, Analysis, simulated

from flowmap_core.maths.resample import steady_state_draws


def evidence(folder, samples, sheet=None):
    return (
        Analysis(folder, samples, sheet).run(*TO_SPLINE, "weigh_evidence").table("cluster_evidence")
    )


@pytest.mark.parametrize("dispersion", [0, 0.5])
@pytest.mark.parametrize("stalled", [False, True])
def test_flow_is_supported_exactly_where_there_is_some(tmp_path, stalled, dispersion):
    table = evidence(
        tmp_path, {"s": simulated(900, genes=400, stalled=stalled, dispersion=dispersion)}
    )
    assert table["tested"].all()
    assert table["supported"].tolist() == [not stalled] * 6


def test_a_still_cluster_does_not_borrow_flow_through_the_ratios(tmp_path):
    adata = simulated(900, shape="cycle", genes=400, stalled=("Phase 2",))
    table = evidence(tmp_path, {"s": adata}).set_index("cluster")
    assert table["supported"].tolist() == [True, False, True, True]
    still = table.loc["Phase 2"]
    assert still["effect_size"] > 0.02 and still["statistic"] > 2.5 and "elsewhere" in still["note"]


def test_batch_effects_are_not_taken_for_flow(tmp_path):
    samples = {f"s{n}": simulated(300, seed=n, stalled=True, batch_effect=0.3) for n in range(3)}
    for number, adata in enumerate(
        samples.values()
    ):  # each batch also captures introns its own way
        capture = np.random.default_rng(number).uniform(0.4, 1, adata.n_vars)
        counts = adata.layers["unspliced"].toarray().astype(int)
        adata.layers["unspliced"] = np.random.default_rng(number).binomial(counts, capture)
    assert not evidence(tmp_path, samples, {"batch": list("xyz")})["supported"].any()


def test_each_day_of_a_time_course_is_tested_with_the_ratios_of_the_whole(tmp_path):
    whole = simulated(900, shape="line")
    days = {
        name: whole[whole.obs["clusters"] == name].copy() for name in whole.obs["clusters"].unique()
    }
    assert evidence(tmp_path, days, {"condition": list(days)})["supported"].tolist() == [True] * 4


def test_normalised_layers_are_not_tested(tmp_path):
    adata = simulated()
    for name in ("spliced", "unspliced"):
        layer = adata.layers[name]
        adata.layers[name] = layer.multiply(1000 / layer.sum(1)).tocsr()
    table = evidence(tmp_path, {"s": adata})
    assert not table["tested"].any() and not table["supported"].any()
    assert "already normalised" in table["note"].iloc[0]


def test_redraws_keep_depth_and_dispersion_and_lose_the_lag():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 7, (4000, 1)) + rng.uniform(0, 7, 300)
    Ms, Mu = 20 * (2 + np.sin(time)), 5 * (2 + np.sin(time + 1))
    spliced, unspliced = (rng.poisson(M * rng.gamma(4, 1 / 4, M.shape)) for M in (Ms, Mu))
    s, u = next(steady_state_draws(spliced, unspliced, Ms, Mu, np.zeros(4000, int), rng))
    assert (s.sum(), u.sum()) == pytest.approx((spliced.sum(), unspliced.sum()), rel=0.01)
    assert (s / Ms).var() == pytest.approx((spliced / Ms).var(), rel=0.05)
    assert np.corrcoef((unspliced - spliced / 4).ravel(), np.cos(time).ravel())[0, 1] > 0.3
    assert abs(np.corrcoef((u - s / 4).ravel(), np.cos(time).ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("stalled", [False, True])
def test_a_whole_cycle_under_one_label_is_judged_by_its_parts(tmp_path, stalled):
    adata = simulated(600, shape="cycle", stalled=stalled)
    adata.obs["clusters"] = "cycling"
    assert evidence(tmp_path, {"s": adata})["supported"].tolist() == [not stalled]
