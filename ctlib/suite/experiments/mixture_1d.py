"""``toy_experiments/mixture_1d``: Fig. 2, covering and seeking on a line."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from pydantic import Field

from ctlib.suite.claims import Claim, span
from ctlib.suite.comparison import ComparisonParameters, Outcome, judged, values
from ctlib.suite.experiments.line import POINTS, LineStudy, settings
from ctlib.suite.parameters import Preset
from ctlib.suite.runs import Run

RHOS = (1, 0.75, 0.5, 0.25, 0)
COVERS, SEEKS, BALANCES = (
    Claim(id=name, statement=statement, threshold=threshold, source="Fig. 2", reconstructed=True)
    for name, statement, threshold in (
        (
            "forward-covers",
            "The forward cost alone covers modes",
            "at rho = 1, forward KL ends below reverse KL",
        ),
        (
            "backward-seeks",
            "The backward cost alone seeks modes",
            "at rho = 0, forward KL ends above reverse KL",
        ),
        (
            "both-fit-best",
            "Both costs together fit better than either",
            "W2 is lower at rho = 0.5 than at 0 and at 1",
        ),
    )
)


class MixtureParameters(ComparisonParameters):
    rho: float | None = Field(None, ge=0, le=1)  # type: ignore[assignment]

    offered: ClassVar = ("ct",)
    preset_steps: ClassVar = {"smoke": 20, "quick": 500, "cpu": 1500, "paper": 500}

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        batch = POINTS if preset == "paper" else 500
        return super().preset_values(preset, dataset) | {"batch_size": batch}

    @property
    def rhos(self) -> Sequence[float]:
        if self.rho is not None:
            return [self.rho]
        return RHOS if self.preset in ("cpu", "gpu") else RHOS[::2]


class Mixture1d(LineStudy[MixtureParameters]):
    notebook = "toy_experiments/mixture_1d"
    parameters = MixtureParameters
    minutes: ClassVar = {"quick": 0.4, "cpu": 4, "paper": 45}

    def arms(self, parameters: MixtureParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        for rho in parameters.rhos:
            yield "ct", settings(parameters.preset) | {"rho": rho}


def judge(parameters: MixtureParameters, runs: list[Run]) -> list[Claim]:
    def gap(rho: float, sign: int) -> Outcome:
        forward, reverse = (values(runs, f"{k}_kl", "ct", rho=rho) for k in ("forward", "reverse"))
        evidence = f"forward {span(forward, '.2f')}; reverse {span(reverse, '.2f')}"
        return sign * (forward - reverse) > 0, evidence

    def best() -> Outcome:
        w2 = {rho: values(runs, "w2_squared", "ct", rho=rho) for rho in (1, 0.5, 0)}
        evidence = "; ".join(f"{span(found, '.2f')} at {rho}" for rho, found in w2.items())
        return (w2[0.5] < w2[0]) & (w2[0.5] < w2[1]), f"squared W2 is {evidence}"

    parameters = parameters.model_copy(update={"rho": None})  # each claim names its own
    return [
        judged(COVERS, parameters, gap, 1, -1),
        judged(SEEKS, parameters, gap, 0, 1),
        judged(BALANCES, parameters, best),
    ]
