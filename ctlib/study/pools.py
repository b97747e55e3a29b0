"""Recorded runs that have the same settings and different seeds or methods, taken together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.display import page
from ctlib.errors import UserError
from ctlib.files import digest
from ctlib.runs.recorded import recorded
from ctlib.runs.results import Finding, ResultsFolder, Run
from ctlib.runs.spec import RunSpec
from ctlib.runs.table import table
from ctlib.study.claims import Claim, judge
from ctlib.study.definition import Study
from ctlib.study.parameters import Parameters

POOLED_OVER = {"seed", "repeats", "methods", "sweep", "device"}
SCALE = ("steps", "width", "gpus", "micro_batch")


@dataclass(frozen=True)
class Pool:
    study: Study
    records: Sequence[ResultsFolder]  # the largest first

    @cached_property
    def parameters(self) -> Parameters:
        return parameters_of(self.study, self.records[0])

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Each run once, seed by seed in the preset's order, however the records divide them."""
        found: dict[str, Run] = {}
        for run in (run for record in self.records for run in _as_planned(self.study, record)):
            key = digest([run.spec.dataset, _key(run.spec)])
            if key not in found or _points(run) > _points(found[key]):
                found[key] = run
        p = self.study.resolve(preset=self.parameters.preset, seed=0, repeats=1)
        places = {_identity(self.study, spec): n for n, spec in enumerate(self.study.runs(p))}

        def place(run: Run) -> tuple[int, int]:
            unseeded = _identity(self.study, run.spec.but(seed=0))
            return run.spec.seed, places.get(unseeded, len(places))

        return table(map(with_toy_data, sorted(found.values(), key=place)))

    @property
    def scale(self) -> str:
        """The preset, with what these runs changed of its length, width and division."""
        p = self.parameters
        changed = [f"{k} {v}" for k, v in self.study.form.changed(p).items() if k in SCALE]
        return f"{p.preset} with {' and '.join(changed)}" if changed else p.preset

    @property
    def published(self) -> bool:
        return self.study.as_published(self.parameters)

    @property
    def recipes(self) -> str:
        return "With the published settings" if self.published else "With our short recipes"

    @property
    def skip_reason(self) -> str:
        return self.study.skip_reason(self.parameters)

    def findings(self, claims: Sequence[Claim]) -> list[Finding]:
        """Claims about training are judged anew on all the seeds. The others stand as recorded."""
        stored = {found.id: found for found in self.records[0].results.claims}
        return [
            judge(claim, self.runs, {}, self.skip_reason, self.published)
            if claim.trained
            else stored[claim.id].model_copy(update={"source": claim.source})
            for claim in claims
            if claim.trained or claim.id in stored
        ]


def _as_planned(study: Study, record: ResultsFolder) -> Iterator[Run]:
    """The record's runs, as its notebook names them now."""
    planned = study.runs(parameters_of(study, record))
    for run, spec in zip(record.load_runs(), planned, strict=True):
        relabelled = run.summary.model_copy(update={"spec": _on(run.spec.dataset, spec)})
        yield replace(run, summary=relabelled)


def _on(dataset: str, spec: RunSpec) -> RunSpec:
    return spec.model_copy(update={"dataset": dataset})


def with_toy_data(run: Run) -> Run:
    """Built-in points can be drawn again. Other data are known by name alone."""
    built_in = run.spec.dataset in (*MIXTURES, *TOYS_2D)
    return replace(run, data=run.spec.load_data()) if built_in else run


def parameters_of(study: Study, record: ResultsFolder) -> Parameters:
    return study.form.resolve({k: v for k, v in record.results.parameters.items() if v is not None})


def is_current(study: Study, record: ResultsFolder) -> bool:
    """Whether the notebook still plans just these runs for the record's parameters."""
    try:
        planned = study.runs(parameters_of(study, record))
    except UserError:
        return False
    runs = record.results.runs
    return len(planned) == len(runs) and all(
        # A cell may stand where the record had the library's class.
        set(spec.differences(run.spec.values())) <= ({"objective"} if spec.loss else set())
        for spec, run in zip(planned, runs, strict=True)
    )


def pools(study: Study, root: Path) -> list[Pool]:
    """The largest first. The book refuses a record that its notebook no longer plans."""
    groups: dict[str, list[ResultsFolder]] = {}
    for record in recorded(study.name, root):
        if is_current(study, record):
            values = study.form.public(parameters_of(study, record))
            key = {k: v for k, v in values.items() if k not in {*POOLED_OVER, *study.choosing}}
            groups.setdefault(digest(key), []).append(record)
        elif page.audience() == "book":
            raise UserError(f"{study.name} no longer plans the runs of {record.path}: delete it")
    return [Pool(study, records) for records in groups.values()]


def leading(found: Sequence[Pool]) -> list[Pool]:
    """Those at the published settings, and then those of the largest preset among the rest."""
    short = [pool for pool in found if not pool.published]
    largest = [pool for pool in short if pool.parameters.preset == short[0].parameters.preset]
    return [pool for pool in found if pool.published] + largest


def holding(
    study: Study, positions: Sequence[Mapping[str, Any]], root: Path
) -> tuple[str, pd.DataFrame] | None:
    """The largest recorded preset with a seed at all of a slider's ``positions``, and its runs."""
    for pool in (pool for pool in pools(study, root) if len(pool.runs)):
        preset = pool.parameters.preset
        for seed in sorted({parameters_of(study, record).seed for record in pool.records}):
            p = study.resolve(preset=preset, seed=seed, repeats=1)
            needed = {_identity(study, s) for at in positions for s in study.runs(p.but(**at))}
            held = pd.Series([_identity(study, spec) for spec in pool.runs.spec])
            if needed <= set(held):
                return preset, pool.runs[held.isin(needed)].reset_index(drop=True)
    return None


def _key(spec: RunSpec) -> str:
    return digest([spec.label, spec.settings()])


def _identity(study: Study, spec: RunSpec) -> str:
    """A record may have read its own copy of the data, unless the plan chooses among sets."""
    return digest([_key(spec), spec.dataset if "dataset" in study.choosing else ""])


def _points(run: Run) -> int:
    """Only a record's first seed keeps them."""
    return len(run.samples) + sum(map(len, run.snapshots.values()))
