"""The one training loop."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.devices import autocast
from ctlib.errors import UserError, memory_advice
from ctlib.objectives import OBJECTIVES
from ctlib.objectives.base import Batch, Phase
from ctlib.training.batches import Batches
from ctlib.training.checkpoint import load_latest, save_checkpoint
from ctlib.training.randomness import Stream, seeded
from ctlib.training.sampling import generate, update_average
from ctlib.training.spec import RunSpec

CHECKPOINT_SECONDS = 30.0


class Diverged(UserError):
    """Training met a non-finite value, and went back to its last good state."""


class Trainer:
    """Trains the run that ``spec`` describes, going on from ``checkpoint`` if that exists."""

    def __init__(self, spec: RunSpec, data: Dataset, checkpoint: Path, device: str = "cpu") -> None:
        self.spec, self.data, self.checkpoint = spec, data, checkpoint
        self.device = torch.device(device)
        backbone = spec.networks(data.items.shape[1:])
        with seeded(self.device, spec.seed, Stream.WEIGHTS):
            self.objective = OBJECTIVES[spec.objective](backbone, spec)
        # Convolutions run faster with channels last. Other layers are not affected.
        self.objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.phases = self.objective.phases()
        self.average = copy.deepcopy(self.objective.generator) if spec.half_life else None
        self._batches = Batches(data, spec.seed, spec.batch_size, self.device)
        self.stopping = False  # once set, training saves and returns after the step that it is in
        self._rates = [group["lr"] for group in self._groups()]
        self.step = 0
        self.seconds = 0.0
        self.history: list[dict[str, float]] = []
        self.snapshots: dict[int, Tensor] = {}
        if state := load_latest(checkpoint):
            self._resume(state)

    def train(
        self,
        bar: Callable[..., tqdm] = tqdm,
        title: str = "training",
        on_log: Callable[[], None] = lambda: None,
    ) -> None:
        """Run to ``spec.steps``. However this ends, the last good state is on disk."""
        if self.step >= self.spec.steps:
            return
        good, saved_at = self._state(), time.monotonic()
        saved_step = self.step if self.checkpoint.exists() else None
        progress = bar(total=self.spec.steps, initial=self.step, desc=title, leave=False)
        try:
            with progress, memory_advice("lower batch_size, width or size"):
                while self.step < self.spec.steps and not self.stopping:
                    self._train_to_next_log(progress)
                    good = self._state()
                    if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                        save_checkpoint(good, self.checkpoint)
                        saved_step, saved_at = self.step, time.monotonic()
                    on_log()
        finally:
            self._restore(good)
            if self.step != saved_step:
                save_checkpoint(good, self.checkpoint)

    def sample(self, count: int) -> Tensor:
        """Generated samples on the CPU, always from the same noise."""
        return torch.cat(list(self._generate(count)))

    def restored_sample(self, count: int) -> NDArray[Any]:
        """The same in the data's own units and type, which for images is much smaller."""
        return np.concatenate([self.data.restore(part) for part in self._generate(count)])

    def _generate(self, count: int) -> Iterator[Tensor]:
        generator, shape = self.average or self.objective.generator, self.data.items.shape[1:]
        return generate(generator, shape, count, self.spec.seed, self.device)

    def _train_to_next_log(self, progress: tqdm) -> None:
        spec, first, started = self.spec, self.step, time.perf_counter()
        stops = (spec.steps, (first // spec.log_every + 1) * spec.log_every, *spec.snapshot_steps)
        log: dict[str, list[Tensor]] = defaultdict(list)
        for _ in range(first, min(stop for stop in stops if stop > first)):
            with seeded(self.device, spec.seed, Stream.STEP, self.step):
                self._step(log)
            progress.update()
            if self.stopping:
                break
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
        real, repeated = self._batches[number], self.step % spec.steps_per_batch > 0
        if self.step == spec.freeze_step:
            self.objective.freeze(True)
        for phase in self.phases:
            if self.step % phase.interval or not phase.parameters:
                continue
            for _ in range(phase.repeats - 1):
                other = self.data.batch(torch.randint(count, (len(real),)).numpy())
                self._update(phase, other.to(self.device), log)
            self._update(phase, real, log, repeated)
        if self.average:
            update_average(self.average, self.objective.generator, self.step, spec.half_life)
        self.step += 1

    def _update(
        self, phase: Phase, real: Tensor, log: dict[str, list[Tensor]], repeated: bool = False
    ) -> None:
        noise = torch.randn(phase.noise_rows * len(real), self.objective.generator.latent_dim)
        with autocast(self.device, self.spec.precision):
            features = phase.features(Batch(real, noise.to(self.device), repeated))
        loss, scalars = phase.loss(*(part.float() for part in features))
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
            "average": copy.deepcopy(self.average.state_dict()) if self.average else None,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.step, self.seconds = state["step"], state["seconds"]
        self.history, self.snapshots = state["history"], state["snapshots"]
        self.objective.load_state_dict(state["networks"])
        if self.average:
            self.average.load_state_dict(state["average"])
        freeze_step = self.spec.freeze_step
        self.objective.freeze(freeze_step is not None and self.step > freeze_step)
        for phase in self.phases:
            phase.optimizer.load_state_dict(state["optimizers"][phase.name])

    def _resume(self, state: dict[str, Any]) -> None:
        then = state["settings"] | {"data": state["data"]}
        now = self.spec.settings() | {"data": self.data.fingerprint}
        changed = [key for key in then | now if key != "steps" and then.get(key) != now.get(key)]
        if changed:
            raise UserError(
                f"{self.checkpoint} was trained with other {', '.join(changed)}: "
                "go back to its settings or train into another folder"
            )
        if state["step"] > self.spec.steps:
            raise UserError(
                f"{self.checkpoint} is at step {state['step']:,}, past --steps: raise that"
            )
        self._restore(state)
