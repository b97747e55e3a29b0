"""The one training loop."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.objectives import OBJECTIVES
from ctlib.objectives.base import Batch, Phase
from ctlib.training.checkpoint import load_checkpoint, save_checkpoint
from ctlib.training.randomness import Stream, batch_indices, seeded
from ctlib.training.spec import RunSpec

CHECKPOINT_SECONDS = 30.0
SAMPLE_BATCH = 500


class Diverged(UserError):
    """Training met a non-finite value, and went back to its last good state."""


class Trainer:
    """Trains the run that ``spec`` describes, going on from ``checkpoint`` if that exists."""

    def __init__(self, spec: RunSpec, data: Dataset, checkpoint: Path, device: str = "cpu") -> None:
        self.spec, self.data, self.checkpoint = spec, data, checkpoint
        self.device = torch.device(device)
        shape = data.items.shape[1:]
        backbone = Backbone(spec.backbone, shape, spec.features, spec.slope, spec.theta)
        with seeded(self.device, spec.seed, Stream.WEIGHTS):
            self.objective = OBJECTIVES[spec.objective](backbone, spec)
        # Convolutions run faster with channels last. Other layers are not affected.
        self.objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.phases = self.objective.phases()
        self._rates = [group["lr"] for group in self._groups()]
        self.step = 0
        self.seconds = 0.0
        self.history: list[dict[str, float]] = []
        self.snapshots: dict[int, Tensor] = {}
        if checkpoint.exists():
            self._resume(load_checkpoint(checkpoint))

    def train(self, bar: Callable[..., tqdm] = tqdm, title: str = "training") -> None:
        """Run to ``spec.steps``. However this ends, the last good state is on disk."""
        if self.step >= self.spec.steps:
            return
        good, saved_at = self._state(), time.monotonic()
        try:
            with bar(total=self.spec.steps, initial=self.step, desc=title, leave=False) as progress:
                while self.step < self.spec.steps:
                    self._train_to_next_log(progress)
                    good = self._state()
                    if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                        save_checkpoint(good, self.checkpoint)
                        saved_at = time.monotonic()
        finally:
            self._restore(good)
            save_checkpoint(good, self.checkpoint)

    def sample(self, count: int) -> Tensor:
        """Generated samples on the CPU, always from the same noise."""
        generator = self.objective.generator.eval()
        with seeded(self.device, self.spec.seed, Stream.SAMPLES), torch.no_grad():
            parts = torch.randn(count, generator.latent_dim).split(SAMPLE_BATCH)
            samples = torch.cat([generator(noise.to(self.device)).cpu() for noise in parts])
        generator.train()
        return samples

    def _train_to_next_log(self, progress: tqdm) -> None:
        spec, first, started = self.spec, self.step, time.perf_counter()
        stops = (spec.steps, (first // spec.log_every + 1) * spec.log_every, *spec.snapshot_steps)
        log: dict[str, list[Tensor]] = defaultdict(list)
        for _ in range(first, min(stop for stop in stops if stop > first)):
            with seeded(self.device, spec.seed, Stream.STEP, self.step):
                self._step(log)
            progress.update()
        # Values are read only here, since reading one makes the host wait for the device.
        means = {name: torch.stack(values).mean() for name, values in log.items()}
        tensors = [*means.values(), *self.objective.state_dict().values()]
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise Diverged(
                f"the loss or a weight became non-finite between steps {first} and {self.step}: "
                f"lower learning_rate (step {first} is kept in {self.checkpoint})"
            )
        scalars = {
            name.rpartition(".")[2]: value
            for name, value in self.objective.named_parameters()
            if value.ndim == 0  # such as a Gaussian navigator's log variance
        }
        entry = {name: value.item() for name, value in (means | scalars).items()}
        self.history.append({"step": self.step, **entry})
        if self.step in spec.snapshot_steps:
            self.snapshots[self.step] = self.sample(spec.snapshot_size)
        self.seconds += time.perf_counter() - started

    def _step(self, log: dict[str, list[Tensor]]) -> None:
        spec, count = self.spec, len(self.data.items)
        number = self.step // spec.steps_per_batch
        factor = spec.rate_factor(self.step, epoch=number * spec.batch_size // count)
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * factor
        real = self.data.batch(batch_indices(spec.seed, number, spec.batch_size, count))
        real = real.to(self.device)
        if self.step == spec.freeze_step:
            self.objective.freeze(True)
        for phase in self.phases:
            if self.step % phase.interval or not phase.parameters:
                continue
            for _ in range(phase.repeats - 1):
                other = self.data.batch(torch.randint(count, (len(real),)).numpy())
                self._update(phase, other.to(self.device), log)
            self._update(phase, real, log)
        self.step += 1

    def _update(self, phase: Phase, real: Tensor, log: dict[str, list[Tensor]]) -> None:
        noise = torch.randn(len(real), self.objective.generator.latent_dim).to(self.device)
        loss, scalars = phase.loss(*phase.features(Batch(real, noise)))
        for name, value in {f"{phase.name}_loss": loss, **scalars}.items():
            log[name].append(value.detach())
        phase.optimizer.zero_grad()
        loss.backward(inputs=phase.parameters)
        phase.optimizer.step()

    def _groups(self) -> list[dict[str, Any]]:
        return [group for phase in self.phases for group in phase.optimizer.param_groups]

    def _state(self) -> dict[str, Any]:
        optimizers = {phase.name: phase.optimizer.state_dict() for phase in self.phases}
        return {
            "settings": self.spec.settings(),
            "data": self.data.fingerprint,
            "step": self.step,
            "seconds": self.seconds,
            "history": list(self.history),
            "snapshots": dict(self.snapshots),
            "networks": copy.deepcopy(self.objective.state_dict()),
            "optimizers": copy.deepcopy(optimizers),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.step, self.seconds = state["step"], state["seconds"]
        self.history, self.snapshots = state["history"], state["snapshots"]
        self.objective.load_state_dict(state["networks"])
        freeze_step = self.spec.freeze_step
        self.objective.freeze(freeze_step is not None and self.step > freeze_step)
        for phase in self.phases:
            phase.optimizer.load_state_dict(state["optimizers"][phase.name])

    def _resume(self, state: dict[str, Any]) -> None:
        then = state["settings"] | {"data": state["data"]}
        now = self.spec.settings() | {"data": self.data.fingerprint}
        changed = [key for key in then | now if key != "steps" and then.get(key) != now.get(key)]
        if state["step"] > self.spec.steps:
            changed.append("steps")
        if changed:
            raise UserError(
                f"{self.checkpoint} was trained with other {', '.join(changed)}: "
                "go back to its settings or train into another folder"
            )
        self._restore(state)
