"""The ``ct-playground`` directive. Only a page that uses it loads the playground's files."""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

MARKUP = Path(__file__).resolve().parents[1] / "_static/playground/playground.html"
# Browsers refuse modules from file://, so these are plain scripts, each after those that it uses.
MATHS = ("loss", "network", "data", "metrics")
PAGE = ("canvas", "scene", "charts", "pointer", "address", "view", "app")
SCRIPTS = (*MATHS, "settings", "trainer", *PAGE)


class Playground(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        self.env.note_dependency(str(MARKUP))
        return [nodes.raw("", MARKUP.read_text("utf-8"), format="html", playground=True)]


def add_files(app: Sphinx, page: str, template: str, _: Any, tree: nodes.document | None) -> None:
    if tree and any(node.get("playground") for node in tree.findall(nodes.raw)):
        app.add_css_file("playground/playground.css")
        for name in SCRIPTS:
            app.add_js_file(f"playground/{name}.js", loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("ct-playground", Playground)
    app.connect("html-page-context", add_files)
    return {"parallel_read_safe": True}
