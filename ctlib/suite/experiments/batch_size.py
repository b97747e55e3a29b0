"""``toy_experiments/batch_size``: Fig. 13, CT and the Wasserstein distance on small batches."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from ctlib.suite.claims import Claim, span
from ctlib.suite.comparison import ComparisonParameters, Outcome, judged, values
from ctlib.suite.experiments.line import POINTS, LineStudy, settings
from ctlib.suite.methods import METHODS
from ctlib.suite.parameters import Preset
from ctlib.suite.runs import Run

SIZES = (20, 200, POINTS)
FITTED = 0.5  # squared W2; a twentieth of the data's variance
EPOCHS = {"smoke": 1, "quick": 60, "cpu": 500, "gpu": 500, "paper": 500}


class BatchParameters(ComparisonParameters):
    batch_size: int | None = Field(None, ge=2, le=POINTS)  # type: ignore[assignment]
    epochs: int = Field(ge=1, le=10**6)

    offered: ClassVar = ("wasserstein_1d", "ct")
    preset_steps: ClassVar = {"smoke": 20, "quick": 1000, "cpu": 4000, "paper": 125_000}

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        return super().preset_values(preset, dataset) | {"epochs": EPOCHS[preset]}

    @property
    def sizes(self) -> Sequence[int]:
        if self.batch_size is not None:
            return [self.batch_size]
        return SIZES[:2] if self.preset in ("smoke", "quick") else SIZES


class BatchSize(LineStudy[BatchParameters]):
    notebook = "toy_experiments/batch_size"
    parameters = BatchParameters
    minutes: ClassVar = {"quick": 0.3, "cpu": 15, "paper": 45}

    def arms(self, parameters: BatchParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        for size in parameters.sizes:
            steps = min(math.ceil(parameters.epochs * POINTS / size), parameters.steps)
            for method in parameters.chosen:
                yield method, settings(parameters.preset) | {"batch_size": size, "steps": steps}


def judge(parameters: BatchParameters, runs: list[Run]) -> list[Claim]:
    def w2(method: str, size: int) -> Any:
        return values(runs, "w2_squared", method, batch_size=size)

    def both(size: int) -> str:
        return "; ".join(
            f"{METHODS[m].label} {span(w2(m, size), '.2f')}" for m in parameters.offered
        )

    def large() -> Outcome:
        return np.maximum(w2("ct", POINTS), w2("wasserstein_1d", POINTS)) < FITTED, both(POINTS)

    def ahead(size: int) -> Outcome:
        return w2("ct", size) < w2("wasserstein_1d", size), both(size)

    def steady() -> Outcome:
        evidence = "; ".join(f"{span(w2('ct', size), '.2f')} at {size}" for size in SIZES)
        return np.max([w2("ct", size) for size in SIZES], axis=0) < FITTED, evidence

    fitted = f"squared W2 ends under {FITTED}"
    table: list[tuple[Any, ...]] = [
        (
            "large-batch-both-fit",
            f"With batches of {POINTS:,}, both losses train well",
            fitted,
            large,
        ),
        *(
            (
                f"ct-ahead-at-{size}",
                f"With batches of {size}, CT trains better than Wasserstein",
                "squared W2 ends lower",
                ahead,
                size,
            )
            for size in SIZES[:2]
        ),
        ("ct-any-batch", "CT trains well whatever the batch size", f"{fitted} at each", steady),
    ]
    source = "Fig. 13, Appendix E.3"
    return [
        judged(
            Claim(id=name, statement=text, threshold=limit, source=source, reconstructed=True),
            parameters,
            *test,
        )
        for name, text, limit, *test in table
    ]
