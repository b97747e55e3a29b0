"""Where each run stands. ``ctlib status`` must answer at once, so nothing here loads torch."""

import json
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from ctlib.errors import UserError
from ctlib.files import atomic_write, plain_name
from ctlib.training.stopping import Stopped

SILENT_SECONDS = 1800  # after which a run on another machine counts as dead


def note(folder: Path, **facts: Any) -> None:
    here = {"format": 1, "host": socket.gethostname(), "pid": os.getpid(), "updated": time.time()}
    state = _read(folder / "state.json") | facts | here
    with atomic_write(folder / "state.json", durable=False) as file:
        file.write(json.dumps(state, indent=1).encode())


@contextmanager
def running(folder: Path) -> Iterator[None]:
    """However the block ends, the folder says so."""
    note(folder, state="running", error=None)
    ending: dict[str, Any] = {"state": "waiting"}
    try:
        yield
    except Exception as error:
        if not isinstance(error, Stopped):
            ending = {"state": "failed", "error": " ".join(str(error).split()) or repr(error)}
        raise
    finally:
        with suppress(OSError):  # a full disk's own error matters more
            note(folder, **ending)


def status(directory: Path) -> list[dict[str, Any]]:
    """An entry for each run at or below ``directory``."""
    linked = {link for link in directory.glob("**/progress/*") if link.is_dir()}
    alone = {file.parent for file in directory.glob("**/settings.json")}
    entries = []
    for folder in sorted(linked | alone):
        home = folder.parents[1] if folder in linked else folder
        name = plain_name(home) if home == directory else home.relative_to(directory).as_posix()
        if (found := entry(folder))["steps"]:  # or else it is another program's
            entries.append({"notebook": name} | found | {"folder": str(folder)})
    if not entries:
        raise UserError(f"{directory} holds no run: give the --out of ctlib train or reproduce")
    return entries


def entry(folder: Path) -> dict[str, Any]:
    known: dict[str, Any] = {"state": "waiting", "step": 0} | _read(folder / "state.json")
    with suppress(KeyError, TypeError):
        spec = _read(folder / "settings.json")["spec"]
        known["run"] = (
            f"{spec['label'] or spec['objective']}, {spec['dataset']}, seed {spec['seed']}"
        )
        known["steps"] = spec["steps"]
        if log := read_log(folder):
            then, now = log[max(len(log) - 20, 0)], log[-1]  # a shared machine's speed drifts
            speed = (now["seconds"] - then["seconds"]) / max(now["step"] - then["step"], 1)
            score = {name: value for line in log for name, value in watched(line).items()}
            known |= {"step": now["step"], "seconds_per_step": speed, "score": score}
    if known["step"] == known.get("steps"):
        known |= {"state": "finished", "error": None}
    if known["state"] == "running" and not _alive(known):
        known |= {"state": "failed", "error": "its process has ended: give its command again"}
    if known["state"] == "running" and known.get("seconds_per_step"):
        known["seconds_left"] = round((known["steps"] - known["step"]) * known["seconds_per_step"])
    keys = ("run", "state", "step", "steps", "seconds_left", "score", "error")
    return {key: known.get(key) for key in keys}


def read_log(folder: Path) -> list[dict[str, Any]]:
    """The entries of ``metrics.jsonl``, less one that is half written."""
    entries = []
    with suppress(OSError, ValueError):
        for line in (folder / "metrics.jsonl").read_bytes().splitlines():
            entries.append(json.loads(line))
    return entries


def watched(line: Mapping[str, Any]) -> dict[str, float]:
    """Of a log's entry, the loss to watch and then any score, whose name says its features."""
    loss = "fixed_loss" if "fixed_loss" in line else "generator_loss"
    scores = [name for name in line if name.endswith(("/frechet_distance", "/sliced_wasserstein"))]
    return {name: line[name] for name in [loss, *scores] if name in line}


def _alive(known: dict[str, Any]) -> bool:
    if known["host"] == socket.gethostname():
        return psutil.pid_exists(known["pid"])
    return time.time() - known["updated"] < SILENT_SECONDS


def _read(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_bytes()))
    return {}
