"""The text that defines a user's method, less comments and docstrings.

It is the statement that makes the method, and those that make each name which that one uses.
"""

import ast
import inspect
import symtable
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Statement(NamedTuple):
    text: str
    sets: frozenset[str]
    alters: frozenset[str]  # as in ``costs["far"] = 2`` or ``costs.append(2)``
    uses: frozenset[str]


def source_of(method: Any) -> str:
    """Empty for ctlib's own methods, and where Python has kept no text."""
    kinds = method.__mro__ if isinstance(method, type) else ()
    # Other packages add functions to nn.Module, as transformers does when it loads a model.
    bodies = [vars(kind) for kind in kinds if kind.__module__.partition(".")[0] != "torch"]
    members = [method, *(member for body in bodies for member in body.values())]
    own = [f for f in map(inspect.unwrap, filter(inspect.isfunction, members)) if _is_own(f)]
    found = []
    for scope in {id(f.__globals__): f.__globals__ for f in own}.values():
        names = {name for name, value in scope.items() if value is method and name[0] != "_"}
        for function in (f for f in own if f.__globals__ is scope):
            name = function.__qualname__.partition(".")[0]
            names.add(name + str(function.__code__.co_firstlineno) * (name == "<lambda>"))
        found += _defining(names, [statements(cell) for cell in cells(scope)])
    return "".join(f"{text}\n" for text in found)


def cells(scope: Mapping[str, Any]) -> list[str]:
    """Those that a kernel has run, in order. A module or a script is one cell."""
    if "In" in scope:
        return list(scope["In"])
    with suppress(KeyError, TypeError, OSError, UnicodeError):
        return [Path(scope["__file__"]).read_text("utf-8")]
    return []


@lru_cache(maxsize=4096)
def statements(cell: str) -> list[Statement]:
    """No statement of a cell that does not compile has run."""
    with suppress(SyntaxError, ValueError):
        return [_statement(part) for node in ast.parse(cell).body for part in _apart(node)]
    return []


def _is_own(function: Any) -> bool:
    return function.__module__.partition(".")[0] not in ("ctlib", "torch")


def _defining(names: set[str], history: list[list[Statement]]) -> list[str]:
    """For each name, the last cell that set it, and what has altered it since."""
    pending, seen, chosen = list(names), set(names), set()
    while pending:
        name = pending.pop()
        for number, cell in reversed([*enumerate(history)]):
            for line, statement in enumerate(cell):
                if name in statement.sets | statement.alters:
                    chosen.add((number, line))
                    pending += statement.uses - seen
                    seen |= statement.uses
            if any(name in statement.sets - statement.uses for statement in cell):
                break
    texts = [history[number][line].text for number, line in sorted(chosen)]
    imports = {text for text in texts if text.startswith(("import ", "from "))}
    return sorted(imports) + [text for text in texts if text not in imports]


def _apart(node: ast.stmt) -> Iterator[ast.stmt]:
    """An import for each name, so that a further name in its line changes nothing."""
    if isinstance(node, ast.Import):
        yield from (ast.Import([alias]) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
    else:
        yield node


def _statement(node: ast.stmt) -> Statement:
    parts = list(ast.walk(node))
    for part in parts:
        if isinstance(part, DEFINITIONS):  # a setting's line of help is a docstring too
            part.body = [line for line in part.body if not _is_text(line)] or [ast.Pass()]
    tables = [symtable.symtable(text := ast.unparse(node), "cell", "exec")]
    sets = {s.get_name() for s in tables[0].get_symbols() if s.is_assigned() or s.is_imported()}
    for table in tables:
        tables += table.get_children()
    symbols = (symbol for table in tables for symbol in table.get_symbols())
    uses = {s.get_name() for s in symbols if s.is_global() and s.is_referenced()}
    if isinstance(node, DEFINITIONS):
        return Statement(text, frozenset(sets), frozenset(), frozenset(uses - sets))
    uses |= sets if isinstance(node, ast.AugAssign) else set()
    sets |= {f"<lambda>{part.lineno}" for part in parts if isinstance(part, ast.Lambda)}
    places = (p for p in parts if isinstance(p, ast.Attribute | ast.Subscript))
    targets: list[ast.expr] = [place for place in places if isinstance(place.ctx, ast.Store)]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        called = node.value.func
        targets += [called] * (getattr(called, "attr", "") in ("append", "extend", "update"))
    alters = {ast.unparse(target).partition(".")[0].partition("[")[0] for target in targets}
    return Statement(text, frozenset(sets), frozenset(alters), frozenset(uses))


def _is_text(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
