"""Where each run stands. ``ctlib status`` must answer at once, so nothing here loads torch."""

import json
import os
import pickle
import socket
import time
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from ctlib.errors import UserError
from ctlib.files import atomic_write, plain_name
from ctlib.runs.stopping import Stopped

SILENT_SECONDS = 1800  # after which a run on another machine counts as dead
KEYS = ("run", "state", "step", "steps", "seconds_left", "score", "score_step", "error")


def note(folder: Path, **facts: Any) -> None:
    here = {"format": 1, "host": socket.gethostname(), "pid": os.getpid()}
    state = read_json(folder / "state.json") | facts | here
    with atomic_write(folder / "state.json", durable=False) as file:
        file.write(json.dumps(state, indent=1).encode())


@contextmanager
def running(folder: Path, rank: int = 0) -> Iterator[None]:
    """However the block ends, the folder says so. Of the ranks' errors it keeps the first."""
    cause = None
    if not rank:
        note(folder, state="running")
    try:
        yield
    except Exception as error:
        if not isinstance(error, Stopped):
            cause = f"rank {rank}: " * bool(rank) + (" ".join(str(error).split()) or repr(error))
        raise
    finally:
        if (cause or not rank) and not read_json(folder / "state.json").get("error"):
            with suppress(OSError):  # a full disk's own error matters more
                note(folder, state="waiting", error=cause)


def status(directory: Path) -> list[dict[str, Any]]:
    """An entry for each run at or below ``directory``."""
    linked = {link for link in directory.glob("**/progress/*") if link.is_dir()}
    alone = {file.parent for file in directory.glob("**/settings.json")} - linked
    found = [(f.parents[1] if f in linked else f, f, entry(f)) for f in sorted(linked | alone)]
    cached = {(link.parents[1], link.name.partition("-")[0]) for link in linked}
    for home in (file.parent for file in directory.glob("**/results.json")):
        results = {} if home.match("earlier-*") else read_json(home / "results.json")
        with suppress(KeyError, TypeError):  # a notebook's results outlive the cache
            runs = enumerate(results["runs"] + results.get("frames", []))
            found += [(home, home, _ended(r)) for i, r in runs if (home, f"{i:03d}") not in cached]
    entries = []
    for home, folder, facts in sorted(found, key=lambda one: one[0]):
        name = plain_name(home) if home == directory else home.relative_to(directory).as_posix()
        if facts["steps"]:  # or else it is another program's
            entries.append({"notebook": name} | facts | {"folder": str(folder)})
    if not entries:
        raise UserError(f"{directory} holds no run: give the --out of ctlib train or reproduce")
    return entries


def entry(folder: Path) -> dict[str, Any]:
    """A run that is not training stands where its checkpoint does, whatever its log says."""
    known: dict[str, Any] = {"state": "waiting", "step": 0} | read_json(folder / "state.json")
    with suppress(KeyError, TypeError):
        known |= _planned(read_json(folder / "settings.json")["spec"])
        if log := read_log(folder):
            then, now = log[max(len(log) - 20, 0)], log[-1]  # a shared machine's speed drifts
            speed = (now["seconds"] - then["seconds"]) / max(now["step"] - then["step"], 1)
            last = last_scored(log)
            known |= {"step": now["step"], "score": watched(last | now)}
            known["score_step"] = last["step"]
            known["seconds_left"] = round((known["steps"] - now["step"]) * speed) if speed else None
    dead = known["state"] == "running" and not _alive(known, folder)
    if dead or known.get("error") or known["state"] != "running":
        known |= {"step": saved_step(folder), "seconds_left": None}
        if known["step"] == known.get("steps"):
            known["state"] = "finished"
        elif dead or known.get("error"):
            ended = "its process has ended: give its command again"
            known |= {"state": "failed", "error": known.get("error") or ended}
    return {key: known.get(key) for key in KEYS}


def _planned(spec: dict[str, Any]) -> dict[str, Any]:
    run = f"{spec.get('label') or spec['objective']}, {spec['dataset']}, seed {spec['seed']}"
    return {"run": run, "steps": spec["steps"]}


def _ended(run: dict[str, Any]) -> dict[str, Any]:
    ending = {"state": "failed", "error": "it diverged"} if run["status"] == "diverged" else {}
    facts = {"state": "finished", "step": run["steps_done"]} | ending
    return dict.fromkeys(KEYS) | _planned(run["spec"]) | facts


class _PlainValues(pickle.Unpickler):
    """Gives an empty mapping for each tensor or other object, so no code in the file runs."""

    def find_class(self, module: str, name: str) -> Any:
        return lambda *_: OrderedDict()

    def persistent_load(self, pid: Any) -> None:
        return None


def saved_step(folder: Path) -> int:
    """The step of the latest checkpoint that can be opened, or 0. No weights are read."""
    for name in ("checkpoint.pt", "checkpoint-previous.pt"):
        with suppress(Exception), zipfile.ZipFile(folder / name) as archive:  # damaged in any way
            (values,) = (member for member in archive.namelist() if member.endswith("/data.pkl"))
            return int(_PlainValues(archive.open(values)).load()["step"])
    return 0


def read_log(folder: Path) -> list[dict[str, Any]]:
    """The entries of ``metrics.jsonl``, less one that is half written."""
    entries = []
    with suppress(OSError, ValueError):
        for line in (folder / "metrics.jsonl").read_bytes().splitlines():
            entries.append(json.loads(line))
    return entries


def last_scored(log: list[dict[str, Any]]) -> dict[str, Any]:
    """The last entry that has a score, or else the last."""
    return next((line for line in reversed(log) if any("/" in name for name in line)), log[-1])


def watched(line: Mapping[str, Any]) -> dict[str, float]:
    """Of a log's entry, the loss to watch and then any score, whose name says its features."""
    loss = "fixed_loss" if "fixed_loss" in line else "generator_loss"
    scores = [name for name in line if name.endswith(("/frechet_distance", "/sliced_wasserstein"))]
    return {name: line[name] for name in [loss, *scores] if name in line}


def _alive(known: dict[str, Any], folder: Path) -> bool:
    if known["host"] == socket.gethostname():
        return psutil.pid_exists(known["pid"])
    written = (file.stat().st_mtime for file in folder.glob("*.json*"))  # the state and the log
    return time.time() - max(written) < SILENT_SECONDS


def read_json(file: Path) -> dict[str, Any]:
    """Empty if the file is missing, or is another program's and holds no mapping."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_bytes()))
    return {}
