"""Measures of smoothed densities, against closed forms."""

import math

import numpy as np
import pytest

from ctlib.data.points import load_toy
from ctlib.metrics.density import covered_share, density_error, divergences


@pytest.mark.parametrize("shift", [0, 0.05, 0.2, 50])
def test_density_error_of_a_shifted_point_is_that_of_two_normals(shift):
    real, fake = np.zeros((3, 2)), np.array([[shift, 0.0]])
    assert density_error(real, fake) == pytest.approx(math.erf(shift / 0.2 / 2**0.5), abs=2e-3)


def test_half_the_modes_give_half_the_density_and_half_the_cover():
    modes = load_toy("8gaussians").mixture.means
    assert density_error(modes, modes[:4]) == pytest.approx(0.5, abs=2e-3)
    assert covered_share(modes, modes[:4]) == 0.5


def test_the_kl_divergences_of_two_normals():
    real, noise = np.random.default_rng(0).standard_normal((2, 50_000, 1))
    ratio = (1.5**2 + 0.09) / (1 + 0.09)  # of the smoothed variances
    expected = [(r - 1 - math.log(r)) / 2 for r in (1 / ratio, ratio)]
    assert list(divergences(real, 1.5 * noise)) == pytest.approx(expected, rel=0.08)
