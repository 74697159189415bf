import numpy as np
import pytest
from scipy import stats

from flowmap_core.maths.replicates import agreement, moderated_p_values


def p_values(rng, shift, spread, replicates=4):
    """Test 12 clusters whose replicates vary by `spread` times what cell sampling gives."""
    a, b = rng.normal(size=(2, replicates, 12, 2)) * spread
    b[:, 0] += shift
    variance = (a.var(0, ddof=1) + b.var(0, ddof=1)) / replicates
    floor, freedom = np.full((12, 2), 2 / replicates), np.full(12, 2 * replicates - 2)
    return moderated_p_values(b.mean(0) - a.mean(0), variance, floor, freedom)


@pytest.mark.parametrize("replicates", [2, 4])
@pytest.mark.parametrize("unevenness", [0, 0.7])
def test_false_positives_stay_near_their_nominal_rate(replicates, unevenness):
    rng = np.random.default_rng(0)
    spreads = 1 + 2 * unevenness * rng.lognormal(0, unevenness, (300, 12, 1))
    p = np.array([p_values(rng, 0, spread, replicates) for spread in spreads])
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
