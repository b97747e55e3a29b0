"""One drawing function, as live widgets in JupyterLab and as stored frames in the book."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from html import escape
from itertools import product
from typing import Any

import ipywidgets
from IPython.display import display
from matplotlib.figure import Figure

from ctlib.display.page import AS_TEXT, audience, data_uri, say, show, show_html
from ctlib.display.plots import render
from ctlib.errors import UserError

Grid = Mapping[str, Sequence[Any]]  # numbers, or single words
Note = Callable[..., str]  # of the sliders' values, for the line under a live picture
# A readout follows the drag. It also takes typing, and does nothing with it.
STYLE = "<style>.ct-stale{opacity:0.25} .ct-live .widget-readout{pointer-events:none}</style>"


def positions(grid: Grid) -> list[dict[str, float]]:
    """Every setting of the sliders. The last slider varies fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def sliders(
    draw: Callable[..., Figure],
    grid: Grid,
    start: Mapping[str, float],
    caption: str,
    alt: str,
    note: Note | None = None,
) -> None:
    """Show ``draw(**values)`` under one slider for each entry of ``grid``.

    With nobody to move them, as under papermill, only the picture at ``start`` is drawn.
    """
    grid = {
        name: values if start[name] in values else sorted({*values, start[name]})
        for name, values in grid.items()
    }
    match audience():
        case "live":
            _widgets(draw, grid, start, note)
            say(caption)
        case "book":
            show_html(_frames(draw, grid, start, caption, alt), caption)
        case "batch":
            show(draw(**start), f"{caption} JupyterLab shows sliders here.", alt)


def _label(name: str) -> str:
    return name.replace("_", " ")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _widgets(
    draw: Callable[..., Figure], grid: Grid, start: Mapping[str, float], note: Note | None
) -> None:
    controls = {
        name: ipywidgets.SelectionSlider(
            options=[(_text(value), value) for value in values],
            value=start[name],
            description=_label(name),
            continuous_update=False,
        )
        for name, values in grid.items()
    }
    image, legend, messages = ipywidgets.Image(), ipywidgets.HTML(), ipywidgets.Output()

    @cache
    def picture(**values: float) -> bytes:
        return render(draw(**values))

    def show_chosen() -> None:
        at = {name: slider.value for name, slider in controls.items()}
        image.add_class("ct-stale")
        remark = note(**at) if note else ""  # it raises if the picture's settings were replaced
        image.value = picture(**at)
        settings = ", ".join(f"{_label(name)} {_text(value)}" for name, value in at.items())
        legend.value = escape(f"This picture: {settings}. {remark}")
        image.remove_class("ct-stale")

    def update(_change: Any) -> None:
        messages.clear_output()
        with messages:  # progress bars and errors appear under the sliders
            try:
                show_chosen()
            except UserError as error:
                say(str(error))
            except KeyboardInterrupt:
                say("Stopped. Move a slider to go on.")

    show_chosen()
    for slider in controls.values():
        slider.observe(update, names="value")
    parts = [*controls.values(), messages, ipywidgets.Box([image]), legend, ipywidgets.HTML(STYLE)]
    display(ipywidgets.VBox(parts).add_class("ct-live"))


def _frames(
    draw: Callable[..., Figure], grid: Grid, start: Mapping[str, float], caption: str, alt: str
) -> str:
    """The markup that ``book/_static/sliders.js`` brings to life."""
    # An input has no `name`, since the book's search takes any that is called q for its own.
    settings = positions(grid)
    frames = [data_uri(render(draw(**values))) for values in settings]
    controls = "".join(
        f"<label><span>{escape(_label(name))}</span>"
        f'<input type="range" data-name="{escape(name)}" min="0" max="{len(values) - 1}" '
        f'value="{list(values).index(start[name])}" autocomplete="off" '
        f'data-values="{escape(" ".join(map(_text, values)))}">'
        f"<output>{escape(_text(start[name]))}</output></label>"
        for name, values in grid.items()
    )
    return (
        f'<figure class="ct-figure ct-sliders {AS_TEXT}">{controls}'
        f'<img src="{frames[settings.index(dict(start))]}" alt="{escape(alt)}">'
        f"<figcaption>{escape(caption)}</figcaption>"
        f'<script type="application/json">{json.dumps(frames)}</script></figure>'
    )
