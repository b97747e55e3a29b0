"""Where each run of a study stands, in ``progress/`` under its notebook's folder.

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
from ctlib.files import atomic_write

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
    """An entry for each run of each study at or below ``directory``."""
    plans = sorted(directory.glob("**/progress/plan.json"))
    if not plans:
        raise UserError(f"{directory} holds no study: give the --out of ctlib reproduce")
    entries = []
    for plan in plans:
        home = plan.parent.parent
        notebook = home.relative_to(directory).as_posix() if home != directory else home.name
        for folder in (
            Path(os.path.normpath(plan.parent / n)) for n in _read(plan).get("runs", ())
        ):
            entries.append({"notebook": notebook} | _entry(folder) | {"folder": str(folder)})
    return entries


def _entry(folder: Path) -> dict[str, Any]:
    known: dict[str, Any] = {"state": "waiting"} | _read(folder / "state.json")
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
