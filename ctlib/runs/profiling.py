"""What a run will cost: timed on a device, or counted on tensors that have no values."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
from pydantic import BaseModel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry
from tqdm import tqdm

from ctlib import provenance
from ctlib.data.dataset import Dataset
from ctlib.files import digest
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import SILENT, RunTrainer

# What we assume of a GPU: the arithmetic that it sustains, and its time to start an operator.
FLOAT32_FLOPS, ROUNDED_FLOPS, LAUNCH_SECONDS = 20e12, 50e12, 10e-6
SAME_COST = {"seed", "steps", "rho", "snapshot_steps", "snapshot_size", "log_every", "gpus"}
SAME_COST |= {"learning_rate", "navigator_rate", "encoder_rate", "log_variance", "rare_weight"}
SAME_COST |= {"decay_steps", "freeze_step", "micro_batch", "deterministic"}


class Profile(BaseModel):
    """Of a run on one rank. It is also ``pilot.json``."""

    format: int = 1
    hardware: str
    steps: int
    seconds_per_step: float
    peak_bytes: int  # of the GPU, or else of the process
    waiting_share: float  # of the time, for data


def kind(spec: RunSpec) -> str:
    """Runs of one kind take the same time for a step."""
    settings = {name: value for name, value in spec.settings().items() if name not in SAME_COST}
    return digest([settings, spec.micro_batch])[:10]


def stand_in(spec: RunSpec) -> Dataset:
    """Data of the right shape, for which no file of images is read."""
    if not spec.on_images:
        return spec.load_data()
    side, channels = spec.size or 32, spec.channels if spec.size or spec.stacked else 1
    noise = np.random.default_rng(0).integers(256, size=(8, channels, side, side), dtype=np.uint8)
    return Dataset("noise", noise, centre=127.5, scale=127.5)


def profile(
    spec: RunSpec, data: Dataset, device: str, seconds: float, bar: Callable[..., tqdm] = SILENT
) -> tuple[Profile, RunTrainer]:
    """A step to warm up, a round in which every phase has its turn, and up to ``seconds`` more."""
    process, resident = psutil.Process(), []
    short = spec.model_copy(update={"steps": 1, "snapshot_steps": ()})
    trainer = RunTrainer(short, data, device=device)
    if on_gpu := trainer.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    trainer.train(SILENT)
    warm, waited = trainer.seconds, trainer.batches.waited
    timer = threading.Timer(seconds, trainer.stop)
    for steps in (max(2, *(phase.interval for phase in trainer.phases)), spec.steps):
        trainer.settings = short.model_copy(update={"steps": 1 + steps})
        trainer.train(bar, spec.title, lambda: resident.append(process.memory_info().rss))
        if not timer.ident:
            timer.start()
    timer.cancel()
    taken, steps = trainer.seconds - warm, trainer.step - 1
    found = Profile(
        hardware=provenance.hardware(device),
        steps=steps,
        seconds_per_step=taken / steps,
        peak_bytes=torch.cuda.max_memory_allocated(device) if on_gpu else max(resident),
        waiting_share=(trainer.batches.waited - waited) / taken,
    )
    return found, trainer


class Counter(TorchDispatchMode):
    """Counts operators, their arithmetic, and the most bytes that tensors hold at one time."""

    def __init__(self) -> None:
        super().__init__()
        self.operators = self.flops = self.held = self.peak = 0
        self.known: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **(kwargs or {}))
        self.operators += not func.is_view
        if formula := flop_registry.get(func.overloadpacket):
            self.flops += formula(*args, **(kwargs or {}), out_val=out)
        for storage in (t.untyped_storage() for t in tree_leaves(out) if torch.is_tensor(t)):
            if id(storage) not in self.known:
                self.known.add(id(storage))
                self.held += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        self.peak = max(self.peak, self.held)
        return out

    def _free(self, key: int, size: int) -> None:
        self.known.remove(key)
        self.held -= size


def count(spec: RunSpec) -> dict[str, float]:
    """An average step's arithmetic and operators, and its bytes in float32, Adam's included."""
    flops = operators = 0.0
    untrained = spec.but({"pretrained": False})  # which needs no download
    trainer = RunTrainer(untrained, stand_in(spec), device="meta")
    with Counter() as counter:
        for network in filter(None, (trainer.objective, trainer.average)):
            network.state_dict()  # shows the counter the weights
        real, repeats = trainer.batches[0], 1 - 1 / spec.steps_per_batch
        for phase in (phase for phase in trainer.phases if phase.parameters):
            for repeated, share in [(False, 1 - repeats), *[(True, repeats)] * bool(repeats)]:
                counter.flops = counter.operators = 0
                trainer.gradients(phase, real, repeated)
                flops += counter.flops * share * phase.repeats / phase.interval
                operators += counter.operators * share * phase.repeats / phase.interval
    moments = 2 * sum(parameter.nbytes for parameter in trainer.objective.parameters())
    return {"flops": flops, "operators": operators, "bytes": counter.peak + moments}


def estimate(spec: RunSpec, counted: dict[str, float]) -> Profile:
    """On the GPU that we assume, where the slower of arithmetic and operators decides."""
    rate = FLOAT32_FLOPS if spec.precision == "float32" else ROUNDED_FLOPS
    seconds = max(counted["flops"] / rate, counted["operators"] * LAUNCH_SECONDS)
    figures = {"seconds_per_step": seconds, "peak_bytes": int(counted["bytes"])}
    return Profile(hardware="", steps=0, waiting_share=0, **figures)
