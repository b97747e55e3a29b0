"""``toy_experiments/limits``: where CT fails, and what helps. None of this is in the paper."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from ctlib.analytic import normal_costs
from ctlib.data.toy import toy_mixture
from ctlib.metrics.toy import NEAR
from ctlib.suite.claims import Claim, span
from ctlib.suite.comparison import Comparison, ComparisonParameters, Outcome, judged, select, values
from ctlib.suite.parameters import Preset
from ctlib.suite.runs import Run
from ctlib.transport.costs import ct_loss
from ctlib.transport.navigators import GaussianNavigator

Array = NDArray[np.float64]
THETAS = np.linspace(-8, 1.1, 2000)
DIMS, BATCHES, SCALES = (1, 2, 4, 8, 16, 32, 64), (16, 64, 256), np.linspace(0, 1.4, 15)
PHIS, SHARES = (0.0, -1.5, -3.0, -6.0), np.linspace(0.025, 0.5, 20)
SHARP = -6.0
MIN_NEAR, MAX_WEIGHT_ERROR, MAX_SECONDS = 0.9, 0.1, 60
SOURCE = "Limits"
REMEDIES = {
    "floor": "a floor",
    "high_rho": "rho = 0.8",
    "debiased": "debiasing",
    "entropy": "the entropy term",
    "combined": "the entropy term and rho = 0.8",
}


class LimitsParameters(ComparisonParameters):
    offered: ClassVar = ("sharp", *REMEDIES)
    preset_steps: ClassVar = {"smoke": 10, "quick": 900, "cpu": 3500, "paper": 3500}

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        return super().preset_values(preset, dataset) | {"batch_size": 200}

    @property
    def draws(self) -> int:
        return {"smoke": 1, "quick": 3}.get(self.preset, 8)


class Limits(Comparison[LimitsParameters]):
    notebook = "toy_experiments/limits"
    parameters = LimitsParameters
    minutes: ClassVar = {"quick": 0.8, "cpu": 7, "paper": 7}

    def arms(self, parameters: LimitsParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        for method in parameters.chosen:
            yield (
                method,
                {"dataset": "25gaussians"}
                | ({"rho": 0.8} if method in ("high_rho", "combined") else {}),
            )


def normal_loss(phi: float, rho: float) -> Array:
    """Exact CT between ``N(0, 1)`` and ``N(0, e^theta)``, at each of ``THETAS``."""
    forward, backward = normal_costs(torch.from_numpy(THETAS), torch.tensor(float(phi)).double())
    return (rho * forward + (1 - rho) * backward).numpy()


@torch.no_grad()
def shrinkage(parameters: LimitsParameters, seed: int) -> Array:
    """A sharp navigator's CT between ``N(0, I)`` and scaled copies: ``(DIMS, BATCHES, SCALES)``."""
    rng, navigator = np.random.default_rng(seed), GaussianNavigator(SHARP)

    def losses(dim: int, size: int) -> list[float]:
        real, noise = torch.from_numpy(rng.standard_normal((2, size, dim), dtype=np.float32))
        return [ct_loss(real, s * noise, navigator, parameters.rho).item() for s in SCALES.tolist()]

    draws = range(parameters.draws)
    return np.array([[[losses(d, n) for _ in draws] for n in BATCHES] for d in DIMS]).mean(axis=2)


@torch.no_grad()
def misweighting(parameters: LimitsParameters, seed: int) -> Array:
    """CT on 25 Gaussians when one mode gets each of ``SHARES`` of the samples: ``(PHIS, SHARES)``.

    The same points are weighted differently, so every mode keeps its place and its shape.
    """
    mixture = toy_mixture("25gaussians")
    noise = np.random.default_rng(seed).standard_normal((2, 25, 8, 2))
    real, fake = torch.from_numpy(mixture.means[:, None] + mixture.sd * noise).flatten(1, 2)

    def loss(phi: float, share: float) -> float:
        weights = torch.full((25, 8), (1 - share) / 24)
        weights[12] = share
        navigator = GaussianNavigator(phi)
        return ct_loss(real, fake, navigator, parameters.rho, fake_weights=weights.flatten()).item()

    return np.array([[loss(phi, share) for share in SHARES] for phi in PHIS])


def judge(
    parameters: LimitsParameters, runs: list[Run], shrunk: list[Array], weighed: list[Array]
) -> list[Claim]:
    def biased() -> Outcome:
        variance = np.exp(THETAS[normal_loss(0, parameters.rho).argmin()])
        return np.array([variance < 0.5]), f"the best variance is {variance:.2f}, in closed form"

    def collapses() -> Outcome:
        point, perfect = np.array(shrunk)[:, -1, -1, [0, int(np.abs(SCALES - 1).argmin())]].T
        return point < perfect, f"point {span(point, '.0f')}; perfect sample {span(perfect, '.0f')}"

    def blind() -> Outcome:
        sharpest = np.array(weighed)[:, -1]
        change = np.ptp(sharpest, axis=1) / sharpest.mean(axis=1)
        return change < 0.1, f"it changes by {span(change, '.1%')}"

    def fits(method: str) -> Outcome:
        names = ("modes_found", "near_share", "weight_error")
        modes, near, error = (values(runs, name, method) for name in names)
        seconds = np.array([run.summary.seconds for run in select(runs, method)])
        passes = (modes == 25) & (near >= MIN_NEAR) & (error < MAX_WEIGHT_ERROR)
        return passes & (seconds < MAX_SECONDS), (
            f"{span(modes)} modes, {span(near, '.0%')} near, weight error {span(error, '.2f')}, "
            f"{span(seconds, '.0f')} s"
        )

    aim = (
        f"all modes, {MIN_NEAR:.0%} of samples within {NEAR} of one, and a weight error under "
        f"{MAX_WEIGHT_ERROR}, in {MAX_SECONDS} s"
    )
    table: list[tuple[Any, ...]] = [
        (
            "fixed-temperature-bias",
            "At a fixed temperature, CT is lowest away from the data",
            "at phi = 0, the best variance is under half the data's",
            biased,
        ),
        (
            "raw-space-collapse",
            "In many dimensions, a single point beats a perfect sample",
            f"it costs less in {DIMS[-1]} dimensions with batches of {BATCHES[-1]}",
            collapses,
        ),
        (
            "chamfer-ignores-weights",
            "A sharp navigator cannot see the modes' weights",
            f"at phi = {PHIS[-1]:g}, CT changes by under 10% as one mode grows to half the mass",
            blind,
        ),
        *(
            (
                f"{method}-fits-25".replace("_", "-"),
                f"With {remedy}, CT fits 25 Gaussians and their weights",
                aim,
                fits,
                method,
            )
            for method, remedy in REMEDIES.items()
        ),
    ]
    return [
        judged(
            Claim(id=name, statement=text, threshold=limit, source=SOURCE, reconstructed=True),
            parameters,
            *test,
        )
        for name, text, limit, *test in table
    ]
