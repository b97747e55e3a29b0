"""The runs of notebooks, which are kept in the cache under their settings, data and code."""

import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.files import cache_folder, cache_subfolder, digest
from ctlib.runs.checkpoint import load_latest
from ctlib.runs.folder import RunFolder
from ctlib.runs.identity import Code, settings_digest
from ctlib.runs.spec import RunSpec

PRECIOUS_SECONDS = 600  # of training, which only the user may pass over


class Wanted(NamedTuple):
    spec: RunSpec
    data: Dataset
    code: Code

    def alike(self) -> list[Path]:
        """The folders of these settings and data, whatever code trained them."""
        patterns = (f"runs/{settings_digest(self.spec, one)}-*" for one in self.data.fingerprints)
        return [path for pattern in patterns for path in sorted(cache_folder().glob(pattern))]

    def path(self) -> Path:
        """A folder that has this code's name is its own: that is how the user hands one over."""
        settings = settings_digest(self.spec, self.data.fingerprint)
        own = cache_folder() / "runs" / f"{settings}-{digest(self.code.model_dump())[:10]}"
        others = [] if own.exists() else self.alike()
        return next((path for path in others if not self.code.difference(Code.read(path))), own)


def folders_of(
    wanted: Sequence[Wanted], say: Callable[[str], None], fresh: bool = False
) -> list[RunFolder]:
    """Each run's folder, which is made if it is new. With ``fresh`` it is emptied."""
    _migrate(cache_subfolder("runs"))
    folders = [RunFolder(run.path()) for run in wanted]
    if not fresh:
        _pass_over({folder.path: run for folder, run in zip(folders, wanted, strict=True)}, say)
    for folder, run in zip(folders, wanted, strict=True):
        if fresh and folder.path.exists():
            with folder.locked():
                shutil.rmtree(folder.path)
        if not (folder.path / "settings.json").exists():
            with folder.locked(wait=True):
                folder.describe(run.spec, run.data)
        if run.code.difference(Code.read(folder.path)):
            run.code.write(folder.path)
    return folders


def _pass_over(wanted: dict[Path, Wanted], say: Callable[[str], None]) -> None:
    """One line for all the new runs that other code has trained, or a refusal if that took long."""
    earlier: dict[Path, tuple[float, Path]] = {}
    for new, run in wanted.items():
        others = [] if new.exists() else [path for path in run.alike() if path not in wanted]
        trained = [(s["seconds"], old) for old in others if (s := _stored(old)) and s["step"]]
        if trained:
            earlier[new] = max(trained)
    long = {new: found for new, found in earlier.items() if found[0] > PRECIOUS_SECONDS}
    if not (named := long or earlier):
        return
    (new, (seconds, old)), more = next(iter(named.items())), len(named) - 1
    spec, how = wanted[new].spec, wanted[new].code.difference(Code.read(old))
    runs = f"{spec.title}, seed {spec.seed}, " + (f"and {more} more, were" if more else "was")
    if not long:
        return say(f"{runs} trained {how}, so training starts anew. Nothing is deleted.")
    there = shlex.join(["cd", str(old.parent)])
    moves = "".join(f" && mv {path.name} {name.name}" for name, (_, path) in long.items())
    raise UserError(
        f"{runs} trained for {seconds / 60:,.0f} minutes {how}: to keep that work and go on, "
        f"run `{there}{moves}`; to train anew beside it, give ctlib reproduce --fresh or "
        f"run `{there} && mkdir {' '.join(name.name for name in long)}`"
    )


def _migrate(home: Path) -> None:
    """Earlier releases named a run by another digest, which had no part for the code."""
    for path in (path for path in home.iterdir() if "-" not in path.name):
        with suppress(UserError, OSError):
            if state := _stored(path):
                spec = RunSpec(state["settings"], dataset="")
                path.rename(home / f"{settings_digest(spec, state['data'])}-{path.name}")


def _stored(folder: Path) -> dict[str, Any] | None:
    with suppress(UserError):
        return load_latest(RunFolder(folder).checkpoint)
    return None
