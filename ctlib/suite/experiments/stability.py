"""``toy_experiments/stability``: Figs 7 to 10, with the auxiliary networks frozen half-way."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ctlib.data.dataset import Dataset
from ctlib.data.toy import MIXTURES, toy_mixture
from ctlib.suite.claims import Claim, span
from ctlib.suite.comparison import Comparison, Outcome, PlaneParameters, judged, values
from ctlib.suite.methods import METHODS
from ctlib.suite.runs import Run
from ctlib.training.spec import RunSpec

FIGURES = {"8gaussians": 7, "swiss_roll": 8, "half_moons": 9, "25gaussians": 10}
PERCENTS = (2, 10, 50, 55, 75, 100)  # of a run, at which snapshots are taken
# Density errors: under GOOD is a fit, under CLOSE is on the way to one, over LOST is a collapse.
GOOD, CLOSE, LOST, STEADY, COVERED = 0.3, 0.5, 0.7, 0.1, 0.95
MINIMAX = ("gan", "wgan_gp")


class StabilityParameters(PlaneParameters):
    offered: ClassVar = ("gan", "wgan_gp", "swd", "ct", "adversarial_ct")
    preset_steps: ClassVar = {"smoke": 20, "quick": 1200, "cpu": 2400, "paper": 200_000}


class Stability(Comparison[StabilityParameters]):
    notebook = "toy_experiments/stability"
    parameters = StabilityParameters
    minutes: ClassVar = {"quick": 0.7, "cpu": 9, "paper": 1500}
    measured_samples = 2000
    kept_samples, kept_snapshot = 0, 1000

    def arms(self, parameters: StabilityParameters) -> Iterator[tuple[str, dict[str, Any]]]:
        steps = parameters.steps
        watched = {"freeze_step": steps // 2, "log_every": max(steps // 200, min(steps, 100))}
        for dataset in parameters.datasets:
            for method in parameters.chosen:
                yield method, {"dataset": dataset, **watched}

    def observed(self, spec: RunSpec) -> RunSpec:
        moments = {*(moment(spec, percent) for percent in PERCENTS), _frozen_at(spec)}
        snapshots = {"snapshot_steps": tuple(sorted(moments)), "snapshot_size": 2000}
        return spec.model_copy(update=snapshots)

    def summarise(self, run: Run, data: Dataset) -> Run:
        run = super().summarise(run, data)
        index = list(run.snapshots).index(_frozen_at(run.spec))
        earlier = {
            f"{name}_at_freeze": run.history[f"trace/{name}"][index].item()
            for name in ("density_error", "modes_found")
            if name in run.metrics
        }
        summary = run.summary.model_copy(update={"metrics": run.metrics | earlier})
        return replace(run, summary=summary)


def moment(spec: RunSpec, percent: int) -> int:
    return max(spec.steps * percent // 100, 1)


def _frozen_at(spec: RunSpec) -> int:
    return min(max(spec.freeze_step or 0, 1), spec.steps)


def judge(parameters: StabilityParameters, runs: list[Run]) -> list[Claim]:
    names = [name for name in FIGURES if name in parameters.datasets]
    return [claim for name in names for claim in _judge_figure(parameters, runs, name)]


def _judge_figure(parameters: StabilityParameters, runs: list[Run], dataset: str) -> list[Claim]:
    def errors(method: str, on: str = dataset) -> tuple[Any, Any]:
        names = ("density_error_at_freeze", "density_error")
        before, after = (values(runs, name, method, dataset=on) for name in names)
        return before, after

    def change(method: str) -> str:
        before, after = errors(method)
        return f"{METHODS[method].label} {span(before, '.2f')}, then {span(after, '.2f')}"

    def all_learn() -> Outcome:
        before = {METHODS[method].label: errors(method)[0] for method in parameters.offered}
        evidence = "; ".join(f"{label} {span(error, '.2f')}" for label, error in before.items())
        return np.max(list(before.values()), axis=0) < CLOSE, evidence

    def gan_misses() -> Outcome:
        found = values(runs, "modes_found_at_freeze", "gan", dataset=dataset)
        modes = len(toy_mixture(dataset).means)
        return found < modes, f"{span(found)} of {modes} modes"

    def collapse() -> Outcome:
        lost = [after > np.maximum(before, LOST) for before, after in map(errors, MINIMAX)]
        return np.all(lost, axis=0), "; ".join(map(change, MINIMAX))

    def worse_than_ring() -> Outcome:
        here, ring = (
            np.mean([errors(m, on)[1] for m in MINIMAX], 0) for on in (dataset, "8gaussians")
        )
        return here > ring, f"{span(here, '.2f')} against {span(ring, '.2f')}"

    def sliced() -> Outcome:
        (before, after), covered = errors("swd"), values(runs, "covered", "swd", dataset=dataset)
        passes = (after < before + STEADY) & (covered >= COVERED) & (after > errors("ct")[1])
        return passes, f"{change('swd')}, covering {span(covered, '.0%')}; {change('ct')}"

    def holds(method: str) -> Outcome:
        before, after = errors(method)
        return (after < GOOD) & (after < before + STEADY), change(method)

    stays = f"density error ends under {GOOD}, and rises by less than {STEADY} once frozen"
    table: list[tuple[Any, ...]] = [
        (
            "all-learn",
            "Until the freeze, all five methods approach the data",
            f"every density error is under {CLOSE}",
            all_learn,
        ),
        (
            "minimax-collapse",
            "GAN and WGAN-GP collapse once their critics are frozen",
            f"both density errors rise, to over {LOST}",
            collapse,
        ),
        (
            "swd-density",
            "SWD is unaffected, and covers the data but misses their density",
            f"covers {COVERED:.0%}; its error rises by less than {STEADY}, and ends above CT's",
            sliced,
        ),
        ("ct-holds", "CT fits, and keeps its fit with the navigator frozen", stays, holds, "ct"),
        (
            "advct-holds",
            "So does CT with an adversarial encoder, frozen too",
            stays,
            holds,
            "adversarial_ct",
        ),
    ]
    if dataset in MIXTURES:
        table.append(
            ("gan-misses", "The GAN misses modes", "a mode is missing at the freeze", gan_misses)
        )
    if dataset != "8gaussians":
        table.append(
            (
                "collapse-worse",
                "The collapse is more severe than on eight Gaussians",
                "the mean final error of GAN and WGAN-GP is larger",
                worse_than_ring,
            )
        )
    source = f"Fig. {FIGURES[dataset]}, Appendix E.1"
    frozen = 0 < (runs[0].spec.freeze_step or 0) < parameters.steps
    claims = []
    for name, statement, threshold, *test in table:
        # The appendix gives neither the toy encoder's schedule nor what bounds its features.
        ours = parameters.preset != "paper" or name in ("all-learn", "advct-holds")
        claim = Claim(
            id=f"{name}-{dataset}",
            statement=statement,
            threshold=threshold,
            source=source,
            reconstructed=ours,
        )
        claims.append(judged(claim, parameters, *test) if frozen else claim)
    return claims
