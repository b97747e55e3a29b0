"""Executing a run specification, without Jupyter and at most once."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from pydantic import BaseModel
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.files import atomic_write, cache_subfolder, digest
from ctlib.suite import provenance
from ctlib.training.loop import Diverged, Trainer
from ctlib.training.spec import RunSpec

# Raise this when a change makes an existing specification train differently.
ALGORITHM = 1

Measure = Callable[[NDArray[Any], Dataset], dict[str, Any]]


class RunSummary(BaseModel):
    """A run's entry in ``results.json``."""

    spec: RunSpec
    status: Literal["finished", "diverged"]
    steps_done: int
    metrics: dict[str, Any]
    seconds: float
    commit: str
    hardware: str


@dataclass(frozen=True)
class Run:
    """A run and the arrays to draw it from. Samples are in the data's own units."""

    summary: RunSummary
    samples: NDArray[Any]
    history: dict[str, NDArray[np.float64]]
    snapshots: dict[int, NDArray[Any]]
    problem: str = ""

    @property
    def spec(self) -> RunSpec:
        return self.summary.spec

    @property
    def metrics(self) -> dict[str, Any]:
        return self.summary.metrics


def mean_metrics(runs: list[Run]) -> dict[str, Any]:
    return {k: np.mean([run.metrics[k] for run in runs], axis=0).tolist() for k in runs[0].metrics}


def execute(
    spec: RunSpec,
    data: Dataset,
    measure: Measure,
    count: int,
    device: str = "cpu",
    bar: Callable[..., tqdm] = tqdm,
    prefix: str = "",
) -> Run:
    """Train ``spec``, resume it or find it finished, then measure ``count`` samples."""
    kind = device.partition(":")[0]
    folder = cache_subfolder("runs", digest([ALGORITHM, spec.settings(), data.fingerprint, kind]))
    problem = ""
    with FileLock(folder / "lock"):  # a second process waits, then finds the run finished
        trainer = Trainer(spec, data, folder / "checkpoint.pt", device)
        origin = folder / "origin.json"
        if trainer.step < spec.steps or not origin.exists():
            made_by = {"commit": provenance.commit(), "hardware": provenance.hardware(device)}
            with atomic_write(origin) as file:
                file.write(json.dumps(made_by).encode())
        try:
            what = spec.label or f"rho {spec.rho:g}, batch {spec.batch_size}"
            trainer.train(bar, f"{prefix}{what}, seed {spec.seed}")
        except Diverged as error:
            problem = str(error)
    samples = trainer.restored_sample(count)
    summary = RunSummary(
        spec=spec.model_copy(update={"dataset": data.name}),  # a name, where there was a path
        status="diverged" if problem else "finished",
        steps_done=trainer.step,
        metrics={} if problem else measure(samples, data),
        seconds=round(trainer.seconds, 2),
        **json.loads(origin.read_text()),
    )
    names = dict.fromkeys(name for entry in trainer.history for name in entry)
    history = {n: np.array([entry.get(n, np.nan) for entry in trainer.history]) for n in names}
    snapshots = {step: data.restore(outputs) for step, outputs in trainer.snapshots.items()}
    return Run(summary, samples, history, snapshots, problem)
