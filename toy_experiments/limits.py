# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where CT fails, and what helps
#
# CT is not zero between equal distributions, and it need not be lowest there. This study is our
# own. It shows three ways in which CT prefers a wrong generator, and tries remedies.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
methods: Optional[str] = None  # train only some, separated by commas: sharp,floor,high_rho,debiased,entropy,combined
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = 200  # points on each side of a mini-batch, 2 to 5000
steps: int = FROM_PRESET  # training steps in each run

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
jobs: int = 1  # training runs at one time, each in a process of its own
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from functools import cache

import torch
from matplotlib.figure import Figure
from numpy import bincount, linalg
from pandas import DataFrame

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders
from ctlib.study.experiment import Experiment
from ctlib.study.showing import Drawing, draw_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans, with_samples

FIGURE = "The first seed's samples with each remedy, and the fraction of them on each mode. The line is the true weight."


def draw_remedies(runs: DataFrame) -> Figure:
    rows = (len(runs) + 1) // 2
    figure, axes = plots.grid(rows, 4, height=0.4 + 2.1 * rows)
    for (left, right), run in zip(axes.reshape(-1, 2), runs.itertuples(), strict=False):
        plots.scatter(left, run.data, run.samples, run.method)
        distances = linalg.norm(run.samples[:, None] - run.data.mixture.means, axis=-1)
        weights = bincount(distances.argmin(axis=1), minlength=25) / len(run.samples)
        right.bar(range(1, 26), sorted(weights, reverse=True), width=1, color=plots.FAKE)
        right.axhline(1 / 25, color=plots.REAL)
        top = max(0.2, weights.max())
        right.set(xlabel="modes, sorted", ylabel="weight", ylim=(0, top), box_aspect=1)
    for ax in axes.flat[2 * len(runs) :]:
        ax.set_axis_off()
    plots.legend_above(figure, axes[0, 0])
    return figure


draw_lead("limits", Drawing(draw_remedies, with_samples, FIGURE))

# %% [markdown]
# Plain CT, at the top left, finds all 25 modes but gets their weights wrong. The other panels show
# the [remedies](#remedies).

# %% tags=["study"]
from functools import partial

import numpy as np
from pandas import DataFrame

from ctlib.study import (
    NEAR,
    Claim,
    Method,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    between,
    plane_metrics,
    span,
    toy_run,
)

PLAIN = {
    "learning_rate": 5e-3,
    "log_variance": -2.5,
    "navigator_rate": 1e-3,
}  # as in fit_2d
BOUNDED = PLAIN | {"min_log_variance": -3.0}
METHODS = {
    "sharp": Method("no remedy", "ct", PLAIN),
    "floor": Method("bounded phi", "corrected_ct", BOUNDED),
    "high_rho": Method("rho = 0.8", "corrected_ct", BOUNDED | {"rho": 0.8}),
    "debiased": Method("repulsion", "corrected_ct", BOUNDED | {"debias": 0.25}),
    "entropy": Method("entropy", "corrected_ct", BOUNDED | {"entropy": True}),
    "combined": Method(
        "combined",
        "corrected_ct",
        PLAIN | {"entropy": True, "min_log_variance": -3.4, "rho": 0.8},
    ),
}


def plan(p: Parameters) -> list[RunSpec]:
    chosen = [METHODS[name] for name in p.chosen(METHODS)]
    return [
        toy_run(
            p,
            method,
            dataset="25gaussians",
            rho=method.short.get("rho", p.rho),
        )
        for method in chosen
    ]


study = Study(
    "toy_experiments/limits",
    presets={
        "all": {"rho": 0.5, "batch_size": 200},
        "smoke": {"steps": 10},
        "quick": {"steps": 900},
        "cpu": {"steps": 3500, "repeats": 3},
        "paper": {"steps": 3500, "repeats": 3},
    },
    plan=plan,
    measure=plane_metrics,
    methods=list(METHODS),
    accepts={"batch_size": between(2, 5000)},
    minutes={"quick": 0.8, "cpu": 7, "paper": 7},
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())

# %% [markdown]
# ## A blunt navigator shrinks the generator
#
# The navigator pairs each point with others nearby. It is *blunt* when its log variance $\phi$ is
# high, and *sharp* when $\phi$ is low. For [two normal distributions](normal_normal.ipynb) we know
# the loss exactly, and the best generator should have variance 1. Lower $\phi$, and watch the
# minima move.

# %%
THETAS = np.linspace(-8, 1.1, 2000)


