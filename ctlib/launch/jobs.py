"""Running notebooks through papermill, several at once."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from joblib import cpu_count
from tqdm import tqdm

from ctlib.errors import UserError
from ctlib.files import digest
from ctlib.records.results import PRESETS, Results, ResultsFolder
from ctlib.study import catalogue
from ctlib.study.definition import Study
from ctlib.study.parameters import Parameters, unknown_name
from ctlib.training.stopping import INTERRUPTS, on_signals

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Job:
    notebook: Path
    parameters: dict[str, str]  # as they were typed
    name: str  # the notebook's, then its swept values
    folder: Path

    @property
    def study(self) -> Study:
        return catalogue.load(self.notebook).study

    def resolve(self) -> Parameters:
        typed = self.parameters.items()
        return self.study.resolve(**{key: None if text == "None" else text for key, text in typed})


@dataclass(frozen=True)
class Outcome:
    job: Job
    results: Results | None = None
    problem: str = ""
    moved: Path | None = None  # where results of other settings went


def choose(names: Sequence[str]) -> list[catalogue.Notebook]:
    """Notebooks by name or by path."""
    every = list(catalogue.book_notebooks())
    wanted = [own for name in names for own in (every if name.lower() == "all" else [name])]
    paths = list(dict.fromkeys(map(catalogue.find, wanted)))
    for stem, count in Counter(path.stem for path in paths).items():
        if count > 1:
            raise UserError(f"two notebooks are called {stem}: rename one, or run them apart")
    return [catalogue.load(path) for path in paths]


def plan_jobs(
    notebooks: Sequence[catalogue.Notebook], settings: Sequence[tuple[str, str]], out: Path
) -> list[Job]:
    """A job for each notebook and each combination of the values of the parameters that it has."""
    known = list(dict.fromkeys(name for own in notebooks for name in own.study.first_cell))
    given: dict[str, dict[str, None]] = {}
    for key, value in settings:
        if key == "output_dir":
            raise UserError("each notebook gets its own output_dir: choose their parent with --out")
        if key not in known:
            raise unknown_name("parameter", key, known)
        if key == "preset" and (value := value.lower()) not in PRESETS:
            raise UserError(f"preset is {value!r}: choose from {', '.join(PRESETS)}")
        given.setdefault(key, {})[value] = None
    jobs: list[Job] = []
    for notebook in notebooks:
        own = {key: values for key, values in given.items() if key in notebook.study.first_cell}
        for combination in product(*own.values()):
            chosen = dict(zip(own, combination, strict=True))
            swept = [f"{key}={_plain(chosen[key])}" for key in own if len(own[key]) > 1]
            name = "/".join(filter(None, [notebook.path.stem, ",".join(swept)]))
            jobs.append(Job(notebook.path, chosen, name, out / name))
            if len(jobs) > MAX_JOBS:
                raise UserError(f"the sweep has over {MAX_JOBS:,} runs: give fewer values")
    return jobs


def with_paper_datasets(jobs: Sequence[Job]) -> list[Job]:
    """The jobs, and those that repeat a notebook on the paper's other data sets."""
    return [
        *jobs,
        *(
            Job(
                job.notebook,
                job.parameters | {"dataset": name},
                f"{job.name}/{sub}",
                job.folder / sub,
            )
            for job in jobs
            if job.parameters.get("preset") == "paper" and "dataset" not in job.parameters
            for name in job.study.paper_datasets
            for sub in [f"dataset={name}"]
        ),
    ]


def _plain(value: str) -> str:
    """Text that is safe in a folder's name, and differs for different values."""
    safe = re.sub(r"[^a-z0-9_.+-]+", "-", Path(value).name.lower())[:40].rstrip(".")
    return value if safe == value else f"{safe}-{digest(value)[:6]}"


