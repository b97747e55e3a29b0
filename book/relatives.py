# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # CT and its relatives
#
# CT is not the only loss that needs nothing but samples. What do the others do with the same two
# batches, and when is one of them the better choice? This chapter also introduces the rivals that
# the experiments compare CT with.
#
# ## Optimal transport: fair shares
#
# Think of each batch as a unit of sand, in equal heaps at its points. A plan $\pi(x_i, y_j)$ says
# how much sand moves between two heaps. **Optimal transport** (OT) is the cheapest plan that empties
# every data heap and exactly fills every generated one:
#
# $$
# \begin{gathered}
# \min_\pi \sum_{i, j} \pi(x_i, y_j)\, c(x_i, y_j), \quad \text{where} \\
# \sum_j \pi(x_i, y_j) = \tfrac1N \quad \text{and} \quad \sum_i \pi(x_i, y_j) = \tfrac1M .
# \end{gathered}
# $$
#
# With our squared cost, that minimum is the squared **Wasserstein distance**, $W_2^2$. For batches
# of one size the best plan is a one-to-one matching, which SciPy can find.

# %% tags=["hide-input"]
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders

real = torch.tensor(ctlib.data.toy_mixture("8gaussians").means)
angles = torch.tensor([-0.9, -0.5, -0.15, 0.2, 0.55, 0.95, 1.4, 3.4], dtype=torch.float64)
fake = 0.85 * torch.stack([angles.cos(), angles.sin()], dim=1)  # most of them on the right
n = len(real)

# %%
cost = torch.cdist(real, fake) ** 2
optimal = torch.zeros_like(cost)
optimal[linear_sum_assignment(cost)] = 1 / n

# %% [markdown]
# On a line, the matching is simply the sorted order. The **sliced Wasserstein distance** (SWD) uses
# that shortcut in any dimension: it projects both batches onto random lines, sorts, and averages.
#
# ## Sinkhorn: the same, but blurred
#
# Finding a matching is slow for large batches. {cite:t}`cuturi2013` rewards the plan for its
# entropy, with a weight $\varepsilon$. **Sinkhorn's algorithm** then finds the best plan: start
# from $e^{-c / \varepsilon}$, and rescale the rows and the columns in turn until both have the right
# sums.

# %%
phi = -1.5
closeness = torch.exp(-cost / (2 * torch.e**phi))  # epsilon = 2 e^phi

sinkhorn = closeness
for _ in range(500):
    sinkhorn = sinkhorn / (n * sinkhorn.sum(dim=1, keepdim=True))
    sinkhorn = sinkhorn / (n * sinkhorn.sum(dim=0, keepdim=True))

# %% [markdown]
# ## CT: stop after one rescaling
#
# That starting table is the Gaussian navigator's $e^{-d}$, with $\varepsilon$ as its temperature.
# Rescale only its rows, once, and you have CT's forward plan. Rescale only its columns, and you have
# the backward plan.

# %%
forward = closeness / (n * closeness.sum(dim=1, keepdim=True))
backward = closeness / (n * closeness.sum(dim=0, keepdim=True))

with torch.no_grad():
    plans = ctlib.ct_plans(real, fake, ctlib.GaussianNavigator(phi).double())
assert torch.allclose(n * forward, plans.forward)
assert torch.allclose(n * backward, plans.backward)

# %% tags=["hide-input"]
shown = {
    "optimal transport": (optimal, plots.BOTH),
    "Sinkhorn": (sinkhorn, plots.BOTH),
    "CT forward": (forward, plots.FORWARD),
    "CT backward": (backward, plots.BACKWARD),
}
pairs = [(x, y) for x in real.numpy() for y in fake.numpy()]


def draw_plan(ax: Axes, name: str, plan: torch.Tensor, colour: str) -> None:
    ax.add_collection(LineCollection(pairs, linewidths=4 * n * plan.flatten(), color=colour))
    data_sizes, fake_sizes = (4 + 80 * n * plan.sum(dim=dim) for dim in (1, 0))
    ax.scatter(*real.T, s=data_sizes, color=plots.REAL, zorder=3, label="data")
    ax.scatter(*fake.T, s=fake_sizes, color=plots.FAKE, zorder=3, marker="s", label="generated")
    ax.set_title(f"{name}: cost {(plan * cost).sum():.2f}", fontsize="medium")
    ax.set(xlabel="first coordinate", ylabel="second coordinate", aspect=1)
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.6, 1.6))
    ax.label_outer()


figure, axes = plots.grid(2, 2, height=6.6, sharex=True, sharey=True)
for ax, (name, (plan, colour)) in zip(axes.flat, shown.items(), strict=True):
    draw_plan(ax, name, plan, colour)
