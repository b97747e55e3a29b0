"""The book's colours, and the plots that several pages share."""

import io
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from ctlib.data.dataset import Dataset
from ctlib.data.pictures import tile

# From Okabe and Ito's palette for colour-blind readers.
REAL, FAKE = "#D55E00", "#0072B2"
FORWARD, BACKWARD, BOTH = "#009E73", "#CC79A7", "#333333"
PALE_REAL = "#EAAE80"  # for data that lie under samples
WIDTH, DPI = 7.6, 110
MAX_DRAWN = 1000


def panels(layout: int | str, height: float = 3.0, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page: a row of ``layout`` axes, or a mosaic such as ``"AA;BC"``."""
    mosaic: Any = [list(range(layout))] if isinstance(layout, int) else layout
    figure, _ = plt.subplot_mosaic(mosaic, figsize=(WIDTH, height), layout="constrained", **options)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def grid(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, NDArray[Any]]:
    """A figure as wide as the page, and its ``(rows, columns)`` array of axes."""
    figure, axes = plt.subplots(
        rows, columns, figsize=(WIDTH, height), layout="constrained", squeeze=False, **options
    )
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def render(figure: Figure) -> bytes:
    """The figure as a PNG. It is closed, so that Jupyter does not show it a second time."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI)
    plt.close(figure)
    return buffer.getvalue()


def encoded(picture: bytes, kind: Literal["PNG", "WEBP"]) -> bytes:
    """A picture file in that format. WebP makes pages and records several times smaller."""
    image, buffer = Image.open(io.BytesIO(picture)), io.BytesIO()
    image.load()  # a damaged file fails here
    if image.format == kind:
        return picture
    image.convert("RGB").save(buffer, format=kind, quality=90)
    return buffer.getvalue()


def method_style(index: int) -> dict[str, Any]:
    """A colour that does not mean data or samples, and a marker of its own."""
    colours = (FORWARD, BOTH, BACKWARD, "#56B4E9", "#E69F00")
    return {"color": colours[index % 5], "marker": "os^DvPX"[index % 7]}


def over_seeds(ax: Axes, table: Any, x: str, y: str, by: str = "method") -> None:
    """For each value of ``by``, the median over the seeds, in a band that spans them."""
    import seaborn  # slow to import

    styles = {name: method_style(index) for index, name in enumerate(table[by].unique())}
    seaborn.lineplot(
        table,
        x=x,
        y=y,
        hue=by,
        style=by,
        palette={name: style["color"] for name, style in styles.items()},
        markers={name: style["marker"] for name, style in styles.items()},
        dashes=False,
        estimator="median",
        errorbar=("pi", 100),
        markersize=5,
        ax=ax,
    )
    ax.legend().remove()  # legend_above draws it


def legend_above(figure: Figure, *axes: Axes) -> None:
    """One legend for the figure, where it hides no data."""
    entries = [ax.get_legend_handles_labels() for ax in axes]
    handles = [handle for found, _ in entries for handle in found]
    labels = [label for _, found in entries for label in found]
    legend = figure.legend(handles, labels, loc="outside upper center", ncols=5, frameon=False)
    for handle in legend.legend_handles:
        if handle is not None and hasattr(handle, "set_sizes"):
            handle.set_sizes([30])


def scatter(ax: Axes, data: Dataset, samples: NDArray[Any], title: str = "") -> None:
    """Samples over their data, in a window that depends on the data alone.

    A marker's area grows with the share of its set that lies at that spot. Otherwise a thousand
    samples on one mode would look like a single one.
    """
    from sklearn.neighbors import KDTree  # slow to import, and most pages draw no scatter

    low, high = data.items.min(axis=0), data.items.max(axis=0)
    margin = np.where(high > low, 0.14 * (high - low), np.abs(high) + 1)
    for points, rim, colour, label in (
        (data.sample(MAX_DRAWN), 4, PALE_REAL, "data"),
        (samples[:MAX_DRAWN], 0, FAKE, "generated"),
    ):
        placed = (points - low) / margin
        shares = KDTree(placed).query_radius(placed, 0.12, count_only=True) / len(points)
        sizes = (np.sqrt(2 + 600 * shares) + rim) ** 2
        ax.scatter(points[:, 0], points[:, 1], s=sizes, color=colour, linewidths=0, label=label)
    ax.set(xlim=(low[0] - margin[0], high[0] + margin[0]), box_aspect=1)
    ax.set(ylim=(low[1] - margin[1], high[1] + margin[1]))
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(data.axes[0][:40], parse_math=False)
    ax.set_ylabel(data.axes[1][:40], parse_math=False)
    ax.locator_params(nbins=4)


def cost_traces(ax: Axes, history: Mapping[str, NDArray[np.float64]], log: bool = True) -> None:
    if {"forward", "backward"} - history.keys():  # one number, which can be negative
        ax.plot(history["step"], history["generator_loss"], color=BOTH)
        ax.set(xlabel="step", ylabel="loss")
        return
    ax.plot(history["step"], history["forward"], color=FORWARD, label="forward")
    ax.plot(history["step"], history["backward"], color=BACKWARD, linestyle="--", label="backward")
    ax.set(xlabel="step", ylabel="cost", yscale="log" if log else "linear")
    ax.legend(frameon=False)


def image_grid(
    ax: Axes, images: NDArray[np.uint8], columns: int, title: str = "", ink: bool = True
) -> None:
    """``(n, channels, size, size)`` images side by side. ``ink`` inverts grey ones, for digits."""
    picture = tile(images, columns).transpose(1, 2, 0)
    if picture.shape[2] == 1:
        ax.imshow(picture, cmap="gray_r" if ink else "gray", vmin=0, vmax=255)
    else:
        ax.imshow(picture)
    ax.set_title(title, fontsize="medium")
    ax.set_axis_off()
