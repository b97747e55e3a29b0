"""Plots of precision-recall curves. Recall is always on x."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ctlib.metrics.curves import PRCurve, mean_curve

COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#333333", "#56B4E9")
DASHES = ("-", "--", "-.", ":")


def frame(ax: Axes, title: str = "") -> None:
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="recall", ylabel="precision", aspect="equal")
    ax.set(xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    ax.set_title(title, fontsize="medium", parse_math=False)


def draw_curve(ax: Axes, repeats: Sequence[PRCurve], **style: Any) -> Any:
    """The mean of the repeats, in a band from the innermost to the outermost at each angle."""
    mean = mean_curve(list(repeats))
    (line,) = ax.plot(mean.recall, mean.precision, clip_on=False, **style)
    if len(repeats) > 1:
        precision, recall = np.c_[np.min(repeats, axis=0), np.max(repeats, axis=0)[:, ::-1]]
        ax.fill(recall, precision, color=line.get_color(), alpha=0.25, linewidth=0)
    return line


def draw_curves(ax: Axes, curves: Mapping[str, Sequence[PRCurve]], title: str = "") -> None:
    """Named curves, with a legend at the side."""
    lines = [
        draw_curve(ax, repeats, color=COLOURS[i % len(COLOURS)], linestyle=DASHES[i % len(DASHES)])
        for i, repeats in enumerate(curves.values())
    ]
    frame(ax, title)
    names = [name if len(name) <= 36 else f"...{name[-33:]}" for name in curves]
    legend = ax.legend(lines, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)


def ramp(index: int, count: int) -> Any:
    return colormaps["viridis"](0.88 * index / max(count - 1, 1))
