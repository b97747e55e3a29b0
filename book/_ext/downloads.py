"""Each page with code as a notebook that stands alone, outside the book and the checkout."""

import json
import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell
from pybtex.database import parse_file
from sphinx.application import Sphinx

FROM_REPOSITORY = """\
**This notebook needs `ctlib`**, and Python 3.11 or newer. If you do not have it yet, run this in a
new cell. It is the same in Jupyter and on Colab.

```
!git clone --depth 1 {url} ctlib-clone
%pip install ./ctlib-clone
%cd ctlib-clone
```

Inside the clone, the notebook also finds the recorded runs in `results/`. Elsewhere it leaves them
out. If you restart the kernel, run the last line again."""

FROM_CLONE = """\
**This notebook needs `ctlib`**, and Python 3.11 or newer. The package is not on PyPI, so it comes
from your clone of the book's repository.

- **On your own machine**, run `%pip install /path/to/clone` in a new cell.
- **On Colab**, first run `pip wheel --no-deps .` in the clone. Upload the `.whl` file that it makes
  in Colab's *Files* pane, and run `%pip install ctlib-*.whl` in a new cell.

To see the recorded runs as well, keep the notebook inside the clone, or copy the clone's `results/`
folder next to it."""

NEEDS_RESULTS = """\
from ctlib.errors import UserError
from ctlib.runs.recorded import results_root

if not results_root().is_dir():
    raise UserError("this page shows recorded runs: copy the clone's results/ folder next to it")"""

WRITES_BENCHMARKS = """\
# The measurements that this page shows. Outside a clone, they are written next to the notebook.
from ctlib.runs.recorded import results_root

for _name, _text in {files!r}.items():
    if not (_path := results_root().parent / _name).exists():
        _path.parent.mkdir(exist_ok=True)
        _path.write_text(_text)"""

FOLDED = {"source_hidden": True, "outputs_hidden": True}
LINK = re.compile(r"\[([^\[\]]*)\]\(([\w./-]+)\.(?:md|py|ipynb)(#[\w-]+)?\)")
CITATION = re.compile(r"\{cite:([tp])\}`(\w+)`")
DIRECTIVE = re.compile(r"^(`{3,}|:{3,})\{([\w-]+)\} *([^\n]*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Book:
    """The sources' folder, each page's title, and the public addresses if there are any."""

    root: Path
    titles: Mapping[str, str]
    repository_url: str = ""
    url: str = ""

    def notebook(self, page: str) -> NotebookNode:
        source = jupytext.read(self.root / f"{page}.py")
        cells = []
        for cell in source.cells:
            cells.append(cell)
            if caption := cell.metadata.get("mystnb", {}).get("figure", {}).get("caption"):
                cells.append(new_markdown_cell(f"*{caption}*"))
            if cell.cell_type == "markdown":
                cell.source = self.plain_markdown(cell.source, page)
            elif "hide-cell" in cell.metadata.get("tags", ()):
                cell.metadata["jupyter"] = FOLDED
        code = "\n".join(cell.source for cell in source.cells if cell.cell_type == "code")
        install = FROM_REPOSITORY if self.repository_url else FROM_CLONE
        if "import geomloss" in code or "from geomloss" in code:
            install = re.sub(r"%pip install [^`\n]+", r"\g<0> geomloss", install)
        opening = [new_markdown_cell(install.format(url=self.repository_url)), *self.inputs(code)]
        # Without jupytext's metadata, or JupyterLab would save a .py twin beside the download.
        metadata = {"kernelspec": source.metadata.kernelspec}
        return nbformat.v4.new_notebook(cells=[*opening, *cells], metadata=metadata)

    def inputs(self, code: str) -> list[NotebookNode]:
        """Cells for the files that ``code`` reads. Benchmarks are small enough to travel along."""
        cells = []
        named = set(re.findall(r'"(benchmarks/[\w.]+\.json)"', code))
        if names := sorted(name for name in named if (self.root / name).exists()):
            files = {name: json.dumps(json.loads((self.root / name).read_text())) for name in names}
            writes = WRITES_BENCHMARKS.format(files=files)
            cells.append(new_code_cell(writes, metadata={"jupyter": FOLDED}))
        if re.search(r"results_root\(\)(?!\.parent)", code):
            cells.append(new_code_cell(NEEDS_RESULTS))
        return cells

    def plain_markdown(self, text: str, page: str) -> str:
        """Jupyter knows neither MyST's roles and directives, nor where the other pages are."""

        def link(match: re.Match[str]) -> str:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(page), match[2]))
            words = match[1] or self.titles.get(target, target)
            if not self.url:
                return words
            return f"[{words}]({self.url.rstrip('/')}/{target}.html{match[3] or ''})"

        def citation(match: re.Match[str]) -> str:
            entry = parse_file(self.root / "book/references.bib").entries[match[2]]
            names = [" ".join(map(str, p.rich_last_names)) for p in entry.persons["author"]]
            who = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
            year = entry.fields["year"]
            return f"{who} ({year})" if match[1] == "t" else f"({who}, {year})"

        def directive(match: re.Match[str]) -> str:
            if match[2] == "dropdown":
                return f"<details><summary>{match[3]}</summary>\n\n{match[4]}\n</details>"
            return "*This part is shown only on the book's page.*"

        return LINK.sub(link, CITATION.sub(citation, DIRECTIVE.sub(directive, text)))


def offer(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Write the page's notebook, and link to it from the theme's menu and the page's foot."""
    if context.get("page_source_suffix") != ".py":
        return
    titles = {name: title.astext() for name, title in app.env.titles.items()}
    book = Book(Path(app.srcdir), titles, app.config.ct_repository_url, app.config.ct_book_url)
    notebook = book.notebook(page)
    if all(cell.cell_type != "code" for cell in notebook.cells):
        return
    name = context["ipynb_source"] = f"{page}.ipynb"
    path = Path(app.outdir) / "_sources" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
    url = context["pathto"](f"_sources/{name}", 1)
    carried = nbformat.writes(notebook).replace("<", "\\u003c")  # no text can end the script
    context["body"] += (
        f'<p class="ct-download"><a href="{url}" download>Download this page as a notebook</a>'
        f'<script type="application/json">{carried}</script></p>'
    )
    app.add_js_file("download.js", loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_config_value("ct_repository_url", os.getenv("CTLIB_REPOSITORY_URL", ""), "html")
    app.add_config_value("ct_book_url", os.getenv("CTLIB_BOOK_URL", ""), "html")
    app.connect("html-page-context", offer)  # before the theme builds its buttons, at 501
    return {"parallel_read_safe": True}
