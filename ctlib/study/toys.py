"""Runs on points, and their metrics."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.errors import UserError
from ctlib.metrics.density import covered_share, density_error, divergences
from ctlib.metrics.toy import mode_metrics, sliced_wasserstein
from ctlib.runs.spec import RunSpec
from ctlib.study.methods import SETTINGS, TOY_METHODS, Method
from ctlib.study.parameters import Parameters

TUNED_STEPS = 1200


def start_log_variance(dataset: str) -> float:
    """The navigator has to end about as sharp as the data's finest structure."""
    starts = SETTINGS["start_log_variance"]
    return starts.get(dataset, starts["other"])


def recipe(method: str | Method, dataset: str, steps: int, published: bool) -> dict[str, Any]:
    """The fields of a run of one method."""
    method = TOY_METHODS[method] if isinstance(method, str) else method
    named = {"label": method.label, "objective": method.objective}
    if published and method.published is not None:
        return {**named, **method.published}
    fields = {**named, **SETTINGS["shared"]["toy"], **method.short, "decay_steps": steps}
    if method.sharp_as_data and dataset != "8gaussians":
        fields |= {"log_variance": start_log_variance(dataset), "navigator_rate": 1e-3}
    if method.slows_navigator and steps > TUNED_STEPS:
        fields["navigator_rate"] *= TUNED_STEPS / steps
    return fields


def toy_run(p: Parameters, method: str | Method, **given: Any) -> RunSpec:
    """A run on points: the method's recipe, then the parameters that it reads, then ``given``."""
    method = TOY_METHODS[method] if isinstance(method, str) else method
    chosen = method.parameters(p) | given
    dataset, steps = chosen.get("dataset", ""), chosen.get("steps", 1)
    fields = {"log_every": max(steps // 20, 1)} | recipe(
        method, dataset, steps, p.preset == "paper"
    )
    given.pop("rho", None)  # in a sweep of it, a baseline is trained once
    spec = RunSpec(fields | chosen, **given)
    if p.freeze_epoch is None:
        return spec
    return spec.but(freeze_step=round(p.freeze_epoch * spec.points / spec.batch_size))


def line_run(p: Parameters, method: str, **given: Any) -> RunSpec:
    """A run on the 1-D mixture of Appendix E.3, with twenty snapshots."""
    line = SETTINGS["line"]["published" if p.preset == "paper" else "short"]
    spec = toy_run(p.but(**line | p.settings), method, **given)
    moments = {max(spec.steps * part // 20, 1) for part in range(1, 21)}
    return spec.but(snapshot_steps=sorted(moments), snapshot_size=spec.points)


def moments_of(steps: int) -> tuple[int, ...]:
    """Four moments of a run, closer together early on, when the picture changes fastest."""
    return tuple(sorted({max(steps // part, 1) for part in (40, 10, 4, 1)}))


def frozen_at(spec: RunSpec) -> int:
    """The step of the run that is nearest to its freeze."""
    return min(max(spec.freeze_step or 0, 1), spec.steps)


def planar_sets(p: Parameters) -> Sequence[str]:
    """The chosen 2-D data. Unset, it is eight Gaussians, and from ``cpu`` up all four sets."""
    if p.dataset in MIXTURES and p.dataset not in TOYS_2D:
        raise UserError(f"dataset {p.dataset} is not 2-D: use {', '.join(TOYS_2D)} or a file")
    if p.dataset:
        return [p.dataset]
    return TOYS_2D[:1] if p.preset in ("smoke", "quick") else TOYS_2D


def plane_metrics(samples: NDArray[Any], data: Dataset, _p: Parameters) -> dict[str, Any]:
    real, fake = data.standardise(data.sample(5000)), data.standardise(samples)
    metrics = {"density_error": density_error(real, fake), "covered": covered_share(real, fake)}
    return metrics | (mode_metrics(samples, data.mixture)._asdict() if data.mixture else {})


def line_metrics(samples: NDArray[Any], data: Dataset, _p: Parameters) -> dict[str, Any]:
    assert data.mixture is not None
    return {
        "w2_squared": sliced_wasserstein(data.items, samples, directions=1) ** 2,
        **divergences(data.items, samples)._asdict(),
        "left_share": float((samples < data.mixture.means.mean()).mean()),
    }
