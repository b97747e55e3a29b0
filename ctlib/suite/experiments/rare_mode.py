"""``toy_experiments/rare_mode``: Fig. 3, a ring of eight modes of which one is rare."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ctlib.data.dataset import Dataset
from ctlib.metrics.toy import FOUND_SHARE, NEAR
from ctlib.suite.claims import Claim, span
from ctlib.suite.comparison import Comparison, ComparisonParameters, Outcome, judged, values
from ctlib.suite.methods import METHODS
from ctlib.suite.runs import Run

GAMMAS = (0.005, 0.02, 0.05, 0.125)
BASELINES = ("gan", "wgan_gp", "swd")

KEEPS = Claim(
    id="ct-keeps-rare-mode",
    statement="CT keeps a mode as its weight gamma falls",
    source="Fig. 3",
    reconstructed=True,
    threshold=f"at every gamma down to {GAMMAS[0]}, the mode holds {FOUND_SHARE:.0%} of its due",
)
LONGER = Claim(
    id="ct-keeps-rare-mode-longer",
    statement="CT keeps the rare mode where GAN, WGAN-GP and SWD lose it",
    source="Fig. 3",
    reconstructed=True,
    threshold=f"CT keeps it at more of the {len(GAMMAS)} gammas than each of them",
)


class RareParameters(ComparisonParameters):
    gamma: float | None = Field(None, gt=0, lt=1)

    offered: ClassVar = (*BASELINES, "ct")
    preset_steps: ClassVar = {"smoke": 10, "quick": 1200, "cpu": 1200, "paper": 100_000}

    @property
    def gammas(self) -> Sequence[float]:
        if self.gamma is not None:
            return [self.gamma]
        return GAMMAS[2:3] if self.preset in ("smoke", "quick") else GAMMAS


class RareMode(Comparison[RareParameters]):
    notebook = "toy_experiments/rare_mode"
    parameters = RareParameters
    minutes: ClassVar = {"quick": 0.5, "cpu": 5, "paper": 480}

    def arms(self, parameters: RareParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        for gamma in parameters.gammas:
            for method in parameters.chosen:
                yield method, {"dataset": "8gaussians", "rare_weight": gamma}

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        assert data.mixture is not None
        on_mode = np.linalg.norm(samples - data.mixture.means[0], axis=1) <= NEAR
        return super().measure(samples, data) | {"rare_share": float(on_mode.mean())}


def judge(parameters: RareParameters, runs: list[Run]) -> list[Claim]:
    def kept(method: str) -> Any:
        """For each seed, at how many gammas the mode is there."""
        found = (
            values(runs, "rare_share", method, rare_weight=g) >= FOUND_SHARE * g for g in GAMMAS
        )
        return np.sum(list(found), axis=0)

    def keeps() -> Outcome:
        return kept("ct") == len(GAMMAS), f"kept at {span(kept('ct'))} of {len(GAMMAS)} gammas"

    def longer() -> Outcome:
        evidence = "; ".join(f"{METHODS[m].label} {span(kept(m))}" for m in parameters.offered)
        return kept("ct") > np.max([kept(method) for method in BASELINES], axis=0), evidence

    return [judged(KEEPS, parameters, keeps), judged(LONGER, parameters, longer)]
