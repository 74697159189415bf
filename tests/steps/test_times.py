"""Reading times, and checking transitions against them."""

import numpy as np
import pandas as pd
import pytest
from stepping import TO_REFIT, Analysis, simulated

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.times import parse_times
from flowmap_pipeline.stages.refit_velocities.timing import against_time


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["E9.5", "e12.5", "E 10"], [9.5, 12.5, 10]),
        (["0", "6h", "48 hours"], [0, 6, 48]),
        (["day-3", "day-10"], [3, 10]),
        (["day_03", "Day 7", "d10"], [3, 7, 10]),
        (["-2", "0.5", "1.0"], [-2, 0.5, 1]),
        (["d.5", "d1"], [0.5, 1]),
    ],
)
def test_times_are_read(texts, numbers):
    assert parse_times(texts) == dict(zip(texts, numbers, strict=True))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["12 h", "day 2"], "mixes units"),
        (["E18.5", "P0"], "mixes units"),
        (["3", "day 7"], "mixes units"),
        (["early", "1"], "'early', which is no time"),
        (["day 3-5"], "no time"),
        (["1,5"], "no time"),
        (["d-1", "d0", "d1"], "before 0 or after it"),
    ],
)
def test_ambiguous_times_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        parse_times(texts)


def test_a_bad_time_is_refused_before_any_fit(tmp_path):
    with pytest.raises(InputError, match="mixes units"):
        Analysis(tmp_path, {"a": simulated(60), "b": simulated(60)}, {"time": ["6h", "d2"]})


def test_the_order_is_the_chance_that_a_target_cell_is_later_and_a_tie_gives_no_verdict():
    cells = {"a": ["2"] * 75 + ["10"] * 25, "b": ["2"] * 25 + ["10"] * 75 + [None] * 9}
    cells["c"] = cells["b"]
    obs = pd.Series(cells).explode().rename_axis("clusters").reset_index(name="time")
    obs = obs.astype("category")
    lineage = pd.DataFrame({"condition": "", "source": list("abb"), "target": list("bac")})
    found = against_time(lineage, obs)
    np.testing.assert_allclose(found["time_order"], [0.75, 0.25, 0.5])
    assert found["time_agrees"].tolist() == [True, False, pd.NA]
    # Where each condition is one day, the other days still order its clusters.
    by_day = against_time(lineage.assign(condition="2"), obs.dropna().assign(condition=obs["time"]))
    assert by_day["time_agrees"].tolist() == [True, False, pd.NA]


def test_a_time_course_agrees_with_its_days_and_they_never_enter_the_fit(tmp_path):
    whole = simulated(900, shape="line")
    day = (whole.obs["true_time"] * 3 + np.random.default_rng(0).normal(0, 0.7, 900)).clip(0, 2.9)
    samples = {f"s{n}": whole[day // 1 == n].copy() for n in range(3)}
    days, found = ["day 2", "day 7", "day 10"], []
    for name, times in {"forward": days, "backward": days[::-1]}.items():
        analysis = Analysis(tmp_path / name, samples, {"time": times}).run(*TO_REFIT)
        found.append(analysis.table("lineage").query("supported"))
    assert len(found[0]) == 3 and found[0]["time_agrees"].tolist() == [True] * 3
    assert found[1]["time_agrees"].tolist() == [False] * 3
    assert found[0]["statistic"].equals(found[1]["statistic"])
    shares = analysis.run("compare_conditions").table("cluster_shares")
    early = shares[shares["cluster"] == "Early"].set_index("time_value")["share"]
    assert early[10] == pytest.approx((samples["s0"].obs["clusters"] == "Early").mean(), abs=0.01)
