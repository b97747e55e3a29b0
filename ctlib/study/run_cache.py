"""Training a run into the cache, where the same specification and data find it again."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.files import atomic_write, cache_subfolder, digest
from ctlib.records import provenance
from ctlib.study.watching import watched
from ctlib.training.loop import Trainer
from ctlib.training.ranks import ALONE, Ranks
from ctlib.training.spec import RunSpec
from ctlib.training.stopping import Stopped, on_signals

# Raise an objective's number, from 1, when a change makes one of its runs train differently.
ALGORITHM = dict.fromkeys(("debiased_ct", "gan_debiased_ct", "stylegan2_debiased_ct"), 2)


def checkpoint_of(spec: RunSpec, data: Dataset, device: str) -> Path:
    algorithm = ALGORITHM.get(spec.objective, 1)
    key = digest([algorithm, spec.settings(), data.fingerprint, device.partition(":")[0]])
    return cache_subfolder("runs", key) / "checkpoint.pt"


@contextmanager
def opened(
    spec: RunSpec,
    load: Callable[[], Dataset],
    device: str,
    micro_batch: int | None = None,
    ranks: Ranks = ALONE,
) -> Iterator[Trainer]:
    """The run as far as it has come. A second process waits, and then finds it finished."""
    with ExitStack() as held:
        with ranks.writer_first():
            checkpoint = checkpoint_of(spec, data := load(), device)
            if ranks.writes:
                held.enter_context(_locked(checkpoint.with_name("lock"), spec))
            trainer = Trainer(spec, data, checkpoint, device, ranks, micro_batch)
        yield trainer


@contextmanager
def _locked(file: Path, spec: RunSpec) -> Iterator[None]:
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for the process that trains {spec.title}, and holds {file}.", flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def finish(
    trainer: Trainer,
    signals: Iterable[int],
    bar: Callable[..., tqdm],
    title: str,
    progress: Path | None = None,
) -> None:
    """Train to the last step, or raise. Any of ``signals`` saves and stops."""
    origin, ranks = trainer.checkpoint.with_name("origin.json"), trainer.ranks
    with on_signals(signals, trainer.stop):
        ranks.agree(True)  # from here on, every rank answers a signal by saving
        if ranks.writes and trainer.step < trainer.spec.steps:
            hardware = provenance.hardware(str(trainer.device), ranks.count)
            with atomic_write(origin) as file:
                file.write(
                    json.dumps({"commit": provenance.commit(), "hardware": hardware}).encode()
                )
        with watched(trainer, progress) as on_log:
            trainer.train(bar, title, on_log)
    if trainer.step < trainer.spec.steps:
        raise Stopped(
            f"stopped and saved at step {trainer.step:,} of {trainer.spec.steps:,}: "
            "the same command goes on from there"
        )


def made_by(trainer: Trainer) -> dict[str, str]:
    try:
        return json.loads(trainer.checkpoint.with_name("origin.json").read_bytes())
    except (OSError, ValueError):  # the run is whole without it
        return {"commit": "", "hardware": "unknown hardware"}
