"""Executing a run specification, without Jupyter and at most once."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.records.results import Run, RunSummary
from ctlib.study import run_cache, workers
from ctlib.study.watching import failures_noted
from ctlib.training.checkpoint import load_latest
from ctlib.training.loop import Diverged, Trainer
from ctlib.training.spec import RunSpec
from ctlib.training.stopping import INTERRUPTS

Measure = Callable[[NDArray[Any], Dataset], dict[str, Any]]
SHOWN_IMAGES = 100  # of the many that are measured


def execute(
    spec: RunSpec,
    data: Dataset,
    measure: Measure,
    count: int,
    device: str = "cpu",
    bar: Callable[..., tqdm] = tqdm,
    prefix: str = "",
    ranks: int = 1,
    micro_batch: int | None = None,
    progress: Path | None = None,
) -> Run:
    """Train ``spec``, resume it or find it finished, then measure ``count`` samples."""
    title, problem = f"{prefix}{spec.title}, seed {spec.seed}", ""
    checkpoint = run_cache.checkpoint_of(spec, data, device)
    try:
        with failures_noted(progress):
            if ranks > 1 and (step := (load_latest(checkpoint) or {}).get("step", 0)) < spec.steps:
                order = workers.Order(
                    spec=spec, device=device, micro_batch=micro_batch, progress=progress
                )
                with bar(total=spec.steps, initial=step, desc=title, leave=False) as shown:
                    workers.train(order, ranks, checkpoint.parent, shown)
            with run_cache.opened(spec, lambda: data, device, micro_batch) as trainer:
                run_cache.finish(trainer, INTERRUPTS, bar, title, progress)
    except Diverged as error:
        problem, trainer = str(error), Trainer(spec, data, checkpoint, device)
    samples = trainer.restored_sample(count)
    summary = RunSummary(
        spec=spec.model_copy(update={"dataset": data.name}),  # a name, where there was a path
        status="diverged" if problem else "finished",
        steps_done=trainer.step,
        metrics={} if problem else measure(samples, data),
        seconds=round(trainer.seconds, 2),
        **run_cache.made_by(trainer),
    )
    names = dict.fromkeys(name for entry in trainer.history for name in entry)
    history = {n: np.array([entry.get(n, np.nan) for entry in trainer.history]) for n in names}
    snapshots = {step: data.restore(outputs) for step, outputs in trainer.snapshots.items()}
    kept = samples[:SHOWN_IMAGES].copy() if spec.on_images else samples
    weights = (trainer.average or trainer.objective.generator).cpu().state_dict()
    return Run(summary, kept, history, snapshots, data, problem, dict(weights))


def trace(run: Run, measure: Measure) -> None:
    """Measure each snapshot: into the history as ``trace/<metric>``, and ``<metric>_at_freeze``."""
    assert run.data
    found = {step: measure(samples, run.data) for step, samples in run.snapshots.items()}
    for name in run.metrics if found else ():
        run.history[f"trace/{name}"] = np.array([own[name] for own in found.values()])
    run.history["trace/step"] = np.array(list(found))
    at_freeze = found.get(frozen_at(run.spec), {}) if run.spec.freeze_step is not None else {}
    run.metrics.update({f"{name}_at_freeze": value for name, value in at_freeze.items()})


def frozen_at(spec: RunSpec) -> int:
    """The step of the run that is nearest to its freeze."""
    return min(max(spec.freeze_step or 0, 1), spec.steps)


def train_at_once(
    runs: Sequence[tuple[RunSpec, dict[str, Any]]], jobs: int, bar: Callable[..., tqdm]
) -> None:
    """Train runs into the cache, in ``jobs`` processes. Each has its keywords for ``execute``."""
    cache = os.environ.get("CTLIB_CACHE", "")  # joblib keeps its processes, and their environment
    done = Parallel(jobs, return_as="generator_unordered")(delayed(_train)(*r, cache) for r in runs)
    list(bar(done, total=len(runs), desc="runs"))


def _train(spec: RunSpec, how: dict[str, Any], cache: str) -> None:
    os.environ["CTLIB_CACHE"] = cache
    execute(spec, spec.load_data(), lambda *_: {}, 1, bar=partial(tqdm, disable=True), **how)
