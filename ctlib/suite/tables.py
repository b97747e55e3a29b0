"""A comparison's runs, grouped by method and summed up over the seeds."""

from collections.abc import Sequence
from typing import Any

from ctlib.suite.claims import span
from ctlib.suite.runs import Run, mean_metrics


def _groups(runs: list[Run], by: Sequence[str]) -> dict[tuple[Any, ...], list[Run]]:
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault((*(getattr(run.spec, k) for k in by), run.spec.label), []).append(run)
    return groups


def means(runs: list[Run], by: Sequence[str] = ()) -> dict[str, Any]:
    """The ``metrics`` of ``results.json``, under names such as ``8gaussians/GAN``."""
    return {
        "/".join(map(str, key)): mean_metrics(group) for key, group in _groups(runs, by).items()
    }


def spread_table(
    runs: list[Run], metrics: Sequence[str], by: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """A row for each method and each value of the fields ``by``, with ranges over the seeds."""
    return [
        dict(zip([*by, "method"], key, strict=True))
        | {k: span([r.metrics[k] for r in group], ".2g") for k in metrics if k in group[0].metrics}
        for key, group in _groups(runs, by).items()
    ]


def error_table(runs: list[Run]) -> list[dict[str, str]]:
    """The density error's range over the seeds, by method and data set."""
    rows: dict[str, dict[str, str]] = {}
    for row in spread_table(runs, ["density_error"], by=["dataset"]):
        rows.setdefault(row["method"], {"method": row["method"]})[row["dataset"]] = row[
            "density_error"
        ]
    return list(rows.values())
