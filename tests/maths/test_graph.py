import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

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
