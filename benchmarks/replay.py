"""How much a training step gains if its gradients are replayed from a CUDA graph. Needs a card.

``ctlib`` does not replay, because a graph silently repeats whatever Python decided while it was
captured. So each time comes with ``gap``, the most that a weight differs from an ordinary run's.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import typer
from torch import Tensor

from ctlib import provenance
from ctlib.devices import available, pinned
from ctlib.models import layers, rows
from ctlib.objectives.base import Batch, Logged, Phase
from ctlib.runs.profiling import stand_in
from ctlib.runs.trainer import SILENT, RunTrainer
from ctlib.study import RunSpec, catalogue
from ctlib.training.batches import Real
from ctlib.training.split_batch import backward

WARM, CHECKED, TIMED = 20, 60, 160  # the steps at which each stretch ends
CASES = [
    ("feature_spaces", "paper", "gan"),
    ("feature_spaces", "paper", "ct"),
    ("natural_images", "gpu", "dcgan"),
    ("natural_images", "gpu", "adversarial_ct"),
    ("debiased_images", "gpu", "perceptual_ct"),
]
draw, iterate = rows.draw, layers.SpectralNorm.iterate


class Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    real: Tensor
    noise: list[tuple[Callable[[], Tensor], Tensor]]  # each draw on the host, and where it goes
    gradients: list[Tensor | None]
    result: Logged


class Replaying(RunTrainer):
    """One rank, whole batches and no classes. Adam's step stays outside, so its rate may change."""

    def train(self, *arguments: Any) -> None:
        self._noise: dict[tuple[str, bool], list[Any]] = {}
        self._graphs: dict[tuple[str, bool], Captured] = {}
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # the default stream cannot be captured
            super().train(*arguments)
        torch.cuda.synchronize()

    def gradients(self, phase: Phase, real: Real, repeated: bool) -> Logged:
        key = phase.name, repeated
        if self.step < WARM:
            self._noise[key] = []
            return self._backward(phase, real.items, repeated, self._noting(self._noise[key]))
        if key not in self._graphs:
            self._graphs[key] = self._capture(phase, real.items.clone(), repeated)
        captured = self._graphs[key]
        captured.real.copy_(real.items)
        for source, place in captured.noise:
            place.copy_(pinned(source(), self.device), non_blocking=True)
        captured.graph.replay()
        for parameter, gradient in zip(phase.parameters, captured.gradients, strict=True):
            parameter.grad = gradient
        return captured.result

    def _noting(self, noise: list[Any]) -> Callable[..., Tensor]:
        def noted(source: Any, shape: Any, to: torch.device) -> Tensor:
            noise.append((lambda: source(tuple(shape)), draw(source, shape, to)))
            return noise[-1][1].clone()

        return noted

    def _capture(self, phase: Phase, real: Tensor, repeated: bool) -> Captured:
        graph, noise = torch.cuda.CUDAGraph(), self._noise[phase.name, repeated]
        places: Iterator[Tensor] = (place for _, place in noise)
        # The thread that reads ahead pins memory, which would end a global capture.
        stream = torch.cuda.current_stream()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = self._backward(phase, real, repeated, lambda *_: next(places))
        return Captured(graph, real, noise, [p.grad for p in phase.parameters], result)

    def _backward(self, phase: Phase, real: Tensor, repeated: bool, drawing: Any) -> Logged:
        split = self._split.of(phase)
        shape = (phase.noise_rows * split.count, self.objective.generator.latent_dim)
        batch = Batch(real, drawing(torch.randn, shape, self.device), repeated)
        phase.optimizer.zero_grad()
        with (
            patch.object(rows, "draw", drawing),
            patch.object(layers.SpectralNorm, "iterate", iterate_in_place),
            patch.object(layers.SpectralNorm, "norm", norm_of_copies),
        ):
            return backward(self.objective, phase, batch, split)


@torch.no_grad()
def iterate_in_place(self: layers.SpectralNorm, weight: Tensor, times: int) -> None:
    """A graph goes on reading the old tensor if a buffer is bound anew."""
    u, v = self._u, self._v
    iterate(self, weight, times)
    self._u, self._v = u.copy_(self._u), v.copy_(self._v)


def norm_of_copies(self: layers.SpectralNorm, weight: Tensor) -> Tensor:
    """The next iteration must not change what this one's backward pass reads."""
    with layers.full_precision(weight.device):
        matrix = weight.flatten(1)
        self.iterate(matrix, times=1 if self.training else 0)
        return self._u.clone().dot(matrix @ self._v.clone())


def trained(kind: type[RunTrainer], spec: RunSpec) -> tuple[RunTrainer, float]:
    """With the seconds of a step after ``CHECKED``."""
    trainer, seconds = kind(spec, stand_in(spec), device="cuda"), {}
    trainer.train(SILENT, "", lambda: seconds.update({trainer.step: trainer.seconds}))
    return trainer, (trainer.seconds - seconds[CHECKED]) / (TIMED - CHECKED)


def compare(spec: RunSpec) -> dict[str, Any]:
    spec = spec.but({"pretrained": False}).but(log_every=WARM)
    exact = spec.but(steps=CHECKED, deterministic=True)
    kinds = {"eager": RunTrainer, "replayed": Replaying}
    due, found = (trained(kind, exact)[0].objective.state_dict() for kind in kinds.values())
    gap = max(float((due[key] - value).abs().max()) for key, value in found.items())
    times = {name: trained(kind, spec.but(steps=TIMED))[1] for name, kind in kinds.items()}
    return {"label": spec.label, "on_images": spec.on_images, "gap": gap, "seconds": times}


def main() -> None:
    """Time each method's step both ways, and report the largest gap between their weights."""
    record: dict[str, Any] = {"format": 1, "commit": provenance.commit(), "steps": []}
    record |= {"hardware": provenance.hardware(available("cuda")), "torch": torch.__version__}
    for notebook, preset, method in CASES:
        study = catalogue.load(notebook).study
        spec, *_ = study.runs(study.resolve(preset=preset, methods=method))
        record["steps"].append(compare(spec))
        print(record["steps"][-1], flush=True)
    Path(__file__).with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
