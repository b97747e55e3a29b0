"""``toy_experiments/feature_spaces``: Figs 4 and 11, CT in other methods' spaces."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from ctlib.suite.claims import Claim, span
from ctlib.suite.comparison import Comparison, Outcome, PlaneParameters, judged, values
from ctlib.suite.experiments.stability import GOOD
from ctlib.suite.methods import METHODS
from ctlib.suite.runs import Run

# The method that each space comes from, and CT in that space.
SPACES = {
    "discriminator": ("gan", "gan_ct"),
    "slices": ("swd", "sliced_ct"),
    "critic": ("mmd", "mmd_ct"),
    "encoder": ("ct", "adversarial_ct"),
}
FIGURES = {4: ("8gaussians",), 11: ("swiss_roll", "half_moons", "25gaussians")}
IMPROVES = {
    "discriminator": "In a GAN discriminator's features, CT fits better than the GAN",
    "slices": "On random slices, CT fits better than the sliced Wasserstein distance",
    "critic": "In an MMD critic's features, CT fits better than the MMD",
}


class SpacesParameters(PlaneParameters):
    space: Literal["discriminator", "slices", "critic", "encoder"] | None = None

    offered: ClassVar = tuple(method for pair in SPACES.values() for method in pair)
    preset_steps: ClassVar = {"smoke": 10, "quick": 700, "cpu": 1200, "paper": 100_000}

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if self.space and self.methods:
            raise ValueError("space and methods both choose what to train: set only one")
        return self


class FeatureSpaces(Comparison[SpacesParameters]):
    notebook = "toy_experiments/feature_spaces"
    parameters = SpacesParameters
    minutes: ClassVar = {"quick": 0.7, "cpu": 10, "paper": 4500}

    def arms(self, parameters: SpacesParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        methods = SPACES[parameters.space] if parameters.space else parameters.chosen
        for dataset in parameters.datasets:
            for method in methods:
                yield method, {"dataset": dataset}


def judge(parameters: SpacesParameters, runs: list[Run]) -> list[Claim]:
    def errors(method: str, datasets: Sequence[str]) -> Any:
        return np.array([values(runs, "density_error", method, dataset=name) for name in datasets])

    def improves(space: str, datasets: Sequence[str]) -> Outcome:
        own, ct = (errors(method, datasets).mean(axis=0) for method in SPACES[space])
        label = METHODS[SPACES[space][0]].label
        return ct < own, f"CT {span(ct, '.2f')}; {label} {span(own, '.2f')}"

    def fits(datasets: Sequence[str]) -> Outcome:
        found = errors("adversarial_ct", datasets)
        return found.max(axis=0) < GOOD, span(found.flatten(), ".2f")

    claims = []
    for figure, datasets in FIGURES.items():
        if not set(datasets) <= set(parameters.datasets):
            continue
        source, several = f"Fig. {figure}, Appendix E.2", len(datasets) > 1
        for space, statement in IMPROVES.items():
            claim = Claim(
                id=f"ct-in-{space}-fig-{figure}",
                statement=statement,
                source=source + ", Appendix E.3" * (space == "slices"),
                reconstructed=True,
                threshold="a lower density error" + ", averaged over the three sets" * several,
            )
            claims.append(judged(claim, parameters, improves, space, datasets))
        claim = Claim(
            id=f"ct-in-encoder-fig-{figure}",
            statement="CT fits in the features of an encoder that maximises it",
            source=source,
            reconstructed=True,
            threshold=f"a density error under {GOOD}" + " on each set" * several,
        )
        claims.append(judged(claim, parameters, fits, datasets))
    return claims
