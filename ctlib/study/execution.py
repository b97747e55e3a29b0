"""Executing a run specification, without Jupyter and at most once."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.records.results import Run, RunSummary
from ctlib.study import run_cache, workers
from ctlib.training.checkpoint import load_latest
from ctlib.training.loop import Diverged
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
) -> Run:
    """Train ``spec``, resume it or find it finished, then measure ``count`` samples."""
    title, problem = f"{prefix}{spec.title}, seed {spec.seed}", ""
    checkpoint = run_cache.checkpoint_of(spec, data, device)
    if ranks > 1 and (step := (load_latest(checkpoint) or {}).get("step", 0)) < spec.steps:
        order = workers.Order(spec=spec, device=device, micro_batch=micro_batch)
        try:
            with bar(total=spec.steps, initial=step, desc=title, leave=False) as progress:
                workers.train(order, ranks, checkpoint.parent, progress)
        except Diverged as error:
            problem = str(error)
    with run_cache.opened(spec, lambda: data, device, micro_batch) as trainer:
        try:
            if not problem:
                run_cache.finish(trainer, INTERRUPTS, bar, title)
        except Diverged as error:
            problem = str(error)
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
    shown = samples[:SHOWN_IMAGES].copy() if spec.on_images else samples
    return Run(summary, shown, history, snapshots, data, problem)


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
    runs: Sequence[tuple[RunSpec, int | None]],
    jobs: int,
    device: str,
    ranks: int,
    bar: Callable[..., tqdm],
) -> None:
    """Train runs, each with its micro-batch, in ``jobs`` processes. They are then in the cache."""
    cache = os.environ.get("CTLIB_CACHE", "")  # joblib keeps its processes, and their environment
    calls = (delayed(_train)(spec, device, ranks, micro_batch, cache) for spec, micro_batch in runs)
    done = Parallel(jobs, return_as="generator_unordered")(calls)
    list(bar(done, total=len(runs), desc="runs"))


def _train(spec: RunSpec, device: str, ranks: int, micro_batch: int | None, cache: str) -> None:
    os.environ["CTLIB_CACHE"] = cache
    silent = partial(tqdm, disable=True)
    execute(spec, spec.load_data(), lambda *_: {}, 1, device, silent, "", ranks, micro_batch)