def run_jobs(jobs: Sequence[Job], at_once: int) -> list[Outcome]:
    """Every job's outcome, in order. On a signal, the notebooks save and stop before this does."""
    environment = dict(os.environ)
    if at_once > 1:
        environment.setdefault("OMP_NUM_THREADS", str(max(cpu_count() // at_once, 1)))
    # A notebook runs for as long as this pipe is open, so it also stops if this process is killed.
    watched, held = os.pipe()
    with (
        os.fdopen(watched, "rb") as lifeline,
        os.fdopen(held, "wb") as life,
        tqdm(total=len(jobs), unit="notebook", mininterval=1) as bar,
        on_signals(INTERRUPTS, life.close),
        ThreadPoolExecutor(at_once) as pool,
    ):

        def start(order: Path) -> "subprocess.Popen[str]":
            command = [sys.executable, "-m", "ctlib.launch.runner", str(order)]
            pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return subprocess.Popen(
                command,
                stdin=lifeline,
                env=environment,
                text=True,
                errors="replace",
                start_new_session=True,  # or a terminal's Ctrl-C would end papermill unsaved
                **pipes,
            )

        def run(job: Job) -> Outcome:
            if life.closed:
                return Outcome(job, problem="stopped before it began: give the same command again")
            outcome = _run(job, start, bar.set_postfix_str)
            bar.write(f"{job.name}: {'failed' if outcome.problem else 'done'}", sys.stderr)
            bar.update()
            return outcome

        try:
            return list(pool.map(run, jobs))
        finally:
            life.close()  # before the pool waits for them


Start = Callable[[Path], "subprocess.Popen[str]"]


def _run(job: Job, start: Start, report: Callable[[str], None]) -> Outcome:
    try:
        values = job.resolve().model_dump(mode="json", include=set(job.parameters))
        job.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(job.folder / ".lock", timeout=0):
            return _papermill(job, values | {"output_dir": str(job.folder)}, start, report)
    except Timeout:
        return Outcome(
            job, problem=f"another ctlib is writing to {job.folder}: wait, or change --out"
        )
    except (OSError, UserError) as error:
        return Outcome(job, problem=str(error))


def _papermill(
    job: Job, values: dict[str, Any], start: Start, report: Callable[[str], None]
) -> Outcome:
    # It takes its real name only once it is whole, so that a failure replaces nothing.
    draft, log = job.folder / "unfinished.ipynb", job.folder / "papermill.log"
    earlier, order = set(job.folder.glob("earlier-*")), job.folder / ".order.json"
    order.write_text(json.dumps([str(job.notebook), str(draft), values]), "utf-8")
    draft.unlink(missing_ok=True)
    with start(order) as child, log.open("w", encoding="utf-8") as file:
        for line in child.stdout or ():
            print(line, end="", file=file, flush=True)
            if progress := re.match(r"(.*\d%)\|", line):
                report(f"{job.name} {' '.join(progress[1].split())}")
    order.unlink()
    moved = next(iter(set(job.folder.glob("earlier-*")) - earlier), None)
    if child.returncode:
        return Outcome(job, problem=f"{_error(draft)} (see {log})", moved=moved)
    if (folder := ResultsFolder.open(job.folder)).results.status != "finished":
        return Outcome(job, problem="it saved no results: end it with experiment.finish(...)")
    with folder.write(f"{job.study.name}.ipynb") as notebook:
        notebook.write(draft.read_bytes())
    draft.unlink()
    return Outcome(job, folder.results, moved=moved)


def _error(notebook: Path) -> str:
    cells = json.loads(notebook.read_bytes())["cells"] if notebook.exists() else []
    errors = [out for cell in cells for out in cell.get("outputs", ()) if "evalue" in out]
    if not errors:
        return "stopped: the same command goes on from the last checkpoint"
    # A UserError's line stands alone. Any other needs its kind, as in KeyError: 'seed'.
    kind, lines = errors[0]["ename"], errors[0]["traceback"]
    return f"{kind}: " * (len(lines) > 1) + " ".join(errors[0]["evalue"].split())
