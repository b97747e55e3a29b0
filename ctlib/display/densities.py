"""Smoothed densities, drawn as the paper draws them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.display.plots import FAKE, REAL, WIDTH
from ctlib.metrics.density import density, window

Panel = tuple[Dataset, NDArray[Any] | None]  # samples of a data set, or None for the data


def density_grid(rows: Mapping[str, Sequence[Panel]], titles: Sequence[str]) -> Figure:
    """Labelled rows of 2-D densities, under one title for each column."""
    side = min((WIDTH - 0.4) / len(titles), 2.4)
    figure, axes = plt.subplots(
        len(rows),
        len(titles),
        figsize=(WIDTH, side * len(rows) + 0.45),
        squeeze=False,
        layout="compressed",
    )
    figure.get_layout_engine().set(w_pad=0.02, h_pad=0.02, wspace=0, hspace=0)  # type: ignore[union-attr, call-arg]
    for row, (label, panels) in zip(axes, rows.items(), strict=True):
        row[0].set_ylabel(label, fontsize="small", parse_math=False)
        for ax, (data, samples) in zip(row, panels, strict=True):
            _draw(ax, data, samples)
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title.replace(" ", "\n", 1) if len(titles) > 7 else title, fontsize="small")
    return figure


def _draw(ax: Axes, data: Dataset, samples: NDArray[Any] | None) -> None:
    real = data.standardise(data.sample(5000))
    grid = window(real)
    true = density(real, grid)
    shown = true if samples is None else density(data.standardise(samples), grid)
    shades = ["white", REAL if samples is None else FAKE, "black"]
    ax.imshow(
        shown,
        origin="lower",
        cmap=LinearSegmentedColormap.from_list("", shades, N=64),
        norm=PowerNorm(0.6, 0, 3 * true.max()),  # one scale for all: too much mass turns black
    )
    if shown.sum() < 0.1 * true.sum():
        ax.text(
            0.5,
            0.5,
            "outside\nthis window",
            ha="center",
            va="center",
            size="x-small",
            transform=ax.transAxes,
        )
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color("0.8")


def density_curves(ax: Axes, data: Dataset, samples: NDArray[Any], title: str = "") -> None:
    """1-D samples over their data."""
    grid = np.linspace(data.items.min() - 1.5, data.items.max() + 1.5, 300)[None]
    ax.fill_between(
        grid[0], density(data.items, grid, 0.3), color=REAL, alpha=0.45, lw=0, label="data"
    )
    ax.plot(grid[0], density(samples, grid, 0.3), color=FAKE, label="generated")
    ax.set(xlabel="x", ylabel="density", ylim=(0, None))
    ax.set_title(title, fontsize="medium")
