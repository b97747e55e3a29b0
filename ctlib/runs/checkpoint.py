"""Checkpoint files: tensors and plain values, written atomically and never run as code."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ctlib.errors import UserError, warn
from ctlib.files import atomic_write, load_tensors

FORMAT = 1


class Damaged(UserError):
    pass


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    """The checkpoint that was at ``path`` stays as :func:`previous`."""
    content = io.BytesIO()  # torch would turn a full disk's error into a riddle
    torch.save({"format": FORMAT, **state}, content)
    try:
        with atomic_write(path, keep_as=previous(path)) as file:
            file.write(content.getbuffer())
    except OSError as error:
        raise UserError(
            f"{path} cannot be written ({error.strerror}): "
            "make room, and the same command goes on from the last checkpoint"
        ) from error


def previous(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-previous")


def load_latest(path: Path) -> dict[str, Any] | None:
    """The checkpoint at ``path``, or else the one before it; None if there is neither."""
    if not previous(path).exists():
        return load_checkpoint(path) if path.exists() else None
    with suppress(Damaged):
        return load_checkpoint(path)
    try:
        state = load_checkpoint(previous(path))
    except Damaged as error:
        raise Damaged(
            f"{path} and {previous(path).name} are damaged: delete them to train anew"
        ) from error
    if path.exists():
        warn(f"{path} is damaged, so step {state['step']} is taken from {previous(path).name}")
        with suppress(OSError):  # or the next save would keep it in place of the good one
            path.replace(path.with_stem(f"{path.stem}-damaged"))
    return state


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        state = load_tensors(path)
        version = state.pop("format")
    except (UserError, KeyError) as error:
        raise Damaged(f"{path} is damaged or no checkpoint: delete it to train anew") from error
    if version != FORMAT:
        raise UserError(f"{path} has checkpoint format {version}, not {FORMAT}: upgrade ctlib")
    return state
