"""Comparing conditions, on cohorts in which the truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from scipy import special, stats
from stepping import TO_REFIT, Analysis

from flowmap_core import plots
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Comparison
from flowmap_pipeline.stages.compare_conditions.design import Design
from flowmap_pipeline.stages.compare_conditions.states import match
from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue

TISSUE = make_tissue("fork", genes=400, depth=3000, seed=0)
STALLED = ("Early B", "Late B")
FOLD = np.random.default_rng(0).lognormal(0, 0.3, 400)


def compared(folder, control, treated):
    draws = [control] * 3 + [treated] * 3
    samples = {f"s{n}": draw(n) for n, draw in enumerate(draws)}
    sheet = {"condition": ["control"] * 3 + ["treated"] * 3}
    return Analysis(folder, samples, sheet).run(*TO_REFIT, "compare_conditions")


def cells(seed, tissue=TISSUE, count=300, **options):
    return draw_cells(tissue, count, seed=seed, batch_effect=0.05, **options)


def leaning(seed, power):
    """Cells that sit late in each stage, or early if the power is negative."""
    adata = cells(seed, count=900)
    place = adata.obs.groupby("clusters", observed=True)["true_time"].rank(pct=True)
    chance = (place if power > 0 else 1 - place) ** abs(power)
    return adata[np.random.default_rng(seed).random(900) < chance].copy()


def assert_no_difference(analysis):
    flows, genes = analysis.table("condition_comparison"), analysis.table("gene_comparison")
    assert (flows["q_value"] > 0.05).all()
    assert len(genes) > 500 and (genes["q_value"] < 0.05).sum() <= 2
    assert stats.kstest(genes["p_value"], "uniform").statistic < 0.07


def test_cells_that_only_sit_later_differ_in_composition_and_not_in_flow(tmp_path):
    analysis = compared(tmp_path, lambda n: leaning(n, -2), lambda n: leaning(n, 2))
    assert_no_difference(analysis)
    shifts = analysis.table("composition_comparison")
    assert (shifts["shift"] > 1).all() and (shifts["shift_q_value"] < 0.01).all()
    assert (shifts["share_q_value"] > 0.05).all()


def test_depth_the_share_of_unspliced_counts_and_expression_are_no_change_in_flow(tmp_path):
    other = replace(TISSUE, spliced=TISSUE.spliced * FOLD / 3, unspliced=TISSUE.unspliced * FOLD)
    assert_no_difference(compared(tmp_path, cells, lambda n: cells(n, other)))


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Cells stall under the drug, and in males, of which the sham has more than the control."""
    names = ["drug"] * 2 + ["control"] * 6 + ["sham"] * 6
    sex = list("ff" + "fffffm" + "fmmmmm")
    samples = {
        f"s{n}": cells(n, count=200, stalled=STALLED if n < 2 or sex[n] == "m" else ())
        for n in range(14)
    }
    folder = tmp_path_factory.mktemp("three")
    return Analysis(folder, samples, {"condition": names, "sex": sex}).run(*TO_REFIT)


def tables_with(analysis, **comparison):
    analysis.settings["comparison"] = {"reference": "control", **comparison}
    analysis.files.append(analysis.call("compare_conditions", str(len(analysis.files))))
    return analysis.data.uns["flowmap"]["tables"]


def test_a_named_covariate_gives_no_false_finding_and_hides_no_true_one(three):
    def least_p(tables):
        return tables["condition_comparison"].query("condition_b == 'sham'")["p_value"].min()

    assert least_p(tables_with(three)) < 0.02
    tables = tables_with(three, covariates=["sex"])
    flows, genes = tables["condition_comparison"], tables["gene_comparison"]
    assert set(flows["condition_a"]) == {"control"} and len(flows) == 12
    found = flows.query("q_value < 0.05")
    assert found[["cluster", "condition_b"]].values.tolist() == [[c, "drug"] for c in STALLED]
    assert (genes.query("condition_b == 'sham'")["q_value"] < 0.05).sum() <= 2


def test_the_genes_that_differ_have_their_true_effects(three):
    genes = tables_with(three, covariates=["sex"])["gene_comparison"]
    genes = genes.query("condition_b == 'drug' and q_value < 0.05")
    assert len(genes) > 20 and genes["cluster"].isin(STALLED).mean() > 0.9
    late, time = genes.query("cluster == 'Late B'"), slice(int(0.72 * 600), None)
    truth = np.log2(TISSUE.resting[1, time].mean(0) / TISSUE.unspliced[1, time].mean(0))
    truth = truth[late["gene"].str.removeprefix("gene").astype(int)]
    assert np.median(np.abs(late["effect"] - truth)) < 0.4
    assert (np.sign(late["effect"]) == np.sign(truth)).mean() > 0.9


