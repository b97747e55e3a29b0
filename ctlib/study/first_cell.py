"""The parameters of the notebook that a kernel is running."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import psutil

from ctlib.errors import UserError
from ctlib.study.catalogue import assigned, load
from ctlib.study.parameters import VERBATIM

INJECTED = "# Parameters\n"  # how papermill's own cell begins


def names(namespace: Mapping[str, Any]) -> list[str]:
    """What the first cell set when it last ran. A name that it has lost stays in the kernel."""
    for source in reversed(namespace.get("In", ())):
        sets = set(re.findall(r"^(preset|output_dir) *[:=]", source, re.MULTILINE))
        if len(sets) == 2 and not source.startswith(INJECTED):
            return assigned(source)
    script = namespace.get("__file__")  # a notebook's .py twin also runs with no kernel
    return list(load(script).study.first_cell) if script else []


def injected(namespace: Mapping[str, Any]) -> list[str]:
    """What papermill was asked to set. It only warns of a name that the notebook lacks."""
    cells = [source for source in namespace.get("In", ()) if source.startswith(INJECTED)]
    found = [name for source in cells for name in assigned(source)]
    for name in (name for name in found if name in VERBATIM):
        if isinstance(namespace[name], int | float):
            _refuse_if_misread(name, namespace[name])
    return found


def _refuse_if_misread(name: str, number: float) -> None:
    """papermill reads ``007`` as 7, and only its own command line still has the text."""
    parent = psutil.Process().parent()
    for key, typed in pairwise(parent.cmdline() if parent else ()):
        if key == name and typed != str(number):
            raise UserError(f"papermill read {name} {typed} as {number}: give it with -r, not -p")
