"""Sphinx hooks: tell notebooks that they are in the book, and re-run them when ctlib changes."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config

ROOT = Path(__file__).resolve().parents[2]


def fingerprint(*patterns: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in ROOT.glob(pattern)):
        if path.is_file():
            digest.update(path.relative_to(ROOT).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def _studies() -> str:
    """The scoreboard and the table of presets read the other notebooks' study cells."""
    texts = (path.read_text("utf-8") for path in sorted(ROOT.glob("*_experiments/*.py")))
    cells = [cell for text in texts for cell in text.split("\n# %%") if 'tags=["study"]' in cell]
    return hashlib.sha256("".join(cells).encode()).hexdigest()[:12]


def only_folder(home: Path, name: str) -> Path:
    """``home / name``, with its outdated siblings removed."""
    for other in home.glob("*"):
        if other.name != name:
            shutil.rmtree(other)
    return home / name


def prepare(app: Sphinx, config: Config) -> None:
    """Jupyter Book's cache sees only a page's own cells, so its path carries the rest."""
    preset = os.environ.setdefault("CTLIB_BOOK_PRESET", "quick")
    home = Path(app.outdir).parent / "cache"
    library = fingerprint("ctlib/**/*.py", "ctlib/**/*.toml")
    shown = fingerprint("results/**/*", "benchmarks/*.json")
    inputs = f"{library}-{shown}-{_studies()}-{preset}"
    config.nb_execution_cache_path = str(only_folder(home / "pages", inputs))
    os.environ["CTLIB_CACHE"] = str(only_folder(home / "ctlib", library))
    os.environ["TQDM_DISABLE"] = "1"
    # The kernels then import this checkout's ctlib, whatever else is installed.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))


def link_to_pages(app: Sphinx, page: str, source: list[str]) -> None:
    """Studies link to each other's notebooks, for JupyterLab. The book's pages are their twins."""
    source[0] = re.sub(r"(\]\([\w./]+)\.ipynb", r"\1.py", source[0])


def drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """The book starts no kernels, and these scripts log an error on every page."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes.get('body')}".lower()
    ]


def setup(app: Sphinx) -> dict[str, bool]:
    app.setup_extension("downloads")
    app.connect("config-inited", prepare)
    app.connect("source-read", link_to_pages)
    app.connect("html-page-context", drop_thebe, priority=900)
    return {"parallel_read_safe": True}
