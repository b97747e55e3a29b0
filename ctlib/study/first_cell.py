"""The parameters of the notebook that a kernel is running."""

import re
from collections.abc import Mapping
from typing import Any

from ctlib.study.catalogue import assigned, load

INJECTED = "# Parameters\n"  # how papermill's own cell begins
FIRST = re.compile(r"(?m)^from ctlib\.study import FROM_PRESET$|^preset\b(?s:.*)^output_dir\b")


def names(namespace: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """What the first cell set when it last ran, and what papermill set.

    The namespace cannot tell: it also holds later cells' names, and those of deleted lines.
    """
    cells = namespace.get("In", ())
    injected = [name for cell in cells if cell.startswith(INJECTED) for name in assigned(cell)]
    if first := [cell for cell in cells if FIRST.search(cell) and not cell.startswith(INJECTED)]:
        return assigned(first[-1]), injected
    script = namespace.get("__file__")  # a notebook's .py twin also runs with no kernel
    return list(load(script).study.first_cell) if script else [], injected
