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
# # Two normal distributions
#
# Does minimising conditional transport (CT) bring a generator to the data? With two normal
# distributions we can answer exactly, as in the paper's Fig. 1, Appendix C and Lemma 1.
#
# The data are $x \sim \mathcal N(0, 1)$ and the generator gives $y \sim \mathcal N(0, e^\theta)$,
# so the right answer is $\theta = 0$. Moving $x$ to $y$ costs $(x - y)^2$. The
# [*navigator*](../book/navigators.py) picks each point's partner with a probability proportional to
# $e^{-(x - y)^2 / (2 e^\phi)}$, so a lower $\phi$ makes it *sharper*.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
theta: float = 2.0  # the generator's starting log variance, -10 to 10
phi: float = 1.0  # the navigator's starting log variance, -10 to 10
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = 100  # points on each side of a mini-batch, 1 to 5000
steps: int = FROM_PRESET  # training steps in each run
learning_rate: float = 0.02  # Adam's rate for theta
navigator_rate: float = 0.004  # Adam's rate for phi; 0 freezes it

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
import math
from functools import cache

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ctlib
from ctlib import analytic
from ctlib.display import page, plots
from ctlib.display.sliders import sliders
from ctlib.study.experiment import Experiment
from ctlib.study.showing import pool_origin, show_commands, show_lead, show_verdicts

FIG_1 = "Fig. 1. Top: gradient descent on the exact formula. Bottom: the costs against theta as the navigator sharpens, with a dot at CT's minimum."
show_lead("normal_normal", "fig1", FIG_1)

# %% [markdown]
# CT finds the data: $\theta$ goes to 0, provided that $\phi$ falls slowly enough.

# %% tags=["study"]
import numpy as np

from ctlib.study import Claim, Outcome, Parameters, RunSpec, Study, between, span


