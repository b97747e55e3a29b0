"""Finding notebooks, and reading a notebook's study without a kernel."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ctlib.errors import UserError
from ctlib.provenance import SOURCE_ROOT
from ctlib.runs.results import PRESETS
from ctlib.settings import unknown_name
from ctlib.study.claims import Claim
from ctlib.study.definition import Study


@dataclass(frozen=True)
class Notebook:
    path: Path
    title: str
    study: Study
    claims: Sequence[Claim]
    cells: dict[str, Any]  # all that its study cells define

    def describe(self) -> dict[str, Any]:
        """An entry of ``ctlib reproduce --list --json``."""
        study = self.study
        as_cpu = {} if "gpu" in study.presets else {"gpu": study.minutes.get("cpu")}
        minutes = {"smoke": 0.2, **as_cpu, **study.minutes}  # a smoke run is all start-up

        def cost(preset: str) -> dict[str, Any]:
            steps = [spec.steps for spec in study.runs(study.resolve(preset=preset))]
            return {"runs": len(steps), "steps": sum(steps), "core_minutes": minutes.get(preset)}

        return {
            "name": self.path.stem,
            "notebook": f"{study.notebook}.ipynb",
            "reproduces": list(study.reproduces),
            "parameters": list(study.first_cell),
            "presets": {preset: cost(preset) for preset in PRESETS},
        }


def book_notebooks() -> dict[str, Path]:
    """The experiments in the table of contents: the checkout's, or the copies in the wheel."""
    packaged = SOURCE_ROOT / "ctlib/notebooks"
    home = packaged if packaged.is_dir() else SOURCE_ROOT
    contents = (home / "_toc.yml").read_text("utf-8") if (home / "_toc.yml").is_file() else ""
    found = re.findall(r"file: (\w+_experiments/(\w+))", contents)
    return {name: home / f"{path}.ipynb" for path, name in found}


def find(name: str) -> Path:
    """A notebook file, or one of the book's by its name."""
    path, known = Path(name).expanduser(), book_notebooks()
    if path.suffix in (".ipynb", ".py") and path.with_suffix(".ipynb").is_file():
        return path.with_suffix(".ipynb").resolve()
    if (stem := path.stem.lower().replace("-", "_")) in known:
        return known[stem]
    if path.suffix:
        raise UserError(f"there is no {path.with_suffix('.ipynb')}: give a notebook's path or name")
    raise unknown_name("notebook", stem, [*known, "all"])


def load(name: str | Path) -> Notebook:
    """Runs the cells that are tagged ``parameters`` or ``study``, and no others."""
    path = find(str(name))
    return read(path, path.read_bytes())


@cache
def read(path: Path, content: bytes) -> Notebook:
    try:
        cells = [
            (cell["metadata"].get("tags", ()), "".join(cell["source"]))
            for cell in json.loads(content)["cells"]
        ]
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path} is no Jupyter notebook: save it from JupyterLab") from None
    names: dict[str, Any] = {"__name__": "__notebook__", "In": []}  # as in a kernel
    first_cell = {}
    for number, (tags, source) in enumerate(cells, start=1):
        if "parameters" in tags or "study" in tags:
            names["In"].append(source)
            try:
                exec(compile(source, path.name, "exec"), names)
            except Exception as error:
                raise UserError(
                    f"cell {number} of {path} fails ({type(error).__name__}: {error}): "
                    "mend it, and tag every cell that it needs as study"
                ) from error
        if "parameters" in tags:
            first_cell = {name: names[name] for name in assigned(source)}
    if not first_cell:
        raise UserError(f"{path} has no cell tagged parameters: add one that sets preset")
    if not isinstance(names.get("study"), Study):
        raise UserError(f"{path} has no cell tagged study that says study = Study(...): add one")
    study = replace(names["study"], first_cell=first_cell)
    study = replace(study, first_cell=first_cell | study.form.set_in(names))
    titles = [found for _, source in cells for found in re.findall(r"\A# (.+)", source)]
    return Notebook(path, [*titles, path.stem][0], study, names.get("CLAIMS", ()), names)


def assigned(source: str) -> list[str]:
    """The names that a cell sets, but for those that start with an underscore."""
    statements = [s for s in ast.parse(source).body if isinstance(s, ast.Assign | ast.AnnAssign)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    stored = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return [name for name in dict.fromkeys(stored) if not name.startswith(("_", "PAPERMILL_"))]
