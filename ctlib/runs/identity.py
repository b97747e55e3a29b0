"""Whether two runs are the same: in their settings, their data's content and the code that trains.

The code is read from memory, not from files, so a loss in a notebook's cell counts, and so does a
module that was reloaded. Comments and the text of docstrings do not.
"""

import dis
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from ctlib.data.dataset import Dataset
from ctlib.files import digest
from ctlib.models.backbones import Backbone
from ctlib.runs.spec import DataSettings, LoopSettings, RunSpec
from ctlib.training.loop import Trainer

WRAPPED = ("__wrapped__", "__func__", "fget", "func")  # by decorators, methods and properties


def identity(spec: RunSpec, fingerprint: str) -> str:
    """Two digests, joined by a hyphen: of the settings and the data, and of the code."""
    return f"{settings_digest(spec, fingerprint)}-{code_digest(spec)}"


def settings_digest(spec: RunSpec, fingerprint: str) -> str:
    settings = {k: v for k, v in spec.settings().items() if k not in DataSettings.model_fields}
    return digest([settings, fingerprint])


def code_digest(spec: RunSpec) -> str:
    """Of the method, the loop and the networks, with all that they refer to by name."""
    loop = Trainer, Backbone, Dataset.batch, LoopSettings.rate_factor, RunSpec.parts
    words = _words([spec.kind, spec.loss, *loop])
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:10]


def _words(value: Any) -> Iterator[str]:
    """Depth first, and each object once."""
    pending, seen = [value], {}
    while pending:
        if isinstance(value := pending.pop(), str | bytes | int | float | None):
            yield repr(value)
        elif isinstance(value, list | tuple | Mapping):
            pending += reversed([*(value.items() if isinstance(value, Mapping) else value)])
        elif isinstance(value, set | frozenset):
            yield from sorted(map(repr, value))
        elif isinstance(value, np.ndarray | Tensor):
            array = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
            yield hashlib.sha256(array.tobytes()).hexdigest()
        elif id(value) not in seen:
            seen[id(value)] = value
            pending.append(_contents(value))


def _contents(value: Any) -> Any:
    """What decides how an object behaves. Another package's code goes by its name alone."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type):
        if _foreign(value.__module__):
            return value.__qualname__
        members = sorted(vars(value).items())
        kept = [(k, v) for k, v in members if not k.startswith("__") or isinstance(v, FunctionType)]
        return kept, value.__bases__
    if isinstance(value, FunctionType) and not _foreign(value.__globals__.get("__name__", "")):
        return _function(value)
    if isinstance(value, nn.Module):
        return type(value), repr(value), value.state_dict()
    if not _foreign(type(value).__module__):
        return type(value), getattr(value, "__dict__", None)
    inner = [getattr(value, name) for name in WRAPPED if hasattr(value, name)]
    return inner or re.sub(r" at 0x\w+", "", repr(value))


def _function(function: FunctionType) -> Any:
    code, scope = function.__code__, function.__globals__
    names = sorted(_loaded(code, "LOAD_GLOBAL", "LOAD_NAME"))
    used = [scope[name] for name in names if name in scope]
    names = sorted(_loaded(code, "LOAD_ATTR", "LOAD_METHOD"))
    modules = [m for m in used if isinstance(m, ModuleType) and not _foreign(m.__name__)]
    used += [getattr(m, name) for m in modules for name in names if name in dir(m)]
    constants = [None if constant == function.__doc__ else constant for constant in code.co_consts]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return code.co_code, code.co_names, constants, defaults, enclosed, used


@cache
def _loaded(code: CodeType, *by: str) -> set[str]:
    inner = (_loaded(const, *by) for const in code.co_consts if isinstance(const, CodeType))
    return {step.argval for step in dis.get_instructions(code) if step.opname in by}.union(*inner)


def _foreign(module: str) -> bool:
    package = module.partition(".")[0]
    if package in ("ctlib", "__main__"):
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names or "-packages" in file  # site- or dist-
