import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree
from scipy.stats import ortho_group

from flowmap_core import Spline, fit_spline


def waves(dimensions, seed=0, cells=600, noise=0.0):
    rng = np.random.default_rng(seed)
    Z = rng.uniform(-1, 1, (cells, dimensions))
    truth = np.sin(Z @ rng.normal(size=(dimensions, 6)) + rng.normal(size=6))
    return Z, truth + rng.normal(0, noise, truth.shape), truth


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_jacobian_matches_finite_differences(dimensions, seed):
    Z, X, _ = waves(dimensions, seed, noise=0.05)
    spline = fit_spline(Z, X)
    points = np.vstack([Z[:20] + 0.01, spline.centres[:5] * spline.scale + spline.origin])
    steps = 1e-5 * np.eye(dimensions)
    numeric = np.stack([(spline(points + h) - spline(points - h)) / 2e-5 for h in steps], axis=-1)
    np.testing.assert_allclose(spline.jacobian(points), numeric, atol=1e-5)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_an_affine_map_is_reproduced_exactly_and_beyond_the_cells(dimensions):
    rng = np.random.default_rng(1)
    Z, A = rng.normal(size=(200, dimensions)), rng.normal(size=(dimensions, 4))
    spline = fit_spline(Z, Z @ A + 7)
    np.testing.assert_allclose(spline(3 * Z), 3 * Z @ A + 7, atol=1e-5)
    np.testing.assert_allclose(spline.jacobian(Z[:1])[0], A.T, atol=1e-6)


def test_with_every_cell_as_a_control_point_it_is_scipys_smoothing_spline():
    Z, X, _ = waves(2, cells=60, noise=0.1)
    spline = fit_spline(Z, X, control_points=60, smoothing=1e-3)
    reference = RBFInterpolator(spline.standardise(Z), X, kernel="cubic", smoothing=60 * 1e-3)
    np.testing.assert_allclose(spline(Z + 0.05), reference(spline.standardise(Z + 0.05)), atol=1e-7)


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e5])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_fit_ignores_the_embeddings_units_origin_and_rotation(dimensions, scale):
    Z, X, _ = waves(dimensions, noise=0.2)
    moved = scale * (Z @ ortho_group.rvs(dimensions, random_state=0) + 50)
    first, second = fit_spline(Z, X), fit_spline(moved, X)
    assert second.smoothing == first.smoothing
    np.testing.assert_allclose(second(moved), first(Z), atol=1e-7)


def test_noisier_data_is_smoothed_more_and_the_fit_is_closer_to_the_truth_than_the_data():
    freedom = []
    for noise in (0.01, 0.1, 1.0):
        Z, X, truth = waves(2, noise=noise)
        spline = fit_spline(Z, X)
        freedom.append(spline.degrees_of_freedom)
        assert (spline(Z) - truth).std() < 0.5 * noise
    assert freedom[0] > freedom[1] > freedom[2]


def test_r2_is_held_out():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(400, 2))
    X = np.column_stack(
        [Z[:, 0], Z[:, 0] + rng.normal(size=400), rng.normal(size=400), np.ones(400)]
    )
    r2 = fit_spline(Z, X).r2
    np.testing.assert_allclose(r2[:3], [1, 0.5, 0], atol=0.08)
    assert np.isnan(r2[3])
    assert fit_spline(Z, X, smoothing=1e-9).r2[2] < -0.2  # in-sample it would be about +0.35


def test_control_points_reach_a_rare_island():
    rng = np.random.default_rng(0)
    Z = np.vstack([rng.normal(size=(5000, 2)), rng.normal(12, 0.3, (10, 2))])
    spline = fit_spline(Z, Z**2, control_points=60)
    assert KDTree(spline.centres).query(spline.standardise(Z))[0].max() * spline.scale < 1


def test_plain_arrays_rebuild_the_spline(tmp_path):
    Z, X, _ = waves(2)
    spline = fit_spline(Z, X)
    np.savez(tmp_path / "spline.npz", **vars(spline))
    with np.load(tmp_path / "spline.npz", allow_pickle=False) as arrays:
        np.testing.assert_array_equal(Spline(**arrays)(Z + 0.1), spline(Z + 0.1))


def test_few_distinct_positions_give_their_means():
    Z = np.repeat([[0.0, 0], [1, 1]], 20, axis=0)
    X = np.repeat([[1.0], [3]], 20, axis=0) + np.tile([[0.1], [-0.1]], (20, 1))
    np.testing.assert_allclose(fit_spline(Z, X)(Z[[0, -1]]), [[1], [3]])


@pytest.mark.parametrize(
    ("Z", "X", "message"),
    [
        (np.eye(9, 4), np.eye(9), "1, 2 or 3"),
        (np.ones((9, 2)), np.eye(9), "not all at one point"),
        (np.eye(3, 2), np.eye(3), "at least 5 cells"),
        (np.eye(9, 2), np.eye(8), "X has shape"),
        (np.eye(9, 2), np.full((9, 2), np.nan), "NaN"),
    ],
)
def test_unusable_input_is_refused(Z, X, message):
    with pytest.raises(ValueError, match=message):
        fit_spline(Z, X)
