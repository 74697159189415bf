import numpy as np
import pytest
from scipy.stats import ortho_group
from sklearn.neighbors import kneighbors_graph

from flowmap_core import fit_spline, project_velocities, transition_scores
from flowmap_core.maths.field import calibrate, estimate_field
from flowmap_core.maths.projection import project


def swirl_on_a_bowl(seed=0):
    """Positions, a rotating field, and both carried onto a paraboloid in ten dimensions."""
    rng = np.random.default_rng(seed)
    Z = rng.uniform(-1, 1, (1500, 2))
    U = Z @ [[0.3, 1], [-1, 0.3]] + [0.2, 0]
    X = np.column_stack([Z, (Z**2).sum(1)])
    V = np.column_stack([U, 2 * (Z * U).sum(1)])
    frame = ortho_group.rvs(10, random_state=seed)[:3]
    return Z, U, X @ frame, V @ frame


def test_a_known_field_on_a_curved_surface_is_recovered():
    Z, U, X, V = swirl_on_a_bowl()
    result = project(fit_spline(Z, X), Z, V)
    assert np.abs(result.velocities - U).mean() < 1e-3
    assert np.abs(result.velocities - U).max() < 0.03
    assert np.median(result.tangent_share) > 0.9999
    np.testing.assert_allclose(result.condition, np.sqrt(1 + 4 * (Z**2).sum(1)), rtol=0.05)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("genes", [4, 300])
def test_it_is_the_least_squares_solution_in_every_cell(dimensions, genes):
    rng = np.random.default_rng(dimensions)
    Z = rng.normal(size=(300, dimensions))
    spline = fit_spline(Z, np.sin(Z @ rng.normal(size=(dimensions, genes))))
    V = rng.normal(size=(300, genes))
    direct = [np.linalg.lstsq(J, v)[0] for J, v in zip(spline.jacobian(Z), V, strict=True)]
    np.testing.assert_allclose(project_velocities(spline, Z, V), direct, rtol=1e-5, atol=1e-7)


def test_tangent_share_is_the_squared_part_in_the_plane():
    Z = np.random.default_rng(0).normal(size=(50, 2))
    spline = fit_spline(Z, np.column_stack([Z, np.zeros(50)]))
    result = project(spline, Z[:3], [[3, 0, 4], [0, 0, 1], [0, 0, 0]])
    np.testing.assert_allclose(result.tangent_share, [9 / 25, 0, np.nan], atol=1e-9)


def test_a_rank_deficient_jacobian_gives_the_shortest_solution():
    Z = np.random.default_rng(0).normal(size=(100, 2))
    result = project(fit_spline(Z, np.outer(Z.sum(1), [1, 2])), Z, np.tile([2.0, 4], (100, 1)))
    np.testing.assert_allclose(result.velocities, 1, atol=1e-6)
    assert np.isinf(result.condition).all()


def test_cells_on_a_line_in_the_plane_move_along_it():
    t = np.linspace(0, 1, 200)[:, None]
    Z, X, V = t * [3, 4], np.hstack([t, t**2]), np.hstack([t**0, 2 * t])
    np.testing.assert_allclose(
        project_velocities(fit_spline(Z, X), Z, V), [[3, 4]] * 200, rtol=0.01
    )


def test_constant_expression_gives_no_motion():
    Z = np.random.default_rng(0).normal(size=(100, 2))
    spline = fit_spline(Z, np.full((100, 3), 0.1))
    assert not project_velocities(spline, Z, np.ones((100, 3))).any()


def test_integer_coordinates_are_not_truncated():
    Z = np.indices((10, 10)).reshape(2, -1).T
    U = project_velocities(fit_spline(Z, 4 * Z), Z, np.ones_like(Z))
    np.testing.assert_allclose(U, 0.25)


@pytest.mark.parametrize("seed", range(3))
def test_rotating_or_rescaling_the_embedding_changes_no_score(seed):
    rng = np.random.default_rng(seed)
    Z, _, X, V = swirl_on_a_bowl(seed)
    X, V = (values + rng.normal(0, 0.1, X.shape) for values in (X, V))
    graph = kneighbors_graph(X, 12)
    change = 10 ** rng.uniform(-3, 3) * ortho_group.rvs(2, random_state=seed)

    def scores(Z):
        spline = fit_spline(Z, X)
        field = estimate_field(spline, Z, V, graph, calibration=calibrate(X, V))
        arrows = (project_velocities(spline, Z, V), field.velocities)
        return [transition_scores(Z, U, graph).scores.data for U in arrows]

    np.testing.assert_allclose(scores(Z @ change), scores(Z), atol=1e-6)
