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
# The navigators contain integrals over distributions that we can only sample. What is left of
# them on a batch, and is it still the same loss?
#
# ## The integral becomes a softmax
#
# Take $N$ data points $x_i$ and $M$ generated points $y_j$. Replace each prior by its batch, with
# equal weight on every point. The weights cancel, and Bayes' theorem becomes a softmax:
#
# $$
# \begin{aligned}
# \hat\pi(y_j \mid x_i) &= \frac{e^{-d(x_i, y_j)}}{\sum_{k=1}^M e^{-d(x_i, y_k)}}, \\
# \hat\pi(x_i \mid y_j) &= \frac{e^{-d(x_i, y_j)}}{\sum_{k=1}^N e^{-d(x_k, y_j)}}.
# \end{aligned}
# $$
#
# The costs become the paper's eqs (10) and (11):
#
# $$
# \begin{aligned}
# \hat{\mathcal C}_\text{forward} &= \frac1N \sum_{i=1}^N \sum_{j=1}^M c(x_i, y_j)\, \hat\pi(y_j \mid x_i), \\
# \hat{\mathcal C}_\text{backward} &= \frac1M \sum_{j=1}^M \sum_{i=1}^N c(x_i, y_j)\, \hat\pi(x_i \mid y_j).
# \end{aligned}
# $$
#
# So there is one $N \times M$ table of distances, normalised once along its rows and once along
# its columns. Here are the two results, for eight data points on a ring and five generated points
# that favour one side. Each line is a pair, drawn as heavily as its probability.
#
# Lower $\phi$, and each point gives up its far partners for its nearest, or for two that nearly tie.
# On the left, the long lines start at data that the generator has missed. On the right the lines to
# those points fade away: the backward cost cannot see them.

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
    caption="The forward and backward plans of two small batches.",
    alt="Lines of varying weight join eight data points to five generated points, in two panels.",
)

# %% [markdown]
# ## Lemma 1: large batches give the true costs
#
# Fix a data point $x$. Its expected cost on a batch is a ratio of two averages,
#
# $$
# \frac{\frac1M \sum_j c(x, y_j)\, e^{-d(x, y_j)}}{\frac1M \sum_j e^{-d(x, y_j)}}.
# $$
#
# By the strong law of large numbers each average converges, almost surely, to its integral over
# $p_Y$. The ratio of those integrals is $\mathbb E_{y \sim \pi(\cdot \mid x)}\, c(x, y)$. So the
# batch's forward cost converges to the true one as $M$ grows, and likewise the backward cost as
# $N$ grows. This is the paper's Lemma 1.
#
# We can watch it happen. If the data are $\mathcal N(0, 1)$ and the generator is
# $\mathcal N(0, e^\theta)$, the true costs have a closed form, which
# [the first toy study](../toy_experiments/normal_normal.py) derives.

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
# A ratio of averages is biased, and here the bias is upward: a small batch often holds no close
# partner. With a batch of one the navigator has no choice at all, and CT is the plain squared
# distance between two random points. The batch size is therefore part of the loss, and not only
# of its noise. That is why the experiments have a slider for it.
#
# [The next chapter](from_nothing.py) turns these equations into code, and trains generators with it.
