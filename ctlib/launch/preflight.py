"""Before anything is queued: are the inputs here, and what will the runs cost?"""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from tqdm import tqdm

from ctlib.data.images import load_images
from ctlib.errors import UserError
from ctlib.files import atomic_write, digest
from ctlib.launch.jobs import Job
from ctlib.metrics.features import Extractor
from ctlib.runs import profiling, recorded
from ctlib.runs.folder import RunFolder
from ctlib.runs.logger import save_grid
from ctlib.runs.profiling import Profile
from ctlib.runs.spec import RunSpec
from ctlib.runs.status import read_json

PILOT_SECONDS = 60.0
CPU_TIMED_WORK = 20_000  # batch x pixels x width^2, beyond which a CPU's step takes many seconds


def problems(jobs: Sequence[Job]) -> list[str]:
    """Open every data set and network once, which downloads them unless ctlib is offline."""
    checks: dict[Any, tuple[Callable[[], object], list[str]]] = {}
    for job in jobs:
        for key, check in _checks(job).items():
            checks.setdefault(key, (check, []))[1].append(job.name)
    found: dict[str, list[str]] = {}
    for check, users in tqdm(checks.values(), "checking inputs", leave=False, delay=1):
        try:
            check()
        except (UserError, OSError) as error:
            found.setdefault(str(error), []).extend(users)
    return [f"{line} (for {', '.join(dict.fromkeys(users))})" for line, users in found.items()]


def _checks(job: Job) -> dict[Any, Callable[[], object]]:
    plan, p = job.plan, job.plan.parameters
    checks: dict[Any, Callable[[], object]] = {}
    for spec in plan.runs:
        checks[spec.source] = partial(_open_images, spec) if spec.size else spec.load_data
        checks[spec.kind, getattr(spec, "pretrained", None)] = spec.require
    if not plan.runs:
        checks[job.name] = lambda: plan.images
    name, weights = p.extractor or "digits", p.weights
    if name != "digits":  # that one is trained on the node, from the notebook's own digits
        checks[name, weights] = partial(Extractor, name, weights)
    for path in [*p.sources, *[weights] * (name == "digits" and bool(weights))]:
        checks[path] = partial(_exists, str(path))
    return checks


def _open_images(spec: RunSpec) -> object:
    """Without decoding them all."""
    assert spec.size
    return load_images(spec.dataset, spec.size, 3, spec.crop, value_range=spec.value_range)[0]


def _exists(path: str) -> None:
    if not Path(path).expanduser().exists():
        load_images(path, 1)  # it may be a built-in name


def pilot_folder(spec: RunSpec, out: Path) -> Path:
    """One for each kind of run, and on images for each data set."""
    return out / "pilot" / digest([profiling.kind(spec), spec.on_images and spec.dataset])[:10]


def pilot(spec: RunSpec, device: str, out: Path) -> Profile:
    """A minute on the real data, on one GPU however many ranks the run will have."""
    bar = partial(tqdm, mininterval=5, file=sys.stderr)
    found, trainer = profiling.profile(spec, spec.load_data(), device, PILOT_SECONDS, bar)
    (folder := pilot_folder(spec, out)).mkdir(parents=True, exist_ok=True)
    if spec.on_images:
        save_grid(trainer, RunFolder(folder))
    with atomic_write(folder / "pilot.json") as file:
        file.write(found.model_dump_json(indent=1).encode())
    return found


def piloted(spec: RunSpec, out: Path) -> Profile | None:
    with suppress(OSError, ValidationError):
        return Profile.model_validate_json((pilot_folder(spec, out) / "pilot.json").read_bytes())
    return None


def profiles(specs: Iterable[RunSpec], device: str) -> dict[str, Profile]:
    """By kind: a few steps on noise, or a GPU's figures for a run that is too large for a CPU."""
    found = {}
    kinds = {profiling.kind(spec): spec for spec in specs}
    for kind, spec in tqdm(kinds.items(), "estimating", leave=False, delay=1):
        work = spec.batch_size * (spec.size or 32) ** 2 * spec.width**2 * spec.on_images
        with suppress(UserError):  # what it lacks is among the problems
            if device == "cpu" and work > CPU_TIMED_WORK:
                found[kind] = on_a_gpu(spec)
            else:
                found[kind] = profiling.profile(spec, profiling.stand_in(spec), device, 0)[0]
    return found


def on_a_gpu(spec: RunSpec) -> Profile:
    """As ``make gpu-check`` measured it, or else from its count, which may be stored."""
    files = (recorded.results_root().parent / f"benchmarks/{n}.json" for n in ("gpu", "cluster"))
    timed, counted = (read_json(file).get("kinds", {}) for file in files)
    if (kind := profiling.kind(spec)) in timed:
        return Profile(**timed[kind])
    return profiling.estimate(spec, counted.get(kind) or profiling.count(spec))
