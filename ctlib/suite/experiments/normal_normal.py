"""``toy_experiments/normal_normal``: Fig. 1, Appendix C and Lemma 1."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from ctlib.analytic import backward_conditional, forward_conditional, normal_costs
from ctlib.data.dataset import Dataset
from ctlib.suite.claims import Claim, span
from ctlib.suite.parameters import Preset, Rate, Steps, SweptParameters
from ctlib.suite.study import Study
from ctlib.training.spec import RunSpec
from ctlib.transport.costs import ct_costs, ct_plans
from ctlib.transport.navigators import GaussianNavigator

BATCH_SIZES = (1, 4, 16, 64, 256, 1024)
PARTNERS = 1_000_000
MAX_THETA, MAX_ERROR = 0.1, 0.02

DESCENT = Claim(
    id="normal-descent",
    statement="Descending CT in theta and phi together brings the generator to the data",
    source="Fig. 1",
    reconstructed=True,
    threshold=f"|theta| ends under {MAX_THETA}, on the closed form at rho = 0.5",
)
LEMMA = Claim(
    id="lemma-1",
    statement="Mini-batch costs converge to the closed forms as the batches grow",
    source="Lemma 1, Appendix C",
    threshold=f"at {BATCH_SIZES[-1]} points, both mean costs are within {MAX_ERROR:.0%}",
)
CONDITIONALS = Claim(
    id="normal-conditionals",
    statement="Both navigators are normal, with the stated means and variances",
    source="Appendix C",
    threshold=f"with {PARTNERS:,} partners, both moments are within {MAX_ERROR:.0%}",
)


class NormalParameters(SweptParameters):
    batch_size: int = Field(100, ge=1, le=5000)
    steps: Steps = Field(1500, ge=1)
    theta: float = Field(2.0, ge=-10, le=10)
    phi: float = Field(1.0, ge=-10, le=10)
    learning_rate: Rate = 0.02
    navigator_rate: float = Field(0.004, ge=0, le=1e6)
    draws: int = Field(100, ge=2, le=10_000)

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        if preset == "smoke":
            return {"steps": 100, "draws": 5}
        return {} if preset == "quick" else {"repeats": 3, "draws": 1000}


class NormalNormal(Study[NormalParameters]):
    notebook = "toy_experiments/normal_normal"
    parameters = NormalParameters
    minutes: ClassVar = {"quick": 0.4, "cpu": 1, "paper": 1}
    sliders: ClassVar = {"rho": (0, 0.25, 0.5, 0.75, 1), "batch_size": (4, 20, 100)}
    measured_samples = 5000
    kept_samples = 0

    def settings(self, parameters: NormalParameters) -> dict[str, Any]:
        return {
            "dataset": "normal",
            "backbone": "scale",
            "navigator": "gaussian",
            "log_variance": parameters.phi,
            "log_every": max(parameters.steps // 150, 1),
        }

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        return {"variance": float(samples.var())}


def exact_descent(spec: RunSpec) -> dict[str, NDArray[np.float64]]:
    """What the run would do with infinite batches: its optimiser, on the closed form."""
    theta = torch.tensor(spec.theta, dtype=torch.float64, requires_grad=True)
    phi = torch.tensor(spec.log_variance, dtype=torch.float64, requires_grad=True)
    groups = [
        {"params": [theta], "lr": spec.learning_rate},
        {"params": [phi], "lr": spec.navigator_rate},
    ]
    optimizer = torch.optim.Adam(groups, betas=(spec.beta1, spec.beta2))
    rows = []
    for step in range(spec.steps + 1):
        forward, backward = normal_costs(theta, phi)
        loss = spec.rho * forward + (1 - spec.rho) * backward
        rows.append([step, *(value.item() for value in (theta, phi, forward, backward, loss))])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    names = ("step", "theta", "phi", "forward", "backward", "ct")
    return dict(zip(names, np.array(rows).T, strict=True))


def minibatch_costs(theta: float, phi: float, draws: int, seed: int) -> NDArray[np.float64]:
    """Both costs of fresh batches: shape ``(len(BATCH_SIZES), draws, 2)``."""
    rng, navigator = np.random.default_rng(seed), GaussianNavigator(phi).double()

    def costs(size: int) -> list[float]:
        real, noise = torch.from_numpy(rng.standard_normal((2, size, 1)))
        return [cost.item() for cost in ct_costs(real, noise * math.exp(theta / 2), navigator)]

    with torch.no_grad():
        return np.array([[costs(size) for _ in range(draws)] for size in BATCH_SIZES])


def conditional_error(theta: float, phi: float, seed: int) -> float:
    """The largest gap between a plan's moments and the closed form's, in units of its spread."""
    noise = torch.from_numpy(np.random.default_rng(seed).standard_normal((PARTNERS, 1)))
    starts, navigator = noise.new_tensor([[-1.0], [0.0], [0.5]]), GaussianNavigator(phi)
    fake = noise * math.exp(theta / 2)
    with torch.no_grad():
        forward = ct_plans(starts, fake, navigator).forward
        backward = ct_plans(noise, starts, navigator).backward.T
    gaps = []
    for plan, partners, (mean, variance) in (
        (forward, fake, forward_conditional(starts, theta, phi)),
        (backward, noise, backward_conditional(starts, phi)),
    ):
        centre = plan @ partners
        spread = plan @ partners.square() - centre.square()
        gaps += [(centre - mean) / variance**0.5, spread / variance - 1]
    return torch.cat(gaps).abs().max().item()


def judge(
    parameters: NormalParameters, theta: float, costs: list[NDArray[np.float64]]
) -> list[Claim]:
    """Verdicts from exact descent's last ``theta`` and each seed's :func:`minibatch_costs`."""
    exact = np.array(normal_costs(parameters.theta, parameters.phi))
    errors = [float(np.abs(seed[-1].mean(axis=0) / exact - 1).max()) for seed in costs]
    gaps = [conditional_error(parameters.theta, parameters.phi, seed) for seed in parameters.seeds]
    short = parameters.preset == "smoke"
    arrived = [abs(theta) < MAX_THETA] if parameters.rho == 0.5 else []
    return [
        DESCENT.judge(arrived, f"theta = {theta:.3f} at rho = {parameters.rho:g}", short),
        LEMMA.judge([e < MAX_ERROR for e in errors], f"off by {span(errors, '.2%')}", short),
        CONDITIONALS.judge([gap < MAX_ERROR for gap in gaps], f"off by {span(gaps, '.2%')}"),
    ]
