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
# Conditional transport (CT) compares data with generated samples by giving each point a partner on the
# other side, and measuring how far apart the partners are. A *navigator* is the rule that chooses the
# partner.
#
# ## The chain rule gives two directions
#
# A *plan* is a joint distribution $\pi(x, y)$ that pairs a data point $x \sim p_X$ with a generated
# point $y \sim p_Y$. The *cost* of a pair is its squared distance, $c(x, y) = \lVert x - y \rVert^2$.
# The chain rule offers two ways to build a plan:
#
# $$
# \underbrace{p_X(x)\; \pi(y \mid x)}_{\text{forward}}
# \qquad \text{or} \qquad
# \underbrace{p_Y(y)\; \pi(x \mid y)}_{\text{backward}}.
# $$
#
# The *forward* plan draws a data point and then chooses a generated partner, so it may ignore some
# generated points. The *backward* plan starts from a generated point, so it may ignore some data.
#
# ## Bayes' theorem gives the partner
#
# A good partner for $x$ is close to $x$ and is often generated. So we take $p_Y(y)$ as a prior and
# $e^{-d(x, y)}$ as a likelihood, where $d$ is a learned distance. The posterior is the **forward
# navigator**, and swapping the roles gives the **backward navigator**:
#
# $$
# \begin{aligned}
# \pi(y \mid x) &= \frac{e^{-d(x, y)}\, p_Y(y)}{\int e^{-d(x, y')}\, p_Y(y')\, dy'}, \\
# \pi(x \mid y) &= \frac{e^{-d(x, y)}\, p_X(x)}{\int e^{-d(x', y)}\, p_X(x')\, dx'}.
# \end{aligned}
# $$
#
# Both directions share $d$, so we also call $d$ itself the navigator. It can be a small neural network,
# but the simplest choice is the *Gaussian navigator*, which has one parameter $\phi$:
#
# $$
# d(x, y) = \frac{\lVert x - y \rVert^2}{2 e^\phi}.
# $$
#
# The denominator is its *temperature*. At a low temperature the navigator is *sharp*, and picks the
# nearest partner. At a high one it is *blunt*, and picks almost at random.
#
# Below, the generator has missed the left cluster, or *mode*, so the forward navigator must send a
# point from there far to the right. Raise $\phi$, and each navigator approaches its prior.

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
# Averaging the cost over each plan gives the **forward cost** and the **backward cost**, eqs (2) and (4)
# of {cite:t}`zheng2021`:
#
# $$
# \begin{aligned}
# \mathcal C_\text{forward} &= \mathbb E_{x \sim p_X}\, \mathbb E_{y \sim \pi(\cdot \mid x)}\, c(x, y), \\
# \mathcal C_\text{backward} &= \mathbb E_{y \sim p_Y}\, \mathbb E_{x \sim \pi(\cdot \mid y)}\, c(x, y).
# \end{aligned}
# $$
#
# The forward cost is high when the generator misses a mode, because every data point needs a partner.
# The backward cost is high when the generator puts samples far from the data.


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
# CT is the weighted sum of the two costs:
#
# $$
# \mathrm{CT} = \rho\, \mathcal C_\text{forward} + (1 - \rho)\, \mathcal C_\text{backward},
# \qquad 0 \le \rho \le 1.
# $$
#
# A high $\rho$ favours covering all the data, and a low $\rho$ favours realistic samples.
# The generator and the navigator both minimise it, and the paper's default is $\rho = 1/2$. Even a
# perfect generator does not score zero, so do not use the value of CT to rank models.
# [The next chapter](minibatch.py) computes it from samples.
