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

from ctlib.display.page import AS_TEXT, audience, data_uri, render, say, show, show_html
from ctlib.errors import UserError

Grid = Mapping[str, Sequence[Any]]  # numbers, or single words


def positions(grid: Grid) -> list[dict[str, float]]:
    """Every setting of the sliders. The last slider varies fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def sliders(
    draw: Callable[..., Figure], grid: Grid, start: Mapping[str, float], caption: str, alt: str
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
            _widgets(draw, grid, start)
            say(caption)
        case "book":
            show_html(_frames(draw, grid, start, caption, alt), caption)
        case "batch":
            show(draw(**start), f"{caption} JupyterLab shows sliders here.", alt)


def _label(name: str) -> str:
    return name.replace("_", " ")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _widgets(draw: Callable[..., Figure], grid: Grid, start: Mapping[str, float]) -> None:
    controls = {
        name: ipywidgets.SelectionSlider(
            options=[(_text(value), value) for value in values],
            value=start[name],
            description=_label(name),
            continuous_update=False,  # draw on release
        )
        for name, values in grid.items()
    }

    @cache
    def picture(**values: float) -> bytes:
        return render(draw(**values))

    image = ipywidgets.Image(value=picture(**{name: start[name] for name in grid}), format="png")
    messages = ipywidgets.Output()

    def update(_change: Any) -> None:
        messages.clear_output()
        image.layout.visibility = None
        with messages:  # progress bars and errors appear under the sliders
            try:
                image.value = picture(**{name: slider.value for name, slider in controls.items()})
            except UserError as error:
                image.layout.visibility = "hidden"  # it would belong to another position
                say(str(error))

    for slider in controls.values():
        slider.observe(update, names="value")
    display(ipywidgets.VBox([*controls.values(), messages, ipywidgets.Box([image])]))


def _frames(
    draw: Callable[..., Figure], grid: Grid, start: Mapping[str, float], caption: str, alt: str
) -> str:
    """The markup that ``book/_static/sliders.js`` brings to life."""
    settings = positions(grid)
    frames = [data_uri(render(draw(**values))) for values in settings]
    controls = "".join(
        f"<label><span>{escape(_label(name))}</span>"
        f'<input type="range" name="{escape(name)}" min="0" max="{len(values) - 1}" '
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
