"""A study as its notebook runs it: check the parameters, train, show and save."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from ctlib import provenance
from ctlib.data.images import Images
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.devices import available
from ctlib.display import page, plots
from ctlib.display.sliders import sliders
from ctlib.errors import UserError
from ctlib.files import cache_folder
from ctlib.runs import models, status
from ctlib.runs.folder import RunFolder
from ctlib.runs.recorded import recorded, results_root
from ctlib.runs.results import Group, ResultsFolder, Run
from ctlib.runs.spec import RunSpec
from ctlib.runs.table import table
from ctlib.study import cache, first_cell, shipped, showing
from ctlib.study.claims import Claim, judge
from ctlib.study.definition import Study
from ctlib.study.execution import execute, trace, train_apart
from ctlib.study.plan import Plan
from ctlib.study.pools import Pool, holding, leading, pools
from ctlib.study.tables import first_seed
from ctlib.training.loop import Diverged


class Experiment:
    """A study with the parameters in the notebook's ``namespace``.

    It belongs to those parameters. Once a cell has changed them, it shows and saves nothing.
    """

    def __init__(self, study: Study, namespace: Mapping[str, Any]) -> None:
        self._namespace, self._defined, self._started = namespace, study, time.perf_counter()
        self._bar = page.progress_bar()  # a slider's callback cannot tell who is watching
        self._given, self._in_book = self._read(), page.audience() == "book"
        names = first_cell.names(namespace, study)[0] or study.first_cell
        self.study = replace(study, first_cell=dict.fromkeys(names))
        preset = {"preset": os.environ[page.BOOK_PRESET]} if self._in_book else {}
        p = self.study.form.resolve(self._given | preset)
        self.parameters = p.but(device=available(p.device))
        self._plan = Plan(self.study, self.parameters)
        self.plan = self._plan.runs
        self._require_current()
        self._edited = shipped.is_edited(self.study, self._given | preset)
        self._blank = self._plan.results(provenance.hardware(self.parameters.device))
        self._own = [spec for spec in self.plan if spec.own]  # whose methods are the notebook's
        self._wanted = self._plan.wanted(self._own)
        home = cache_folder() / "outputs" if self._in_book else Path("runs")
        usual = home / f"{study.name}-{p.preset}-{self._blank.identity[:8]}"
        self._folder = ResultsFolder(Path(p.output_dir or usual).expanduser(), self._blank)
        lock = self._folder.path.resolve() / ".writing"
        self._lock, self._finished = FileLock(lock, timeout=0, is_singleton=True), False
        self._runs: pd.DataFrame | None = None if self.plan else table([])

    @property
    def images(self) -> Images:
        """The data of a study that trains nothing."""
        return self._plan.images

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, with settings, metrics, ``samples``, ``history`` and ``data``."""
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
        if self._plan.wanted(self._own, anew=True) != self._wanted:
            raise UserError("the loss was edited: run the cell with Experiment(...) again")
        showing.show_plan(self.plan)
        self._runs, count = None, len(self.plan)
        with self.writing() as output:  # one that cannot be had is named before the training
            self._plan.link(folders := self._plan.folders(self._say), output.path)
            if source := "\n".join(dict.fromkeys(run.code.source for run in self._wanted)):
                with output.write("method.py") as file:
                    file.write(source.encode())
            self._say_stored(folders[:count])
            runs = self._execute_all("runs", list(zip(self.plan, folders, strict=False)))
            if frames := self._plan.frames:
                self._execute_all("frames", list(zip(frames, folders[count:], strict=True)))
        self._runs = table(runs)

    def show(self, name: str, figure: Figure, caption: str, alt: str) -> None:
        """Save a figure as PDF and PNG, and display it with its origin."""
        page.show(self.save(name, figure), showing.captioned(caption, self._folder.results), alt)

    def save(self, name: str, figure: Figure) -> bytes:
        plt.close(figure)
        with self.writing() as folder:
            with folder.write(f"{name}.pdf") as file:
                figure.savefig(file, format="pdf")
            with folder.write(f"{name}.png") as file:
                file.write(png := plots.render(figure))
        return png

    def save_arrays(self, name: str, **arrays: Any) -> None:
        with self.writing() as folder:
            folder.save_arrays(name, arrays)

    def finish(self, metrics: dict[str, Any], claims: Sequence[Claim] = ()) -> None:
        """Judge the claims, mark the results as finished, and show the verdicts."""
        p, runs = self.parameters, self.runs
        why = "with an edited loss or recipe" if self._edited else self.study.skip_reason(p)
        published = not self._edited and self.study.as_published(p)
        findings = [judge(claim, runs, metrics, why, published) for claim in claims]
        with self.writing() as folder:
            results, seconds = folder.results, round(time.perf_counter() - self._started, 1)
            results.metrics, results.claims, results.status = metrics, findings, "finished"
            results.provenance = self._blank.provenance.model_copy(update={"seconds": seconds})
            results.edited = self._edited
            folder.save()
            self._finished = True
        showing.show_verdicts(findings, self.origin, mark_ours=published)
        self._say(f"Figures, arrays and results.json are in {folder.path}.")

    def recorded(self, every: bool = False) -> list[Pool]:
        """The recorded runs at the published settings, and those of the largest other preset."""
        found, stored = pools(self.study, results_root()), recorded(self.study.name, results_root())
        if other := len(stored) - sum(len(pool.records) for pool in found):
            page.say(
                f"Records that are left out, since this notebook now plans other runs: {other}."
            )
        elif not found:
            page.say(showing.NO_RECORD)
        return found if every else leading(found)

    def sliders(self, draw: Callable[[Any], Figure], caption: str, alt: str) -> None:
        """Sliders that retrain in JupyterLab, and are recorded in the book. ``draw`` gets a run."""
        p, source, frames = self.parameters, self._folder.results, []
        data = self.runs.data[0]
        if self._in_book:
            records = (r for pool in pools(self.study, results_root()) for r in pool.records)
            swept = [r for r in records if r.results.frames and r.results.data == source.data]
            if not swept:
                raise UserError(f"results/ has no frames on {data.name}: record -p sweep True")
            source, frames = swept[0].results, swept[0].load_runs("frames")

        def draw_at(**at: float) -> Figure:
            stored = [
                replace(r, data=data) for r in frames if r.spec.values() | at == r.spec.values()
            ]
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
        p, trains = self.parameters, name in self.study.form.names
        positions = [{name: value} for value in values] if trains else [{}]
        if self._in_book and (held := holding(self.study, positions, results_root())):
            origin, runs, trains = showing.runs_origin(*held), held[1], False
        else:
            origin, runs = (
                showing.origin(self._folder.results, first_seed=True),
                first_seed(self.runs),
            )
        if trains and getattr(p, name) is not None:
            start = getattr(p, name)

        def draw_at(**at: Any) -> Figure:
            if not trains:
                return draw(runs, at[name])
            return draw(table(map(self._sound, self.study.runs(p.but(**at, repeats=1)))), at[name])

        def keep(**at: Any) -> str:
            return self._how_to_keep(**at) * trains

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
            if self.plan and self._runs is not None and not folder.holds_runs():
                raise UserError(f"{folder.path} has lost these runs: run experiment.train() again")
            if moved := folder.begin():
                page.say(
                    f"output_dir held results of other settings or code. They are now in {moved}."
                )
            yield folder
        finally:
            if self._finished:
                self._lock.release(force=True)

    def _read(self) -> dict[str, Any]:
        first, later = first_cell.names(self._namespace, self._defined)
        if first:
            return {name: self._namespace.get(name) for name in first + later}
        if not self._defined.first_cell:
            raise UserError("no cell has set the parameters: run the notebook from the top")
        return {**self._defined.first_cell, **self._namespace}  # a study from the catalogue

    def _require_current(self) -> None:
        study, known, now, then = self._defined, self._namespace, self._read(), self._given
        changed = [key for key in now | then if repr(now.get(key)) != repr(then.get(key))]
        if changed := changed + ["study"] * (known.get("study", study) is not study):
            raise UserError(
                f"this has not been trained, since {changed[0]} has changed: "
                "run the cell with Experiment(...) again"
            )
        for part in (study.plan, study.measure, *(own for spec in self.plan for own in spec.own)):
            if known.get(part.__name__, part) is not part:
                raise UserError(f"{part.__name__} was edited: run the cells below it again")

    def _say(self, line: str) -> None:
        if not self._in_book:
            page.say(line)

    def _say_stored(self, folders: Sequence[RunFolder]) -> None:
        begun = [entry for f in folders if (entry := status.entry(f.path))["step"]]
        done = sum(entry["state"] == "finished" for entry in begun)
        if begun:
            self._say(
                f"Runs that this code has trained before: {done} to load, and {len(begun) - done} "
                "to resume. ctlib reproduce --fresh trains them anew."
            )

    def _how_to_keep(self, **at: Any) -> str:
        self._require_current()
        values = " and ".join(f"{name} = {value!r}" for name, value in at.items())
        return f"To keep this, set {values} in the first cell and run all: it is trained already."

    def _execute(self, spec: RunSpec, folder: RunFolder) -> Run:
        p, data = self.parameters, self._plan.data(spec)

        def measure(samples: Any, data: Any) -> dict[str, Any]:
            return self.study.measure(samples, data, p)

        run = execute(spec, data, folder, measure, p.samples, p.device, self._bar)
        if self.study.traced and not run.problem:
            trace(run, measure)
        return run

    def _sound(self, spec: RunSpec) -> Run:
        (folder,) = cache.folders_of(self._plan.wanted([spec], anew=True), self._say)
        run = self._execute(spec, folder)
        if run.problem:
            raise UserError(run.problem)
        return run

    def _execute_all(self, group: Group, planned: list[tuple[RunSpec, RunFolder]]) -> list[Run]:
        p, output, runs = self.parameters, self._folder, []
        if p.jobs > 1:
            with suppress(Diverged):  # it is met again below, and saved as such
                train_apart(planned, p.device, p.jobs, self._bar)
        for spec, folder in self._bar(planned, "runs", leave=False) if planned[1:] else planned:
            runs.append(run := self._execute(spec, folder))
            if run.problem:
                output.results.status = "diverged"
                setattr(output.results, group, [run.summary for run in runs])
                output.save()
                raise UserError(run.problem)
        for index, run in enumerate(runs if group == "runs" else ()):
            models.save(output, index, run)
        output.save_runs(group, [self._thinned(run) for run in runs])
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
