"""Running notebooks through papermill, several at once."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from ctlib.errors import UserError
from ctlib.files import digest
from ctlib.runs import status
from ctlib.runs.processes import Launcher
from ctlib.runs.ranks import visible_gpus
from ctlib.runs.results import PRESETS, Results, ResultsFolder
from ctlib.runs.spec import SETTINGS
from ctlib.settings import unknown_name
from ctlib.study import catalogue
from ctlib.study.definition import Study
from ctlib.study.plan import Plan

MAX_JOBS = 10_000


@dataclass(frozen=True, eq=False)
class Job:
    notebook: Path
    parameters: dict[str, str]  # as they were typed
    name: str  # the notebook's, then its swept values
    folder: Path
    sets: dict[Any, Any] = field(default_factory=dict)  # the data that one command's jobs share

    @property
    def study(self) -> Study:
        return catalogue.load(self.notebook).study

    @property
    def values(self) -> dict[str, str | None]:
        return {name: None if text == "None" else text for name, text in self.parameters.items()}

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.study, self.study.resolve(**self.values), self.sets)

    @property
    def executed(self) -> Path:
        return self.folder / f"{self.study.name}.ipynb"

    def drawn_since(self, file: Path) -> bool:
        return self.executed.exists() and self.executed.stat().st_mtime > file.stat().st_mtime

    def but(self, **parameters: str) -> "Job":
        return replace(self, parameters=self.parameters | parameters)


@dataclass(frozen=True)
class Outcome:
    job: Job
    results: Results | None = None
    problem: str = ""
    moved: Path | None = None  # where results of other settings went


def choose(names: Sequence[str]) -> list[catalogue.Notebook]:
    """Notebooks by name or by path."""
    every = list(catalogue.book_notebooks())
    wanted = [one for name in names for one in (every if name.lower() == "all" else [name])]
    paths = list(dict.fromkeys(map(catalogue.find, wanted)))
    for stem, count in Counter(path.stem for path in paths).items():
        if count > 1:
            raise UserError(f"two notebooks are called {stem}: rename one, or run them apart")
    return [catalogue.load(path) for path in paths]


def plan_jobs(
    notebooks: Sequence[catalogue.Notebook], settings: Sequence[tuple[str, str]], out: Path
) -> list[Job]:
    """A job for each notebook and each combination of the values of the parameters that it has."""
    known = {"overrides"}.union(*(notebook.study.form.names for notebook in notebooks))
    given: dict[str, dict[str, None]] = {}
    for key, value in settings:
        if key == "output_dir":
            raise UserError("each notebook gets its own output_dir: choose their parent with --out")
        if key not in known:
            raise unknown_name("parameter", key, sorted(known))
        if key == "preset" and (value := value.lower()) not in PRESETS:
            raise UserError(f"preset is {value!r}: choose from {', '.join(PRESETS)}")
        given.setdefault(key, {})[value] = None
    preset = next(iter(given.get("preset", ["quick"])))
    read = {notebook.path: _read_by(notebook.study, preset) for notebook in notebooks}
    by_none = given.keys() - set().union(*read.values())  # each notebook then judges for itself
    jobs: list[Job] = []
    sets: dict[Any, Any] = {}
    for path, names in read.items():
        taken = {key: values for key, values in given.items() if key in names | by_none}
        for combination in product(*taken.values()):
            chosen = dict(zip(taken, combination, strict=True))
            swept = [f"{key}={_plain(chosen[key])}" for key in taken if len(taken[key]) > 1]
            name = "/".join(filter(None, [path.stem, ",".join(swept)]))
            jobs.append(Job(path, chosen, name, out / name, sets))
            if len(jobs) > MAX_JOBS:
                raise UserError(f"the sweep has over {MAX_JOBS:,} runs: give fewer values")
    return jobs


def _read_by(study: Study, preset: str) -> set[str]:
    """Its parameters, and the settings that its runs leave to the user."""
    names = {*study.first_cell, *(set(study.form.names) - SETTINGS.keys() - {"freeze_epoch"})}
    with suppress(UserError):  # its first cell may leave a value to be given
        specs = study.runs(study.resolve(preset=preset))
        names |= {name for spec in specs for name in spec.values()} - {"dataset", "steps"}
        names |= {"overrides"} if specs else set()
        names |= {"freeze_epoch"} if specs and not any(s.on_images for s in specs) else set()
    return names


def with_paper_datasets(jobs: Sequence[Job]) -> list[Job]:
    """The jobs, and those that repeat a notebook on the paper's other data sets."""
    further = [
        replace(job.but(dataset=name), name=f"{job.name}/{sub}", folder=job.folder / sub)
        for job in jobs
        if job.parameters.get("preset") == "paper" and "dataset" not in job.parameters
        for name in job.study.paper_datasets
        for sub in [f"dataset={name}"]
    ]
    return [*jobs, *further]


