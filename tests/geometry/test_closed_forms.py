"""Fields and surfaces whose geometry is known exactly."""

import numpy as np
import pytest
from scipy.linalg import expm
from sklearn.neighbors import kneighbors_graph

from flowmap_core import fit_spline, project_velocities
from flowmap_core import geometry as geo
from flowmap_core.geometry.neighbours import closest_times
from flowmap_core.geometry.paths import action_and_gradient, measure
from flowmap_core.geometry.pseudotime import explained, fit_order, misfit

TURN = np.array([[0.0, -1], [1, 0]])
FIELDS = {
    "sink": np.diag([-1.0, -2]),
    "source": np.diag([1.0, 2]),
    "saddle": np.diag([1.0, -2]),
    "spiral": 2 * TURN - 0.5 * np.eye(2),
    "centre": TURN,
}


def disc(cells=1200, seed=0):
    radius, angle = np.random.default_rng(seed).random((2, cells))
    angle *= 2 * np.pi
    return np.sqrt(radius)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def plane(Z):
    return Z @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, Z.shape[1])))[0].T


def curved(Z):
    return np.column_stack([Z, Z[:, 0] ** 2 / 2 - Z[:, 1] ** 2 / 3, np.sin(Z.sum(1))])


def sphere(Z, radius=2.0):
    return np.column_stack([Z, np.sqrt(radius**2 - (Z**2).sum(1))])


def carried(surface, Z, U):
    """The flow that is recovered from velocities given on the surface alone."""
    spline = fit_spline(Z, surface(Z))
    V = (surface(Z + 1e-5 * U) - surface(Z - 1e-5 * U)) / 2e-5
    return geo.fit_flow(spline, Z, project_velocities(spline, Z, V))


def nearest(Z, point):
    return np.linalg.norm(Z - point, axis=1).argmin()


def path_between(flow, start, end):
    graph = kneighbors_graph(flow.cells, 12)
    return geo.least_action_path(flow, geo.edge_costs(flow, graph + graph.T), start, end)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_hessian_is_the_derivative_of_the_jacobian_even_at_control_points(dimensions):
    Z = np.random.default_rng(0).normal(size=(300, dimensions))
    spline = fit_spline(Z, np.sin(Z + Z[:, :1]), control_points=30, smoothing=1e-5)
    points = np.vstack([Z[:5], spline.centres[:5] * spline.scale + spline.origin])
    steps = 1e-6 * np.eye(dimensions)
    slopes = [(spline.jacobian(points + h) - spline.jacobian(points - h)) / 2e-6 for h in steps]
    np.testing.assert_allclose(spline.hessian(points), np.stack(slopes, axis=3), atol=1e-4)


@pytest.mark.parametrize("kind", FIELDS)
def test_planar_fields_are_recovered_from_a_curved_surface(kind):
    Z, where = disc(), np.array([0.1, -0.05])
    flow = carried(curved, Z, (Z - where) @ FIELDS[kind].T)
    (zero,) = [point for point in geo.find_fixed_points(flow) if point.kind != "end"]
    assert zero.kind == kind
    np.testing.assert_allclose(zero.position, where, atol=1e-3)
    expected = np.sort_complex(np.linalg.eigvals(FIELDS[kind]))[::-1]
    np.testing.assert_allclose(zero.eigenvalues, expected, atol=0.01)
    assert np.linalg.norm(flow.field([zero.position])) < 1e-7


@pytest.mark.parametrize(("dimensions", "kind"), [(1, "sink"), (3, "saddle")])
def test_other_dimensions(dimensions, kind):
    Z = np.random.default_rng(0).uniform(-1, 1, (800, dimensions))
    flow = carried(plane, Z, Z * [-1, 2, -3][:dimensions])
    assert [p.kind for p in geo.find_fixed_points(flow) if p.kind != "end"] == [kind]


def test_a_zero_in_a_hole_is_not_reported():
    Z = disc()
    Z = Z[np.linalg.norm(Z, axis=1) > 0.6]
    assert geo.find_fixed_points(carried(plane, Z, Z @ TURN.T)) == []


def test_a_slow_place_is_no_zero_and_the_edge_is_an_end():
    Z = disc() * [1, 0.15]
    U = np.column_stack([0.05 + Z[:, 0] ** 2, -Z[:, 1]])
    (end,) = geo.find_fixed_points(carried(plane, Z, U))
    assert end.kind == "end" and end.position[0] > 0.9


def test_a_field_at_rest_has_nothing_to_find():
    flow = carried(plane, disc(), np.zeros((1200, 2)))
    assert geo.find_fixed_points(flow) == []
    assert np.isnan(geo.acceleration(flow, flow.cells[:3]).steering_curvature).all()


