# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Two navigators
#
# How can two piles of samples be compared without a density? Pair them up, and ask how far apart
# the partners are. Everything then depends on how a point finds its partner.
#
# ## The chain rule gives two directions
#
# A pairing, or *plan*, is a joint distribution $\pi(x, y)$ of a data point $x$ and a generated point
# $y$. Picture each point being carried to its partner, which is the "transport". One trip has a
# *cost* $c(x, y) = \lVert x - y \rVert^2$, and the plan's cost is the average,
# $\mathbb E_{\pi}\, c(x, y)$. The chain rule offers two ways to build a plan:
#
# $$
# \underbrace{p_X(x)\; \pi(y \mid x)}_{\text{forward}}
# \qquad \text{or} \qquad
# \underbrace{p_Y(y)\; \pi(x \mid y)}_{\text{backward}}.
# $$
#
# Going *forward*, we draw a data point and then choose a generated partner for it. Going
# *backward*, we draw a generated point and then choose a data partner. So the forward plan uses every data
# point its fair share, but may ignore some generated ones, and the backward plan does the opposite.
# CT keeps both. What remains is to say how a partner is chosen.
#
# ## Bayes' theorem gives the partner
#
# A good partner for $x$ is a point that the generator often makes, and that is close to $x$. Take
# $p_Y(y)$ as a prior and $e^{-d(x, y)}$ as a likelihood, where $d$ is a distance. The posterior is
# the **forward navigator**, and swapping the roles gives the **backward navigator**:
#
# $$
# \begin{aligned}
# \pi(y \mid x) &= \frac{e^{-d(x, y)}\, p_Y(y)}{\int e^{-d(x, y')}\, p_Y(y')\, dy'}, \\
# \pi(x \mid y) &= \frac{e^{-d(x, y)}\, p_X(x)}{\int e^{-d(x', y)}\, p_X(x')\, dx'}.
# \end{aligned}
# $$
#
# Keep $c$ and $d$ apart: $d$ chooses the partner, and $c$ prices the trip. Only $d$ has parameters,
# $\phi$, and both navigators share them, so we also call $d$ itself "the navigator". It can be a small
# neural network, the [*MLP navigator*](from_nothing.py). The simplest is the *Gaussian navigator*,
#
# $$
# d(x, y) = \frac{\lVert x - y \rVert^2}{2 e^\phi},
# $$
#
# whose likelihood is a bell curve of log variance $\phi$. The denominator is its *temperature*. With a
# low $\phi$ the navigator is *sharp*, and picks the nearest partner. With a high one it is *blunt*,
# and picks almost at random.
#
# Below, the generator has missed the left mode. The starting point is at $-5$, inside that mode.
# The forward navigator has to carry it to the right, toward where the generator has mass. Raise
# $\phi$ and both navigators all but forget the starting point: each comes close to its prior.

# %% tags=["hide-input"]
import numpy as np
from matplotlib.figure import Figure

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders

line, dx = np.linspace(-10, 8, 901, retstep=True)


def bell(mean: float) -> np.ndarray:
    return np.exp(-((line - mean) ** 2) / 2) / np.sqrt(2 * np.pi)


mixture = ctlib.data.toy_mixture("mixture_1d")
data = sum(w * bell(mean) for w, mean in zip(mixture.weights, mixture.means[:, 0], strict=True))


def navigator(start: float, prior: np.ndarray, phi: float) -> np.ndarray:
    likelihood = np.exp(-((line - start) ** 2) / (2 * np.exp(phi)))
    posterior = likelihood * prior
    return posterior / (posterior.sum() * dx)


dropped = bell(2)


def draw(start: float, phi: float) -> Figure:
    figure, axes = plots.panels(2, sharey=True)
    sides = [
        (dropped, plots.FORWARD, r"forward: $\pi(y \mid x)$", "y"),
        (data, plots.BACKWARD, r"backward: $\pi(x \mid y)$", "x"),
    ]
    for ax, (prior, colour, title, label) in zip(axes, sides, strict=True):
        ax.fill_between(line, data, color=plots.REAL, alpha=0.35, lw=0, label="data")
        ax.fill_between(line, dropped, color=plots.FAKE, alpha=0.35, lw=0, label="generated")
        ax.plot(line, navigator(start, prior, phi), color=colour, linewidth=2.5)
        ax.plot(start, 0, "^", color=plots.BOTH, clip_on=False, label="starting point")
        ax.set_title(title, fontsize="medium")
        ax.set(xlabel=label, xlim=(-8, 6), ylim=(0, 0.8))
    axes[0].set(ylabel="density")
    plots.legend_above(figure, axes[0])
    return figure


sliders(
    draw,
    grid={"start": (-5, -3, -1, 1, 3), "phi": (-1, 0, 1, 2, 4)},
    start={"start": -5, "phi": 1},
    caption="Where each navigator sends one point. The bold curve is the posterior.",
    alt="Two panels of the data and generated densities, each with one navigator's density on top.",
)

# %% [markdown]
# ## Two costs
#
# Averaging the cost over each plan gives eqs (2) and (4) of {cite:t}`zheng2021`, which from here on
# is "the paper":
#
# $$
# \begin{aligned}
# \mathcal C_\text{forward} &= \mathbb E_{x \sim p_X}\, \mathbb E_{y \sim \pi(\cdot \mid x)}\, c(x, y), \\
# \mathcal C_\text{backward} &= \mathbb E_{y \sim p_Y}\, \mathbb E_{x \sim \pi(\cdot \mid y)}\, c(x, y).
# \end{aligned}
# $$
#
# The forward cost makes *every data point* travel, so a missed mode is expensive: lowering it
# covers modes. The backward cost makes *every generated point* travel, so a sample far from the
# data is expensive: lowering it seeks modes. Integrating on the line bears that out.


# %% tags=["hide-input"]
def cost(source: np.ndarray, target: np.ndarray, phi: float = 0.0) -> float:
    trips = [np.sum(navigator(x, target, phi) * (line - x) ** 2) * dx for x in line]
    return np.sum(source * trips) * dx


generators = {
    "perfect": data,
    "drops a mode": dropped,
    "invents a mode": (data + bell(-1.5)) / 2,
}
page.table(
    [
        {"generator": name, "forward cost": cost(data, p), "backward cost": cost(p, data)}
        for name, p in generators.items()
    ],
    caption="The two costs of three generators, at phi = 0.",
)

# %% [markdown]
# Each fault shows mostly in its own cost. Conditional transport is their weighted sum,
#
# $$
# \mathrm{CT} = \rho\, \mathcal C_\text{forward} + (1 - \rho)\, \mathcal C_\text{backward},
# \qquad 0 \le \rho \le 1,
# $$
#
# and the generator and the navigator both descend it. The paper's default is $\rho = 1/2$.
#
# The table also shows that the perfect generator does not score zero. CT is a training loss, and
# no test of whether two samples share a distribution: do not use its value to rank models.
#
# These integrals still needed densities. [The next chapter](minibatch.py) does without them.
