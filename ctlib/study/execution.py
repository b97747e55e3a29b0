"""Training a notebook's runs in their folders, each at most once, and measuring them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.runs import status
from ctlib.runs.folder import RunFolder
from ctlib.runs.identity import Code, settings_digest
from ctlib.runs.logger import Logger
from ctlib.runs.processes import Launcher
from ctlib.runs.ranks import ONE_RANK, RunRanks, check_ranks, joined, visible_gpus
from ctlib.runs.results import Run, RunSummary
from ctlib.runs.spec import RunSpec
from ctlib.runs.stopping import INTERRUPTS, Stopped
from ctlib.runs.trainer import RunTrainer
from ctlib.study.toys import frozen_at
from ctlib.training.loop import Diverged

Measure = Callable[[NDArray[Any], Dataset], dict[str, Any]]
Bar = Callable[..., tqdm]
SHOWN_IMAGES = 100  # of the many that are measured
LOOKS, LEAST_GAP = 200, 500  # grids and rough scores in a long run, and the steps between two


def train(
    spec: RunSpec,
    data: Dataset,
    folder: RunFolder,
    device: str,
    bar: Bar,
    ranks: RunRanks = ONE_RANK,
    signals: Iterable[int] = INTERRUPTS,
) -> RunTrainer:
    """To the last step, or raise. A second process waits, and then finds the run finished."""
    with ExitStack() as stack:
        with ranks.writer_first():
            if ranks.writes:
                stack.enter_context(folder.locked(wait=True))
            trainer = RunTrainer(spec, data, folder.checkpoint, device, ranks)
        every = max(spec.steps // LOOKS, LEAST_GAP)
        title = f"{spec.title}, seed {spec.seed}"
        caught = Logger(trainer, folder, every, every).train(signals, bar, title)
    if trainer.step < spec.steps:
        where = f"step {trainer.step:,} of {spec.steps:,}"
        stopped = Stopped(f"stopped and saved at {where}: the same command goes on from there")
        stopped.signals = caught
        raise stopped
    return trainer


def planned_data(spec: RunSpec, folder: RunFolder, ranks: RunRanks) -> Dataset:
    """In another process than the one that chose the folder."""
    with ranks.writer_first():
        data = spec.load_data()
        names = tuple(settings_digest(spec, known) for known in data.fingerprints)
    planned = Code.read(folder.path)
    source = {"source": planned.source} if planned else {}  # a cell's text stays in its kernel
    changed = Code.of(spec, data).model_copy(update=source).difference(planned)
    if changed or not folder.path.name.startswith(names):
        raise UserError(
            "the data or the code have changed since this run was planned: "
            "give the command again, or restart the notebook's kernel"
        )
    return data


def train_apart(
    runs: Sequence[tuple[RunSpec, RunFolder]], device: str, at_once: int, bar: Bar
) -> None:
    """In processes of their own: ``at_once`` runs at a time, each on its ranks."""
    due = list({f.path: (s, f) for s, f in runs if f.steps_done() < s.steps}.values())
    launcher = Launcher(at_once, visible_gpus())
    for spec in (spec for spec, _ in due if spec.gpus > 1):
        check_ranks(device, spec.gpus)

    def task(run: tuple[RunSpec, RunFolder]) -> None:
        work, ranks = partial(_train_rank, *run, device), run[0].gpus
        launcher.call(work, run[1].path / "process.log", ranks * (device == "cuda"), ranks)

    def tick() -> None:
        shown.update(sum(status.entry(folder.path)["step"] for _, folder in due) - shown.n)

    with bar(total=sum(spec.steps for spec, _ in due), desc="steps", leave=False) as shown:
        launcher.map(task, due, tick)


def _train_rank(spec: RunSpec, folder: RunFolder, device: str) -> None:
    with joined(device) as (ranks, device):
        train(spec, planned_data(spec, folder, ranks), folder, device, tqdm, ranks)


def execute(
    spec: RunSpec,
    data: Dataset,
    folder: RunFolder,
    measure: Measure,
    count: int,
    device: str = "cpu",
    bar: Bar = tqdm,
) -> Run:
    """Train ``spec``, resume it or find it finished, then measure ``count`` samples."""
    try:
        if spec.gpus > 1:
            train_apart([(spec, folder)], device, 1, bar)
        problem, trainer = "", train(spec, data, folder, device, bar)
    except Diverged as error:
        problem, trainer = str(error), RunTrainer(spec, data, folder.checkpoint, device)
    samples, stored = trainer.restored_sample(count), folder.settings()
    assert stored
    summary = RunSummary(
        spec=spec.model_copy(update={"dataset": data.name}),  # a name, where there was a path
        status="diverged" if problem else "finished",
        steps_done=trainer.step,
        metrics={} if problem else measure(samples, data),
        seconds=round(trainer.seconds, 2),
        fingerprint=data.fingerprint,
        **stored.made_by,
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
        run.history[f"trace/{name}"] = np.array([metrics[name] for metrics in found.values()])
    run.history["trace/step"] = np.array(list(found))
    at_freeze = found.get(frozen_at(run.spec), {}) if run.spec.freeze_step is not None else {}
    run.metrics.update({f"{name}_at_freeze": value for name, value in at_freeze.items()})