def test_matching_on_noisy_readings_balances_the_true_states():
    rng = np.random.default_rng(0)
    state = rng.normal(size=20_000)
    second = rng.random(20_000) < special.expit(2 * state)
    weights, overlap = match((state + rng.normal(0, 0.6, (2, 20_000)))[..., None], second)
    for each in weights:  # matching on one reading alone would leave a gap of 0.45
        means = [np.average(state[side], weights=each[side]) for side in (second, ~second)]
        assert abs(means[0] - means[1]) < 0.05
    assert 0.3 < overlap < 0.9
    apart = np.where(second, 8, 0) + rng.normal(size=(2, 20_000))
    assert match(apart[..., None], second)[1] < 0.01


def design(reference=None, covariates=(), **columns):
    obs = pd.DataFrame({"sample": list("123456"), "condition": list("aaabbb")} | columns)
    return Design(obs.astype("category"), Comparison(reference=reference, covariates=covariates))


@pytest.mark.parametrize("paired", [False, True])
def test_the_model_is_students_t_test(paired):
    y = np.random.default_rng(0).normal(size=(6, 5))
    made = design(donor=list("xyzxyz")) if paired else design()
    model = made.model("ab", np.arange(6), np.ones(6))
    difference, variance = model.fit(y)
    expected = (stats.ttest_rel if paired else stats.ttest_ind)(y[3:], y[:3])
    np.testing.assert_allclose(difference / np.sqrt(variance), expected.statistic)
    assert (model.paired, model.freedom) == (paired, expected.df[0])


def test_a_number_is_a_slope_and_a_covariate_of_paired_donors_costs_nothing():
    age, second = np.array([1, 2, 4, 3, 5, 9]), np.arange(6) > 2
    made = design(covariates=["age"], age=age.astype(str))
    model = made.model("ab", np.arange(6), np.arange(1.0, 7))
    assert np.ravel(model.fit((3 * age + 2 * second)[:, None])) == pytest.approx([2, 0])
    made = design(covariates=["sex"], donor=list("xyzxyz"), sex=list("ffmffm"))
    assert model.freedom == 3 and made.model("ab", np.arange(6), np.ones(6)).freedom == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "c"}, "reference is c, but the conditions are a and b"),
        ({"covariates": ["Sex"], "sex": list("fmfmfm")}, r"names Sex.*\(they have sex\)"),
        ({"covariates": ["batch"], "batch": list("112334")}, "batch alone would tell their cond"),
        ({"covariates": ["lane"], "lane": list("pqrrst")}, "use up all 6 replicates"),
        ({"covariates": ["age"], "age": [*"12345", "NA"]}, "age is missing for 6"),
        ({"covariates": ["x"], "x": list("pqpqpq"), "sample": list("112345")}, "cells of 1"),
    ],
)
def test_a_design_that_cannot_be_estimated_is_refused_with_the_reason(options, message):
    with pytest.raises(InputError, match=message):
        design(**options)


def test_a_stall_is_a_cross_and_its_replicates_are_points_at_rest(toy):
    ax = plots.flow_difference(toy, "control", "treated", ax=Figure().add_subplot())
    assert len(ax.findobj(Quiver)) == 10 and [line.get_marker() for line in ax.lines] == ["X"] * 2
    ax = plots.replicate_flows(toy, "control", "treated", ax=Figure().add_subplot())
    flow, height = np.vstack([dots.get_offsets() for dots in ax.collections]).T
    names = np.array([label.get_text() for label in ax.get_yticklabels()])
    still = np.isin(names[height.round().astype(int)], STALLED) & (height > height.round())
    assert len(flow) == 36 and np.abs(flow[still]).max() < flow[~still].min() / 2


def test_the_volcano_turns_round_with_its_conditions_and_refuses_others(toy):
    def effects(*pair):
        ax = plots.volcano(toy, *pair, ax=Figure().add_subplot())
        return np.asarray(ax.collections[0].get_offsets()[:, 0])

    np.testing.assert_array_equal(effects("control", "treated"), -effects("treated", "control"))
    with pytest.raises(ValueError, match="that were compared"):
        effects("control", "other")
