"""The parameters of the notebook that a kernel is running.

The first cell starts them afresh, and any cell that has run since may set more.
"""

import re
from collections.abc import Mapping
from typing import Any

from ctlib.runs.source import statements
from ctlib.study.catalogue import assigned, load
from ctlib.study.definition import Study

INJECTED = "# Parameters\n"  # how papermill's own cell begins
FIRST = re.compile(r"(?m)^from ctlib\.study import FROM_PRESET$|^preset\b(?s:.*)^output_dir\b")


def names(namespace: Mapping[str, Any], study: Study) -> tuple[list[str], list[str]]:
    """What the first cell set when it last ran, and the parameters that have been set since.

    The namespace cannot tell: it also holds the names of deleted lines and cells.
    """
    cells = namespace.get("In", ())
    for number, cell in reversed([*enumerate(cells)]):
        if FIRST.search(cell) and not cell.startswith(INJECTED):
            since = cells[number + 1 :]
            later = {name for cell in since for line in statements(cell) for name in line.sets}
            # All of papermill's count, so that a misspelt one is refused.
            typed = [name for cell in since if cell.startswith(INJECTED) for name in assigned(cell)]
            return assigned(cell), typed + sorted(later & study.form.set_in(namespace).keys())
    if script := namespace.get("__file__"):  # a notebook's .py twin also runs with no kernel
        return list(load(script).study.first_cell), list(study.form.set_in(namespace))
    return [], []
