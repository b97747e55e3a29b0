"""A study as its notebook runs it: check the parameters, train, show and save."""

import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from ctlib.data.dataset import Dataset
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.devices import available
from ctlib.display import page
from ctlib.display.sliders import sliders
from ctlib.errors import UserError
from ctlib.files import cache_folder, digest
from ctlib.records import models, provenance
from ctlib.records.recorded import results_root
from ctlib.records.results import Group, Provenance, Results, ResultsFolder, Run
from ctlib.records.table import table
from ctlib.study import first_cell, showing, watching
from ctlib.study.claims import Claim, judge
from ctlib.study.definition import Study
from ctlib.study.execution import execute, trace, train_at_once
from ctlib.study.parameters import Parameters
from ctlib.study.pools import Pool, holding, leading, pools
from ctlib.study.tables import first_seed
from ctlib.training.spec import RunSpec


class Experiment:
    """A study with the parameters in the notebook's ``namespace``.

    It belongs to those parameters. Once a cell has changed them, it shows and saves nothing.
    """

    def __init__(self, study: Study, namespace: Mapping[str, Any]) -> None:
        self._namespace, self._defined, self._started = namespace, study, time.perf_counter()
        self._bar = page.progress_bar()  # a slider's callback cannot tell who is watching
        self._given = self._read()
        self._require_current()
        names = first_cell.names(namespace) or study.first_cell
        if not names:
            raise UserError("no cell has set preset and output_dir: run the notebook from the top")
        self.study = replace(study, first_cell=dict.fromkeys(names))
        in_book = {"preset": os.environ[page.BOOK_PRESET]} if page.audience() == "book" else {}
        p = self.study.form.resolve(self._given | in_book)
        self.parameters = p.but(device=available(p.device))
        self.plan = self.study.runs(self.parameters)
        self._sets: dict[tuple[Any, ...], Dataset] = {}
        # A bad file is named before anything trains.
        sets = [data.describe() for data in dict.fromkeys(map(self._data, self.plan))]
        if not sets and study.images:
            self.images = study.images(self.parameters)
            sets = [self.images.describe()]
        joined = {"name": ", ".join(dict.fromkeys(s["name"] for s in sets)), "sets": sets}
        chosen = {"preset": p.preset} | self.study.form.departures(p)
        flags = [word for name, value in chosen.items() for word in ("-p", name, _typed(value))]
        self._made_by = Provenance(
            commit=provenance.commit(),
            versions=provenance.versions(),
            hardware=provenance.hardware(self.parameters.device),
            command=shlex.join(["papermill", f"{study.notebook}.ipynb", "out.ipynb", *flags]),
        )
        results = Results(
            experiment=study.name,
            parameters=self.study.form.public(self.parameters),
            data=sets[0] if len(sets) == 1 else joined,
            provenance=self._made_by,
        )
        self._folder = ResultsFolder(self._output_dir(results), results)
        self._lock = FileLock(
            self._folder.path.resolve() / ".writing", timeout=0, is_singleton=True
        )
        self._blank, self._finished = results.model_copy(deep=True), False
        self._runs: pd.DataFrame | None = None if self.plan else table([])

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each trained run: settings, metrics, ``samples``, ``history`` and ``data``."""
        self._require_current()
        if self._runs is None:
            raise UserError("this has not been trained: run the cell with experiment.train()")
        return self._runs

    @property
    def origin(self) -> str:
        """The preset, data, seeds and hardware, for a caption."""
        return showing.origin(self._folder.results)

    def train(self) -> None:
        """Show the plan, and train or load each run. With ``sweep``, every slider position too."""
        self._require_current()
        if not self.plan:
            return
        showing.show_plan(self.plan)
        self._runs = None
        with self.writing() as folder:  # one that cannot be had is named before the training
            frames, home = self.study.frames(self.parameters), folder.path.resolve()
            watching.announce(home, ((watching.folder_of(home, s), s) for s in self.plan + frames))
            runs = self._execute_all("runs", self.plan)
            if frames:
                self._execute_all("frames", frames)
        self._runs = table(runs)

    def show(self, name: str, figure: Figure, caption: str, alt: str) -> None:
        """Save a figure as PDF and PNG, and display it with its origin."""
        page.show(self.save(name, figure), f"{caption} {self.origin}", alt)

    def save(self, name: str, figure: Figure) -> bytes:
        plt.close(figure)
        with self.writing() as folder:
            with folder.write(f"{name}.pdf") as file:
                figure.savefig(file, format="pdf")
            with folder.write(f"{name}.png") as file:
                file.write(png := page.render(figure))
        return png

    def save_arrays(self, name: str, **arrays: Any) -> None:
        with self.writing() as folder:
            folder.save_arrays(name, arrays)

    def finish(self, metrics: dict[str, Any], claims: Sequence[Claim] = ()) -> None:
        """Judge the claims, mark the results as finished, and show the verdicts."""
        p, runs = self.parameters, self.runs
        scale = self.study.unmet(p), self.study.as_published(p)
        findings = [judge(claim, runs, metrics, *scale) for claim in claims]
        with self.writing() as folder:
            self._made_by.seconds = round(time.perf_counter() - self._started, 1)
            results = folder.results
            results.metrics, results.claims, results.status = metrics, findings, "finished"
            results.provenance = self._made_by
            folder.save()
            self._finished = True
        showing.show_verdicts(findings, self.origin, mark_ours=self.study.as_published(p))
        if page.audience() != "book":
            page.say(f"Figures, arrays and results.json are in {folder.path}.")

    def recorded(self, every: bool = False) -> list[Pool]:
        """The recorded runs at the published settings, and those of the largest other preset."""
        if not (found := pools(self.study, results_root())):
            page.say(showing.NO_RECORD)
        return found if every else leading(found)

    def sliders(self, draw: Callable[[Any], Figure], caption: str, alt: str) -> None:
        """Sliders that retrain in JupyterLab, and are recorded in the book. ``draw`` gets a run."""
        p, source, frames = self.parameters, self._folder.results, []
        data = self.runs.data[0]
        if page.audience() == "book":
            records = (r for pool in pools(self.study, results_root()) for r in pool.records)
            swept = [r for r in records if r.results.frames and r.results.data == source.data]
            if not swept:
                raise UserError(f"results/ has no frames on {data.name}: record -p sweep True")
            source, frames = swept[0].results, swept[0].load_runs("frames")

        def draw_at(**at: float) -> Figure:
            stored = [replace(r, data=data) for r in frames if r.spec == r.spec.but(**at)]
            run = stored[0] if frames else self._sound(self.study.runs(p.but(**at))[0])
            return draw(next(table([run]).itertuples()))

        start = {name: getattr(p, name) for name in self.study.sliders}
        caption = f"{caption} {showing.origin(source, first_seed=True)}"
        sliders(draw_at, self.study.sliders, start, caption, alt, self._how_to_keep)

    def explore(
        self,
        name: str,
        values: Sequence[Any],
        start: Any,
        draw: Callable[[pd.DataFrame, Any], Figure],
        caption: str,
        alt: str,
    ) -> None:
        """A slider over one axis of the plan. ``draw`` gets the first seed's runs and a value.

        The book reads its largest pool that has every position. Elsewhere, if ``name`` is a
        parameter, a value outside the plan is trained when the slider reaches it.
        """
        p, runs = self.parameters, first_seed(self.runs)
        origin = showing.origin(self._folder.results, first_seed=True)
        trains = name in self.study.first_cell
        positions = [{name: value} for value in values] if trains else [{}]
        if page.audience() == "book" and (held := holding(self.study, positions, results_root())):
            origin, runs, trains = showing.runs_origin(*held), held[1], False
        elif trains and getattr(p, name) is not None:
            start = getattr(p, name)

        def draw_at(**at: Any) -> Figure:
            if not trains:
                return draw(runs, at[name])
            return draw(table(map(self._sound, self.study.runs(p.but(**at, repeats=1)))), at[name])

        keep = self._how_to_keep if trains else None
        sliders(draw_at, {name: values}, {name: start}, f"{caption} {origin}", alt, keep)

    @contextmanager
    def writing(self) -> Iterator[ResultsFolder]:
        """The output folder, which no other notebook can have from now until this one finishes."""
        self._require_current()
        folder = self._folder
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UserError(
                f"another notebook is writing to {folder.path}: wait, or change output_dir"
            ) from None
        except OSError as error:
            raise UserError(
                f"output_dir {folder.path} cannot be written ({error.strerror}): choose another"
            ) from error
        try:
            folder.results = self._blank.model_copy(deep=True)
            if self.plan and self._runs is not None and not folder.holds(self.plan):
                raise UserError(f"{folder.path} has lost these runs: run experiment.train() again")
            if moved := folder.begin(self.plan):
                page.say(f"output_dir held results of other settings. They are now in {moved}.")
            yield folder
        finally:
            if self._finished:
                self._lock.release(force=True)

    def _read(self) -> dict[str, Any]:
        names = first_cell.names(self._namespace)
        usual = {} if names else self._defined.first_cell
        names = [*(names or usual), *first_cell.injected(self._namespace)]
        return {name: self._namespace.get(name, usual.get(name)) for name in names}

    def _require_current(self) -> None:
        study, known = self._defined, self._namespace
        now, then = self._read(), self._given
        changed = [key for key in now | then if repr(now.get(key)) != repr(then.get(key))]
        if changed := changed + ["study"] * (known.get("study", study) is not study):
            raise UserError(
                f"this has not been trained, since {changed[0]} has changed: "
                "run the cell with Experiment(...) again"
            )
        for part in (study.plan, study.measure):
            if known.get(part.__name__, part) is not part:
                raise UserError(f"{part.__name__} was edited: run the cell with Study(...) again")

    def _output_dir(self, results: Results) -> Path:
        if self.parameters.output_dir:
            return Path(self.parameters.output_dir).expanduser()
        home = cache_folder() / "outputs" if page.audience() == "book" else Path("runs")
        key = digest([results.parameters, results.data, [s.settings() for s in self.plan]])[:8]
        return home / f"{self.study.name}-{self.parameters.preset}-{key}"

    def _how_to_keep(self, **at: Any) -> str:
        values = " and ".join(f"{name} = {value!r}" for name, value in at.items())
        return f"To keep this, set {values} in the first cell and run all: it is trained already."

    def _data(self, spec: RunSpec) -> Dataset:
        key = (spec.dataset, spec.columns, spec.points, spec.rare_weight, spec.size, spec.stacked)
        if key not in self._sets:
            self._sets[key] = spec.load_data()
        return self._sets[key]

    def _how(self, spec: RunSpec, watched: bool) -> dict[str, Any]:
        p = self.parameters
        return {
            "device": p.device,
            "ranks": p.gpus or 1,
            "micro_batch": p.micro_batch or self.study.micro_batch(spec),
            "progress": watching.folder_of(self._folder.path.resolve(), spec) if watched else None,
        }

    def _execute(self, spec: RunSpec, prefix: str = "") -> Run:
        """A run of the plan has its number as a ``prefix``, and a slider's run has none."""
        p, how = self.parameters, self._how(spec, watched=bool(prefix))
        measure = partial(_measure, self.study, p)
        run = execute(
            spec, self._data(spec), measure, p.samples, bar=self._bar, prefix=prefix, **how
        )
        if self.study.traced and not run.problem:
            trace(run, measure)
        return run

    def _sound(self, spec: RunSpec) -> Run:
        if (run := self._execute(spec)).problem:
            raise UserError(run.problem)
        return run

    def _execute_all(self, group: Group, specs: list[RunSpec]) -> list[Run]:
        p, folder, runs = self.parameters, self._folder, []
        if p.jobs > 1:
            train_at_once([(s, self._how(s, watched=True)) for s in specs], p.jobs, self._bar)
        for number, spec in enumerate(specs, start=1):
            runs.append(run := self._execute(spec, f"{number}/{len(specs)}: "))
            if run.problem:
                folder.results.status = "diverged"
                setattr(folder.results, group, [own.summary for own in runs])
                folder.save()
                raise UserError(run.problem)
        for index, run in enumerate(runs if group == "runs" else ()):
            models.save(folder, index, run)
        folder.save_runs(group, [self._thinned(run) for run in runs])
        return runs

    def _thinned(self, run: Run) -> Run:
        """What the results keep: what figures draw. float32 holds all of a toy's digits."""
        study = self.study
        if run.spec.seed != self.parameters.seed and not study.keeps_every_seed:
            return replace(run, samples=run.samples[:0], snapshots={})
        dtype = np.float32 if run.spec.dataset in (*TOYS_2D, *MIXTURES) else run.samples.dtype
        kept = study.kept(run.spec) if callable(study.kept) else study.kept
        snapshots = {at: v[: study.kept_snapshots].astype(dtype) for at, v in run.snapshots.items()}
        return replace(run, samples=run.samples[:kept].astype(dtype), snapshots=snapshots)


def _measure(study: Study, p: Parameters, samples: Any, data: Dataset) -> dict[str, Any]:
    return study.measure(samples, data, p)


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
