"""Recorded runs: ``results/<experiment>/<preset>/<label>/``, written once and never edited."""

import re
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctlib.display.plots import encoded
from ctlib.errors import UserError
from ctlib.provenance import SOURCE_ROOT
from ctlib.runs.results import PLAIN_NAME, PRESETS, ResultsFolder, Run

PICTURES, ARRAYS = (".png", ".webp"), (".npy", ".npz")
REAL = "real_"  # starts the name of a file that holds training images, which is never recorded
MAX_BYTES = 25_000_000


def results_root() -> Path:
    """``results/`` of the checkout that we are in or were installed from, or else of here."""
    here = Path.cwd()
    places = (here, *here.parents, SOURCE_ROOT)
    checkouts = (p for p in places if (p / "_toc.yml").is_file() and (p / "ctlib").is_dir())
    return next(checkouts, here) / "results"


def sources(folder: Path, label: str | None) -> list[tuple[Path, str | None]]:
    """``folder`` if it holds results, or else those below it, each with a label of its own."""
    if (folder / "results.json").exists():
        return [(folder, label)]
    below = [file.parent.relative_to(folder) for file in sorted(folder.rglob("results.json"))]
    current = [path for path in below if not path.name.startswith("earlier-")]
    if not current:
        return [(folder, label)]
    first = _label(folder.resolve().name) if label is None else label
    return [(folder / path, "-".join([first, *map(_label, path.parts)])) for path in current]


def _label(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-_.") or "run"


def record(source: Path, root: Path, label: str | None = None, pictures: bool = True) -> Path:
    """Copy a finished experiment's small outputs under ``root``, and return their folder."""
    results = ResultsFolder.open(source).results
    if results.status != "finished":
        raise UserError(f"{source} has status {results.status!r}: run its notebook to the end")
    if results.edited:
        raise UserError(
            f"{source} has an edited loss or recipe, which the book would show as its own: "
            "commit the edit, and run the notebook again"
        )
    if label is None:
        label = _label(source.resolve().name)
    if not re.fullmatch(PLAIN_NAME, label):
        raise UserError(f"label is {label!r}: use letters and digits, with - _ or . between them")
    preset = results.parameters.get("preset")
    if preset not in PRESETS:
        raise UserError(f"{source} has the unknown preset {preset!r}: run its notebook again")
    target = root / results.experiment / preset / label
    if target.exists():
        raise UserError(f"{target} exists, and records are never edited: give another --label")
    kept = (*PICTURES, *ARRAYS) if pictures else ARRAYS
    names = [name for name in results.files if name.endswith(kept) and not name.startswith(REAL)]
    files = dict(_stored(source / name) for name in names)
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix=".") as scratch:
        staged = ResultsFolder(Path(scratch) / label, results)
        staged.path.mkdir()
        results.files = list(files)
        for name, content in files.items():
            (staged.path / name).write_bytes(content)
        if not pictures and any(run.spec.on_images for run in results.runs):
            staged.save_runs("runs", list(map(_without_images, staged.load_runs())))
        staged.save()
        size = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
        if size > MAX_BYTES:
            raise UserError(
                f"{root} would hold {size / 1e6:.1f} MB, over its {MAX_BYTES / 1e6:g} MB: "
                "record further seeds with --no-pictures, or delete a record that no page shows"
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        staged.path.rename(target)
    return target


def _stored(file: Path) -> tuple[str, bytes]:
    """The name and the content under which a record holds a file."""
    if not file.is_file() or file.is_symlink():
        raise UserError(f"{file} is missing or a link: run its notebook again")
    try:
        if file.suffix in PICTURES:
            return f"{file.stem}.webp", encoded(file.read_bytes(), "WEBP")
        if isinstance(arrays := np.load(file, allow_pickle=False), np.lib.npyio.NpzFile):
            with arrays:
                dict(arrays)
    except (OSError, ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{file} is damaged: run its notebook again") from None
    return file.name, file.read_bytes()


def _without_images(run: Run) -> Run:
    return replace(run, samples=run.samples[:0], snapshots={}) if run.spec.on_images else run


def recorded(experiment: str, root: Path) -> list[ResultsFolder]:
    """An experiment's records, the largest scale first: by preset, then by steps in all seeds."""

    def scale(folder: ResultsFolder) -> tuple[int, int]:
        steps = sum(run.steps_done for run in folder.results.runs)
        return PRESETS.index(folder.results.parameters["preset"]), steps

    files = sorted((root / experiment).glob("*/*/results.json"))
    return sorted((ResultsFolder.open(file.parent) for file in files), key=scale, reverse=True)
