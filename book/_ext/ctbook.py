"""Sphinx hooks: read notebooks as pages, run several at once, and again when ctlib changes."""

import hashlib
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import jupytext
from joblib import cpu_count
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from jupyter_cache.executors.utils import single_nb_execution
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util import logging

ROOT = Path(__file__).resolve().parents[2]
TRAIN_ALL = "CTLIB_BOOK_TRAIN"  # if it is "all", every page trains its own runs
MOST_KERNELS = 4  # each holds about a gigabyte


def fingerprint(*patterns: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in ROOT.glob(pattern)):
        if path.is_file():
            digest.update(path.relative_to(ROOT).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def _studies() -> str:
    """The gallery, the scoreboard and the table of presets read the other notebooks' study cells."""
    texts = (path.read_text("utf-8") for path in sorted(ROOT.glob("*_experiments/*.py")))
    cells = [cell for text in texts for cell in text.split("\n# %%") if 'tags=["study"' in cell]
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
    inputs = f"{library}-{shown}-{_studies()}-{preset}-{os.getenv(TRAIN_ALL, '')}"
    config.nb_execution_cache_path = str(only_folder(home / "pages", inputs))
    os.environ["CTLIB_CACHE"] = str(only_folder(home / "ctlib", library))
    os.environ["TQDM_DISABLE"] = "1"
    # The kernels then import this checkout's ctlib, whatever else is installed.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))


def read(text: str) -> NotebookNode:
    """A page's cells. Those tagged ``own-run`` need its own training, which records can spare."""
    notebook = jupytext.reads(text, fmt="py:percent")
    if os.getenv(TRAIN_ALL) != "all":
        notebook.cells = [c for c in notebook.cells if "own-run" not in c.metadata.get("tags", ())]
    is_experiment = 'tags=["parameters"' in text
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        tags = set(cell.metadata.get("tags", ()))
        if "own-run" in tags:
            _fold(cell, "this page's own run")
        elif {"hide-input", "hide-output"} <= tags:
            _fold(cell, "the recorded runs")
        elif "parameters" in tags:
            _fold(cell, "the parameters")
        elif "hide-input" in tags and is_experiment:  # it only draws, and is in the download
            cell.metadata["tags"] = ["remove-input"]
        elif "study" in tags and "method" not in tags:
            _fold(cell, "the presets and the plan" if "Study(" in cell.source else "the claims")
    return notebook


def _fold(cell: NotebookNode, what: str) -> None:
    prompts = {"code_prompt_show": f"Show {what}", "code_prompt_hide": f"Hide {what}"}
    cell.metadata.update(tags=["hide-cell"], mystnb=prompts)


def run_pages(app: Sphinx, env: Any, pages: list[str]) -> None:
    """Fill the cache that Jupyter Book reads, which would run one page at a time."""
    cache, due = get_cache(app.config.nb_execution_cache_path), {}
    for path in (Path(env.doc2path(page)) for page in pages):
        notebook = read(path.read_text("utf-8")) if path.suffix == ".py" else None
        if notebook and any(cell.cell_type == "code" for cell in notebook.cells):
            try:
                cache.match_cache_notebook(notebook)
            except KeyError:
                due[path] = notebook
    kernels = min(cpu_count(), MOST_KERNELS)
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count() // kernels))
    timeout, log = app.config.nb_execution_timeout, logging.getLogger(__name__)
    quiet = ["--IPKernelApp.log_level=ERROR"]  # or every kernel warns of its own local socket
    execute = partial(
        single_nb_execution, timeout=timeout, allow_errors=False, extra_arguments=quiet
    )
    with ThreadPoolExecutor(kernels) as pool:
        # Those that train or draw many frames go first, so that none is left alone at the end.
        slow = re.compile(r"(train|\.step|\.explore)\(")
        order = sorted(due, key=lambda path: not slow.search(str(due[path])))
        runs = {pool.submit(execute, due[path], str(path.parent)): path for path in order}
        for number, run in enumerate(as_completed(runs), start=1):
            path, result = runs[run], run.result()
            log.info(f"ran page {number} of {len(runs)} in {result.time:.0f} s: {path.stem}")
            if not result.err:  # or else Jupyter Book runs it again, and reports the error
                bundle = CacheBundleIn(
                    result.nb, str(path), data={"execution_seconds": result.time}
                )
                cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)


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
    app.connect("env-before-read-docs", run_pages)
    app.connect("source-read", link_to_pages)
    app.connect("html-page-context", drop_thebe, priority=900)
    return {"parallel_read_safe": True}