def normal_loss(phi: float, rho: float) -> np.ndarray:
    forward, backward = ctlib.analytic.normal_costs(THETAS, phi)
    return (rho * forward + (1 - rho) * backward).numpy()

# %% tags=["hide-input"]
def draw_bias(phi: float) -> Figure:
    figure, (left, right) = plots.panels(2)
    phis, variances = np.linspace(-6, 2, 81), np.exp(THETAS)
    for rho, colour, line in (
        (1, plots.FORWARD, "-"),
        (0.5, plots.BOTH, "-."),
        (0, plots.BACKWARD, "--"),
    ):
        loss = normal_loss(phi, rho)
        left.plot(
            variances, loss, line, color=colour, label=rf"$\rho = {rho}$"
        )
        left.plot(
            variances[loss.argmin()],
            loss.min(),
            "o",
            color=colour,
            clip_on=False,
        )
        right.plot(
            phis,
            [variances[normal_loss(x, rho).argmin()] for x in phis],
            line,
            color=colour,
        )
    left.axvline(1, color=plots.REAL, linewidth=1)
    left.set(
        xlim=(0, 3),
        ylim=(0, 3 * normal_loss(phi, 0.5).min()),
        xlabel="generator's variance",
        ylabel="CT",
    )
    right.axhline(1, color=plots.REAL, linewidth=1, label="data")
    right.axvline(phi, color="0.6", linestyle=":")
    right.set(xlabel=r"$\phi$", ylabel="best variance")
    plots.legend_above(figure, left, right)
    return figure


BIAS = "The exact loss against the generator's variance, with a dot at each minimum; and the best variance against phi."
experiment.save("bias", draw_bias(0))
sliders(
    draw_bias,
    {"phi": (-4, -3, -2, -1, 0, 1)},
    {"phi": 0},
    BIAS,
    alt="Three loss curves with their minima, and the best variance against phi.",
)

# %% [markdown]
# With equal weights on the forward and backward costs ($\rho = 0.5$), a sharp navigator removes
# this bias. But it has two faults of its own.
#
# ## In many dimensions, a point beats a perfect sample
#
# In many dimensions, a point is closer to the centre of the data than to its nearest neighbour in a
# batch. So shrinking a perfect sample of a standard normal distribution lowers CT.

# %% tags=["hide-input"]
DIMS, BATCHES, SCALES, SHARP = (
    (1, 2, 4, 8, 16, 32, 64),
    (16, 64, 256),
    np.linspace(0, 1.4, 15),
    -6.0,
)


@cache
@torch.no_grad()
def shrinkage(p: Parameters, seed: int) -> np.ndarray:
    """CT between N(0, I) and scaled copies of it, by dimension, batch size and scale."""
    rng, navigator = (
        np.random.default_rng(seed),
        ctlib.GaussianNavigator(SHARP),
    )

    def losses(dim: int, size: int) -> list[float]:
        real, noise = torch.from_numpy(
            rng.standard_normal((2, size, dim), dtype=np.float32)
        )
        return [
            ctlib.ct_loss(real, scale * noise, navigator, p.rho).item()
            for scale in SCALES.tolist()
        ]

    draws = range({"smoke": 1, "quick": 3}.get(p.preset, 8))
    return np.array(
        [
            [[losses(dim, size) for _ in draws] for size in BATCHES]
            for dim in DIMS
        ]
    ).mean(axis=2)

# %% tags=["hide-input"]
p = experiment.parameters
losses = np.mean([shrinkage(p, seed) for seed in p.seeds], axis=0)


def draw_collapse(dimensions: int) -> Figure:
    figure, (left, right) = plots.panels(2)
    for index, size in enumerate(BATCHES):
        style = plots.method_style(index) | {"markersize": 4}
        left.plot(
            SCALES,
            losses[DIMS.index(dimensions), index],
            label=f"batches of {size}",
            **style,
        )
        right.plot(DIMS, SCALES[losses[:, index].argmin(axis=1)], **style)
    left.axvline(1, color=plots.REAL, linewidth=1)
    left.set(xlabel="scale of the samples", ylabel="CT", ylim=(0, None))
    right.axhline(1, color=plots.REAL, linewidth=1, label="data")
    right.axvline(dimensions, color="0.6", linestyle=":")
    right.set_xscale("log")
    right.set_xticks(DIMS, map(str, DIMS))
    right.minorticks_off()
    right.set(xlabel="dimensions", ylabel="best scale", ylim=(0, 1.45))
    plots.legend_above(figure, left, right)
    return figure


