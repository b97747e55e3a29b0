"""The loop on a run's specification and data, with a checkpoint on disk."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.devices import autocast
from ctlib.errors import UserError
from ctlib.runs.batches import DatasetBatches
from ctlib.runs.checkpoint import load_latest, save_checkpoint
from ctlib.runs.ranks import ONE_RANK, RunRanks, StopVote
from ctlib.runs.spec import DIVISION, RunSpec
from ctlib.training.loop import Trainer
from ctlib.training.randomness import Stream, seeded

SILENT = partial(tqdm, disable=True)


class RunTrainer(Trainer):
    """Trains the run that ``spec`` describes, going on from ``checkpoint`` if that exists.

    Each of several ``ranks`` has a trainer, and all hold the same state.
    """

    settings: RunSpec
    batches: DatasetBatches
    ranks: RunRanks

    def __init__(
        self,
        spec: RunSpec,
        data: Dataset,
        checkpoint: Path | None = None,
        device: str = "cpu",
        ranks: RunRanks = ONE_RANK,
    ) -> None:
        with seeded(torch.device(device), spec.seed, Stream.WEIGHTS):
            objective = spec.build(data.items.shape[1:], len(data.classes))
        batches = DatasetBatches(data, spec.batch_size, spec.flip)
        super().__init__(objective, batches, spec, device, ranks)
        self.data, self.checkpoint, self._vote = data, checkpoint, StopVote(ranks)
        self.stopping = False  # once set, training saves and returns after the step that it is in
        if checkpoint and (state := load_latest(checkpoint)):
            self._resume(state)
        self._saved_step = self.step if checkpoint and checkpoint.exists() else None

    @property
    def spec(self) -> RunSpec:
        return self.settings

    def train(
        self,
        bar: Callable[..., tqdm] = tqdm,
        title: str = "training",
        on_log: Callable[[], None] = lambda: None,
    ) -> None:
        """However this ends, the last good state is on disk."""
        if self.step >= self.spec.steps:
            return
        if self.objective.encode_data and not self.batches.features:
            (first, *_) = self._split.parts(self._split.share)
            self.batches.keep_features(self._encode, first.stop - first.start)
        if self.ranks.agree(self.stopping):
            self.save(self.state())
        elif self.ranks.writes:
            super().train(bar, title, on_log)
        else:
            super().train(SILENT)
        self.ranks.agree(True)  # no rank leaves before the checkpoint is written

    def save(self, state: dict[str, Any]) -> None:
        if self.checkpoint and self.ranks.writes and state["step"] != self._saved_step:
            run = {"settings": self.spec.settings(), "data": self.data.fingerprint}
            save_checkpoint(run | state, self.checkpoint)
            self._saved_step = state["step"]

    def stop(self) -> None:
        self.stopping = True

    def restored_sample(self, count: int) -> NDArray[Any]:
        """Samples in the data's own units and type, which for images is much smaller."""
        return np.concatenate([self.data.restore(part) for part in self._generate(count)])

    def _stops(self) -> bool:
        if agreed := self._vote(self.stopping):
            self.stop()
        return agreed

    def _encode(self, items: Tensor) -> Tensor:
        assert self.objective.encode_data
        with torch.no_grad(), autocast(self.device, self.objective.settings.precision):
            return self.objective.encode_data(items)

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
        self.restore(state)
        if self.spec.precision == "auto" and not state.get("bfloat16", self.device.type != "cpu"):
            began = {"precision": "float32"}  # a run that has trained in float32 stays in it
            self.objective.settings = self.objective.settings.model_copy(update=began)
