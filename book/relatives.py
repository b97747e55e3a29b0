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
# Conditional transport (CT) is one of several losses that compare a batch of data $x_i$ with a batch of
# samples $y_j$. This chapter shows how they are related, and when to use each.
#
# ## Optimal transport
#
# Give each batch a total mass of 1. A *plan* $\pi(x_i, y_j)$ says how much mass moves between two
# points, at a cost $c$ equal to their squared distance. **Optimal transport** (OT) finds the cheapest
# plan in which every point sends or receives exactly its own mass:
#
# $$
# \begin{gathered}
# \min_\pi \sum_{i, j} \pi(x_i, y_j)\, c(x_i, y_j), \quad \text{where} \\
# \sum_j \pi(x_i, y_j) = \tfrac1N \quad \text{and} \quad \sum_i \pi(x_i, y_j) = \tfrac1M .
# \end{gathered}
# $$
#
# The minimum is the squared **Wasserstein distance**, $W_2^2$. For batches of equal size, the best plan
# is a one-to-one matching.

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
# In one dimension, sorting finds that matching. The **sliced Wasserstein distance** (SWD) therefore
# projects both batches onto random lines, sorts them, and averages the costs.
#
# ## Sinkhorn's algorithm
#
# Matching large batches is slow. **Sinkhorn's algorithm** {cite:p}`cuturi2013` finds a blurred plan
# instead. It starts from the matrix $e^{-c / \varepsilon}$, where the temperature $\varepsilon$ sets the
# blur, and rescales the rows and columns in turn until both have the right sums.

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
# Rescaling only the rows, once, gives CT's forward plan with a [Gaussian navigator](navigators.py).
# Rescaling only the columns gives its backward plan.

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
    caption=f"Four plans for the same {n} data points and {n} generated points, at phi = {phi:g}. A line's width shows the mass that it carries, and a marker's area grows with the mass at that point.",
    alt="Four panels of lines between a ring of data and a lopsided set of generated points. In the "
    "top two, all markers have one size. In the bottom two, one side's markers differ in size.",
)
page.say(
    f"In the forward plan, the most chosen generated point receives {n * forward.sum(dim=0).max():.1f} "
    "times its own mass. In the backward plan, the least chosen data point receives "
    f"{n * backward.sum(dim=1).min():.1%} of its own mass."
)

# %% [markdown]
# In the top row, every point carries the same mass, so the data on the left must reach across the ring.
# Each of CT's plans fixes the mass on one side only. CT therefore needs no solver, but it
# [loses the constraint](../toy_experiments/limits.py) that tells a generator how much mass each cluster
# should get.
#
# ## From CT to Sinkhorn, step by step
#
# One **Sinkhorn step** rescales the columns of the forward plan and then its rows, and the backward plan
# in the opposite order. After many steps, both become Sinkhorn's plan.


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
    "CT's two plans after some Sinkhorn steps. A marker's area shows the mass at that point. With more steps, the masses become equal and the two costs meet.",
    alt="Two plans side by side, which grow alike as the number of steps rises.",
)

# %% [markdown]
# A blurred plan has a positive cost even between equal batches. The **Sinkhorn divergence**
# {cite:p}`feydy2019` corrects this by subtracting half of each batch's cost with itself. Our
# [debiased CT](../toy_experiments/debiased.py) makes a similar correction, and takes three Sinkhorn steps.
#
# ## MMD and GANs: no plan at all
#
# The **maximum mean discrepancy** (MMD) {cite:p}`gretton2012` uses a similarity function $k$, called a
# *kernel*:
#
# $$
# \mathrm{MMD}^2 = \mathbb E\, k(x, x') + \mathbb E\, k(y, y') - 2\, \mathbb E\, k(x, y).
# $$
#
# The last term pulls samples toward the data. The middle term pushes them apart, and CT has no such term.
#
# In a **generative adversarial network** (GAN) {cite:p}`goodfellow2014`, a *discriminator*, or *critic*,
# learns to tell data from samples, and the generator learns to fool it. **WGAN-GP** penalises the
# critic's gradient, so that its outputs estimate a Wasserstein distance. On images, CT, MMD and SWD are
# all measured on a critic's features.
#
# ## Which should you use?
#
# | You need | Prefer |
# |---|---|
# | A choice between varied and realistic samples | CT, whose two costs you can weight |
# | A [quick fit](performance.py) in a few dimensions | CT, which needs no solver or critic |
# | The right mass in each cluster | Sinkhorn, SWD or our debiased CT |
# | A [test of whether two samples differ](own_loop.py#a-two-sample-test) | MMD or debiased CT, because plain CT is positive even between equal distributions |
# | A true distance between distributions | OT |
# | Photographs on a small budget | Our [perceptual CT](../image_experiments/debiased_images.py), which needs a pretrained encoder. Without one, CT lost to a GAN in [our short runs](../image_experiments/natural_images.py). |
#
# ## Broader impact
#
# A generator can extend a scarce data set, replace a slow simulator or restore an image. Whichever loss
# trains it, the risks are the same, as {cite:t}`zheng2021` also note.
#
# - **Deception.** Samples are plausible but not true, and can serve as false evidence. `ctlib` adds no
#   watermark, so label the samples that you share.
# - **People left out.** When the data are people, a [dropped cluster](../toy_experiments/rare_mode.py)
#   may be a minority, and even a perfect fit copies the data's biases. Report
#   [recall](precision_recall.py) on held-out data, and count the groups that matter.
# - **Privacy.** CT does not penalise copying the training set. Checking each sample's
#   [nearest training image](../image_experiments/mnist.py) finds plain copies, but guarantees nothing.
# - **Consent.** Many image sets were gathered without permission, and this code's licence gives no right
#   to any data. Say what you trained on, and under which terms.
# - **Energy.** `ctlib reproduce --dry-run` estimates the cost of a run before you start it.
