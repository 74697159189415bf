import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from flowmap_core.maths import pca
from flowmap_core.maths.graph import connectivities, membership
from flowmap_core.maths.neighbours import nearest, nearest_in_patches, nearest_within


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_memberships_sum_to_log2_of_the_neighbourhood(scale):
    distances = nearest(scale * np.random.default_rng(0).normal(size=(300, 10)), 29)[1]
    weights = membership(distances)
    np.testing.assert_allclose(weights.sum(1), np.log2(30), rtol=1e-3)
    assert (weights[:, 0] == 1).all() and (np.diff(weights) <= 0).all()


def test_the_graph_is_the_symmetric_union_even_with_identical_cells():
    points = np.random.default_rng(1).normal(size=(200, 5))
    points[:30] = 0
    indices, distances = nearest(points, 10)
    linked = np.zeros((200, 200), bool)
    np.put_along_axis(linked, indices, True, 1)
    graph = connectivities(indices, distances).toarray()
    np.testing.assert_array_equal(graph > 0, linked | linked.T)
    np.testing.assert_allclose(graph, graph.T)
    assert graph.max() <= 1 and not graph.diagonal().any()


def test_neighbours_within_groups_never_cross():
    rng = np.random.default_rng(2)
    points, groups = rng.normal(size=(300, 4)), rng.integers(3, size=300)
    indices, distances = nearest_within(points, groups, 8)
    assert (groups[indices] == groups[:, None]).all()
    steps = np.linalg.norm(points[indices] - points[:, None], axis=2)
    np.testing.assert_allclose(distances, steps, rtol=1e-5)


def test_the_search_in_patches_finds_nearly_all_true_neighbours():
    rng = np.random.default_rng(3)
    points = rng.normal(size=(31_000, 12)).astype(np.float32) * np.geomspace(8, 1, 12, dtype="f")
    points[-40:] = 50  # a rare type, whose cells are identical
    indices, _ = nearest_in_patches(points, 15)
    exact = KDTree(points).query(points[:500], 16)[1][:, 1:]
    assert (indices[:500, :, None] == exact[:, None]).any(1).mean() > 0.98
    assert (indices != np.arange(len(points))[:, None]).all()
    assert (indices[-40:] >= len(points) - 40).all()


def test_principal_components_are_scikit_learns():
    X = np.random.default_rng(4).poisson(np.geomspace(9, 0.1, 40), (3000, 40)).astype(np.float32)
    mean, axes = pca.principal_axes(sparse.csr_matrix(X), 5)
    expected = PCA(5, svd_solver="full").fit_transform(X.astype(float))
    np.testing.assert_allclose(pca.transform(sparse.csr_matrix(X), axes, mean), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_the_exact_search_is_a_k_d_trees_whatever_the_threads(seed):
    rng = np.random.default_rng(seed)
    cells, dimensions = int(rng.choice([2, 7, 50, 700])), int(rng.choice([1, 2, 30]))
    points = rng.normal(size=(cells, dimensions)) * 10.0 ** rng.integers(-4, 5)
    points = (points + rng.choice([0, 1000]) * points.std()).astype(rng.choice(["f", "d"]))
    points[rng.random(cells) < 0.1] = points[0]
    count = int(rng.integers(1, min(cells, 60)))
    indices, distances = nearest(points, count)
    expected = KDTree(points).query(points, np.arange(count) + 2)[0]
    np.testing.assert_allclose(distances, expected, 1e-6)
    np.testing.assert_allclose(
        np.linalg.norm(points[indices] - points[:, None], axis=2), expected, 1e-5
    )
    assert (indices != np.arange(cells)[:, None]).all() and np.diff(np.sort(indices)).all()
    np.testing.assert_array_equal(nearest(points, count, threads=3)[0], indices)


def test_tight_types_that_lie_far_apart_keep_their_exact_neighbours():
    rng = np.random.default_rng(5)
    points = np.repeat(rng.normal(0, 3000, (3, 10)), 400, 0) + rng.normal(size=(1200, 10))
    points = points.astype(np.float32)
    exact = KDTree(points).query(points, 16)[0][:, 1:]
    np.testing.assert_allclose(nearest(points, 15)[1], exact, 1e-6)


def test_principal_axes_do_not_depend_on_the_threads():
    X = np.random.default_rng(6).gamma(1, 1, (5000, 300)).astype(np.float32)
    with threadpool_limits(1):
        alone = pca.principal_axes(X, 10)[1]
    with threadpool_limits(2):
        np.testing.assert_allclose(pca.principal_axes(X, 10, threads=2)[1], alone, atol=1e-11)
