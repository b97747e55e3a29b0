"""The search page, and the text that it searches.

Sphinx's own search drops numbers, knows no phrases and fetches its excerpts, which a page opened
from disk may not do. This one reads each section as the built page shows it.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, SoupStrainer, Tag
from sphinx.application import Sphinx
from sphinx.config import Config

TERMS_PAGE = "book/terms"
SCRIPTS = ("language_data.js", "search/book.js", "search/rank.js", "search/page.js")
UNREAD = (
    "script, style, svg, summary, div.math, details .cell_input, .headerlink, .toctree-wrapper, "
    "#ct-playground, .ct-sliders label, .ct-download"
)
BLOCKS = "p, div, li, td, th, dt, dd, pre, figcaption, br"


def article_of(html: str) -> Tag:
    """A page's content without what a reader does not see, and with a space around each block."""
    article = BeautifulSoup(html, "html.parser", parse_only=SoupStrainer("article"))
    for tag in article.select(UNREAD):
        tag.extract()
    for formula in article.select("span.math"):
        tex = re.sub(r"\\(?:math[a-z]+|text|[lr]Vert|[td]?frac|hat)|\\[(),;]", "", formula.text)
        formula.string = re.sub(r"[\\{}]", "", tex)
    for tag in article.select(BLOCKS):
        tag.insert_before(" ")
        tag.append(" ")
    return article


def text_of(tag: Tag) -> str:
    return " ".join(tag.get_text().split())


def take_terms(article: Tag, page: str) -> Iterator[dict[str, Any]]:
    """Remove the index's rows: their names come first, and their first link says where to go."""
    for row in article.select("tbody tr"):
        if link := row.select_one("a[href]"):
            names, *others = row.extract().select("td")
            url = posixpath.normpath(posixpath.join(posixpath.dirname(page), link["href"]))
            note = " ".join(text_of(cell) for cell in others[:-1])
            yield {"names": text_of(names).split(", "), "url": url, "note": note}


def take_definitions(article: Tag, page: str) -> Iterator[dict[str, Any]]:
    """Make each entry of the glossary a section, which a search for its name then finds first."""
    for term in article.select("dl.glossary > dt"):
        meaning = term.find_next_sibling("dd")
        term.wrap(Tag(name="section", attrs={"id": term["id"]})).append(meaning)
        term.name = "h3"
        yield {"names": text_of(term).split(", "), "url": f"{page}.html#{term['id']}", "note": ""}


def sections_of(article: Tag, page: str) -> list[dict[str, str]]:
    """Each section without its subsections. An entry of the API reference counts as one."""
    title = text_of(article.h1)
    found = []
    for part in reversed(article.select("section[id], dl.py:has(> dt[id])")):
        heading = part.extract().select_one("h1, h2, h3, h4, h5, h6, dt")
        is_entry = heading.name == "dt"
        found.append(
            {
                "page": f"{page}.html",
                "title": title,
                "anchor": "" if heading.name == "h1" else (heading if is_entry else part)["id"],
                "heading": heading["id"] if is_entry else text_of(heading.extract()),
                "text": text_of(part),
            }
        )
    return found[::-1]


def write_text(app: Sphinx, error: Exception | None) -> None:
    if error or app.builder.name != "html":
        return
    book: dict[str, list[dict[str, Any]]] = {"sections": [], "terms": []}
    for page in sorted(app.env.found_docs):
        path = Path(app.outdir) / f"{page}.html"
        if not path.is_file() or not (article := article_of(path.read_text("utf-8"))).h1:
            continue
        if page == TERMS_PAGE:
            book["terms"] += [*take_definitions(article, page), *take_terms(article, page)]
        book["sections"] += sections_of(article, page)
    script = f"globalThis.ctSearch = {{ book: {json.dumps(book)} }};\n"
    (Path(app.outdir) / "_static/search/book.js").write_text(script, "utf-8")


def add_templates(app: Sphinx, config: Config) -> None:
    config.templates_path = [*config.templates_path, str(Path(__file__).with_name("templates"))]


def search_page(app: Sphinx, page: str, *_: Any) -> str | None:
    if page != "search":
        return None
    for name in SCRIPTS:
        app.add_js_file(name, loading_method="defer")
    return "ct_search.html"


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("config-inited", add_templates)
    app.connect("html-page-context", search_page)
    app.connect("build-finished", write_text)
    return {"parallel_read_safe": True}
