"""Precision-recall curves against closed forms and known pairs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from ctlib.data import toy_mixture
from ctlib.metrics import classifiers, pr_curve_classifier, pr_curve_discrete, pr_curve_kmeans
from ctlib.metrics.curves import curve_of_scores, slopes
from ctlib.metrics.known_pairs import KINDS, KnownPair, curve_errors

each_estimator = pytest.mark.parametrize("estimate", [pr_curve_classifier, pr_curve_kmeans])
counts = st.lists(st.integers(0, 9), min_size=5, max_size=5).filter(any)


def worst(estimate, truth):
    return max(map(abs, curve_errors(estimate, truth).values()))


@given(counts, counts)
def test_the_exact_curve(real, fake):
    p, q = np.divide(real, sum(real)), np.divide(fake, sum(fake))
    curve, swapped = pr_curve_discrete(real, fake, 51), pr_curve_discrete(fake, real, 51)
    assert curve.precision[25] == pytest.approx(1 - np.abs(p - q).sum() / 2)
    assert curve.precision[-1] == pytest.approx(q[p > 0].sum())
    assert curve.recall[0] == pytest.approx(p[q > 0].sum())
    assert (np.diff(curve.precision) >= 0).all() and (np.diff(curve.recall) <= 1e-12).all()
    assert curve.precision == pytest.approx(swapped.recall[::-1], abs=1e-9)
    assert curve.f8 == pytest.approx(swapped.f1_8)


@given(counts, counts)
def test_theorem_2_the_likelihood_ratio_gives_the_exact_curve(real, fake):
    ratio = np.arctan2(real, fake)
    scores = np.repeat(ratio, real), np.repeat(ratio, fake)
    exact = pr_curve_discrete(real, fake, 51)
    assert np.array(curve_of_scores(*scores, slopes(51))) == pytest.approx(
        np.array(exact), abs=1e-6
    )


def test_the_summaries_of_a_rectangle():
    curve = pr_curve_discrete([1, 1, 1, 1], [1, 0, 0, 0], 100_001)
    assert curve.f8 == pytest.approx(65 * 0.25 / 64.25, abs=1e-4)
    assert curve.f1_8 == pytest.approx(65 * 0.25 / 17, abs=1e-4)


def test_the_true_curve_of_shifted_gaussians_has_its_closed_form():
    lambdas = slopes()
    exact = lambdas * norm.sf(np.log(lambdas) / 3 + 1.5) + norm.cdf(np.log(lambdas) / 3 - 1.5)
    assert KnownPair("shifted by 3", 2).curve().precision == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("dim", [2, 64])
@pytest.mark.parametrize("kind", KINDS)
def test_the_classifier_is_within_005_of_the_truth(kind, dim):
    pair = KnownPair(kind, dim)
    assert worst(pr_curve_classifier(*pair.sample(5000, seed=7)), pair.curve()) < 0.05


@each_estimator
def test_one_of_eight_modes_with_unequal_counts(estimate):
    ring = toy_mixture("8gaussians")
    fake = np.random.default_rng(1).normal(ring.means[0], ring.sd, (700, 2))
    curve = estimate(torch.tensor(ring.sample(3000)), fake)
    assert curve.precision.max() > 0.97 and curve.f8 == pytest.approx(1 / 8, abs=0.03)


def test_only_the_linear_ensemble_needs_a_line():
    shifted, dropped = KnownPair("shifted by 3", 8), KnownPair("dropped", 2)
    with torch.no_grad():
        found = [
            pr_curve_classifier(*p.sample(3000, 0), classifier="linear") for p in (shifted, dropped)
        ]
    assert abs(curve_errors(found[0], shifted.curve())["at_1"]) < 0.03
    assert curve_errors(found[1], dropped.curve())["at_1"] > 0.2


@each_estimator
@pytest.mark.parametrize("width", [1, 30, 700])
def test_copies_and_constants_are_perfect_and_a_gap_is_not(estimate, width):
    points = np.random.default_rng(0).normal(size=(300, width))
    flat = np.full((40, width), 0.1)
    assert estimate(points, points.copy()).precision[500] > 0.95
    assert estimate(flat, flat[:25]).precision[500] == pytest.approx(1)
    assert estimate(flat, flat + 1).f8 == estimate(points, points + 100).f1_8 == 0


@each_estimator
def test_tied_values_beside_a_constant_feature(estimate):
    rng, weights = np.random.default_rng(0), [0.5, 0.3, 0.2, 0]
    values = rng.choice(4, 3000), rng.choice(4, 1500, p=weights)
    curve = estimate(*(np.c_[side, np.full(len(side), 7)] for side in values))
    assert worst(curve, pr_curve_discrete([1] * 4, weights)) < 0.05


@pytest.mark.parametrize(
    ("classifier", "width", "rounding"),
    [("stacked", 32, 0), ("stacked", 2, 1e-7), ("linear", 512, 0)],
)
def test_repeats_do_not_tell_one_distribution_apart(classifier, width, rounding):
    rng = np.random.default_rng(0)
    sides = rng.normal(size=(2, 600, width)).repeat(3, axis=1)
    curve = pr_curve_classifier(
        *sides + rounding * rng.normal(size=sides.shape), classifier=classifier
    )
    assert min(curve.f8, curve.f1_8, curve.precision[500]) > 0.9


def test_a_collapse_and_missing_values_of_a_discrete_set_still_show():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1020, 32))
    assert pr_curve_classifier(points[20:], points[:20].repeat(50, axis=0)).f8 < 0.05
    real, fake = (points[rng.integers(values, size=3000)] for values in (200, 100))
    assert worst(pr_curve_classifier(real, fake), pr_curve_discrete([1, 1], [1, 0])) < 0.05


def test_few_wide_samples_give_the_axes_and_lines_of_the_features_space():
    rng = np.random.default_rng(0)
    points, scale = rng.normal(size=(30, 70)), rng.uniform(0.1, 1, 70)
    real, fake = points[:18], points[18:]
    within, gap = (np.cov(real.T) + np.cov(fake.T)) / 2, real.mean(0) - fake.mean(0)
    lines = [np.linalg.solve(within + s * np.eye(70), gap) for s in classifiers.SHRINKAGES]
    found = classifiers._discriminants(torch.tensor(real), torch.tensor(fake))
    np.testing.assert_allclose(found.T, lines, rtol=1e-4, atol=1e-4)
    axes = classifiers._principal_axes(torch.tensor(points), torch.tensor(scale))
    for own, rows in zip(axes, (points * scale, points), strict=True):
        exact = np.linalg.svd(rows, full_matrices=False).Vh
        np.testing.assert_allclose(np.abs(exact @ own.numpy()), np.eye(30), atol=1e-5)


def test_units_and_offsets_do_not_matter_to_the_classifier():
    pair = KnownPair("dropped", 2)
    sides = (side * [1e6, 1e-6] + [1e12, 5] for side in pair.sample(2000, 0))
    assert worst(pr_curve_classifier(*sides), pair.curve()) < 0.05


@each_estimator
def test_the_seed_alone_decides_and_the_inputs_stay(estimate):
    real, fake = KnownPair("shifted by 1", 2).sample(100, 0)
    real.flags.writeable = fake.flags.writeable = False
    first, again, other = (np.array(estimate(real, fake, seed=seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@each_estimator
@pytest.mark.parametrize(
    ("fake", "words"),
    [
        (np.where(np.arange(50)[:, None] == 4, np.nan, np.ones(3)), "fake holds NaN .* row 4"),
        (np.ones((3, 3)), "fake has too few samples, 3"),
        (np.ones((50, 4)), "real has 3 features and fake has 4"),
        (np.ones(50), "fake has shape"),
    ],
)
def test_bad_samples_are_named(estimate, fake, words):
    with pytest.raises(ValueError, match=words):
        estimate(np.ones((50, 3)), fake)


@pytest.mark.parametrize("fake", [[0, 0], [1, -1], [1, np.nan], [1, 1, 1]])
def test_bad_histograms_are_named(fake):
    with pytest.raises(ValueError, match="fake"):
        pr_curve_discrete([1, 1], fake)
