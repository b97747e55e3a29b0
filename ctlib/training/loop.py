"""The one training loop."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from tqdm import tqdm

from ctlib.devices import has_bfloat16, kernels, send
from ctlib.errors import UserError, memory_advice
from ctlib.objectives.base import Batch, Logged, Objective, Phase
from ctlib.training.batches import Batches, Real
from ctlib.training.randomness import RandomState, Stream, seeded
from ctlib.training.sampling import generate, update_average
from ctlib.training.settings import LoopSettings
from ctlib.training.split_batch import ALONE, Ranks, SplitBatch, backward

VERSION = 1  # raise it when the same objective, data and settings would train differently
CHECKPOINT_SECONDS = 30.0
SAVING_SHARE = 0.02  # of the time, at most: a large checkpoint is written less often
MEMORY_ADVICE = "set a micro_batch, or lower batch_size, width or size"
Log = dict[str, list[Tensor]]


class Diverged(UserError):
    """Training met a non-finite value, and went back to its last good state."""


class Trainer:
    """Trains ``objective`` on ``batches``. ``history`` gets the mean losses at each log."""

    def __init__(
        self,
        objective: Objective,
        batches: Batches,
        settings: LoopSettings,
        device: str = "cpu",
        ranks: Ranks = ALONE,
    ) -> None:
        self.objective, self.batches, self.settings = objective, batches, settings
        self.device, self.ranks, objective.group = torch.device(device), ranks, ranks.group
        # Convolutions run faster with channels last. Other layers are not affected.
        objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if objective.settings.precision == "auto":
            chosen = "bfloat16" if has_bfloat16(self.device) else "float32"
            objective.settings = objective.settings.model_copy(update={"precision": chosen})
        self.phases = objective.phases()
        if getattr(objective.settings, "generator_first", False):
            self.phases.sort(key=lambda phase: phase.name != "generator")
        self.average = copy.deepcopy(objective.generator) if settings.half_life else None
        self._split = SplitBatch(batches.size, ranks, settings.micro_batch)
        self._split.check(objective, self.phases)
        batches.seed, batches.device, batches.rows = settings.seed, self.device, self._split.share
        self._rates = [group["lr"] for group in self._groups()]
        self._copies_cheaply = self.device.type == "cpu"  # a GPU's state has to cross to the host
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []
        self.snapshots: dict[int, Tensor] = {}

    def train(
        self,
        bar: Callable[..., tqdm] = tqdm,
        title: str = "training",
        on_log: Callable[[], None] = lambda: None,
    ) -> None:
        """Run to ``settings.steps``. After an error, the networks are in their last good state."""
        steps, tf32 = self.settings.steps, self.objective.settings.precision == "tf32"
        progress = bar(total=steps, initial=self.step, desc=title, leave=False)
        good, due_at, last = self.state(), time.monotonic() + CHECKPOINT_SECONDS, self.step >= steps
        try:
            with progress, memory_advice(MEMORY_ADVICE), kernels(tf32, self.settings.deterministic):
                while not last:
                    last = self._train_to_next_log(progress, good["step"]) or self.step == steps
                    due = (now := time.monotonic()) > due_at
                    if due or last or self._copies_cheaply:
                        good = self.state()
                    if due:
                        self.save(good)
                        taken = time.monotonic() - now
                        due_at = now + max(CHECKPOINT_SECONDS, taken / SAVING_SHARE)
                    on_log()
        finally:
            self.save(good)
            self.restore(good)

    def save(self, state: dict[str, Any]) -> None:
        """For a subclass. It gets a finite :meth:`state` now and then, and when training ends."""

    def sample(self, count: int) -> Tensor:
        """Generated samples on the CPU, always from the same noise."""
        return torch.cat(list(self._generate(count)))

    def _generate(self, count: int) -> Iterator[Tensor]:
        generator, shape = self.average or self.objective.generator, self.batches.items.shape[1:]
        return generate(generator, shape, count, self.settings.seed, self.device)

    def _stops(self) -> bool:
        """Asked after each step. All ranks must give the same answer."""
        return False

    def _train_to_next_log(self, progress: tqdm, kept: int) -> bool:
        """Returns whether it stopped early."""
        loop, first, started = self.settings, self.step, time.perf_counter()
        stops = (loop.steps, (first // loop.log_every + 1) * loop.log_every, *loop.snapshot_steps)
        log: Log = defaultdict(list)
        for _ in range(first, min(stop for stop in stops if stop > first)):
            with seeded(self.device, loop.seed, Stream.STEP, self.step):
                self._step(log)
            if self.step == 1 and not self._is_finite(log):
                raise Diverged(
                    "the loss or its gradient is not finite at the first step: check the data for "
                    "NaN, and the loss for a division by 0, or a logarithm or square root of 0"
                )
            progress.update()
            if stopped := self._stops():
                break
        # Values are read only here, since reading one makes the host wait for the device.
        if not self._is_finite(log):
            raise Diverged(
                f"the loss or a weight became non-finite between steps {first} and {self.step}: "
                f"lower learning_rate (step {kept} is kept)"
            )
        entry = {name: torch.stack(values).mean().item() for name, values in log.items()}
        for name, value in self.objective.named_parameters():
            if value.ndim == 0:  # such as a Gaussian navigator's log variance
                entry[name.rpartition(".")[2]] = value.item()
        self.history.append({"step": self.step, **entry})
        if self.step in loop.snapshot_steps:
            self.snapshots[self.step] = self.sample(loop.snapshot_size)
        self.seconds += time.perf_counter() - started
        return stopped

    def _is_finite(self, log: Log) -> bool:
        means = (torch.stack(values).mean() for values in log.values())
        checks = [t.isfinite().all() for t in (*means, *self.objective.state_dict().values())]
        return bool(torch.stack([check.to(self.device) for check in checks]).all())  # one wait

    def _step(self, log: Log) -> None:
        loop, batches = self.settings, self.batches
        number, again = divmod(self.step, loop.steps_per_batch)
        factor = loop.rate_factor(self.step, epoch=number * batches.size // len(batches.items))
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * factor
        real = batches[number]
        if self.step == loop.freeze_step:
            self.objective.freeze(True)
        same_noise = getattr(self.objective.settings, "same_noise", False)
        start = RandomState(self.device) if same_noise else None
        for phase in self.phases:
            if self.step % phase.interval or not phase.parameters:
                continue
            if start:
                start.rewind()
            for _ in range(phase.repeats - 1):
                self._update(phase, batches.another(), log)
            self._update(phase, real, log, again > 0)
        if self.average:
            update_average(self.average, self.objective.generator, self.step, loop.half_life)
        self.step += 1

    def _update(self, phase: Phase, real: Real, log: Log, repeated: bool = False) -> None:
        loss, scalars = self.gradients(phase, real, repeated)
        phase.optimizer.step()
        for name, value in {f"{phase.name}_loss": loss, **scalars}.items():
            # The product is a float, and a copy: a mean can hold on to all its terms.
            log[name].append(torch.as_tensor(value).detach() * 1.0)

    def gradients(self, phase: Phase, real: Real, repeated: bool) -> Logged:
        """Leave them on the phase's parameters. Returns its loss, and its scalars for the log."""
        split, each = self._split.of(phase), phase.noise_rows
        noise = torch.randn(each * split.count, self.objective.generator.latent_dim)
        noise = send(noise[each * split.share.start : each * split.share.stop], self.device)
        phase.optimizer.zero_grad()
        items = real.items[:0] if phase.half_batch else real.items
        batch = Batch(items, noise, repeated, labels=real.labels)
        return backward(self.objective, phase, batch, split)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for phase in self.phases for group in phase.optimizer.param_groups]

    def state(self) -> dict[str, Any]:
        """All that :meth:`restore` needs to go on exactly: tensors on the CPU, and plain values."""
        optimizers = {phase.name: phase.optimizer.state_dict() for phase in self.phases}
        return {
            "step": self.step,
            "seconds": self.seconds,
            "bfloat16": self.objective.settings.precision == "bfloat16",
            "history": list(self.history),
            "snapshots": dict(self.snapshots),
            "networks": _on_host(self.objective.state_dict()),
            "optimizers": _on_host(optimizers),
            "average": _on_host(self.average.state_dict()) if self.average else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a :meth:`state`."""
        self.step, self.seconds = state["step"], state["seconds"]
        self.history, self.snapshots = state["history"], state["snapshots"]
        self.objective.load_state_dict(state["networks"])
        if self.average:
            self.average.load_state_dict(state["average"])
        freeze_step = self.settings.freeze_step
        self.objective.freeze(freeze_step is not None and self.step > freeze_step)
        for phase in self.phases:
            phase.optimizer.load_state_dict(state["optimizers"][phase.name])


def _on_host(state: dict[str, Any]) -> dict[str, Any]:
    """A copy that takes none of the GPU's memory, and can be saved after the GPU has failed."""
    tensors = {id(leaf): leaf for leaf in tree_leaves(state) if isinstance(leaf, Tensor)}
    return copy.deepcopy(state, {key: t.to("cpu", copy=True) for key, t in tensors.items()})