def plan(p: Parameters) -> list[RunSpec]:
    watched = {"log_every": max(p.steps // 150, 1)}
    networks = {"backbone": "scale", "navigator": "gaussian", "log_variance": p.phi}
    return [RunSpec(watched | p.settings, **networks, dataset="normal")]


study = Study(
    "toy_experiments/normal_normal",
    presets={
        "all": {
            "theta": 2.0,
            "phi": 1.0,
            "rho": 0.5,
            "batch_size": 100,
            "learning_rate": 0.02,
            "navigator_rate": 0.004,
        },
        "smoke": {"steps": 100, "draws": 5},
        "quick": {"steps": 1500, "draws": 100},
        "cpu": {"steps": 1500, "draws": 1000, "repeats": 3},
        "paper": {"steps": 1500, "draws": 1000, "repeats": 3},
    },
    plan=plan,
    measure=lambda samples, data, p: {"variance": float(samples.var())},
    accepts={"phi": between(-10.0, 10.0), "draws": between(2, 10_000)},
    sliders={"rho": (0, 0.25, 0.5, 0.75, 1), "batch_size": (4, 20, 100)},
    reproduces={
        "Lemma 1": "Mini-batch costs converge",
        "Appendix C": "Closed forms for two normals",
        "Fig. 1": "Descent on two normals",
    },
    minutes={"quick": 0.4, "cpu": 1, "paper": 1},
    kept=0,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
p = experiment.parameters

# %% [markdown]
# ## The navigators in closed form
#
# By Bayes' theorem, each point's partner is also normally distributed. With
# $s = e^\phi / (e^\theta + e^\phi)$ and $r = e^\phi / (1 + e^\phi)$,
#
# $$
# \begin{aligned}
# \pi(y \mid x) &= \mathcal N\big((1 - s)\,x,\; s\,e^\theta\big), \\
# \pi(x \mid y) &= \mathcal N\big((1 - r)\,y,\; r\big).
# \end{aligned}
# $$
#
# The *forward* cost is the mean cost under the first, and the *backward* cost under the second. CT
# weights them by $\rho$ and $1 - \rho$.
#
# $$
# \begin{aligned}
# \mathcal C_\text{forward} &= s\,(e^\theta + s), \\
# \mathcal C_\text{backward} &= r\,(1 + r\,e^\theta).
# \end{aligned}
# $$

# %%
analytic.normal_costs(theta=0.0, phi=0.0)

# %% [markdown]
# Neither cost is zero, although these two distributions are equal. Lower $\phi$ below, and watch
# the dot at CT's minimum move toward $\theta = 0$.

# %% tags=["hide-input"]
thetas = np.linspace(-4, 4, 401)


def density(ax: Axes, mean: float, variance: float, **style: object) -> None:
    line = np.linspace(-4, 4, 400)
    ax.plot(
        line,
        np.exp(-((line - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance),
        **style,
    )


def cost_curves(ax: Axes, phi: float) -> None:
    forward, backward = (cost.numpy() for cost in analytic.normal_costs(thetas, phi))
    ct = p.rho * forward + (1 - p.rho) * backward
    ax.plot(thetas, forward, color=plots.FORWARD, label="forward")
    ax.plot(thetas, backward, "--", color=plots.BACKWARD, label="backward")
    ax.plot(thetas, ct, "-o", markevery=[ct.argmin()], color=plots.BOTH, label="CT")
    ax.set(
        xlabel=r"$\theta$",
        ylim=(0.5 * min(forward.min(), backward.min()), 1.6 * ct[300]),
    )


def draw_exact(theta: float, phi: float) -> Figure:
    figure, (left, right) = plots.panels(2, height=3.4)
    density(left, 0, 1, color=plots.REAL, label="data")
    density(left, 0, np.exp(theta), color=plots.FAKE, label="generated")
    there, back = (
        analytic.forward_conditional(1.5, theta, phi),
        analytic.backward_conditional(-1.5, phi),
    )
    density(left, *there, color=plots.FORWARD, label=r"$\pi(y \mid x = 1.5)$")
    density(
        left,
        *back,
        color=plots.BACKWARD,
        linestyle="--",
        label=r"$\pi(x \mid y = -1.5)$",
    )
    left.set(xlabel="x or y", ylabel="density", ylim=(0, 2.2))
    plots.legend_above(figure, left)
    cost_curves(right, phi)
    right.axvline(theta, color=plots.FAKE, linewidth=1)
    right.set(ylabel="cost")
    right.legend(frameon=False, loc="upper left")
    return figure


sliders(
    draw_exact,
    grid={"theta": (-2, -1, 0, 1, 2), "phi": (-3, -2, -1, 0, 1)},
    start={"theta": 1, "phi": 0},
    caption=f"Left: both distributions and where each navigator sends one point. Right: the exact costs at this phi, with rho = {p.rho:g}; the vertical line is this theta.",
    alt="Four bell curves beside three cost curves plotted against theta.",
)

# %% [markdown]
# ## Training both parameters
#
# At any fixed $\phi$ the minimum is in the wrong place, so the navigator must learn too. Fig. 1
# shows Adam minimising the formula in both parameters. The start values and learning rates are
# ours.


# %% tags=["hide-input"]
@cache
def exact_descent(spec: RunSpec) -> dict[str, np.ndarray]:
    """What a run would do with infinite batches."""
    theta, phi = (
        torch.tensor(start, dtype=torch.float64, requires_grad=True)
        for start in (spec.theta, spec.log_variance)
    )
    groups = [
        {"params": [theta], "lr": spec.learning_rate},
        {"params": [phi], "lr": spec.navigator_rate},
    ]
    optimizer = torch.optim.Adam(groups, betas=(spec.beta1, spec.beta2))
    rows = []
    for step in range(spec.steps + 1):
        forward, backward = analytic.normal_costs(theta, phi)
        loss = spec.rho * forward + (1 - spec.rho) * backward
        rows.append(
            [
                step,
                *(value.item() for value in (theta, phi, forward, backward, loss)),
            ]
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return dict(
        zip(
            ("step", "theta", "phi", "forward", "backward", "ct"),
            np.array(rows).T,
            strict=True,
        )
    )


# %% tags=["own-run"]
exact = exact_descent(experiment.plan[0])
experiment.save_arrays("exact_descent", **exact)
figure, (left, right, *below) = plots.panels("AABB;CDEF", height=5.2)
left.axhline(0, color=plots.REAL, linewidth=1)
left.plot(exact["step"], exact["theta"], color=plots.FAKE, label=r"$\theta$")
left.plot(exact["step"], exact["phi"], ":", color=plots.BOTH, label=r"$\phi$")
left.set(xlabel="step", ylabel="log variance")
left.legend(frameon=False)
right.plot(
    exact["step"],
    exact["ct"],
    color=plots.BOTH,
    linewidth=3,
    alpha=0.5,
    label="CT",
)
plots.cost_traces(right, exact)
for ax, variance in zip(below, (1, 0.3, 0.1, 0.03), strict=True):
    cost_curves(ax, np.log(variance))
    ax.set_title(rf"$e^\phi = {variance}$", fontsize="medium")
below[0].set(ylabel="cost")
experiment.show(
    "fig1",
    figure,
    caption=FIG_1,
    alt="Traces of theta, phi and the costs, above four plots of cost against theta.",
)

# %% [markdown]
# The minimum also becomes shallower as $\phi$ falls. If the navigator learns too fast, the
# generator's gradient vanishes before it reaches the data.


# %% tags=["hide-input"]
def last_thetas() -> tuple[float, float]:
    spec = experiment.plan[0]
    return exact_descent(spec)["theta"][-1], exact_descent(
        spec.but(navigator_rate=spec.learning_rate)
    )["theta"][-1]


arrived, stranded = last_thetas()
page.say(
    f"After {p.steps} steps, theta is {arrived:.3f}. With the navigator at the generator's own rate, it is {stranded:.3f}."
)

# %% [markdown]
# ## With mini-batches
#
# Real problems have no formula, so we now train with `ct_loss` on batches from 2,000 data points.

# %%
experiment.train()

# %% [markdown]
# Move $\rho$ to either end. The forward cost alone makes the generator too wide, and the backward
# cost alone makes it too narrow. Small batches also make it too narrow.


# %% tags=["hide-input"]
def draw_run(run: tuple) -> Figure:
    ideal = exact_descent(run.spec.but(batch_size=1))  # the same for every batch size
    figure, (left, right) = plots.panels(2)
    left.axhline(0, color=plots.REAL, linewidth=1, label="data")
    left.plot(
        run.history["step"],
        run.history["theta"],
        color=plots.FAKE,
        label="mini-batches",
    )
    left.plot(
        ideal["step"],
        ideal["theta"],
        ":",
        color=plots.BOTH,
        label="closed form",
    )
    left.set(
        xlabel="step",
        ylabel=r"$\theta$",
        ylim=(min(-3, run.theta - 0.5), max(3, run.theta + 0.5)),
    )
    left.legend(frameon=False)
    plots.cost_traces(right, run.history)
    return figure


experiment.sliders(
    draw_run,
    caption="The generator's log variance, and the mini-batch costs, during training.",
    alt="Theta against the step for mini-batches and for the closed form, beside the two costs.",
)

# %% [markdown]
# ## How it is judged
#
# We turn the paper's statements into *claims*, which are tests whose thresholds we fixed
# beforehand. Each gets a computed [verdict](../book/scoreboard.py#verdicts). The first table is
# from this page's own run.

# %% tags=["study"]
BATCH_SIZES, PARTNERS = (1, 4, 16, 64, 256, 1024), 1_000_000
MAX_THETA, MAX_ERROR = 0.1, 0.02


def arrives(found: dict) -> Outcome:
    return abs(found["theta"]) < MAX_THETA, f"theta = {found['theta']:.3f}"


def close(errors: list[float]) -> Outcome:
    return np.less(errors, MAX_ERROR), f"off by {span(errors, '.2%')}"


CLAIMS = [
    Claim(
        "normal-descent",
        "Descending CT in theta and phi together brings the generator to the data",
        f"|theta| ends under {MAX_THETA}, on the closed form",
        "Fig. 1",
        arrives,
        ours=True,
        trained=False,
    ),
    Claim(
        "lemma-1",
        "Mini-batch costs converge to the closed forms as the batches grow",
        f"at {BATCH_SIZES[-1]} points, both mean costs are within {MAX_ERROR:.0%}",
        "Lemma 1, Appendix C",
        lambda found: close(found["cost_errors"]),
        trained=False,
    ),
    Claim(
        "normal-conditionals",
        "Both navigators are normal, with the stated means and variances",
        f"with {PARTNERS:,} partners, both moments are within {MAX_ERROR:.0%}",
        "Appendix C",
        lambda found: close(found["moment_errors"]),
        trained=False,
    ),
]


# %% tags=["hide-input"]
@torch.no_grad()
def minibatch_costs(seed: int) -> np.ndarray:
    """Both costs of fresh batches, by batch size and draw."""
    rng, navigator = (
        np.random.default_rng(seed),
        ctlib.GaussianNavigator(p.phi).double(),
    )

    def costs(size: int) -> list[float]:
        real, noise = torch.from_numpy(rng.standard_normal((2, size, 1)))
        return [
            cost.item() for cost in ctlib.ct_costs(real, noise * math.exp(p.theta / 2), navigator)
        ]

    return np.array([[costs(size) for _ in range(p.draws)] for size in BATCH_SIZES])


@torch.no_grad()
def moment_error(seed: int) -> float:
    """The largest gap between a plan's moments and the closed form's, in units of its spread."""
    noise = torch.from_numpy(np.random.default_rng(seed).standard_normal((PARTNERS, 1)))
    starts, navigator = (
        noise.new_tensor([[-1.0], [0.0], [0.5]]),
        ctlib.GaussianNavigator(p.phi),
    )
    fake, gaps = noise * math.exp(p.theta / 2), []
    for weights, partners, (mean, variance) in (
        (
            ctlib.ct_plans(starts, fake, navigator).forward,
            fake,
            analytic.forward_conditional(starts, p.theta, p.phi),
        ),
        (
            ctlib.ct_plans(noise, starts, navigator).backward.T,
            noise,
            analytic.backward_conditional(starts, p.phi),
        ),
    ):
        centre = weights @ partners
        spread = weights @ partners.square() - centre.square()
        gaps += [(centre - mean) / variance**0.5, spread / variance - 1]
    return torch.cat(gaps).abs().max().item()


runs, costs = (
    experiment.runs,
    np.array([minibatch_costs(seed) for seed in p.seeds]),
)
experiment.save_arrays("lemma_1", batch_sizes=BATCH_SIZES, costs=costs)
arrived, stranded = last_thetas()
found = {
    "theta": arrived,
    "phi": exact_descent(experiment.plan[0])["phi"][-1],
    "theta_at_equal_rates": stranded,
    "theta_with_minibatches": [history["theta"][-1] for history in runs.history],
    "cost_errors": np.abs(costs[:, -1].mean(axis=1) / analytic.normal_costs(p.theta, p.phi) - 1)
    .max(axis=1)
    .tolist(),
    "moment_errors": [moment_error(seed) for seed in p.seeds],
}
experiment.finish(found, CLAIMS)

# %% [markdown]
# ## The recorded run
#
# A *recorded run* was made in advance and is stored with the book. Its [*preset*](../book/methods.py#presets) sets its size:
# `quick` takes seconds, `cpu` takes minutes, and `paper` has the published settings where there are
# any.

# %% tags=["hide-input"]
for pool in experiment.recorded()[:1]:
    show_verdicts(pool.findings(CLAIMS), pool_origin(pool))
    show_commands(pool)
