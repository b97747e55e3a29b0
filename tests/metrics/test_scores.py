"""The scalar scores against direct formulas in float64."""

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from ctlib.errors import Caution
from ctlib.metrics import frechet_distance, inception_score, kid, knn_scores, stacked_mnist_score
from ctlib.metrics.digits import nearest_images


def pair(real, fake, width, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(real, width)), 0.2 + rng.normal(size=(fake, width)) * rng.uniform(
        0.7, 1.2, width
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [1, 20])
def test_the_frechet_distance_by_a_matrix_root(width):
    x, y = pair(1500, 1100, width)
    a, b = (np.atleast_2d(np.cov(side.T)) for side in (x, y))
    exact = np.square(x.mean(0) - y.mean(0)).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert frechet_distance(x, torch.tensor(y)) == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("count", [10, 200])
def test_deficient_rank_is_exact_and_few_samples_warn(count):
    x = pair(count, 2, 3)[0] @ np.random.default_rng(1).normal(size=(3, 50))
    with pytest.warns(Caution, match=f"{count} samples are few"):
        found = frechet_distance(x, x), frechet_distance(x, 3 * x - 2 * x.mean(0))
    assert found == pytest.approx((0, 4 * x.var(0, ddof=1).sum()), abs=1e-6, rel=1e-7)


def test_kid_pair_by_pair_and_on_subsets():
    x, y = pair(30, 20, 4)

    def mean(a, b):
        pairs = ((i, j) for i in range(len(a)) for j in range(len(b)) if a is not b or i != j)
        return np.mean([(a[i] @ b[j] / 4 + 1) ** 3 for i, j in pairs])

    exact = mean(x, x) + mean(y, y) - 2 * mean(x, y)
    assert kid(x, y) == pytest.approx(exact)
    assert kid(x, y, subsets=3000, subset_size=15) == pytest.approx(exact, abs=0.02)


def test_the_inception_score_is_its_definition_whatever_the_order():
    logits = 3 * pair(40, 2, 5)[0]
    p = torch.tensor(logits).softmax(1).numpy()
    assert inception_score(logits, 1) == pytest.approx(np.exp(entropy(p, p.mean(0), axis=1).mean()))
    assert inception_score(np.eye(10).repeat(500, axis=0) * 1000) > 9.8  # sorted by class


def brute_force(x, y, k=None):
    def radii(points, k):
        return np.sort(cdist(points, points), axis=1)[:, k]

    between, small, large = cdist(x, y), k or 3, k or 5
    inside = between < radii(x, large)[:, None]
    return (
        (between < radii(x, small)[:, None]).any(0).mean(),
        (between < radii(y, small)).any(1).mean(),
        inside.sum(0).mean() / large,
        inside.any(1).mean(),
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [2, 300])
@pytest.mark.parametrize("k", [None, 2])
def test_the_neighbour_scores_by_brute_force(width, k):
    x, y = pair(150, 110, width)
    assert knn_scores(x + 1e4, y + 1e4, k) == pytest.approx(brute_force(x, y, k))


@pytest.mark.parametrize("spreads", [(0.01, 0.02), (0.02, 0.01), (0.01, 0.01), (0.3, 0.3)])
def test_tight_clusters_in_float32(spreads):
    rng = np.random.default_rng(0)
    centres = 10 * rng.normal(size=(5, 512)).repeat(40, axis=0)
    x, y = (np.float32(rng.normal(centres, sd)) for sd in spreads)
    assert knn_scores(x, y) == pytest.approx(brute_force(x, y), abs=0.005)


def test_uneven_counts_are_told_the_coverage_of_a_perfect_generator():
    points = np.random.default_rng(0).normal(size=(3300, 4))
    with pytest.warns(Caution, match="3,000 real and 300 generated .* scores 0.38"):
        assert knn_scores(points[300:], points[:300]).coverage == pytest.approx(0.38, abs=0.04)


@pytest.mark.filterwarnings("ignore:coverage depends")
@pytest.mark.parametrize("width", [2, 300])
def test_a_copy_scores_one_and_a_repeated_sample_has_no_recall(width):
    x, _ = pair(100, 2, width)
    assert knn_scores(x, x) == pytest.approx((1, 1, 1, 1))
    assert knn_scores(x, x[[0] * 50])[:2] == (1, 0.01)
    assert knn_scores(x[[0, 1] * 9], x[[0] * 9])[:2] == (1, 0.5)


def test_the_stacked_score_of_a_perfect_and_of_a_blurry_sampler():
    digits = np.eye(10)[np.random.default_rng(0).integers(10, size=(26_000, 3))]
    assert stacked_mnist_score(digits) == pytest.approx((1000, 999 / 52_000, 1, 1), abs=0.003)
    blurry = 0.05 + digits[:1].repeat(9, axis=0) / 2
    assert stacked_mnist_score(blurry) == pytest.approx((1, np.log(1000), 0.55, 0))
    with pytest.raises(ValueError, match="softmax"):
        stacked_mnist_score(5 * digits)


def test_nearest_images_across_blocks(monkeypatch):
    monkeypatch.setattr("ctlib.metrics.samples.BLOCK_VALUES", 20)
    x, y = pair(50, 7, 6)
    assert np.array_equal(nearest_images(y, x, 4), cdist(y, x).argsort(axis=1)[:, :4])
