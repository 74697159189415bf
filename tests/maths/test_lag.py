import numpy as np
import pytest
from scipy import sparse

from flowmap_core.maths import lineage
from flowmap_core.maths.graph import group_totals
from flowmap_core.maths.lag import fit_lag
from flowmap_core.maths.patches import cut_patches
from flowmap_core.maths.profiles import by_stable_genes, profiles

PATCHES, GENES = 60, 400
CLUSTERS = np.arange(PATCHES) // 15
SIZES = np.full(PATCHES, 25)


def tissue(seed, *, cycle=False):
    """Log levels of smooth genes along a line or a cycle, their slopes, and the patches' links."""
    rng = np.random.default_rng(seed)
    time = np.linspace(0, 2 * np.pi, PATCHES, endpoint=False)[:, None]
    waves = rng.integers(1, 3, GENES) if cycle else rng.uniform(0.2, 1.2, GENES)
    phase = waves * time + rng.uniform(0, 7, GENES)
    apart = np.abs(np.arange(PATCHES)[:, None] - np.arange(PATCHES))
    apart = np.minimum(apart, PATCHES - apart) if cycle else apart
    return rng, np.sin(phase), waves * np.cos(phase), 100.0 * (3 - apart).clip(0)


def noisy(rng, x, y, noise=0.05):
    """As in counts, the noise of x is also in y, with the opposite sign."""
    error = rng.normal(0, noise, x.shape)
    return x + error, y - error + rng.normal(0, noise, x.shape), rng.normal(0, noise, x.shape)


def within(lag):
    members = (np.arange(4)[:, None] == CLUSTERS) / 15
    return lineage.statistic(lineage.flow_within(lag, members, np.ones(GENES))[0])


@pytest.mark.parametrize("cycle", [False, True])
@pytest.mark.parametrize("pace", [0.2, -0.2])
def test_a_known_lag_is_recovered_whatever_each_genes_ratio_and_its_trend(cycle, pace):
    rng, x, slope, links = tissue(0, cycle=cycle)
    y = pace * slope + rng.normal(0, 1, GENES) + rng.normal(-0.3, 0.3, GENES) * x
    lag = fit_lag(*noisy(rng, x, y), SIZES, links, CLUSTERS)
    flow = lag.smooth.sum(2) @ lag.axes
    found = np.vecdot(flow, slope) / np.vecdot(slope, slope) / pace
    # On a line, a part of a steady flow is the same as a change in each gene's ratio.
    assert found == pytest.approx(1, abs=0.15) if cycle else 0.5 < np.median(found) < 1.1
    assert found.min() > 0
    assert within(lag).min() > 5
    borders = lineage.find_borders(lag, links, CLUSTERS, np.array([[0, 1], [2, 1]]))
    terms, cosines = lineage.flow_across(lag, borders, np.ones(GENES))
    assert (np.sign(pace) * np.array([1, -1]) * lineage.statistic(terms.mean(1)) > 5).all()
    assert np.abs(cosines).min() > 0.8


@pytest.mark.parametrize("seed", range(8))
def test_drifting_ratios_and_shared_noise_are_no_flow(seed):
    rng, x, _, links = tissue(seed)
    drift = 0.3 * tissue(100 + seed)[1]
    lag = fit_lag(*noisy(rng, x, drift - 0.4 * x, 0.2), SIZES, links, CLUSTERS)
    assert within(lag).max() < 3


def test_the_fit_does_not_depend_on_the_order_of_patches_or_genes():
    rng, x, slope, links = tissue(1)
    arrays = noisy(rng, x, 0.2 * slope)
    rows, genes = rng.permutation(PATCHES), rng.permutation(GENES)
    plain = fit_lag(*arrays, SIZES, links, CLUSTERS)
    mixed = fit_lag(
        *(part[rows][:, genes] for part in arrays), SIZES, links[rows][:, rows], CLUSTERS[rows]
    )
    flows = [lag.smooth.sum(2) @ lag.axes for lag in (plain, mixed)]
    np.testing.assert_allclose(flows[1], flows[0][rows][:, genes], atol=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_small_sparse_and_tied_patches_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    count, genes = rng.choice([1, 2, 3, 4, 5, 12]), rng.integers(10, 30)
    layers = rng.poisson(rng.choice([0, 0.1, 2], genes), (2, count, genes)).astype(float)
    layers[:, rng.random(count) < 0.3] = layers[:, [0]]
    layers[1] = layers[rng.integers(2)]
    cells, clusters = rng.integers(1, 30, count), rng.integers(2, size=count)
    links = np.triu(rng.poisson(rng.choice([0, 0.3, 5]), (count, count)), 1)
    links = links + links.T + np.diag(cells)
    levels = profiles(
        *layers, rng.normal(size=layers[0].shape) * layers[0] / 9, cells, np.ones(genes, bool)
    )
    lag = fit_lag(levels.x, levels.y, levels.noise, cells, links, clusters)
    terms, size = lineage.flow_within(lag, cells[None] / cells.sum(), levels.scale)
    assert all(np.isfinite(part).all() for part in (lag.smooth, lag.free, terms, size))


def test_a_gene_that_takes_over_a_cells_counts_does_not_lower_the_others():
    counts = np.tile(np.random.default_rng(0).uniform(1, 5, 200), (2, 10, 1))
    counts[0, 5:, 0] = 600
    scaled = by_stable_genes(counts / counts.sum(2, keepdims=True), np.full(10, 0.1))
    np.testing.assert_allclose(scaled[:, 9, 1:], scaled[:, 0, 1:], rtol=0.01)


def test_more_genes_never_make_a_bias_significant():
    terms = np.random.default_rng(0).normal(0.01, 0.01, 10**6) / 10**6
    assert lineage.statistic(terms) > 100
    assert lineage.statistic(terms, bias=0.01) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("gap", "expected"), [(0, 1), (3, 0)])
def test_continuity_tells_a_continuum_from_two_types(gap, expected):
    place = np.random.default_rng(0).uniform(-1, 1, 4000)
    points = np.column_stack([place + gap * (place > 0), np.zeros(4000)])
    sides = (side / side.sum() for side in (place <= 0, place > 0))
    assert lineage.continuity(points, *sides) == pytest.approx(expected, abs=0.1)


def test_patches_stay_inside_their_groups_and_a_rare_group_keeps_some():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat([0, 1, 2], [30_000, 80, 1]))
    patch = cut_patches(rng.normal(size=(len(groups), 3)), groups, 0 * groups, rng)
    assert np.bincount(patch).min() > 0
    assert [len(set(patch[groups == group])) for group in range(3)] == [199, 3, 1]
    assert patch.max() + 1 == 203


def test_links_are_counted_between_labels():
    graph = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    assert group_totals(sparse.csr_matrix(graph), *[np.array([0, 0, 1])] * 2).tolist() == [
        [2, 2],
        [2, 0],
    ]
