"""Toy data, networks and metrics against known answers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctlib import MLPNavigator
from ctlib.data import toy_mixture, toy_points
from ctlib.metrics import mode_metrics, sliced_wasserstein
from ctlib.models.backbones import Backbone

RING = toy_mixture("8gaussians")


def test_data_have_the_published_geometry():
    radius = np.linalg.norm(toy_points("8gaussians", 20_000), axis=1) * 1.414
    assert (radius.mean(), radius.std()) == pytest.approx((2, 0.02), abs=5e-4)
    grid = toy_points("25gaussians", 20_000) * 2.828
    assert set(np.round(grid).ravel()) == {-4, -2, 0, 2, 4}
    assert (grid - np.round(grid)).std() == pytest.approx(0.05, rel=0.02)
    line = toy_points("mixture_1d", 100_000)
    assert (line.mean(), line.var()) == pytest.approx((0.25, 1 + 49 * 3 / 16), abs=0.06)


@pytest.mark.parametrize("name", ["swiss_roll", "half_moons"])
def test_curves_are_scaled_and_seeded(name):
    points = toy_points(name, seed=1)
    assert points.shape == (2000, 2) and np.abs(points).max() == 1
    assert np.array_equal(points, toy_points(name, seed=1))
    assert not np.array_equal(points, toy_points(name, seed=2))


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_networks_have_the_sizes_of_tables_5_and_7():
    toy, image = Backbone("mlp", (2,)), Backbone("dcgan", (3, 32, 32))
    assert size(toy.generator()) == 51 * 100 + 101 * 50 + 51 * 2 + 2 * 150
    assert size(toy.encoder(10)) == 3 * 100 + 101 * 50 + 51 * 10
    assert size(MLPNavigator(2, batch_norm=True)) == 3 * 100 + 101 * 50 + 51 + 2 * 150
    deconvolutions = 16 * (512 * 256 + 256 * 128 + 128 * 64) + 3 * (256 + 128 + 64)
    assert size(image.generator()) == 129 * 8192 + deconvolutions + 9 * 64 * 3 + 3
    assert image.encoder(256)(image.generator()(torch.randn(2, 128))).shape == (2, 256)


def test_the_data_score_as_theory_says():
    metrics = mode_metrics(RING.sample(200_000), RING)
    assert metrics[:2] == (8, 1)
    assert metrics.three_sd_share == pytest.approx(1 - math.exp(-4.5), abs=0.002)
    assert metrics.spread == pytest.approx(1, abs=0.01)
    assert metrics.weight_error < 0.01


def test_faults_show_in_their_own_metric():
    beside_one_mode = mode_metrics(np.tile(RING.means[0] + [0.1, 0], (100, 1)), RING)
    assert beside_one_mode == pytest.approx((1, 1, 0, 0, 7 / 8))
    between = mode_metrics(torch.tensor(RING.means * 0.8), RING)
    assert between[:3] == (0, 0, 0) and math.isnan(between.spread)
    one_stray = np.concatenate([np.tile(RING.means[0], (999, 1)), RING.means[1:2]])
    assert mode_metrics(one_stray, RING).modes_found == 1


def test_a_shift_has_a_known_sliced_distance():
    points = toy_points("half_moons", 200)
    shifted = points + np.array([3, 4])
    assert sliced_wasserstein(points, shifted) == pytest.approx(5 / math.sqrt(2), rel=0.03)


@given(n=st.integers(1, 12), m=st.integers(1, 12))
def test_unequal_counts_equal_repeated_points(n, m):
    rng = np.random.default_rng([n, m])
    x, y = rng.normal(size=(n, 1)), rng.normal(size=(m, 1))
    gaps = np.sort(x.repeat(m)) - np.sort(y.repeat(n))
    assert sliced_wasserstein(x, y, 2) == pytest.approx(np.sqrt(np.mean(gaps**2)))


@pytest.mark.parametrize("fake", [np.zeros((3, 3)), np.zeros((0, 2)), [[0, np.nan]]])
def test_bad_samples_are_named(fake):
    with pytest.raises(ValueError, match="fake"):
        sliced_wasserstein(np.zeros((3, 2)), fake)
