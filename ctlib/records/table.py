"""Runs as a table."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ctlib.errors import UserError
from ctlib.records.results import ResultsFolder, Run, RunSummary
from ctlib.training.folder import RunFolder

ABOUT = ["folder", "run", "experiment", "preset", "method", "status", "steps_done", "seconds"]
ABOUT += ["commit", "hardware"]
MEASURED_ON = ("extractor", "resolution", "samples")


def row(run: RunSummary) -> dict[str, Any]:
    settings = dict(run.spec)
    made = run.model_dump(exclude={"spec", "metrics"})
    return {"method": settings.pop("label") or run.spec.objective} | settings | run.metrics | made


def table(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each run: its method, settings and metrics, and the objects to draw it from."""
    whole = ("spec", "metrics", "samples", "history", "snapshots", "data")
    return pd.DataFrame([row(r.summary) | {key: getattr(r, key) for key in whole} for r in runs])


def load_results(*folders: str | os.PathLike[str]) -> pd.DataFrame:
    """Every run at or below the folders, from notebooks, records and ``ctlib train``.

    Returns:
        A row for each run: the ``folder`` and ``run`` that :func:`ctlib.load` takes, its
        ``experiment``, ``preset`` and ``method``, its settings, and its scalar metrics.
    """
    rows: dict[tuple[Path, int], dict[str, Any]] = {}
    for top in (Path(folder).expanduser() for folder in folders):
        found = [own for file in sorted(top.rglob("*.json")) for own in _rows(file)]
        if not found:
            raise UserError(f"{top} holds no runs: give a folder of results, or an --out")
        rows |= {(Path(own["folder"]).resolve(), own["run"]): own for own in found}
    return pd.DataFrame(list(rows.values()))


def _rows(file: Path) -> Iterator[dict[str, Any]]:
    if file.name == "results.json":
        results = ResultsFolder.open(file.parent).results
        name, given, runs = results.experiment, results.parameters, results.runs
    elif file.name == "settings.json" and (folder := RunFolder(file.parent)).log.exists():
        settings, lines = folder.settings(), folder.log.read_text("utf-8").split("\n")[:-1]
        if not settings or not lines:
            return
        log = {key: value for line in lines for key, value in json.loads(line).items()}
        scores = {key.partition("/")[2]: value for key, value in log.items() if "/" in key}
        status = "finished" if log["step"] == settings.spec.steps else "running"
        made = {"steps_done": log["step"], "seconds": log["seconds"], "commit": "", "hardware": ""}
        fields: dict[str, Any] = made | {"spec": settings.spec, "metrics": scores, "status": status}
        name, given, runs = "train", settings.options, [RunSummary.model_construct(**fields)]
    else:
        return
    for index, run in enumerate(runs):
        about = {"folder": str(file.parent), "run": index, "experiment": name}
        own = about | {key: given.get(key) for key in ("preset", *MEASURED_ON)} | row(run)
        yield {key: value for key, value in own.items() if not isinstance(value, list | dict)}
