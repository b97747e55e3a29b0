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
# The faults of [the last chapter](limits.ipynb) share a cause: CT charges even a perfect sample, and a
# wrong one can pay less. What if we subtract that charge? The method on this page is our own, and not the
# paper's.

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
# CT gives some modes far too much mass, and debiased CT weighs them about as evenly as the data do. It takes
# less time than the Sinkhorn divergence, which leaves fewer points between the modes.
#
# ## The correction
#
# Take away half of each batch's transport cost to itself:
#
# $$
# \begin{aligned}
# D(X, Y) = {}& \mathrm{CT}(X, Y) \\
# &- \tfrac12 \mathrm{CT}(X, X) - \tfrac12 \mathrm{CT}(Y, Y).
# \end{aligned}
# $$
#
# Within a batch a point picks among the *other* points, so no second batch is drawn. If the two
# distributions are equal, the three terms cancel. Samples that huddle lower the first term, but they lower
# the last as well, and gain nothing. Given a navigator, `ctlib.debiased_ct_loss` computes this.
#
# For two normal distributions both losses are known exactly. Raise $\phi$: CT's best generator shrinks to
# a point, and $D$'s stays at the data. Then move $\rho$ away from 0.5.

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
# So the correction is exact only at $\rho = 0.5$. Elsewhere $D$ is still zero at the data, but can be
# negative beside it. We do not know that it is never negative at 0.5 either, beyond these normals.
#
# ## The recipe
#
# A sharp navigator still cannot see weights. But with the bias gone, it no longer has to be sharp. *Debiased CT*,
# which is `ctlib.debiased_ct_loss(real, fake)` with nothing else given, therefore learns no navigator:
#
# | Choice | Why |
# |---|---|
# | The cost is the distance, not its square, divided by its mean | Nothing depends on the data's units. |
# | The plan is the softmax of minus the cost over a fixed `temperature`, and passes no gradient | Each sample is pulled toward its partners in the data, and pushed from its partners among the samples. |
# | The temperature is low, 0.04, and three [Sinkhorn steps](../book/relatives.py#from-ct-to-sinkhorn-step-by-step) balance each plan | The low temperature resolves a mode. Balancing sends the surplus samples of a crowded mode toward modes that lack some. More steps leave more points between the modes. |
# | It subtracts 0.45 of each batch's own term (`debias`), not a half | At a half, a stray point's pull and push cancel, and it stays between the modes. |
#
# Samples stop pushing each other apart while they are both much sparser than the data and further from the data's mean, so that
# none is thrown away. Sparsity alone would not do: data with repeated points, such as answers of yes or no, have a self term of nearly 0.
#
# We compare it with CT, with $D$ under CT's own learned navigator, and with the Sinkhorn divergence. The
# recipe had about thirty tries on other seeds; the others keep their settings from eight Gaussians or
# from the last chapter.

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
# The weight error is measured against the true, equal weights. The 2,000 training points have an error of
# their own, which the table gives, so a perfect copy of them would only just pass.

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
floor = ctlib.metrics.mode_metrics(data.items, data.mixture).weight_error
NOTE = f"The training points' own weight error is {floor:.3f}."

# %% tags=["own-run"]
page.table(spans(experiment.runs, METRICS), f"{NOTE} {experiment.origin}")
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# `quick` is too short to resolve the grid, so judge by these. Here `paper` equals `cpu`.

# %% tags=["hide-input"]
for pool in experiment.recorded():
    show_pool(pool, CLAIMS, summary=spans(pool.runs, METRICS), note=NOTE)

# %% [markdown]
# ## Its relatives
#
# None of the parts is new. The Sinkhorn divergence {cite:p}`feydy2019` corrects entropic transport with the
# same two terms, but iterates until its plan converges. At a high temperature our plans are uniform, and $D$ becomes
# half the energy distance, which is an MMD. Drifting models {cite:p}`deng2026` also move samples by a softmax
# attraction to the data less a softmax repulsion from each other, at several temperatures and in the features
# of a pretrained encoder.
#
# The recipe also [trains image models](../image_experiments/debiased_images.ipynb). There nobody knows the
# modes, so [the next part](../book/precision_recall.py) first builds a measure that needs only samples.