COLLAPSE = f"CT against the scale of a perfect sample, and the best scale against the dimension, at phi = {SHARP:g}."
experiment.save("collapse", draw_collapse(64))
sliders(
    draw_collapse,
    {"dimensions": DIMS},
    {"dimensions": 64},
    COLLAPSE,
    alt="The loss against the scale for three batch sizes, and the best scale against the dimension.",
)

# %% [markdown]
# Larger batches help only slowly. The remedy is to [compare features from an
# encoder](../book/own_loop.py).
#
# ## A sharp navigator cannot see weights
#
# With a very sharp navigator, each point pays only for its nearest partner. This is the *Chamfer
# distance*, which ignores how much mass each mode has. Here we move more and more mass onto one of
# 25 Gaussians.

# %% tags=["hide-input"]
PHIS, SHARES = (0.0, -1.5, -3.0, -6.0), np.linspace(0.025, 0.5, 20)


@cache
@torch.no_grad()
def misweighting(p: Parameters, seed: int) -> np.ndarray:
    """CT by phi and share. The same points are weighted anew, so every mode keeps its shape."""
    mixture = ctlib.data.toy_mixture("25gaussians")
    noise = np.random.default_rng(seed).standard_normal((2, 25, 8, 2))
    real, fake = torch.from_numpy(
        mixture.means[:, None] + mixture.sd * noise
    ).flatten(1, 2)

    def loss(phi: float, share: float) -> float:
        weights = torch.full((25, 8), (1 - share) / 24)
        weights[12] = share
        return ctlib.ct_loss(
            real,
            fake,
            ctlib.GaussianNavigator(phi),
            p.rho,
            fake_weights=weights.flatten(),
        ).item()

    return np.array([[loss(phi, share) for share in SHARES] for phi in PHIS])

# %% tags=["hide-input"]
p = experiment.parameters
weighed = [misweighting(p, seed) for seed in p.seeds]
figure, (ax,) = plots.panels(1)
for index, (phi, loss) in enumerate(
    zip(PHIS, np.mean(weighed, axis=0), strict=True)
):
    ax.plot(
        SHARES,
        loss / loss[0],
        label=rf"$\phi = {phi:g}$",
        **plots.method_style(index) | {"markersize": 4},
    )
ax.axvline(1 / 25, color=plots.REAL, linewidth=1)
ax.set(
    xlabel="share of the samples on the middle mode",
    ylabel="CT, relative to its first value",
)
plots.legend_above(figure, ax)
experiment.show(
    "weights",
    figure,
    "CT as one mode takes more of the mass. The vertical line is its true weight.",
    alt="Curves of the loss against one mode's share. The sharpest navigator's is flat.",
)

# %% [markdown]
# ## Remedies
#
# The navigator must be sharp enough to separate the modes, and blunt enough to weigh them. We try
# five remedies on 25 Gaussians, and all of them include a lower bound on $\phi$.
#
# | Remedy | Idea | In [`fit_2d`](fit_2d.ipynb) |
# |---|---|---|
# | Bounded $\phi$ | Keep the navigator from becoming too sharp. | `-p min_log_variance -3` |
# | Higher $\rho$ | Only the forward cost penalises a neglected mode. | `-p rho 0.8` |
# | Repulsion | Subtract part of the CT between two generated batches. | `-p debias 0.25` |
# | Entropy | Penalise pairings that are far from uniform. | `-p entropy True` |
# | Combined | Use entropy and a higher $\rho$. | `-p entropy True -p rho 0.8 -p min_log_variance -3.4` |
#
# With the entropy term and $\varepsilon = 2 e^\phi$, the forward cost of a data point becomes a
# negative log-likelihood, which does depend on how much generated mass is near $x$:
#
# $$
# \begin{aligned}
# &\mathbb E_\pi\, c(x, y) + \varepsilon\, \mathrm{KL}\big(\pi(\cdot \mid x) \,\Vert\, p_Y\big) \\
# &\quad = -\varepsilon \log \mathbb E_{y \sim p_Y}\, e^{-c(x, y) / \varepsilon}.
# \end{aligned}
# $$
#
# Its gradient is that of CT with the pairing $\pi$ held fixed:
#
# ```python
# cost = torch.cdist(real, fake) ** 2
# ctlib.ct_loss(real.detach(), fake.detach(), navigator, cost=cost)
# ```

# %% tags=["hide-input"]
show_methods(study)

# %% [markdown] tags=["own-run"]
# The default preset, `quick`, is too short to judge by.