def test_stability_tells_a_real_sink_from_noise():
    Z = disc()
    noise = np.random.default_rng(1).normal(size=Z.shape)
    shares = []
    for U in (0.2 * noise - Z, noise):
        flow = geo.fit_flow(fit_spline(Z, plane(Z)), Z, U)
        zeros = [point for point in geo.find_fixed_points(flow) if point.kind != "end"]
        shares.append(geo.stability(flow, U, zeros, resamples=8).mean())
    assert shares[0] == 1 and shares[1] < 0.7


@pytest.mark.parametrize("radius", [0.3, 0.6])
def test_curvature_of_circles(radius):
    Z, points = disc(), radius * np.array([[1.0, 0], [0.6, -0.8]])
    flat = geo.acceleration(carried(plane, Z, 3 * Z @ TURN.T), points)
    np.testing.assert_allclose(flat.speed, 3 * radius, rtol=1e-4)
    np.testing.assert_allclose(flat.steering_curvature, 1 / radius, rtol=1e-4)
    np.testing.assert_allclose([flat.along, flat.normal], 0, atol=1e-4)
    round_ = geo.acceleration(carried(sphere, Z, 3 * Z @ TURN.T), points)
    np.testing.assert_allclose(round_.normal_curvature, 1 / 2, rtol=0.02)
    geodesic = np.sqrt(1 / radius**2 - 1 / 4)
    np.testing.assert_allclose(round_.steering_curvature, geodesic, rtol=0.01)


def test_flow_along_a_meridian_speeds_up_without_steering():
    result = geo.acceleration(carried(sphere, disc(), disc()), np.array([[0.3, 0.4]]))
    speed = 0.5 / np.sqrt(1 - 0.25 / 4)
    np.testing.assert_allclose(result.along, speed / (1 - 0.25 / 4), rtol=0.01)
    assert result.steering < 0.01


def test_genes_that_steer_and_their_gradients():
    Z = disc()
    flow = carried(lambda Z: Z @ [[3.0, 4, 0], [0, 0, 2]], Z, Z @ TURN.T)
    point = np.array([[0, -0.5]])  # moving along the first axis, and turning up the second
    np.testing.assert_allclose(geo.gene_steering(flow, point), [[0, 0, 1]], atol=1e-4)
    along, across = geo.gene_gradients(flow, point)
    np.testing.assert_allclose([along[0], across[0]], [[0.6, 0.8, 0], [0, 0, 1]], atol=1e-3)


def test_width_is_the_spread_across_the_flow_on_the_surface():
    Z = np.random.default_rng(0).uniform(-1, 1, (3000, 2)) * [1, 0.01]
    flow = carried(lambda Z: Z * [2, 7], Z, np.tile([1.0, 0], (3000, 1)))
    np.testing.assert_allclose(geo.width(flow, Z[:20]), 7 * 0.01 / np.sqrt(3), rtol=0.15)


def test_smoothing_takes_ripples_out_of_the_curvature():
    Z = disc(3000)
    spline = fit_spline(Z, sphere(Z) + 0.0008 * np.sin(20 * Z[:, :1]), smoothing=1e-9)
    flow, points = geo.fit_flow(spline, Z, Z @ TURN.T), 0.6 * Z[:200]
    rough, smooth = (
        np.abs(geo.acceleration(each, points).normal_curvature - 1 / 2).mean()
        for each in (flow, flow.smoothed())
    )
    assert smooth < 0.03 < rough / 2


def test_a_path_along_the_flow_is_free_and_its_reverse_is_not():
    Z, A = disc(), FIELDS["spiral"]
    Z[0] = [0.8, 0]
    Z[1] = expm(0.6 * A) @ Z[0]
    flow = carried(curved, Z, Z @ A.T)
    path, reverse = path_between(flow, 0, 1), path_between(flow, 1, 0)
    assert path.converged and reverse.converged
    assert path.action < 0.01 * reverse.action and reverse.action > 0.1
    assert path.times[-1] == pytest.approx(0.6, rel=0.03)


def test_climbing_a_potential_costs_twice_its_rise():
    Z = disc()
    Z[:2] = [[0.2, 0.1], [0.5, 0.6]]
    potential = (Z**2 * [1, 2]).sum(1) / 2
    path = path_between(carried(plane, Z, Z @ FIELDS["sink"]), 0, 1)
    assert path.action == pytest.approx(2 * (potential[1] - potential[0]), rel=0.02)


def test_a_path_goes_around_a_hole():
    Z = disc()
    Z = Z[np.linalg.norm(Z, axis=1) > 0.5]
    flow = carried(plane, Z, np.tile([1.0, 0], (len(Z), 1)))
    path = path_between(flow, nearest(Z, [-0.8, 0]), nearest(Z, [0.8, 0]))
    assert np.linalg.norm(path.points, axis=1).min() > 0.4


