import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph

from flowmap_core import fit_spline, project_velocities
from flowmap_core.maths.arrays import unit
from flowmap_core.maths.field import calibrate, estimate_field


def strand(cells, seed, *, heading=(1, 0), start=(0, 0), length=10, speed=1.0):
    """A thin strand of noisy cells that move along it. Returns Z, X, V and the true arrow."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, length, (cells, 1))
    phase = t * rng.uniform(0.2, 0.6, 80) + rng.uniform(0, 7, 80)
    X = np.sin(phase) + rng.normal(0, 0.05, phase.shape)
    V = speed * np.cos(phase) * np.polyfit(t[:, 0], phase, 1)[0] + rng.normal(0, 0.3, phase.shape)
    Z = start + t * heading + rng.normal(0, 0.1, (cells, 1)) * [-heading[1], heading[0]]
    return Z, X, V, np.tile(np.multiply(heading, speed), (cells, 1))


def estimate(Z, X, V, **options):
    return estimate_field(fit_spline(Z, X), Z, V, kneighbors_graph(X, 20), **options)


def cosines(first, second):
    return np.vecdot(unit(first), unit(second))


def test_without_pooling_or_prior_it_is_the_per_cell_formula():
    Z, X, V, _ = strand(500, 0)
    plain = estimate(Z, X, V, hops=0, prior=0).velocities
    np.testing.assert_allclose(plain, project_velocities(fit_spline(Z, X), Z, V), rtol=1e-5)


@pytest.mark.parametrize("cells", [700, 7000])
def test_on_a_thin_strand_it_finds_direction_and_speed_where_the_formula_does_not(cells):
    Z, X, V, truth = strand(cells, 1, speed=2)
    U = estimate(Z, X, V).velocities
    formula = project_velocities(fit_spline(Z, X), Z, V)
    assert cosines(U, truth).mean() > 0.98 > cosines(formula, truth).mean()
    assert np.median(np.linalg.norm(U, axis=1)) == pytest.approx(2, rel=0.05)


def test_islands_keep_their_own_directions_however_rare():
    parts = [
        strand(2000, 2),
        strand(500, 3, heading=(-1, 0), start=(10, 4)),
        strand(40, 4, heading=(0, 1), start=(15, 0), length=2),
    ]
    Z, X, V, truth = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    agreement = cosines(estimate(Z, X, V).velocities, truth)
    assert min(part.mean() for part in np.split(agreement, [2000, 2500])) > 0.9


def test_calibration_undoes_each_genes_units():
    Z, X, V, _ = strand(500, 5)
    sizes, clocks = np.random.default_rng(0).lognormal(0, 1.5, (2, X.shape[1]))
    graph = kneighbors_graph(X, 20)
    fields = [
        estimate_field(fit_spline(Z, x), Z, v, graph, calibration=calibrate(x, v)).velocities
        for x, v in [(X, V), (X * sizes, V * sizes * clocks)]
    ]
    np.testing.assert_allclose(unit(fields[0]), unit(fields[1]), atol=1e-6)


def test_reversed_velocities_reverse_the_field():
    Z, X, V, _ = strand(300, 6)
    np.testing.assert_allclose(estimate(Z, X, -V).velocities, -estimate(Z, X, V).velocities)


def test_uncertainty_is_large_only_where_nothing_moves():
    moving, still = (estimate(*strand(1000, 7, speed=speed)[:3]) for speed in (1, 0))
    errors = np.degrees(np.arccos(cosines(moving.velocities, np.array([1.0, 0]))))
    assert np.median(moving.uncertainty) < 10 and (errors < moving.uncertainty).mean() > 0.68
    assert np.median(still.uncertainty) > 45
