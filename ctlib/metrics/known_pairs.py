"""Pairs of distributions whose true curve is known, to test the estimates against."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctlib.metrics.curves import PRCurve, pr_curve_discrete

GRID = 2001
EIGHT, FOUR = [1] * 8, [1, 0] * 4
# The weights of P and of Q on eight modes. Neighbours on the ring differ, so no line separates.
MODE_WEIGHTS = {
    "equal": (EIGHT, EIGHT),
    "one of eight": (EIGHT, [1] + [0] * 7),
    "dropped": (EIGHT, FOUR),
    "invented": (FOUR, EIGHT),
    "reweighted": (EIGHT, [4, 1] * 4),
}
SHIFTS = {"shifted by 1": 1.0, "shifted by 3": 3.0}
KINDS = (*SHIFTS, *MODE_WEIGHTS)
RADIUS = 16  # neighbouring modes are 12 standard deviations apart, and share no mass to speak of


@dataclass(frozen=True)
class KnownPair:
    """Unit Gaussians in ``dim`` dimensions: one that is shifted, or eight on a tilted ring."""

    kind: str
    dim: int

    def curve(self) -> PRCurve:
        if self.kind in MODE_WEIGHTS:
            return pr_curve_discrete(*MODE_WEIGHTS[self.kind])
        line = np.linspace(-10, 13, GRID)  # only the direction of the shift tells the two apart
        real, fake = (np.exp(-((line - at) ** 2) / 2) for at in (0, SHIFTS[self.kind]))
        return pr_curve_discrete(real, fake)

    def sample(self, count: int, seed: int) -> list[NDArray[np.float64]]:
        rng = np.random.default_rng(seed)
        plane = np.linalg.qr(rng.normal(size=(self.dim, 2))).Q.T
        if self.kind in SHIFTS:
            centres = [np.zeros(2), np.array([SHIFTS[self.kind], 0])]
        else:
            shares = (np.array(weights) / sum(weights) for weights in MODE_WEIGHTS[self.kind])
            angles = (rng.choice(8, count, p=p) * np.pi / 4 for p in shares)
            centres = [RADIUS * np.c_[np.cos(angle), np.sin(angle)] for angle in angles]
        return [centre @ plane + rng.normal(size=(count, self.dim)) for centre in centres]


def curve_errors(estimate: PRCurve, truth: PRCurve) -> dict[str, float]:
    """The estimate less the truth, at lambda = 1 and in both summaries."""
    middle = len(truth.precision) // 2
    return {
        "at_1": float(estimate.precision[middle] - truth.precision[middle]),
        "f8": estimate.f8 - truth.f8,
        "f1_8": estimate.f1_8 - truth.f1_8,
    }