# %% tags=["own-run"]
experiment.train()

# %% tags=["own-run"]
experiment.show(
    "remedies",
    draw_remedies(first_seed(experiment.runs)),
    FIGURE,
    alt="Samples over a grid of 25 clusters, beside a bar chart of their weights, for each remedy.",
)

# %% [markdown]
# ## How it is judged
#
# *Near share* is the fraction of samples within 0.15 of a mode. *Weight error* is the total
# variation distance between the generated and true weights of the modes, from 0 to 1.

# %% tags=["study"]
MIN_NEAR, MAX_WEIGHT_ERROR, MAX_SECONDS = 0.9, 0.1, 60
REMEDIES = {
    "floor": "a lower bound on phi",
    "high_rho": "rho = 0.8",
    "debiased": "a repulsion between the samples",
    "entropy": "the entropy term",
    "combined": "the entropy term and rho = 0.8",
}


def biased(found: dict) -> Outcome:
    return (
        found["best_variance"] < 0.5,
        f"the best variance is {found['best_variance']:.2f}, in closed form",
    )


def collapses(found: dict) -> Outcome:
    point, perfect = found["point_loss"], found["perfect_loss"]
    return np.less(
        point, perfect
    ), f"point {span(point, '.0f')}; perfect sample {span(perfect, '.0f')}"


def blind(found: dict) -> Outcome:
    return np.less(
        found["change_with_share"], 0.1
    ), f"it changes by {span(found['change_with_share'], '.1%')}"


def fits(runs: DataFrame) -> Outcome:
    passes = (
        (runs.modes_found == 25)
        & (runs.near_share >= MIN_NEAR)
        & (runs.weight_error < MAX_WEIGHT_ERROR)
        & (runs.seconds < MAX_SECONDS)
    )
    return (
        passes,
        f"{span(runs.modes_found)} modes, {span(runs.near_share, '.1%')} near, weight error {span(runs.weight_error, '.3f')}, {span(runs.seconds, '.0f')} s",
    )


claim = partial(Claim, source="Limits", ours=True)
aim = f"all modes, {MIN_NEAR:.0%} of samples within {NEAR} of one, and a weight error under {MAX_WEIGHT_ERROR}, in {MAX_SECONDS} s"
CLAIMS = [
    claim(
        "fixed-temperature-bias",
        "At a fixed temperature, CT is lowest away from the data",
        "at phi = 0, the best variance is under half the data's",
        test=biased,
        trained=False,
    ),
    claim(
        "raw-space-collapse",
        "In many dimensions, a single point beats a perfect sample",
        "it costs less in 64 dimensions with batches of 256",
        test=collapses,
        trained=False,
    ),
    claim(
        "chamfer-ignores-weights",
        "A sharp navigator cannot see the modes' weights",
        "at phi = -6, CT changes by under 10% as one mode grows to half the mass",
        test=blind,
        trained=False,
    ),
    *(
        claim(
            f"{name.replace('_', '-')}-fits-25",
            f"With {remedy}, CT fits 25 Gaussians and their weights",
            aim,
            test=fits,
            where={"method": METHODS[name].label},
        )
        for name, remedy in REMEDIES.items()
    ),
]

# %% tags=["hide-input"]
METRICS = dict.fromkeys(
    ["modes_found", "near_share", "weight_error"], ".2g"
)

# %% tags=["own-run"]
p, runs = experiment.parameters, experiment.runs
shrunk, weighed = (
    np.array([curve(p, seed) for seed in p.seeds])
    for curve in (shrinkage, misweighting)
)
experiment.save_arrays("curves", shrinkage=shrunk, misweighting=weighed)
found = {
    "best_variance": float(np.exp(THETAS[normal_loss(0, p.rho).argmin()])),
    "point_loss": shrunk[:, -1, -1, 0].tolist(),
    "perfect_loss": shrunk[:, -1, -1, np.abs(SCALES - 1).argmin()].tolist(),
    "change_with_share": (
        np.ptp(weighed[:, -1], axis=1) / weighed[:, -1].mean(axis=1)
    ).tolist(),
}
page.table(spans(runs, METRICS), experiment.origin)
experiment.finish(means(runs) | found, CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# A bounded $\phi$ with a higher $\rho$ is the most reliable remedy. Each remedy needs a bound that
# suits the data, which [debiased CT](debiased.ipynb) avoids.

# %% tags=["hide-input"]
for pool in experiment.recorded():
    show_pool(pool, CLAIMS, summary=spans(pool.runs, METRICS))
