# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # CT on mini-batches
#
# The costs of conditional transport (CT) are integrals over distributions that we can only sample.
# This chapter estimates them from batches.
#
# ## The integral becomes a softmax
#
# Take $N$ data points $x_i$ and $M$ generated points $y_j$. A [navigator](navigators.py) chooses each
# point's partner by a distance $d$. On a batch, that choice is a softmax. In the *forward*
# direction each data point chooses a generated point, and in the *backward* direction the reverse:
#
# $$
# \begin{aligned}
# \hat\pi(y_j \mid x_i) &= \frac{e^{-d(x_i, y_j)}}{\sum_{k=1}^M e^{-d(x_i, y_k)}}, \\
# \hat\pi(x_i \mid y_j) &= \frac{e^{-d(x_i, y_j)}}{\sum_{k=1}^N e^{-d(x_k, y_j)}}.
# \end{aligned}
# $$
#
# Weighting each pair's squared distance $c$ by these probabilities gives the paper's eqs (10) and (11):
#
# $$
# \begin{aligned}
# \hat{\mathcal C}_\text{forward} &= \frac1N \sum_{i=1}^N \sum_{j=1}^M c(x_i, y_j)\, \hat\pi(y_j \mid x_i), \\
# \hat{\mathcal C}_\text{backward} &= \frac1M \sum_{j=1}^M \sum_{i=1}^N c(x_i, y_j)\, \hat\pi(x_i \mid y_j).
# \end{aligned}
# $$
#
# Below, each line joins a pair, and its width shows the pair's probability. Lower $\phi$, which sets the
# softmax's temperature, and each point keeps only its nearest partners. The data that the generator has
# missed keep their long lines on the left, but the backward cost on the right ignores them.

# %% tags=["hide-input"]
import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders

real = torch.tensor(ctlib.data.toy_mixture("8gaussians").means).float()
fake = torch.tensor([[1.2, 0.3], [0.8, 1.2], [0.2, 1.1], [1.1, -0.7], [0.1, -0.1]])


@torch.no_grad()
def draw(phi: float) -> Figure:
    figure, axes = plots.panels(2, height=4.0, sharey=True)
    navigator = ctlib.GaussianNavigator(phi)
    pairs = [(x, y) for x in real.numpy() for y in fake.numpy()]
    costs = ctlib.ct_costs(real, fake, navigator)._asdict().items()
    plans = ctlib.ct_plans(real, fake, navigator)
    sides = zip(costs, plans, (plots.FORWARD, plots.BACKWARD), strict=True)
    for ax, ((name, cost), plan, colour) in zip(axes, sides, strict=True):
        ax.add_collection(LineCollection(pairs, linewidths=4 * plan.flatten(), color=colour))
        ax.scatter(*real.T, color=plots.REAL, s=60, zorder=3, label="data")
        ax.scatter(*fake.T, color=plots.FAKE, s=50, zorder=3, marker="s", label="generated")
        ax.set_title(f"{name} cost {cost:.2f}", fontsize="medium")
        ax.set(xlabel="first coordinate", box_aspect=1)
    axes[0].set(ylabel="second coordinate")
    plots.legend_above(figure, axes[0])
    return figure


sliders(
    draw,
    grid={"phi": (-4, -3, -2, -1, 0, 1, 2)},
    start={"phi": -1},
    caption="The partners that eight data points choose (forward), and those that five generated points choose (backward).",
    alt="Lines of varying weight join eight data points to five generated points, in two panels.",
)

# %% [markdown]
# ## Lemma 1: large batches give the true costs
#
# Is the loss on a batch still the same loss? The expected cost of one data point $x$ is a ratio of two averages:
#
# $$
# \frac{\frac1M \sum_j c(x, y_j)\, e^{-d(x, y_j)}}{\frac1M \sum_j e^{-d(x, y_j)}}.
# $$
#
# By the law of large numbers, each average converges to its integral as $M$ grows. So the batch's
# forward cost converges to the true one, and the same holds backward. We check this with data from
# $\mathcal N(0, 1)$ and samples from $\mathcal N(0, e^\theta)$, whose true costs have a
# [closed form](../toy_experiments/normal_normal.py).

# %% tags=["hide-input"]
BATCH_SIZES = (1, 4, 16, 64, 256, 1024)
theta, phi, draws = 1.0, -1.0, 20 if page.is_smoke_build() else 200
exact = ctlib.analytic.normal_costs(theta, phi)


@torch.no_grad()
def batch_costs(size: int) -> list[float]:
    real, noise = torch.randn(2, size, 1)
    costs = ctlib.ct_costs(real, noise * np.exp(theta / 2), ctlib.GaussianNavigator(phi))
    return [cost.item() for cost in costs]


torch.manual_seed(0)
sampled = np.array([[batch_costs(size) for _ in range(draws)] for size in BATCH_SIZES])

figure, (left, right) = plots.panels(2, height=3.3)
for k, (name, colour) in enumerate([("forward", plots.FORWARD), ("backward", plots.BACKWARD)]):
    values, marker = sampled[:, :, k], "os"[k]
    left.plot(BATCH_SIZES, values.mean(axis=1), marker=marker, color=colour, label=name)
    left.axhline(exact[k], color=colour, linestyle=":")
    error = np.sqrt(((values - exact[k]) ** 2).mean(axis=1))
    right.plot(BATCH_SIZES, error, marker=marker, color=colour)
left.set(xscale="log", ylim=(0, None), xlabel="batch size", ylabel="mean cost")
right.set(xscale="log", yscale="log", xlabel="batch size", ylabel="error of one batch (RMS)")
plots.legend_above(figure, left)
page.show(
    figure,
    caption=f"Mini-batch costs over {draws} draws at theta = {theta:g}, phi = {phi:g}. Dotted lines are the closed forms.",
    alt="The mean costs fall onto two dotted lines, and the error falls steadily, as the batch grows.",
)
ratio = sampled.mean(axis=1)[:, 0] / exact.forward
page.say(
    f"The mean forward cost is {ratio[1]:.2f} times the true one with {BATCH_SIZES[1]} points, "
    f"and {ratio[-1]:.3f} times with {BATCH_SIZES[-1]:,}."
)

# %% [markdown]
# Small batches overestimate the costs here, because they often hold no close partner. The batch size
# therefore changes the loss itself, as well as its noise. [The next chapter](from_nothing.py) turns
# these equations into code.
