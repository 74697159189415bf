import numpy as np
import pytest

from flowmap_core.maths.lag import lag_shares


def patches(paces, seed):
    """Genes that switch along one axis, each with its own ratio and delay."""
    rng = np.random.default_rng(seed)
    phase = np.linspace(0, 2, len(paces))[:, None] * rng.uniform(1, 3, 80) + rng.uniform(0, 7, 80)
    s, slope = 2 + np.sin(phase), np.cos(phase) * np.diff(phase[:2], axis=0)
    u = s * rng.uniform(0.5, 2, 80) + paces[:, None] * slope * rng.uniform(2, 6, 80)
    return s, u + rng.normal(0, 0.01, u.shape), slope, np.ones(len(paces)), np.ones(80)


@pytest.mark.parametrize("seed", range(3))
def test_patches_at_rest_have_no_lag_beside_those_that_move(seed):
    paces = np.repeat([1.0, 0, -0.5], 10)
    moving, still, back = lag_shares(*patches(paces, seed)).reshape(3, 10)
    assert np.abs(still).max() < 0.03 * moving.min()
    assert back.mean() / moving.mean() == pytest.approx(-0.5, abs=0.1)


def test_the_ratios_do_not_matter():
    s, u, *rest = patches(np.repeat([1.0, 0], 10), 0)
    plain, shifted = lag_shares(s, u, *rest), lag_shares(s, u + 0.5 * s, *rest)
    np.testing.assert_allclose(shifted / shifted.max(), plain / plain.max(), atol=0.05)


def test_no_direction_and_no_counts_give_no_lag():
    s, u, slope, *rest = patches(np.ones(5), 0)
    s[:, 0] = u[:, 0] = 0
    assert np.isfinite(lag_shares(s, u, slope, *rest)).all()
    assert not lag_shares(s, u, 0 * slope, *rest).any()
