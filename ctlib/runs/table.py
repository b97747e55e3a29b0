"""Runs as a table."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ctlib.errors import UserError
from ctlib.runs.folder import MEASURED_ON, RunFolder
from ctlib.runs.results import ResultsFolder, Run, RunSummary
from ctlib.runs.spec import SETTINGS
from ctlib.runs.status import last_scored, read_json, read_log, saved_step

ABOUT = ["folder", "run", "experiment", "preset", "method", *RunSummary.model_fields]


def row(run: RunSummary) -> dict[str, Any]:
    settings = {name: getattr(run.spec, name) for name in run.spec.values() if name != "label"}
    return {"method": run.spec.title} | settings | run.model_dump(exclude={"spec", "metrics"})


def table(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each run: its method, settings and metrics, and the objects to draw it from."""
    whole = ("spec", "metrics", "samples", "history", "snapshots", "data")
    rows = (row(r.summary) | r.metrics | {key: getattr(r, key) for key in whole} for r in runs)
    return pd.DataFrame(list(rows))


def load_results(*folders: str | os.PathLike[str]) -> pd.DataFrame:
    """Every run at or below the folders, from notebooks, records and ``ctlib train``.

    Returns:
        A row for each run, with the ``folder`` and ``run`` that :func:`ctlib.load` takes, its
        ``experiment``, ``preset`` and ``method``, the settings that it read, and its scalar
        metrics, which ``attrs["metrics"]`` lists. A metric that has the name of a setting gets
        ``measured_`` before it.
    """
    found: dict[tuple[Path, int], tuple[dict[str, Any], dict[str, Any]]] = {}
    for top in (Path(folder).expanduser() for folder in folders):
        runs = {key: run for file in sorted(top.rglob("*.json")) for key, run in _runs(file)}
        if not runs:
            raise UserError(f"{top} holds no runs: give a folder of results, or an --out")
        found |= runs
    taken = {*SETTINGS, *ABOUT, *MEASURED_ON}.union(*(about for about, _ in found.values()))
    scores = [
        {f"measured_{k}" if k in taken else k: v for k, v in metrics.items()}
        for _, metrics in found.values()
    ]
    rows = pd.DataFrame([about | s for (about, _), s in zip(found.values(), scores, strict=True)])
    rows.attrs["metrics"] = list(dict.fromkeys(name for metrics in scores for name in metrics))
    return rows


def _runs(file: Path) -> Iterator[Any]:
    keys = read_json(file).keys() if file.stem in ("results", "settings") else set()
    if file.stem == "results" and keys >= {"format", "experiment", "provenance"}:
        results = ResultsFolder.open(file.parent).results
        name, given, runs = results.experiment, results.parameters, results.runs
        whole = results.data.get("fingerprint", "")  # earlier releases did not keep each run's
    elif file.match("progress/*/*") and (file.parents[2] / "results.json").exists():
        return  # a copy that followed links holds its runs twice
    elif keys >= {"format", "spec"} and (lines := read_log(file.parent)):
        if not (settings := RunFolder(file.parent).settings()):
            return
        finished = lines[-1]["step"] == settings.spec.steps == saved_step(file.parent)
        log = lines[-1] if finished else last_scored(lines)  # a row is of one step
        scores = {key.partition("/")[::2]: value for key, value in log.items() if "/" in key}
        summary: dict[str, Any] = {
            "metrics": {metric: value for (_, metric), value in scores.items()},
            "status": "finished" if finished else "running",
        } | {"spec": settings.spec, "steps_done": log["step"], "seconds": log["seconds"]}
        summary |= settings.made_by
        runs = [RunSummary.model_construct(**summary)]
        name, given, whole = "train", settings.options, settings.data["fingerprint"]
        # Earlier releases kept only the features' name with a score.
        features = next((features for features, _ in scores if features != "points"), None)
        how = given if features and given.get("extractor") == features else {"extractor": features}
        given = log.get("scored_with", how) | {"preset": given.get("preset")}
    else:
        return
    for index, run in enumerate(runs):
        about = {"folder": str(file.parent), "run": index, "experiment": name}
        about |= {key: given.get(key) for key in ("preset", *MEASURED_ON)} | row(run)
        scalars = {k: v for k, v in run.metrics.items() if not isinstance(v, list | dict)}
        about["fingerprint"] = run.fingerprint or whole
        yield (file.parent.resolve(), index), (about, scalars)
