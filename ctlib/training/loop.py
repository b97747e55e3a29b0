"""The one training loop."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_leaves
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.devices import autocast, float32_products, has_bfloat16, send
from ctlib.errors import UserError, memory_advice
from ctlib.objectives.base import Batch, Logged, Phase
from ctlib.runs.spec import DIVISION, RunSpec
from ctlib.training.batches import Batches, Real
from ctlib.training.checkpoint import load_latest, save_checkpoint
from ctlib.training.randomness import RandomState, Stream, seeded
from ctlib.training.ranks import ALONE, Ranks, StopVote
from ctlib.training.sampling import generate, update_average
from ctlib.training.split_batch import SplitBatch, backward

VERSION = 1  # raise it when the same objective, data and settings would train differently
CHECKPOINT_SECONDS = 30.0
SAVING_SHARE = 0.02  # of the time, at most: a large checkpoint is written less often
MEMORY_ADVICE = "set a micro_batch, or lower batch_size, width or size"


class Diverged(UserError):
    """Training met a non-finite value, and went back to its last good state."""


class Trainer:
    """Trains the run that ``spec`` describes, going on from ``checkpoint`` if that exists.

    Each of several ``ranks`` has a trainer, and all hold the same state.
    """

    def __init__(
        self,
        spec: RunSpec,
        data: Dataset,
        checkpoint: Path,
        device: str = "cpu",
        ranks: Ranks = ALONE,
        saves: bool = True,
    ) -> None:
        self.spec, self.data, self.checkpoint, self.ranks = spec, data, checkpoint, ranks
        self.device, self._saves = torch.device(device), saves and ranks.writes
        if self.device.type == "cuda":  # every step has the same shapes
            torch.backends.cudnn.benchmark = True
        with seeded(self.device, spec.seed, Stream.WEIGHTS):
            self.objective = spec.build(data.items.shape[1:], len(data.classes))
        # Convolutions run faster with channels last. Other layers are not affected.
        self.objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.phases = self.objective.phases()
        if getattr(spec, "generator_first", False):
            self.phases.sort(key=lambda phase: phase.name != "generator")
        self.average = copy.deepcopy(self.objective.generator) if spec.half_life else None
        self._split = SplitBatch(spec.batch_size, ranks, spec.micro_batch)
        self._split.check(self.objective, self.phases)
        share = self._split.share
        self.batches = Batches(data, spec.seed, spec.batch_size, self.device, share, spec.flip)
        self.stopping = False  # once set, training saves and returns after the step that it is in
        self._rates = [group["lr"] for group in self._groups()]
        self.step = 0
        self.seconds = 0.0
        self.history: list[dict[str, float]] = []
        self.snapshots: dict[int, Tensor] = {}
        if state := load_latest(checkpoint):
            self._resume(state)
        if spec.precision == "auto":  # a run that has trained in float32 stays in it
            began = state.get("bfloat16", self.device.type != "cpu") if state else True
            chosen = {"precision": "bfloat16" if began and has_bfloat16(self.device) else "float32"}
            self.objective.settings = self.objective.settings.model_copy(update=chosen)

    def train(
        self,
        bar: Callable[..., tqdm] = tqdm,
        title: str = "training",
        on_log: Callable[[], None] = lambda: None,
    ) -> None:
        """Run to ``spec.steps``. However this ends, the last good state is on disk."""
        if self.step >= self.spec.steps:
            return
        writes = self.ranks.writes
        bar = bar if writes else partial(tqdm, disable=True)
        if self.objective.encode_data and not self.batches.features:
            (first, *_) = self._split.parts(self._split.share)
            self.batches.keep_features(self._encode, first.stop - first.start)
        good, save_at = self._state(), time.monotonic() + CHECKPOINT_SECONDS
        saved_step = self.step if self.checkpoint.exists() else None
        stopped = self.ranks.agree(self.stopping)
        progress = bar(total=self.spec.steps, initial=self.step, desc=title, leave=False)
        vote, tf32 = StopVote(self.ranks), self.spec.precision == "tf32"
        try:
            with progress, memory_advice(MEMORY_ADVICE), float32_products(tf32):
                while self.step < self.spec.steps and not stopped:
                    stopped = self._train_to_next_log(progress, vote)
                    good = self._state()
                    if self._saves and (now := time.monotonic()) > save_at:
                        save_checkpoint(good, self.checkpoint)
                        wait = max(CHECKPOINT_SECONDS, (time.monotonic() - now) / SAVING_SHARE)
                        saved_step, save_at = self.step, now + wait
                    if writes:
                        on_log()
        finally:
            if self._saves and good["step"] != saved_step:
                save_checkpoint(good, self.checkpoint)
            self._restore(good)
        self.ranks.agree(True)  # no rank leaves before the checkpoint is written

    def stop(self) -> None:
        self.stopping = True

    def sample(self, count: int) -> Tensor:
        """Generated samples on the CPU, always from the same noise."""
        return torch.cat(list(self._generate(count)))

    def restored_sample(self, count: int) -> NDArray[Any]:
        """The same in the data's own units and type, which for images is much smaller."""
        return np.concatenate([self.data.restore(part) for part in self._generate(count)])

    def _generate(self, count: int) -> Iterator[Tensor]:
        generator, shape = self.average or self.objective.generator, self.data.items.shape[1:]
        return generate(generator, shape, count, self.spec.seed, self.device)

    def _encode(self, items: Tensor) -> Tensor:
        assert self.objective.encode_data
        with torch.no_grad(), autocast(self.device, self.objective.settings.precision):
            return self.objective.encode_data(items)

    def _train_to_next_log(self, progress: tqdm, vote: StopVote) -> bool:
        """Returns whether the ranks agreed to stop."""
        spec, first, started = self.spec, self.step, time.perf_counter()
        stops = (spec.steps, (first // spec.log_every + 1) * spec.log_every, *spec.snapshot_steps)
        log: dict[str, list[Tensor]] = defaultdict(list)
        for _ in range(first, min(stop for stop in stops if stop > first)):
            with seeded(self.device, spec.seed, Stream.STEP, self.step):
                self._step(log)
            progress.update()
            if stopped := vote(self.stopping):
                self.stopping = True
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
        return stopped

    def _step(self, log: dict[str, list[Tensor]]) -> None:
        spec, count = self.spec, len(self.data.items)
        number = self.step // spec.steps_per_batch
        factor = spec.rate_factor(self.step, epoch=number * spec.batch_size // count)
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * factor
        real, repeated = self.batches[number], self.step % spec.steps_per_batch > 0
        if self.step == spec.freeze_step:
            self.objective.freeze(True)
        start = RandomState(self.device) if getattr(spec, "same_noise", False) else None
        for phase in self.phases:
            if self.step % phase.interval or not phase.parameters:
                continue
            if start:
                start.rewind()
            for _ in range(phase.repeats - 1):
                self._update(phase, self.batches.another(), log)
            self._update(phase, real, log, repeated)
        if self.average:
            update_average(self.average, self.objective.generator, self.step, spec.half_life)
        self.step += 1

    def _update(
        self, phase: Phase, real: Real, log: dict[str, list[Tensor]], repeated: bool = False
    ) -> None:
        loss, scalars = self.gradients(phase, real, repeated)
        phase.optimizer.step()
        for name, value in {f"{phase.name}_loss": loss, **scalars}.items():
            log[name].append(value.detach().clone())  # a mean can hold on to all its terms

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

    def _state(self) -> dict[str, Any]:
        optimizers = {phase.name: phase.optimizer.state_dict() for phase in self.phases}
        return {
            "settings": self.spec.settings(),
            "data": self.data.fingerprint,
            "step": self.step,
            "seconds": self.seconds,
            "bfloat16": self.objective.settings.precision == "bfloat16",
            "history": list(self.history),
            "snapshots": dict(self.snapshots),
            "networks": _on_host(self.objective.state_dict()),
            "optimizers": _on_host(optimizers),
            "average": _on_host(self.average.state_dict()) if self.average else None,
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
        free = ("steps", "value_range", *DIVISION)  # the fingerprint tells if the range mattered
        changed = [name for name in self.spec.differences(state["settings"]) if name not in free]
        changed += ["data"] * (state["data"] not in self.data.fingerprints)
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


def _on_host(state: dict[str, Any]) -> dict[str, Any]:
    """A copy that takes none of the card's memory, and can be saved after the card has failed."""
    tensors = {id(leaf): leaf for leaf in tree_leaves(state) if isinstance(leaf, Tensor)}
    return copy.deepcopy(state, {key: t.to("cpu", copy=True) for key, t in tensors.items()})
