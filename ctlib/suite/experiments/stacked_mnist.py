"""``image_experiments/stacked_mnist``: Table 6 and Fig. 14, a thousand modes to find."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.suite.claims import Claim, span
from ctlib.suite.image_study import ImageParameters, ImageStudy, by_label, verdict
from ctlib.suite.measuring import shared_extractor
from ctlib.suite.parameters import Preset
from ctlib.suite.runs import Run

FORWARD, BACKWARD = "CT, forward only", "CT, backward only"
# Table 6: the mean modes and KL. Two of its KLs exceed ln 1000, so it counts them another way.
PUBLISHED = {
    "DCGAN": (392.0, 8.012),
    "VEEGAN": (761.8, 2.173),
    "PacGAN": (992.0, 0.277),
    "PresGAN": (999.4, 0.102),
    "CT": (999.07, 0.181),
    FORWARD: (999.18, 0.124),
    BACKWARD: (192.0, 9.166),
}
NEARLY_ALL, MAX_KL, COLLAPSED, MIN_SURE = 990, 0.3, 900, 0.5
_EMBEDDED = {"dataset": "mnist5k", "backbone": "stacked", "batch_size": 32}
_FULL = {"dataset": "mnist", "samples": 26_000, "batch_size": None}
PRESET_VALUES: dict[Preset, dict[str, Any]] = {
    "smoke": _EMBEDDED | {"steps": 2, "width": 0.125, "samples": 64},
    "quick": _EMBEDDED
    | {"steps": 250, "width": 0.5, "samples": 2000, "methods": "dcgan,ct,backward"},
    "cpu": _FULL | {"backbone": "stacked", "steps": 1500, "width": 1},
    "gpu": _FULL | {"steps": 50_000, "width": 1, "precision": "auto"},
    "paper": _FULL | {"steps": None, "width": 1, "repeats": 5},
}


class StackedParameters(ImageParameters):
    offered: ClassVar = ("dcgan", "veegan", "pacgan", "presgan", "ct", "forward", "backward")
    digits: ClassVar = True

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        return PRESET_VALUES[preset]

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        extractor = shared_extractor("digits", self.weights or self.dataset, device=self.device)
        return extractor.class_scores(extractor.of_pixels(samples))["stacked_mnist"]


class StackedMnist(ImageStudy[StackedParameters]):
    notebook = "image_experiments/stacked_mnist"
    parameters = StackedParameters
    minutes: ClassVar = {"quick": 0.8, "cpu": 35, "gpu": 100_000, "paper": 4_000_000}

    def arms(self, parameters: StackedParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        ends = {
            "forward": {"rho": 1.0, "label": FORWARD},
            "backward": {"rho": 0.0, "label": BACKWARD},
        }
        data = {"stacked": True} | ({"stacks": 50_000} if parameters.preset == "paper" else {})
        for name in parameters.chosen:
            yield "ct" if name in ends else name, data | ends.get(name, {})


def judge(p: StackedParameters, runs: list[Run]) -> list[Claim]:
    modes, kl, sure = (by_label(runs, metric) for metric in ("modes", "kl", "sure_share"))
    claims = []

    def add(
        key: str, statement: str, threshold: str, label: str, test: Any, source: str = "Table 6"
    ) -> None:
        claim = Claim(
            id=key,
            statement=statement,
            source=source,
            reconstructed=p.preset != "paper",
            threshold=threshold,
        )
        if label in modes:
            evidence = (
                f"{span(modes[label], '.0f')} modes, KL {span(kl[label])}, "
                f"sure of {span(sure[label], '.0%')} of the digits"
            )
            claim = verdict(claim, p, test(label), evidence)
        claims.append(claim)

    def covers(label: str) -> NDArray[np.bool_]:
        return (modes[label] >= NEARLY_ALL) & (kl[label] < MAX_KL)

    def collapses(label: str) -> NDArray[np.bool_]:
        return modes[label] < COLLAPSED

    subjects = {FORWARD: "The forward cost alone", BACKWARD: "The backward cost alone"}
    for key, label in zip(StackedParameters.offered, PUBLISHED, strict=True):
        subject = subjects.get(label, label)
        if PUBLISHED[label][0] < COLLAPSED:
            add(
                f"{key}-collapses",
                f"{subject} collapses",
                f"under {COLLAPSED} modes",
                label,
                collapses,
            )
        else:
            threshold = f"{NEARLY_ALL} modes or more, and KL under {MAX_KL}"
            add(f"{key}-covers", f"{subject} finds nearly all modes", threshold, label, covers)
    threshold = f"the classifier gives {MIN_SURE:.0%} of them a probability of 0.9 or more"
    add(
        "ct-draws-digits",
        "CT's samples are digits",
        threshold,
        "CT",
        lambda k: sure[k] >= MIN_SURE,
        "Fig. 14",
    )
    return claims
