"""Checkpoint files: tensors and plain values, written atomically and never run as code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from ctlib.errors import UserError
from ctlib.files import atomic_write

FORMAT = 1


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    with atomic_write(path) as file:
        torch.save({"format": FORMAT, **state}, file)


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = state.pop("format")
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise UserError(f"{path} is damaged or no checkpoint: delete it to train anew") from error
    if version != FORMAT:
        raise UserError(f"{path} has checkpoint format {version}, not {FORMAT}: upgrade ctlib")
    return state
