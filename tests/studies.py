"""The notebooks' studies, without a kernel."""

import jupytext
import numpy as np

from ctlib.records.results import Run, RunSummary
from ctlib.records.table import table
from ctlib.study import catalogue
from ctlib.study.claims import judge

NAMES = list(catalogue.book_notebooks())


def plan(name, **given):
    study = catalogue.load(name).study
    return study.runs(study.resolve(**given))


def made_up(specs, metrics):
    """Runs whose metrics are a function of their specification."""
    made = {"status": "finished", "steps_done": 1, "seconds": 1, "commit": "", "hardware": ""}
    return [Run(RunSummary(spec=s, metrics=metrics(s), **made), np.zeros(0), {}, {}) for s in specs]


def findings(name, metrics, **given):
    notebook = catalogue.load(name)
    study = notebook.study
    p = study.resolve(**{"preset": "cpu", "repeats": 3} | given)
    runs = table(made_up(study.runs(p), metrics))
    scale = study.unmet(p), study.as_published(p)
    return [judge(claim, runs, {}, *scale) for claim in notebook.claims if claim.trained]


def defined(name, words):
    """What a notebook's study cells define, and then the cell that holds ``words``."""
    notebook = catalogue.load(name)
    cells = [cell.source for cell in jupytext.read(notebook.path).cells if cell.cell_type == "code"]
    imports = next(cell for cell in cells if "import Experiment" in cell).partition("\nshow_lead")[
        0
    ]
    names = dict(notebook.cells)
    exec(imports, names)
    exec(next(cell for cell in cells if words in cell).partition("\n\n\nfound =")[0], names)
    return names
