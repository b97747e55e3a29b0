"""Where each run stands: in ``progress/`` under a notebook's folder, or in that of ``ctlib train``.

``ctlib status`` reads this, and must answer at once, so nothing here loads torch.
"""

import json
import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ctlib.errors import UserError
from ctlib.files import atomic_write, plain_name

FORMAT = 1
SILENT_SECONDS = 1800  # after which a run on another machine counts as dead


def announce(output_dir: Path, planned: Mapping[Path, dict[str, Any]]) -> None:
    """List the study's runs, each a folder with its ``run`` and ``steps``. They are now waiting."""
    for folder, facts in planned.items():
        folder.mkdir(parents=True, exist_ok=True)
        if (known := _read(folder / "state.json")).get("state") in (None, "failed"):
            note(folder, **facts, state="waiting", step=known.get("step", 0), error=None)
    home = output_dir / "progress"
    home.mkdir(parents=True, exist_ok=True)
    _write(home / "plan.json", {"runs": [os.path.relpath(folder, home) for folder in planned]})


def note(folder: Path, **facts: Any) -> None:
    here = {"host": socket.gethostname(), "pid": os.getpid(), "updated": time.time()}
    _write(folder / "state.json", _read(folder / "state.json") | facts | here)


def finished(folder: Path) -> bool:
    return _read(folder / "state.json").get("state") == "finished"


def status(directory: Path) -> list[dict[str, Any]]:
    """An entry for each run at or below ``directory``."""
    plans = sorted(directory.glob("**/progress/plan.json"))
    alone = [file.parent for file in sorted(directory.glob("**/settings.json"))]
    entries = [entry for folder in alone if (entry := _trained_alone(folder))]
    if not plans and not entries:
        raise UserError(f"{directory} holds no run: give the --out of ctlib train or reproduce")
    for plan in plans:
        home = plan.parent.parent
        notebook = home.relative_to(directory).as_posix() if home != directory else home.name
        for folder in (
            Path(os.path.normpath(plan.parent / n)) for n in _read(plan).get("runs", ())
        ):
            entries.append({"notebook": notebook} | _entry(folder) | {"folder": str(folder)})
    return entries


def read_log(file: Path) -> list[dict[str, Any]]:
    """The entries of ``metrics.jsonl``, less one that is being written."""
    entries = []
    with suppress(OSError, ValueError):
        for line in file.read_bytes().splitlines():
            entries.append(json.loads(line))
    return entries


def watched(entry: Mapping[str, Any]) -> dict[str, float]:
    """Of a log's entry, the loss to watch and then any score."""
    loss = "fixed_loss" if "fixed_loss" in entry else "generator_loss"
    names = [loss, *(name for name in entry if name.endswith("/frechet_distance"))]
    return {name: entry[name] for name in names if name in entry}


def _trained_alone(folder: Path) -> dict[str, Any] | None:
    """A folder of ``ctlib train``, whose log says how far it has come."""
    try:
        spec = _read(folder / "settings.json")["spec"]
        facts = {"run": f"{spec['label']}, {spec['dataset']}", "steps": spec["steps"], "step": 0}
    except (KeyError, TypeError):  # another program's
        return None
    if log := read_log(folder / "metrics.jsonl"):
        then, now = log[max(len(log) - 20, 0)], log[-1]
        speed = (now["seconds"] - then["seconds"]) / max(now["step"] - then["step"], 1)
        score = {name: value for entry in log for name, value in watched(entry).items()}
        facts |= {"step": now["step"], "seconds_per_step": speed, "score": score}
    facts |= {"state": "finished"} if facts["step"] == facts["steps"] else {}
    return {"notebook": plain_name(folder)} | _entry(folder, **facts) | {"folder": str(folder)}


def _entry(folder: Path, **facts: Any) -> dict[str, Any]:
    known: dict[str, Any] = {"state": "waiting"} | _read(folder / "state.json") | facts
    if known["state"] == "running" and not _alive(known):
        known |= {"state": "failed", "error": "its process has ended: give its command again"}
    if known["state"] == "running" and known.get("seconds_per_step"):
        known["seconds_left"] = round((known["steps"] - known["step"]) * known["seconds_per_step"])
    keys = ("run", "state", "step", "steps", "seconds_left", "score", "error")
    return {key: known.get(key) for key in keys}


def _alive(known: dict[str, Any]) -> bool:
    if known["host"] == socket.gethostname():
        return psutil.pid_exists(known["pid"])
    return time.time() - known["updated"] < SILENT_SECONDS


def _read(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(file.read_bytes())
    return {}


def _write(file: Path, content: dict[str, Any]) -> None:
    with atomic_write(file, durable=False) as opened:
        opened.write(json.dumps(content | {"format": FORMAT}, indent=1).encode())
