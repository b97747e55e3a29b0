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
# CT is not zero between equal distributions, and nothing says that it is lowest there. This page is
# our own, and not the paper's. It shows three ways in which the minimum lies elsewhere, and tries
# remedies.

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

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans

FIGURE = "The first seed's samples under each remedy, and the modes' shares. The line is the true share."
show_lead("limits", "remedies", FIGURE)

# %% [markdown]
# Plain CT, at the top left, finds the grid and weighs its modes wrongly. The other panels are the
# [remedies](#remedies) that this page arrives at.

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
FLOOR = PLAIN | {"min_log_variance": -3.0}
METHODS = {
    "sharp": Method("no remedy", "ct", PLAIN),
    "floor": Method("floor", "corrected_ct", FLOOR),
    "high_rho": Method("rho = 0.8", "corrected_ct", FLOOR | {"rho": 0.8}),
    "debiased": Method("repulsion", "corrected_ct", FLOOR | {"debias": 0.25}),
    "entropy": Method("entropy", "corrected_ct", FLOOR | {"entropy": True}),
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
# For [two normal distributions](normal_normal.ipynb) the loss is known exactly. Hold the navigator's
# log variance $\phi$ fixed, and ask which generator is best. It should have the data's variance, 1.
# Lower $\phi$, and watch the minima move.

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
# At $\rho = 0.5$ the bias goes away as the navigator sharpens. That seems to settle it, but a sharp
# navigator has two faults of its own.
#
# ## In many dimensions, a point beats a perfect sample
#
# A sharp navigator sends each point to its nearest partner in the batch. In many dimensions even the
# nearest is far away, and the middle of the cloud is nearer. Here the data are standard normal, and
# the generator is a perfect one whose samples we scale down.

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
# A larger batch helps only slowly. The remedy is an encoder, as in
# [the recipe for tables](../book/own_loop.py).
#
# ## A sharp navigator cannot see weights
#
# In the limit each point pays only for its nearest partner, a loss known as the *Chamfer distance*. It
# compares where two distributions are, and not how much of each is there. Take samples on all of 25
# Gaussians, and move mass onto the middle one.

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
    "CT as one mode takes more of the mass. The vertical line is its true share.",
    alt="Curves of the loss against one mode's share. The sharpest navigator's is flat.",
)

# %% [markdown]
# ## Remedies
#
# So the navigator must be sharp enough to resolve the modes, and blunt enough to weigh them. We train
# on 25 Gaussians, first with a navigator that sharpens freely, and then with each of these:
#
# | Remedy | Idea | In [`fit_2d`](fit_2d.ipynb) |
# |---|---|---|
# | A floor | Stop $\phi$ from falling too far. | `-p min_log_variance -3` |
# | A higher $\rho$ | Only the forward cost minds a neglected mode. | `-p rho 0.8` |
# | Repulsion (`debiased` in `methods`) | Subtract a share of the CT between two generated batches. The [Sinkhorn divergence](../book/relatives.py) subtracts half. | `-p debias 0.25` |
# | An entropy term | Charge each plan for straying from its prior. | `-p entropy True` |
# | Combined | The entropy term and a higher $\rho$, with a lower floor. | `-p entropy True -p rho 0.8 -p min_log_variance -3.4` |
#
# The middle three keep the floor. To repeat this page's `cpu` preset in `fit_2d`, add
# `-p dataset 25gaussians -p batch_size 200 -p steps 3500 -p decay_steps 3500`.
#
# Why should entropy help? With that term and a Gaussian navigator of temperature
# $\varepsilon = 2 e^\phi$, a data point's forward cost becomes
#
# $$
# \begin{aligned}
# &\mathbb E_\pi\, c(x, y) + \varepsilon\, \mathrm{KL}\big(\pi(\cdot \mid x) \,\Vert\, p_Y\big) \\
# &\quad = -\varepsilon \log \mathbb E_{y \sim p_Y}\, e^{-c(x, y) / \varepsilon}.
# \end{aligned}
# $$
#
# That is a log-likelihood under the smoothed generator, and a likelihood does depend on how much mass
# is near $x$. Its gradient is CT's with the plan held fixed, so in your own code it is:
#
# ```python
# cost = torch.cdist(real, fake) ** 2
# ctlib.ct_loss(real.detach(), fake.detach(), navigator, cost=cost)
# ```

# %% tags=["hide-input"]
show_methods(study)

# %% tags=["own-run"]
experiment.train()

# %% tags=["own-run"]
first = first_seed(experiment.runs)
rows = (len(first) + 1) // 2
figure, axes = plots.grid(rows, 4, height=0.4 + 2.1 * rows)
for (left, right), run in zip(
    axes.reshape(-1, 2), first.itertuples(), strict=False
):
    plots.scatter(left, run.data, run.samples, run.method)
    nearest = np.linalg.norm(
        run.samples[:, None] - run.data.mixture.means, axis=-1
    ).argmin(axis=1)
    shares = np.bincount(nearest, minlength=25) / len(nearest)
    right.bar(
        np.arange(1, 26), np.sort(shares)[::-1], width=1, color=plots.FAKE
    )
    right.axhline(1 / 25, color=plots.REAL)
    right.set(
        xlabel="modes, sorted",
        ylabel="share",
        ylim=(0, max(0.2, shares.max())),
        box_aspect=1,
    )
for ax in axes.flat[2 * len(first) :]:
    ax.set_axis_off()
plots.legend_above(figure, axes[0, 0])
experiment.show(
    "remedies",
    figure,
    FIGURE,
    alt="Samples over a grid of 25 clusters, beside a bar chart of their shares, for each remedy.",
)

# %% [markdown]
# ## How it is judged
#
# The first three claims rest on the curves above, and on no training. `quick` is too short for any
# remedy to resolve the grid, so judge those by the recorded run below.

# %% tags=["study"]
MIN_NEAR, MAX_WEIGHT_ERROR, MAX_SECONDS = 0.9, 0.1, 60
REMEDIES = {
    "floor": "a floor",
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
    ["modes_found", "near_share", "weight_error", "spread"], ".2g"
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
# The plainest remedy is the most reliable: a floor, with a higher $\rho$. The entropy term evens the
# shares too, but on some seeds leaves more samples between the modes.
#
# Ranges are over the seeds. None of these remedies is used by a `paper` preset elsewhere; here
# `paper` equals `cpu`.

# %% tags=["hide-input"]
for pool in experiment.recorded():
    show_pool(
        pool,
        CLAIMS,
        {"remedies": FIGURE},
        spans(pool.runs, METRICS),
        lead="remedies",
    )

# %% [markdown]
# Each of these needs a temperature chosen for the data. [The next chapter](debiased.ipynb) goes after
# the cause.