plots.legend_above(figure, axes[0, 0])
page.show(
    figure,
    caption=f"Four plans for the same {n} data points and {n} generated points, at phi = {phi:g}. A line's weight is the mass that it carries, and a marker's area grows with the mass at that point.",
    alt="Four panels of lines between a ring of data and a lopsided set of generated points. In the "
    "top two, all markers have one size. In the bottom two, one side's markers differ in size.",
)
page.say(
    f"In the forward plan, the busiest generated point receives {n * forward.sum(dim=0).max():.1f} "
    "times its fair share. In the backward plan, the most neglected data point receives "
    f"{n * backward.sum(dim=1).min():.1%} of its share."
)

# %% [markdown]
# In the top row every point carries the same mass, so the data on the left must reach across the
# ring to the crowd. In the bottom row they need not. Forward, they share the few generated points
# near them. Backward, they are mostly ignored.
#
# That is the whole trade. A plan's row sums and column sums are its *marginals*. By fixing only one
# of them in each plan, CT needs no solver, and gains two separate costs to balance. But it loses the
# constraint that tells a generator *how much* mass each mode should get.
# [Where CT fails](../toy_experiments/limits.py) measures that.
#
# ## From CT to Sinkhorn, step by step
#
# One **Sinkhorn step** rescales the columns of the forward plan, and then its rows again. The backward plan does the
# same the other way round. With no steps we have CT's two plans, and with many both become Sinkhorn's one.


# %%
def balanced(table: torch.Tensor, steps: int) -> torch.Tensor:
    plan = table / (n * table.sum(dim=1, keepdim=True))
    for _ in range(steps):
        plan = plan / (n * plan.sum(dim=0, keepdim=True))
        plan = plan / (n * plan.sum(dim=1, keepdim=True))
    return plan


# %% tags=["hide-input"]
def draw_steps(steps: int) -> Figure:
    figure, axes = plots.grid(1, 2, height=3.5, sharey=True)
    draw_plan(axes[0, 0], "forward", balanced(closeness, steps), plots.FORWARD)
    draw_plan(axes[0, 1], "backward", balanced(closeness.T, steps).T, plots.BACKWARD)
    plots.legend_above(figure, axes[0, 0])
    return figure


sliders(
    draw_steps,
    {"steps": (0, 1, 2, 3, 5, 10, 30, 100)},
    {"steps": 0},
    "CT's two plans after some Sinkhorn steps. Watch the markers become equal, and the two costs meet.",
    alt="Two plans side by side, which grow alike as the number of steps rises.",
)

# %% [markdown]
# A few steps even out the mass, and cost little. Our [debiased CT](../toy_experiments/debiased.py) takes three.
#
# Like CT, a blurred plan has a cost even between equal batches. The **Sinkhorn divergence**
# {cite:p}`feydy2019` removes it, by subtracting half of each batch's blurred OT with itself.
#
# ## MMD and GANs: no plan at all
#
# The **maximum mean discrepancy** (MMD) {cite:p}`gretton2012` takes a *kernel* $k$, a measure of
# similarity, and asks whether points resemble their own side more than the other:
#
# $$
# \mathrm{MMD}^2 = \mathbb E\, k(x, x') + \mathbb E\, k(y, y') - 2\, \mathbb E\, k(x, y).
# $$
#
# The last term draws samples toward the data, and the middle one pushes them apart from each other.
# CT has no such push.
#
# A **generative adversarial network** (GAN) {cite:p}`goodfellow2014` learns its loss. A second
# network, the *discriminator* or *critic*, learns to tell data from samples, and the generator
# learns to fool it. In **WGAN-GP** the critic's slope is held near 1 by a gradient penalty, so that
# the gap between its mean scores estimates a Wasserstein distance. Either way training is a game:
# the generator's gradient is only as good as the critic is up to date.
#
# The families mix: [CT's encoder](from_nothing.py) is a critic, and on images the MMD and SWD are
# measured on a critic's features too.
#
# ## Which should you use?
#
# | You need | Prefer | Because |
# |---|---|---|
# | To choose between covering and seeking | CT | Only it has two costs and a weight between them. |
# | A quick fit in a few dimensions | CT | It has no solver and no critic. [Performance](performance.py) times it against its rivals. |
# | The right weight on each mode | Sinkhorn, SWD or our [debiased CT](../toy_experiments/debiased.py) | The first two's plans fix both marginals. That page measures Sinkhorn and debiased CT. |
# | A test of whether two samples differ | MMD, or debiased CT | MMD's unbiased estimate averages zero between equal distributions, and CT does not. [A two-sample test](own_loop.py#a-two-sample-test) compares their power. |
# | A true distance between distributions | OT | $W_2$ is symmetric, and zero only between equals. |
# | Photographs on a small budget | Our [perceptual CT](../image_experiments/debiased_images.py) | It needs a pretrained encoder. Without one, a GAN beat CT in [our short runs](../image_experiments/natural_images.py). |
#
# The [exercises](exercises.py) test what you have read so far. After them, the
# [toy studies](../toy_experiments/normal_normal.py) begin to train generators.
