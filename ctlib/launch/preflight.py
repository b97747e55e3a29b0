"""Before anything is queued: the runs that notebooks need, their inputs, and their cost."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ctlib.data.images import load_images
from ctlib.errors import UserError
from ctlib.files import digest
from ctlib.launch.jobs import Job
from ctlib.metrics.features import Extractor
from ctlib.models.pretrained import ResNet18
from ctlib.objectives.sinkhorn import samples_loss
from ctlib.study.methods import IN_FROZEN_ENCODER
from ctlib.study.parameters import Parameters
from ctlib.study.watching import folder_of
from ctlib.training.spec import RunSpec
from ctlib.training.timing import Timing, time_steps

CPU_TIMED_WORK = 20_000  # batch x pixels x width^2, beyond which a CPU's step takes many seconds
SAME_COST = {"seed", "steps", "rho", "snapshot_steps", "learning_rate", "log_variance"}
SAME_COST |= {"navigator_rate", "encoder_rate", "decay_steps", "log_every", "rare_weight"}


@dataclass(frozen=True)
class Training:
    spec: RunSpec
    ranks: int | None  # if the notebook's parameters say
    micro_batch: int | None
    device: str
    progress: Path

    @property
    def kind(self) -> str:
        """Runs of one kind take the same time for a step."""
        settings = {k: v for k, v in self.spec.settings().items() if k not in SAME_COST}
        data = self.spec.dataset if self.spec.on_images else ""
        return digest([settings, data, self.micro_batch, self.device])[:10]

    @property
    def key(self) -> str:
        """Two notebooks that need the same run share it."""
        return digest([self.spec.settings(), self.spec.dataset, self.spec.columns, self.device])


@dataclass(frozen=True)
class Planned:
    job: Job
    parameters: Parameters
    trainings: list[Training]


def plan(job: Job) -> Planned:
    study, home = job.study, job.folder.resolve()
    try:
        p = job.resolve()
        specs = study.runs(p) + study.frames(p)
    except UserError as error:
        raise UserError(f"{job.name}: {error}") from None
    runs = [
        Training(s, p.gpus, p.micro_batch or study.micro_batch(s), p.device, folder_of(home, s))
        for s in specs
    ]
    return Planned(job, p, runs)


def problems(plans: Sequence[Planned]) -> list[str]:
    """Open every data set and network once, which downloads them unless ctlib is offline."""
    checks: dict[Any, tuple[Callable[[], object], list[str]]] = {}
    for planned in plans:
        for key, check in _checks(planned).items():
            checks.setdefault(key, (check, []))[1].append(planned.job.name)
    found: dict[str, list[str]] = {}
    for check, users in tqdm(checks.values(), "checking inputs", leave=False, delay=1):
        try:
            check()
        except (UserError, OSError) as error:
            found.setdefault(str(error), []).extend(users)
    return [f"{line} (for {', '.join(dict.fromkeys(users))})" for line, users in found.items()]


def _checks(planned: Planned) -> dict[Any, Callable[[], object]]:
    p, study = planned.parameters, planned.job.study
    checks: dict[Any, Callable[[], object]] = {}
    for spec in (training.spec for training in planned.trainings):
        key = (spec.dataset, spec.columns, spec.size, spec.crop, spec.value_range)
        checks[key] = partial(_open_images, spec) if spec.size else spec.load_data
        if spec.objective in IN_FROZEN_ENCODER and spec.pretrained:
            checks[ResNet18] = ResNet18
        if spec.objective == "sinkhorn":
            checks[samples_loss] = partial(samples_loss, spec.power, spec.blur)
    if not planned.trainings and study.images:
        checks[planned.job.name] = partial(study.images, p)
    name, weights = p.extractor or "digits", p.weights
    if name != "digits":  # that one is trained on the node, from the notebook's own digits
        checks[name, weights] = partial(Extractor, name, weights)
    for path in [*p.sources, *[weights] * (name == "digits" and bool(weights))]:
        checks[path] = partial(_exists, str(path))
    return checks


def _open_images(spec: RunSpec) -> object:
    """Decoding all of them is left to the node."""
    assert spec.size
    return load_images(spec.dataset, spec.size, 3, spec.crop, value_range=spec.value_range)[0]


def _exists(path: str) -> None:
    if not Path(path).expanduser().exists():
        load_images(path, 1)  # it may be a built-in name


def timings(trainings: Sequence[Training], device: str) -> dict[str, Timing | None]:
    """By each run's key. None for a run that is too large to time on a CPU, or cannot start."""
    known: dict[str, Timing | None] = {}

    def timing(training: Training) -> Timing | None:
        spec = training.spec
        work = spec.batch_size * (spec.size or 32) ** 2 * spec.width**2 * spec.on_images
        if device == "cpu" and work > CPU_TIMED_WORK:
            return None
        if training.kind not in known:
            known[training.kind] = None
            with suppress(UserError):  # what it lacks is among the problems
                known[training.kind] = time_steps(spec, device, training.micro_batch)
        return known[training.kind]

    return {t.key: timing(t) for t in tqdm(trainings, "timing", leave=False, delay=1)}
