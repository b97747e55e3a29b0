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
# # Debiased CT
#
# CT gives even a perfect sample a positive cost, and [a wrong sample can cost less](limits.ipynb).
# What if we subtract that cost? This method is our own.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
methods: Optional[str] = None  # train only some, separated by commas: ct,navigator,debiased_ct,sinkhorn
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
import numpy as np
from matplotlib.figure import Figure

import ctlib
from ctlib.display import densities, page, plots
from ctlib.display.sliders import sliders
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans

FIGURE = "Each method's density on 25 Gaussians, for the first seed. A mode with too much mass turns black."
show_lead("debiased", "densities", FIGURE)

# %% [markdown]
# Plain CT gives some modes far too much mass, and **debiased CT has about a third of its error in
# the modes' weights.** It still misses our threshold on one seed of three. The Sinkhorn divergence
# fits more closely, but takes longer.
#
# ## The correction
#
# We subtract half of each batch's transport cost to itself:
#
# $$
# \begin{aligned}
# D(X, Y) = {}& \mathrm{CT}(X, Y) \\
# &- \tfrac12 \mathrm{CT}(X, X) - \tfrac12 \mathrm{CT}(Y, Y).
# \end{aligned}
# $$
#
# Within a batch, each point picks its partner among the *other* points. If the two distributions
# are equal, the three terms cancel.
#
# For two normal distributions, both losses are known exactly. Raise the navigator's log variance
# $\phi$: CT's best generator shrinks to a point, while $D$'s stays at the data. Then move $\rho$,
# the weight of the forward cost.

# %%
THETAS = np.linspace(-6, 1.1, 1000)


def exact_losses(phi: float, rho: float) -> dict[str, np.ndarray]:
    forward, backward = ctlib.analytic.normal_costs(THETAS, phi)
    return {
        "CT": (rho * forward + (1 - rho) * backward).numpy(),
        "D": ctlib.analytic.normal_debiased(THETAS, phi, rho).numpy(),
    }

# %% tags=["hide-input"]
def draw_losses(phi: float, rho: float) -> Figure:
    figure, (ax,) = plots.panels(1)
    variances = np.exp(THETAS)
    for index, (name, loss) in enumerate(exact_losses(phi, rho).items()):
        style = plots.method_style(index) | {"markevery": [loss.argmin()]}
        ax.plot(variances, loss, label=name, clip_on=False, **style)
    ax.axvline(1, color=plots.REAL, linewidth=1, label="data")
    ax.axhline(0, color="0.8", linewidth=1, zorder=0)
    ax.set(xlim=(0, 3), xlabel="generator's variance", ylabel="loss")
    plots.legend_above(figure, ax)
    return figure


sliders(
    draw_losses,
    {"phi": (-2, -1, 0, 1), "rho": (0.25, 0.5, 0.75)},
    {"phi": 0, "rho": 0.5},
    "The exact losses against the generator's variance, with a marker at each minimum.",
    alt="Two loss curves. At rho 0.5 D is lowest at the data's variance.",
)

# %% [markdown]
# The correction is exact only at $\rho = 0.5$. Even there, we do not know that $D$ is never
# negative for other distributions.
#
# ## The recipe
#
# Without the bias, the navigator no longer needs to learn. *Debiased CT*, or
# `ctlib.debiased_ct_loss(real, fake)`, computes its *plan*, the probability of each pairing,
# directly:
#
# | Choice | Reason |
# |---|---|
# | The cost is the unsquared distance, divided by its mean. | The data's units do not matter. |
# | The plan is the softmax of minus the cost over a fixed `temperature`, and has no gradient. | Each sample is pulled toward real points and pushed away from other samples. |
# | The temperature is 0.04, and three [Sinkhorn steps](../book/relatives.py#from-ct-to-sinkhorn-step-by-step) even out the plan's row and column sums. | A low temperature makes modes sharp. The steps send samples from crowded modes to others, but more steps leave more samples in between. |
# | We subtract 0.45 of each batch's own cost (`debias`), not a half. | At a half, the pull and push on a stray sample cancel. |
#
# The push is turned off while the samples are both much sparser than the data and further from
# their mean, so that no sample is driven away.
#
# We compare this with CT, with $D$ under a learned navigator, and with the Sinkhorn divergence.
# Only debiased CT was [tuned](../book/methods.py#tuning) for this comparison.

# %% tags=["study"]
from dataclasses import replace

from pandas import DataFrame

from ctlib.study import (
    NEAR,
    TOY_METHODS,
    Claim,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    between,
    plane_metrics,
    side_by_side,
    span,
    toy_run,
)