def test_islands_have_no_path_and_each_starts_pseudotime_at_zero():
    Z = np.vstack([disc(300), disc(300) + 9])
    flow = carried(plane, Z, np.tile([1.0, 0], (600, 1)))
    assert path_between(flow, 0, 599) is None
    times, share = geo.pseudotime(flow, kneighbors_graph(Z, 12))
    expected = np.tile(Z[:300, 0] - Z[:300, 0].min(), 2)
    np.testing.assert_allclose(times, expected / expected.max(), atol=1e-3)
    assert share == pytest.approx(1, abs=1e-3)


def test_an_order_is_missed_only_on_the_island_that_circles():
    Z = np.vstack([disc(300), disc(300) + 9])
    flow = carried(plane, Z, np.vstack([np.tile([1.0, 0], (300, 1)), disc(300) @ TURN.T]))
    graph = kneighbors_graph(Z, 12)
    progress, missed = misfit(flow, graph, fit_order(flow, graph))
    straight, circling = explained(*np.reshape([progress, missed], (2, 2, 300)).sum(2))
    assert straight > 0.99 and circling < 0.2


def test_gradient_of_the_action():
    Z = disc()
    flow = carried(curved, Z, Z @ FIELDS["spiral"].T)
    points, nudge = Z[:6], 1e-6 * Z[6:12]
    high, low = (measure(flow, points + sign * nudge)[2].sum() for sign in (1, -1))
    gradient = action_and_gradient(flow, points)[1]
    assert (gradient * nudge).sum() == pytest.approx((high - low) / 2, rel=1e-4)


@pytest.mark.parametrize(("angle", "scale"), [(1.0, 1.0), (0.0, 1e3), (4.0, 1e-3)])
def test_results_ignore_rotation_and_scale(angle, scale):
    Z = disc(600)
    U = Z * [1, -2] + 0.3 * np.sin(3 * Z[:, ::-1])
    U += np.random.default_rng(0).normal(0, 0.05, Z.shape)

    def results(M):
        flow = geo.fit_flow(fit_spline(Z @ M, curved(Z)), Z @ M, U @ M)
        points, some = geo.find_fixed_points(flow), flow.cells[:20]
        change = geo.acceleration(flow, some)
        path = path_between(flow, nearest(Z, [0.7, 0.1]), nearest(Z, [0.1, 0.6]))
        return [
            np.array([point.position for point in points]) @ np.linalg.inv(M),
            [point.eigenvalues for point in points],
            geo.stability(flow, U @ M, points, resamples=2),
            [change.along, change.steering, change.normal, geo.width(flow.smoothed(), some)],
            geo.gene_gradients(flow, some),
            geo.pseudotime(flow, kneighbors_graph(Z, 12))[0],
            [path.action, path.length],
        ]

    for plain, moved in zip(results(np.eye(2)), results(scale * expm(angle * TURN)), strict=True):
        np.testing.assert_allclose(moved, plain, rtol=2e-3, atol=1e-4)


def test_closest_times_are_exact_without_the_ridge_and_bounded_with_it():
    step, right = np.array([2.0, -3]), np.array([1.0, 0])
    assert closest_times(step, right, np.array([0, 1.0]), ridge=0) == (2, 3)
    assert np.abs(closest_times(step, right, np.array([1, 1e-9]))).max() < 1


def test_cells_that_move_differently_stop_being_neighbours():
    X = disc(400)
    sides = np.arange(400) % 2
    V = np.array([[1.0, 0], [-1, 0]])[sides]
    gaps = np.linalg.norm(X[:, None] - X, axis=2)
    indices = np.argsort(gaps, axis=1)[:, 1:31]
    distances = np.take_along_axis(gaps, indices, 1)
    kept, _ = geo.velocity_neighbours(X, V, indices, distances, 10)
    assert (sides[kept] == sides[:, None]).mean() > 0.7
    kept, lengths = geo.velocity_neighbours(X, V, indices, distances, 10, weight=0)
    assert (kept == indices[:, :10]).all() and (lengths == distances[:, :10]).all()


def test_new_cells_are_placed_without_a_refit():
    Z, new = disc(), 0.9 * disc(50, seed=1)
    spline = fit_spline(Z, curved(Z))
    placed = geo.place_cells(spline, Z, np.vstack([curved(new), [0, 0, 5, 0]]))
    np.testing.assert_allclose(placed.positions[:-1], new, atol=1e-3)
    assert placed.distances[:-1].max() < 1e-3 and placed.distances[-1] > 4


def test_refinement_undoes_jitter():
    Z = disc()
    jittered = Z + np.random.default_rng(1).normal(0, 0.02, Z.shape)
    flow = geo.fit_flow(fit_spline(jittered, plane(Z)), jittered, Z @ TURN.T)
    refined = geo.refine_embedding(flow, plane(Z), plane(Z @ TURN.T))
    assert np.abs(refined - Z).mean() < 0.3 * np.abs(jittered - Z).mean()
