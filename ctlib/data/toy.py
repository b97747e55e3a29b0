"""The paper's toy distributions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TOYS_2D = ("8gaussians", "25gaussians", "swiss_roll", "half_moons")


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of round Gaussians of one width.

    Args:
        means: The modes, shape ``(modes, d)``.
        sd: Standard deviation along each axis.
        weights: Probability of each mode, shape ``(modes,)``.
    """

    means: NDArray[np.float64]
    sd: float
    weights: NDArray[np.float64]

    def sample(self, count: int, seed: int = 0) -> NDArray[np.float64]:
        """Draw ``count`` independent points, shape ``(count, d)``."""
        rng = np.random.default_rng(seed)
        centres = self.means[rng.choice(len(self.means), size=count, p=self.weights)]
        return centres + self.sd * rng.standard_normal(centres.shape)


def _ring() -> Mixture:
    angles = np.arange(8) * np.pi / 4
    means = 2 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return Mixture(means / 1.414, 0.02 / 1.414, np.full(8, 1 / 8))


def _grid() -> Mixture:
    means = np.array([(x, y) for x in range(-4, 5, 2) for y in range(-4, 5, 2)])
    return Mixture(means / 2.828, 0.05 / 2.828, np.full(25, 1 / 25))


MIXTURES = {
    "8gaussians": _ring,
    "25gaussians": _grid,
    "mixture_1d": lambda: Mixture(np.array([[-5.0], [2.0]]), 1.0, np.array([0.25, 0.75])),
    "normal": lambda: Mixture(np.zeros((1, 1)), 1.0, np.ones(1)),
}


def toy_mixture(name: str) -> Mixture:
    """The mixture called ``8gaussians``, ``25gaussians``, ``mixture_1d`` or ``normal``.

    ``mixture_1d`` is Appendix E.3's ``N(-5, 1) / 4 + 3 N(2, 1) / 4``, and ``normal`` is the
    ``N(0, 1)`` of eq. (6).
    """
    if name not in MIXTURES:
        raise ValueError(f"no mixture is called {name!r}: choose from {', '.join(MIXTURES)}")
    return MIXTURES[name]()


def toy_points(name: str, count: int = 2000, seed: int = 0) -> NDArray[np.float64]:
    """Draw a toy data set, shape ``(count, d)``.

    Args:
        name: ``swiss_roll``, ``half_moons``, or any name that :func:`toy_mixture` takes.
        count: Number of points. The paper's 2-D sets have 2,000.
        seed: The same seed gives the same points.

    Example:
        >>> toy_points("8gaussians").shape
        (2000, 2)
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    if name in MIXTURES:
        return toy_mixture(name).sample(count, seed)
    if name not in TOYS_2D:
        names = ", ".join(dict.fromkeys([*TOYS_2D, *MIXTURES]))
        raise ValueError(f"no toy data set is called {name!r}: choose from {names}")

    from sklearn import datasets  # takes a second, which `import ctlib` should not

    if name == "swiss_roll":
        points = datasets.make_swiss_roll(count, noise=0.05, random_state=seed)[0][:, [0, 2]]
    else:
        points = datasets.make_moons(count, noise=0.02, random_state=seed)[0]
    return points / np.abs(points).max()
