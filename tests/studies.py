"""The notebooks' studies, without a kernel."""

import ast

import jupytext
import numpy as np

from ctlib.runs.identity import Code
from ctlib.runs.results import Run, RunSummary
from ctlib.runs.table import table
from ctlib.study import cache, catalogue
from ctlib.study.claims import judge
from ctlib.study.execution import execute
from ctlib.study.experiment import Experiment
from ctlib.study.plan import Plan

NAMES = list(catalogue.book_notebooks())


def plan(name, **given):
    study = catalogue.load(name).study
    return Plan(study, study.resolve(**given)).runs


def folder_of(spec, say=print, fresh=False):
    data = spec.load_data()
    return cache.folders_of([cache.Wanted(spec, data, Code.of(spec, data))], say, fresh)[0]


def executed(spec, measure=lambda *_: {}, count=50, say=print):
    return execute(spec, spec.load_data(), folder_of(spec, say), measure, count)


def trained(name, **given):
    experiment = Experiment(catalogue.load(name).study, given)
    experiment.train()
    return experiment


def made_up(specs, metrics):
    """Runs whose metrics are a function of their specification."""
    made = {"status": "finished", "steps_done": 1, "seconds": 1, "commit": "", "hardware": ""}
    return [Run(RunSummary(spec=s, metrics=metrics(s), **made), np.zeros(0), {}, {}) for s in specs]


def findings(name, metrics, **given):
    notebook = catalogue.load(name)
    study = notebook.study
    p = study.resolve(**{"preset": "cpu", "repeats": 3} | given)
    runs = table(made_up(study.runs(p), metrics))
    scale = study.skip_reason(p), study.as_published(p)
    return [judge(claim, runs, {}, *scale) for claim in notebook.claims if claim.trained]


def defined(name, words):
    """What a notebook's study cells define, and then the cell that holds ``words``."""
    notebook = catalogue.load(name)
    cells = [cell.source for cell in jupytext.read(notebook.path).cells if cell.cell_type == "code"]
    imports = ast.parse(next(cell for cell in cells if "import Experiment" in cell))
    imports.body = [line for line in imports.body if isinstance(line, ast.Import | ast.ImportFrom)]
    exec(ast.unparse(imports), names := dict(notebook.cells))
    exec(next(cell for cell in cells if words in cell), names)
    return names