def _plain(value: str) -> str:
    """Text that is safe in a folder's name, and differs for different values."""
    safe = re.sub(r"[^a-z0-9_.+-]+", "-", Path(value).name.lower())[:40].rstrip(".")
    return value if safe == value else f"{safe}-{digest(value)[:6]}"


def start_afresh(jobs: Sequence[Job], out: Path, say: Callable[[str], None]) -> None:
    """Empty the runs' folders, unless the same command did so before and has not finished."""
    mark = out / f".fresh-{digest([(job.name, job.plan.results().identity) for job in jobs])}"
    if mark.exists() and not all(job.drawn_since(mark) for job in jobs):
        return say(f"Going on with the unfinished --fresh. To start over, delete {mark}")
    out.mkdir(parents=True, exist_ok=True)
    for job in jobs:
        job.plan.folders(say, fresh=True)
    mark.touch()


def run_jobs(jobs: Sequence[Job], at_once: int) -> list[Outcome]:
    """Every job's outcome, in order. On a signal, the notebooks save and stop before this does."""
    launcher, running = Launcher(at_once, visible_gpus()), list[Job]()

    def run(job: Job) -> Outcome:
        if launcher.stopped:
            return Outcome(job, problem="stopped before it began: give the same command again")
        running.append(job)
        outcome = _run(job, launcher)
        running.remove(job)
        bar.write(f"{job.name}: {'failed' if outcome.problem else 'done'}", sys.stderr)
        bar.update()
        return outcome

    def show() -> None:
        for job in running[:1]:
            entries = [status.entry(link) for link in job.folder.glob("progress/*")]
            done, due = (sum(entry[key] or 0 for entry in entries) for key in ("step", "steps"))
            label(job.name + f" {done / max(due, 1):.0%}" * bool(due))

    with tqdm(total=len(jobs), unit="notebook", mininterval=1) as bar:
        label = lru_cache(maxsize=1)(bar.set_postfix_str)  # it redraws only when the text changes
        return launcher.map(run, jobs, show)


def _run(job: Job, launcher: Launcher) -> Outcome:
    try:
        values = job.plan.parameters.model_dump(mode="json", include=set(job.parameters))
        job.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(job.folder / ".lock", timeout=0):
            return _papermill(job, job.values | values | {"output_dir": str(job.folder)}, launcher)
    except Timeout:
        problem = f"another ctlib is writing to {job.folder}: wait, or change --out"
    except (OSError, UserError) as error:
        problem = str(error)
    return Outcome(job, problem=problem)


def _papermill(job: Job, values: dict[str, Any], launcher: Launcher) -> Outcome:
    from ctlib.launch import runner  # planning needs no Jupyter

    # It takes its real name only once it is whole, so that a failure replaces nothing.
    draft, log = job.folder / "unfinished.ipynb", job.folder / "papermill.log"
    earlier, problem = set(job.folder.glob("earlier-*")), ""
    draft.unlink(missing_ok=True)
    work, p = partial(runner.execute, job.notebook, draft, values), job.plan.parameters
    gpus = p.jobs * (p.gpus or 1) * (p.device in ("auto", "cuda"))  # cuda:N keeps its meaning
    try:
        launcher.call(work, log, gpus, stop=runner.stop_kernel)
    except UserError as error:
        cause = _error(draft) or "stopped: the same command goes on" * launcher.stopped
        problem = f"{cause} (see {log})" if cause else str(error)
    moved = next(iter(set(job.folder.glob("earlier-*")) - earlier), None)
    if problem:
        return Outcome(job, problem=problem, moved=moved)
    if (folder := ResultsFolder.open(job.folder)).results.status != "finished":
        return Outcome(job, problem="it saved no results: end it with experiment.finish(...)")
    with folder.write(job.executed.name) as notebook:
        notebook.write(draft.read_bytes())
    draft.unlink()
    return Outcome(job, folder.results, moved=moved)


def _error(notebook: Path) -> str:
    cells = json.loads(notebook.read_bytes())["cells"] if notebook.exists() else []
    for error in (out for cell in cells for out in cell.get("outputs", ()) if "evalue" in out):
        # A UserError's line stands alone. Any other needs its kind, as in KeyError: 'seed'.
        return f"{error['ename']}: " * (len(error["traceback"]) > 1) + " ".join(
            error["evalue"].split()
        )
    return ""
