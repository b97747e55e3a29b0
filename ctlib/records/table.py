"""Runs as a table."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ctlib.records.results import Run, RunSummary


def row(run: RunSummary) -> dict[str, Any]:
    settings = dict(run.spec)
    made = run.model_dump(exclude={"spec", "metrics"})
    return {"method": settings.pop("label") or run.spec.objective} | settings | run.metrics | made


def table(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each run: its method, settings and metrics, and the objects to draw it from."""
    whole = ("spec", "metrics", "samples", "history", "snapshots", "data")
    return pd.DataFrame([row(r.summary) | {key: getattr(r, key) for key in whole} for r in runs])
