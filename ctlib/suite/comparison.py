"""Studies that train several methods on toy data and compare them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from ctlib.data.dataset import Dataset
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.metrics.density import covered_share, density_error
from ctlib.metrics.toy import mode_metrics
from ctlib.suite.claims import Claim
from ctlib.suite.methods import METHODS, recipe
from ctlib.suite.parameters import MethodParameters, Preset
from ctlib.suite.runs import Run
from ctlib.suite.study import Study
from ctlib.training.spec import RunSpec

SEEDS = 3
Outcome = tuple[NDArray[np.bool_], str]  # whether each seed met a threshold, and the evidence
Test = Callable[..., Outcome]


class ComparisonParameters(MethodParameters):
    batch_size: int = Field(100, ge=2, le=5000)
    freeze_epoch: float | None = Field(None, ge=0, le=1e8)

    preset_steps: ClassVar[dict[Preset, int]]

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        steps = cls.preset_steps["cpu" if preset == "gpu" else preset]
        return {"steps": steps, "repeats": 1 if preset in ("smoke", "quick") else SEEDS}


class PlaneParameters(ComparisonParameters):
    """For a study of the four 2-D sets."""

    dataset: str | None = Field(None, min_length=1)

    @property
    def datasets(self) -> Sequence[str]:
        if self.dataset:
            return [self.dataset]
        return TOYS_2D[:1] if self.preset in ("smoke", "quick") else TOYS_2D

    @field_validator("dataset")
    @classmethod
    def _planar(cls, dataset: str | None) -> str | None:
        if dataset in MIXTURES and dataset not in TOYS_2D:
            raise ValueError(f"it is not 2-D, so use {', '.join(TOYS_2D)} or a file")
        return dataset


C = TypeVar("C", bound=ComparisonParameters)


class Comparison(Study[C]):
    measured_samples = 5000
    kept_samples = 1000
    kept_snapshot: ClassVar[int] = 0

    def arms(self, parameters: C) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each method to train, with its data set and whatever else the study sets."""
        raise NotImplementedError

    def plan(self, parameters: C) -> list[RunSpec]:
        specs = []
        for seed in parameters.seeds:  # a study that is cut short then holds whole seeds
            for method, own in self.arms(parameters):
                shared = parameters.model_dump(include={"rho", "batch_size", "steps"})
                fields = shared | own
                published = parameters.preset == "paper"
                fields = recipe(method, fields["dataset"], fields["steps"], published) | fields
                if not METHODS[method].uses_rho:
                    del fields["rho"]  # so that a baseline is trained once for every rho
                spec = RunSpec(**{"log_every": max(fields["steps"] // 20, 1)} | fields, seed=seed)
                if parameters.freeze_epoch is not None:
                    step = round(parameters.freeze_epoch * spec.points / spec.batch_size)
                    spec = spec.model_copy(update={"freeze_step": step})
                specs.append(self.observed(spec))
        return specs

    def observed(self, spec: RunSpec) -> RunSpec:
        """The run with the snapshots that the study needs."""
        return spec

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        real, fake = data.standardise(data.sample(5000)), data.standardise(samples)
        metrics = {"density_error": density_error(real, fake), "covered": covered_share(real, fake)}
        return metrics | (mode_metrics(samples, data.mixture)._asdict() if data.mixture else {})

    def summarise(self, run: Run, data: Dataset) -> Run:
        """Each snapshot's metrics join the history, as ``trace/<metric>``."""
        if not run.snapshots:
            return run
        rows = [self.measure(samples, data) for samples in run.snapshots.values()]
        traces = {f"trace/{k}": np.array([row[k] for row in rows]) for k in rows[0]}
        traces["trace/step"] = np.array(list(run.snapshots))
        return replace(run, history=run.history | traces)

    def stored(self, runs: list[Run]) -> list[Run]:
        """Figures draw only the first seed's points, and float32 holds all of a toy's digits."""

        def small(run: Run) -> Run:
            if run.spec.seed != runs[0].spec.seed:
                return replace(run, samples=run.samples[:0], snapshots={})
            dtype = np.float32 if run.spec.dataset in (*TOYS_2D, *MIXTURES) else np.float64
            kept = {at: v[: self.kept_snapshot].astype(dtype) for at, v in run.snapshots.items()}
            return replace(run, samples=run.samples.astype(dtype), snapshots=kept)

        return [small(run) for run in runs]


def select(runs: list[Run], method: str | None = None, **fields: Any) -> list[Run]:
    """The runs of a method whose specifications have these values, in the order of their seeds."""
    if method:
        fields["label"] = METHODS[method].label
    return [run for run in runs if all(getattr(run.spec, k) == v for k, v in fields.items())]


def values(runs: list[Run], metric: str, method: str, **fields: Any) -> NDArray[np.float64]:
    """One value for each seed. Without the method's runs, :func:`judged` says ``not run``."""
    if not (found := select(runs, method, **fields)):
        raise NotRun
    return np.array([run.metrics[metric] for run in found], dtype=np.float64)


class NotRun(LookupError):
    pass


def judged(claim: Claim, parameters: ComparisonParameters, test: Test, *arguments: Any) -> Claim:
    """The claim with the verdict of ``test(*arguments)``."""
    try:
        passes, evidence = test(*arguments)
    except NotRun:
        return claim
    if parameters.rho not in (None, 0.5):
        return claim.judge([], f"{evidence}; at rho = {parameters.rho:g}")
    brief = (
        parameters.steps
        < parameters.preset_steps["paper" if parameters.preset == "paper" else "cpu"]
    )
    short = parameters.preset == "smoke" or (brief and not all(passes))
    return claim.judge([bool(passed) for passed in passes], evidence, short)
