"""Files of ``torch.save``, mapped from disk and opened without running code."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from ctlib.data.source import damaged
from ctlib.errors import UserError

TENSOR_SUFFIXES = (".pt", ".pth")


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """A tensor, a pair of images and labels, or a dictionary, named as in an ``.npz``."""
    try:
        saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        if "GLOBAL" not in str(error):
            raise damaged(path, "torch.save did not write it") from error
        raise UserError(f"{path} holds objects that could run code: save a plain tensor") from error
    except (RuntimeError, EOFError, LookupError, OSError, ValueError) as error:
        raise damaged(path, "it is cut short, or torch.save did not write it") from error
    if isinstance(saved, list | tuple):
        if len(saved) > 2 or any(getattr(labels, "ndim", 1) > 2 for labels in saved[1:]):
            raise UserError(f"{path} holds a list: save one tensor, from torch.stack or torch.cat")
        saved = {f"arr_{i}": part for i, part in enumerate(saved)}
    named = saved if isinstance(saved, dict) else {"arr_0": saved}
    tensors = {str(k).lower(): v.detach() for k, v in named.items() if isinstance(v, torch.Tensor)}
    try:
        return {
            k: (v.float() if v.dtype == torch.bfloat16 else v).numpy() for k, v in tensors.items()
        }
    except (TypeError, RuntimeError) as error:
        raise UserError(f"{path} holds a sparse or quantised tensor: save a plain one") from error
