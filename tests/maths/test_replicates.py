import numpy as np
import pytest
from scipy import stats

from flowmap_core.maths import replicates
from flowmap_core.maths.replicates import agreement


def p_values(rng, shift, spread, count=4):
    """Test 12 clusters whose replicates vary by `spread` times what cell sampling gives."""
    a, b = rng.normal(size=(2, count, 12)) * spread
    b[:, 0] += shift
    variance = (a.var(0, ddof=1) + b.var(0, ddof=1)) / count
    shrunk = replicates.moderated(variance, np.full(12, 2 / count), np.full(12, 2 * count - 2))
    return replicates.p_values(b.mean(0) - a.mean(0), *shrunk)


def test_many_variances_follow_their_trend_and_give_uniform_p_values():
    rng = np.random.default_rng(0)
    expected = rng.lognormal(-2, 1, 5000)
    true = (expected + 0.1) * 12 / rng.chisquare(12, 5000)
    variance = true * rng.chisquare(4, 5000) / 4
    shrunk, freedom = replicates.moderated(variance, expected, np.full(5000, 4))
    assert freedom[0] == pytest.approx(16, abs=4)
    p = replicates.p_values(rng.normal(0, np.sqrt(true)), shrunk, freedom)
    assert stats.kstest(p, "uniform").statistic < 0.025


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("unevenness", [0, 0.7])
def test_false_positives_stay_near_their_nominal_rate(count, unevenness):
    rng = np.random.default_rng(0)
    spreads = 1 + 2 * unevenness * rng.lognormal(0, unevenness, (300, 12))
    p = np.array([p_values(rng, 0, spread, count) for spread in spreads])
    assert (p < 0.05).mean() < 0.06
    assert np.mean([(stats.false_discovery_control(row) < 0.05).any() for row in p]) < 0.08


def test_a_real_shift_is_found_with_four_replicates():
    rng = np.random.default_rng(1)
    assert (
        np.mean([stats.false_discovery_control(p_values(rng, 5, 1))[0] < 0.05 for _ in range(100)])
        > 0.9
    )


def test_the_odd_replicate_is_flagged_but_only_among_three_or_more():
    flows = 5 + np.random.default_rng(3).normal(size=(4, 12))
    flows[2] *= -1
    flows[0, :3] = np.nan
    cosine, _, odd = agreement(flows, np.ones_like(flows))
    assert odd.tolist() == [False, False, True, False]
    assert cosine[2] < -0.9 and cosine[0] > 0.9
    assert not agreement(flows[1:3], np.ones((2, 12)))[2].any()
