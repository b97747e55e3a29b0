"""Which files of a folder or an archive are the data."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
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
EVALUATION_FILES = ("scores.json", "curves.npz", "curves.png", "curves.pdf", "nearest.png")
MARKS = set(EVALUATION_FILES).union(*RUN_MARKS)
SAMPLED = ".ctlib-samples"  # marks the folder of ``ctlib sample``
TAGGED = re.compile(r"(\.[a-z]\w*|[_-](?:mask|seg|depth|label)s?|)(\.\w+)$", re.IGNORECASE)
MASKS = re.compile(r"(?<![^/])(masks|labels|annotations)/", re.IGNORECASE)
PREVIEWS = 5  # images that may lie beside a set's shards
TRAINING = re.compile(r"(?<![a-z])train(ing)?(?![a-z])", re.IGNORECASE)
HELD_OUT = re.compile(r"(?<![a-z])(test|val|valid|validation)(?![a-z])", re.IGNORECASE)


def walk(root: Path, apart: Sequence[Path] = ()) -> Iterator[str]:
    """Every file's path from ``root``, but those of the sets ``apart``. Links are followed."""
    pending: list[tuple[str, tuple[Path, ...]]] = [("", (root.resolve(),))]
    seen: dict[Path, str] = {}
    for under, places in pending:
        if (first := seen.setdefault(places[-1], under)) != under:
            warn(f"{root / under} is {root / first} again: remove the link, or it counts twice")
        with os.scandir(places[-1]) as entries:
            for entry in entries:
                if any(
                    (entry.is_dir() or entry.name == p.name) and p.samefile(entry) for p in apart
                ):
                    warn(f"left {under}{entry.name} out of {root}, since it is a set of its own")
                elif not entry.is_dir():
                    yield under + entry.name
                elif not _is_hidden(entry.name) and (place := Path(entry).resolve()) not in places:
                    pending.append((f"{under}{entry.name}/", (*places, place)))


def data_files(
    path: Path, listed: Collection[str], shard_kinds: Iterable[tuple[str, ...]] = ()
) -> list[str]:
    """The images in name order, with a warning that counts the other files.

    Where there are no images, or just a few previews, the first kind of shards takes their place.
    """
    names, suffixes = _without_our_outputs(list(filter(_is_visible, listed))), picture_suffixes()
    chosen = [name for name in names if name.lower().endswith(suffixes)]
    sampled = tuple(n.removesuffix(SAMPLED) for n in listed if n.endswith(f"/{SAMPLED}"))
    chosen = _one_each(path, [n for n in chosen if not n.startswith(sampled)] or chosen)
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


def _one_each(path: Path, images: list[str]) -> list[str]:
    """Without masks and the like, which have the name of their image and a tag or a folder."""
    parts = {name: TAGGED.split(MASKS.sub("images/", name)) for name in images}
    plain = {key for name, (key, tag, *_) in parts.items() if not tag and not MASKS.search(name)}
    kept = {n: p for n, p in parts.items() if p[0] not in plain or not (p[1] or MASKS.search(n))}
    count, ends = len({p[0] for p in kept.values()}), Counter(p[1] + p[2] for p in kept.values())
    if len(each := sorted(end for end in ends if ends[end] == count > 1)) > 1:
        raise UserError(f"{path} has {' and '.join(each[:3])} for every sample: keep one of them")
    return list(kept)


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
