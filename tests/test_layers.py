"""Imports inside ctlib point down the order that book/extending.md states."""

import ast
import os
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from places import ROOT

LAYERS = [
    {"cli", "commands"},
    {"launch"},
    {"study"},
    {"runs"},
    {"display"},
    {"metrics"},
    {"data"},
    {"training"},
    {"objectives"},
    {"models"},
    {"analytic"},
    {"transport"},
    {"errors", "files", "encoder_file", "devices", "settings", "provenance"},
]
HARNESS = set().union(*LAYERS[: LAYERS.index({"training"})])
CORE_TESTS = ["transport", "models", "objectives", "training", "test_analytic.py"]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
ENTRY_POINTS = {"ctlib.__init__", "ctlib.__main__"}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text()
    for path in sorted(ROOT.glob("ctlib/**/*.py"))
}


def imported(module, source):
    """Every name that the source imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def parts_used(module, source):
    """The other parts of ctlib that a module imports. The package itself is ``__init__``."""
    names = (f"{name}.__init__".split(".") for name in imported(module, source))
    return {part for top, part, *_ in names if top == "ctlib"} - {module.split(".")[1]}


def upward(module, source):
    own = DEPTH[module.split(".")[1]]
    return {part for part in parts_used(module, source) if DEPTH.get(part, -1) < own}


def test_every_part_has_a_layer():
    parts = {module.split(".")[1] for module in SOURCES.keys() - ENTRY_POINTS}
    assert parts == set(DEPTH), "give the new part a place in LAYERS and in book/extending.md"


def test_no_import_points_up():
    found = {module: upward(module, SOURCES[module]) for module in SOURCES.keys() - ENTRY_POINTS}
    assert {module: parts for module, parts in found.items() if parts} == {}


def test_no_parts_import_each_other():
    graph = TopologicalSorter()
    for module in SOURCES.keys() - ENTRY_POINTS:
        graph.add(module.split(".")[1], *parts_used(module, SOURCES[module]))
    graph.prepare()  # raises, and names the parts, on a cycle


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("from ctlib.data.toy import Mixture\nfrom . import curves\nimport ctlib.errors", set()),
        ("def late():\n    from ctlib.study.claims import Claim", {"study"}),
        ("from ..runs import spec", {"runs"}),
        ("from ctlib import data, display, objectives", {"display"}),
        ("import ctlib", {"__init__"}),
    ],
)
def test_the_check_sees_every_form_of_import(source, parts):
    assert upward("ctlib.metrics.scores", source) == parts


def test_the_loss_needs_only_torch():
    foreign = [
        f"{module} imports {name}"
        for module, source in SOURCES.items()
        if module.startswith("ctlib.transport.")
        for name in imported(module, source)
        if name.split(".")[0] not in {"torch", *sys.stdlib_module_names}
        and not name.startswith("ctlib.transport.")
    ]
    assert foreign == []


def test_the_book_states_this_order():
    section = (ROOT / "book/extending.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert [set(row.split("`")[1::2]) for row in rows] == LAYERS


def test_the_core_s_tests_need_no_harness(tmp_path):
    """All are collected, and one that trains is run. CTLIB_WHOLE_CORE=1 runs them all."""
    left_out = shutil.ignore_patterns("__pycache__", "cli.py", *HARNESS)
    for folder in ("ctlib", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=left_out)
    chosen = [] if os.environ.get("CTLIB_WHOLE_CORE") else ["-k", "raises_its_version"]
    paths = [f"tests/{name}" for name in CORE_TESTS]
    code = (
        "import sys, pytest, ctlib, importlib.util as u; "
        "assert not u.find_spec('ctlib.runs'); sys.exit(pytest.main())"
    )
    command = [sys.executable, "-c", code, "-q", *chosen, *paths]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True
    )
