"""The runs of notebooks, which are kept in the cache under their identity."""

import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.files import cache_subfolder
from ctlib.runs.folder import RunFolder
from ctlib.runs.identity import identity, settings_digest
from ctlib.runs.spec import RunSpec
from ctlib.training.checkpoint import load_latest

PRECIOUS_SECONDS = 600  # of unfinished training, which only the user may pass over


def folder_of(
    spec: RunSpec, data: Dataset, say: Callable[[str], None], fresh: bool = False
) -> RunFolder:
    """The run's folder, which is made if it is new. With ``fresh`` it is emptied."""
    home, name = cache_subfolder("runs"), identity(spec, data.fingerprint)
    folder = RunFolder(home / name)
    if fresh and folder.path.exists():
        with folder.locked():
            shutil.rmtree(folder.path)
    elif not fresh and not folder.path.exists():
        _migrate(home)
        for other in sorted(home.glob(name.partition("-")[0] + "-*")):
            _pass_over(RunFolder(other), folder, spec, say)
    if not folder.path.exists():
        folder.path.mkdir(exist_ok=True)
        with folder.locked(wait=True):
            folder.describe(spec, data)
    return folder


def _pass_over(other: RunFolder, new: RunFolder, spec: RunSpec, say: Callable[[str], None]) -> None:
    if not (state := _stored(other)) or not state["step"]:
        return
    trained = f"{spec.title}, seed {spec.seed}, was trained to step {state['step']:,} by other code"
    if state["step"] < spec.steps and state["seconds"] > PRECIOUS_SECONDS:
        move = shlex.join(["mv", str(other.path), str(new.path)])
        raise UserError(
            f"{trained}: to go on with this code, {move}; "
            "to train anew, delete the first or give ctlib reproduce --fresh"
        )
    say(f"{trained}, so it is trained anew. That run stays in {other.path}.")


def _migrate(home: Path) -> None:
    """Earlier releases named a run by another digest, which had no part for the code."""
    for path in (path for path in home.iterdir() if "-" not in path.name):
        with suppress(UserError, OSError):
            if state := _stored(RunFolder(path)):
                spec = RunSpec(state["settings"], dataset="")
                path.rename(home / f"{settings_digest(spec, state['data'])}-{path.name}")


def _stored(folder: RunFolder) -> dict | None:
    with suppress(UserError):
        return load_latest(folder.checkpoint)
    return None