CT = replace(
    TOY_METHODS["ct"], short={"learning_rate": 5e-3}, published=None
)
METHODS = {
    "ct": CT,
    "navigator": replace(CT, label="D, navigator", objective="debiased_ct"),
    "debiased_ct": TOY_METHODS["debiased_ct"],
    "sinkhorn": replace(TOY_METHODS["sinkhorn"], published=None),
}


def plan(p: Parameters) -> list[RunSpec]:
    return [
        toy_run(p, METHODS[name], dataset="25gaussians")
        for name in p.chosen(METHODS)
    ]


LONG = {"steps": 6000, "repeats": 3}
study = Study(
    "toy_experiments/debiased",
    presets={
        "all": {"rho": 0.5, "batch_size": 200},
        "smoke": {"steps": 10, "methods": "ct,navigator,debiased_ct"},
        "quick": {"steps": 2000, "methods": "ct,debiased_ct"},
        "cpu": LONG,
        "paper": LONG,
    },
    plan=plan,
    measure=plane_metrics,
    methods=list(METHODS),
    accepts={"batch_size": between(2, 5000)},
    minutes={"quick": 0.4, "cpu": 7, "paper": 7},
    kept=2000,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% [markdown] tags=["own-run"]
# The default preset, `quick`, is too short to judge by.

# %% tags=["own-run"]
experiment.train()

# %% tags=["own-run"]
first = first_seed(experiment.runs)
panels = [*zip(first.data, first.samples, strict=True)]
experiment.show(
    "densities",
    densities.density_grid(
        {"": [*panels, (panels[0][0], None)]}, [*first.method, "data"]
    ),
    FIGURE,
    alt="A density plot of a grid of 25 clusters for each method, and one of the data.",
)

# %% [markdown]
# ## How it is judged
#
# *Near share* is the fraction of samples within 0.15 of a mode. *Weight error* and *density error*
# are total variation distances, from 0 to 1: the first compares the modes' weights with the true
# ones, and the second compares smoothed densities.

# %% tags=["study"]
MIN_NEAR, MAX_WEIGHT_ERROR = 0.9, 0.05


def keeps_weights(runs: DataFrame) -> Outcome:
    near, error = runs.near_share, runs.weight_error
    evidence = f"{span(near, '.1%')} near, weight error {span(error, '.3f')}"
    return (near >= MIN_NEAR) & (error < MAX_WEIGHT_ERROR), evidence


def beats_sinkhorn(runs: DataFrame) -> Outcome:
    pair = ["debiased CT", "Sinkhorn"]
    error = side_by_side(runs, "density_error", "method", pair)
    seconds = side_by_side(runs, "seconds", "method", pair)
    evidence = "; ".join(
        f"{name}: {span(error[name], '.2f')} in {span(seconds[name], '.0f')} s"
        for name in pair
    )
    closer, sooner = (own[pair[0]] < own[pair[1]] for own in (error, seconds))
    return closer & sooner, evidence


CLAIMS = [
    Claim(
        "debiased-keeps-weights",
        "Debiased CT fits 25 Gaussians and their weights",
        f"{MIN_NEAR:.0%} of samples within {NEAR} of a mode, and a weight error under {MAX_WEIGHT_ERROR}",
        "Debiased CT",
        keeps_weights,
        {"method": "debiased CT"},
        ours=True,
    ),
    Claim(
        "debiased-beats-sinkhorn",
        "Debiased CT fits them better and sooner than Sinkhorn",
        "a lower density error after the same steps, in less time",
        "Debiased CT",
        beats_sinkhorn,
        ours=True,
    ),
]

# %% tags=["hide-input"]
METRICS = {
    "modes_found": ".0f",
    "near_share": ".3f",
    "weight_error": ".3f",
    "density_error": ".2f",
    "seconds": ".0f",
}
data = experiment.plan[0].load_data()
own_error = ctlib.metrics.mode_metrics(data.items, data.mixture).weight_error
NOTE = f"The 2,000 training points themselves have a weight error of {own_error:.3f}."

# %% tags=["own-run"]
page.table(spans(experiment.runs, METRICS), f"{NOTE} {experiment.origin}")
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## Recorded runs

# %% tags=["hide-input"]
for pool in experiment.recorded():
    show_pool(pool, CLAIMS, summary=spans(pool.runs, METRICS), note=NOTE)

# %% [markdown]
# ## Its relatives
#
# The Sinkhorn divergence {cite:p}`feydy2019` subtracts the same two terms, but iterates until its
# plan converges. At a high temperature, $D$ becomes half the energy distance. Drifting models
# {cite:p}`deng2026` also combine a softmax attraction to the data with a repulsion between samples.
# The same recipe [trains image models](../image_experiments/debiased_images.ipynb).
