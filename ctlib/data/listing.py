"""Which files of a folder or an archive are the data."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctlib.data.pictures import picture_suffixes
from ctlib.errors import UserError, warn

MANIFEST = "dataset.json"  # StyleGAN's list of labels
CLUTTER = ("thumbs.db", "desktop.ini", MANIFEST)
# Two names of either set mark the output folder of a training run or of a notebook.
RUN_MARKS = ({"settings.json", "checkpoint.pt", "grids"}, {"results.json", "runs.npz"})
RUN_FILES = (
    "settings.json",
    "checkpoint.pt",
    "checkpoint-previous.pt",
    "grids/",
    "metrics.jsonl",
    "state.json",
    "tensorboard/",
    "training.gif",
    "training.png",
)
EVALUATION_FILES = ("scores.json", "curves.npz", "curves.png", "curves.pdf")
MARKS = set(EVALUATION_FILES).union(*RUN_MARKS)
PREVIEWS = 5  # images that may lie beside a set's shards
TRAINING = re.compile(r"(?<![a-z])train(ing)?(?![a-z])", re.IGNORECASE)
HELD_OUT = re.compile(r"(?<![a-z])(test|val|valid|validation)(?![a-z])", re.IGNORECASE)


def walk(root: Path, under: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Every file's path from ``root``. Links are followed, but not round in a circle."""
    if (place := (root / under).resolve()) in above:
        return
    with os.scandir(place) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield under + entry.name
            elif not _is_hidden(entry.name):
                yield from walk(root, f"{under}{entry.name}/", (*above, place))


def data_files(
    path: Path, listed: Iterable[str], shard_kinds: Iterable[tuple[str, ...]] = ()
) -> list[str]:
    """The images in name order, with a warning that counts the other files.

    Where there are no images, or just a few previews, the first kind of shards takes their place.
    """
    names, suffixes = _without_our_outputs(list(filter(_is_visible, listed))), picture_suffixes()
    chosen = [name for name in names if name.lower().endswith(suffixes)]
    others = _left_out(names, chosen)
    for kind in shard_kinds if len(chosen) <= PREVIEWS else ():
        if len(shards := [name for name in others if name.lower().endswith(kind)]) > len(chosen):
            chosen = _training_split(shards)
            others = _left_out(names, chosen)
            break
    kinds = Counter(Path(name).suffix.lower() or "with no extension" for name in others)
    skipped = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(5))
    skipped += ", ..." * (len(kinds) > 5)
    if not chosen:
        only = f", only other files ({skipped})" if others else ""
        raise UserError(f"{path} holds no images{only}: give a folder or zip of PNG or JPEG files")
    if others:
        warn(
            f"skipped {len(others):,} of the files in {path} ({skipped}), such as {min(others)}, "
            f"and read {len(chosen):,}"
        )
    return sorted(chosen, key=_name_order)


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _left_out(names: list[str], chosen: list[str]) -> list[str]:
    """But for captions and labels, which have the name of the file that they describe."""
    taken, stems = set(chosen), set(map(stem, chosen))
    return [name for name in names if name not in taken and stem(name) not in stems]


def _training_split(shards: list[str]) -> list[str]:
    training = list(filter(TRAINING.search, shards))
    return training if training and any(map(HELD_OUT.search, shards)) else shards


def _without_our_outputs(names: list[str]) -> list[str]:
    marks: defaultdict[str, set[str]] = defaultdict(set)
    for name in names:
        folder, slash, file = name.rpartition("/")
        above, higher_slash, last = folder.rpartition("/")
        for home, part in ((folder + slash, file), (above + higher_slash, last)):
            if part in MARKS:
                marks[home].add(part)
    ours: list[str] = []
    for home, found in marks.items():
        if any(len(found & kind) >= 2 for kind in RUN_MARKS):
            ours += [home] if home else RUN_FILES
        if len(found & {*EVALUATION_FILES}) >= 2:
            ours += [home + file for file in EVALUATION_FILES]
    starts = tuple(ours)
    return [name for name in names if not name.startswith(starts)]


def _is_hidden(part: str) -> bool:
    return (part.startswith(".") and part != ".") or part in ("__MACOSX", "@eaDir")


def _is_visible(name: str) -> bool:
    parts = name.split("/")
    return parts[-1].lower() not in ("", *CLUTTER) and not any(map(_is_hidden, parts))


def _name_order(name: str) -> tuple[str, str]:
    """As a file manager sorts: without regard to case, and 2 before 10."""
    padded = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold())
    return padded.replace("/", "\0"), name
