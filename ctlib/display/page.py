"""Figures, tables and sentences for a notebook's output, wherever it runs."""

import base64
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any, Literal, NamedTuple

import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from tqdm import tqdm

from ctlib.display.plots import encoded, render

BOOK_PRESET = "CTLIB_BOOK_PRESET"  # set while the book builds
OPEN_COMMANDS = 3
AS_TEXT = "tex2jax_ignore mathjax_ignore"  # dollar signs in users' text are not maths
HEADINGS = {"f8": "F_8 (recall)", "f1_8": "F_1/8 (precision)", "floor": "score of real images"}
SPELLINGS = {"knn": "k-NN", "kl": "KL", "w2": "W2", "frechet": "Frechet"}
PHONE_WIDTH = 40  # characters


def audience() -> Literal["book", "live", "batch"]:
    """Who sees the output: the book's reader, a person at the kernel, or nobody yet."""
    if os.environ.get(BOOK_PRESET):
        return "book"
    kernel = getattr(get_ipython(), "kernel", None)
    # A front end with a person behind it offers to answer input(). papermill does not.
    attended = kernel and kernel.get_parent().get("content", {}).get("allow_stdin")
    return "live" if attended else "batch"


def is_smoke_build() -> bool:
    """Whether the book is being built only to check its pages."""
    return os.environ.get(BOOK_PRESET) == "smoke"


def progress_bar() -> Callable[..., tqdm]:
    if audience() == "live":
        from tqdm.notebook import tqdm as widget_bar

        return widget_bar
    return partial(tqdm, mininterval=5)  # papermill stores every update in its output notebook


def data_uri(picture: bytes) -> str:
    return "data:image/webp;base64," + base64.b64encode(encoded(picture, "WEBP")).decode()


def show(picture: Figure | bytes, caption: str, alt: str) -> None:
    """Display a figure or a picture file's bytes, with its caption and alternative text."""
    file = render(picture) if isinstance(picture, Figure) else picture
    html = (
        f'<figure class="ct-figure {AS_TEXT}"><img src="{data_uri(file)}" alt="{escape(alt)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
    show_html(html, caption, None if audience() == "book" else encoded(file, "PNG"))


def say(text: str) -> None:
    show_html(f'<p class="{AS_TEXT}">{escape(text)}</p>', text)


def heading(text: str, link: str = "") -> None:
    show_html(f'<p class="{AS_TEXT}"><strong>{_html(Cell(text, link=link))}</strong></p>', text)


def command(line: str, caption: str) -> None:
    commands([(line, caption)])


def commands(captioned: Sequence[tuple[str, str]]) -> None:
    """Command lines, each with its caption. A long list is folded."""
    html = "".join(
        f'<figure class="ct-command {AS_TEXT}"><pre>{escape(line)}</pre>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for line, caption in captioned
    )
    if len(captioned) > OPEN_COMMANDS:
        summary = f"The {len(captioned)} commands that made these runs"
        html = f"<details><summary>{summary}</summary>{html}</details>"
    if captioned:
        show_html(html, "\n".join(f"{line}\n{caption}" for line, caption in captioned))


def code(source: str, summary: str) -> None:
    """Python, in a fold."""
    marked = highlight(source, PythonLexer(), HtmlFormatter())
    folded = f'<details class="ct-source {AS_TEXT}"><summary>{escape(summary)}</summary>'
    show_html(f"{folded}{marked}</details>", source)


class Cell(NamedTuple):
    """Text in a table, as a link or with a style of ``book.css``. A list of these is stacked."""

    text: str
    style: str = ""
    link: str = ""


def table(rows: pd.DataFrame | Sequence[Mapping[str, Any]], caption: str = "") -> None:
    """Display a table. Floats get three significant digits."""
    frame = pd.DataFrame(rows, dtype=object)
    cells = [[_cells(value) for value in row] for row in frame.itertuples(index=False)]
    texts = [[" ".join(part.text for part in cell) for cell in row] for row in cells]
    spelled = {c: " ".join(SPELLINGS.get(w, w) for w in str(c).split("_")) for c in frame.columns}
    names = [HEADINGS.get(column, spelled[column]) for column in frame.columns]

    def line(row: list[list[Cell]]) -> str:
        pairs = zip(map(escape, names), ("<br>".join(map(_html, c)) for c in row), strict=True)
        return "".join(f'<td data-column="{name}">{value}</td>' for name, value in pairs)

    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    body = "".join(f"<tr>{line(row)}</tr>" for row in cells)
    # On a phone, both kinds become lists, so that no number is cut off at the edge.
    words = (" ".join(column).split() for column in zip(names, *texts, strict=True))
    wide = sum(max(map(len, column), default=0) + 2 for column in words) > PHONE_WIDTH
    wordy = any(len(text) > PHONE_WIDTH for row in texts for text in row)
    kind = " ct-wordy" if wordy else " ct-wide" * wide
    html = (
        f'<figure class="ct-table{kind} {AS_TEXT}"><div><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
    show_html(html, "\n".join(" | ".join(row) for row in [names, *texts]))


def show_html(html: str, text: str, png: bytes | None = None) -> None:
    bundle = {"text/html": html, "text/plain": text}
    if png:  # for viewers and converters that drop HTML
        bundle["image/png"] = base64.b64encode(png).decode()
    display(bundle, raw=True)


def _cells(value: Any) -> list[Cell]:
    if isinstance(value, Cell):
        return [value]
    if isinstance(value, list) and value and isinstance(value[0], Cell):
        return value
    if value is None or value != value or (isinstance(value, list) and not value):
        return [Cell("\N{EN DASH}")]
    return [Cell(f"{value:.3g}" if isinstance(value, float) else str(value))]


def _html(cell: Cell) -> str:
    if cell.link:
        return f'<a href="{escape(cell.link)}">{escape(cell.text)}</a>'
    if cell.style:
        return f'<span class="ct-{escape(cell.style)}">{escape(cell.text)}</span>'
    return escape(cell.text)
