# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why compare distributions?
#
# A *generator* is a network that turns random noise into samples $y$. To train it, we need a loss that
# measures how far their distribution $p_Y$ is from the distribution $p_X$ of the data $x$. The choice
# of loss decides which mistakes the generator makes.
#
# ## Two ways to be wrong
#
# Our data have two clusters, or *modes*, but our generator can only make one Gaussian. We fit it twice
# by grid search, once with each direction of the Kullback-Leibler (KL) divergence:
#
# $$
# \begin{aligned}
# \mathrm{KL}(p_X \,\|\, p_Y) &= \mathbb E_{x \sim p_X} \log \frac{p_X(x)}{p_Y(x)}, \\
# \mathrm{KL}(p_Y \,\|\, p_X) &= \mathbb E_{y \sim p_Y} \log \frac{p_Y(y)}{p_X(y)}.
# \end{aligned}
# $$

# %% tags=["hide-input"]
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders

line, dx = np.linspace(-25, 25, 1001, retstep=True)


def log_normal(mean: float, sd: float) -> np.ndarray:
    return -(((line - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


mixture = ctlib.data.toy_mixture("mixture_1d")
modes = zip(mixture.weights, mixture.means[:, 0], strict=True)
log_data = np.logaddexp(*(np.log(weight) + log_normal(mean, mixture.sd) for weight, mean in modes))


def densities(ax: Axes, mean: float, sd: float) -> None:
    ax.fill_between(line, np.exp(log_data), color=plots.REAL, alpha=0.5, lw=0, label="data")
    ax.plot(line, np.exp(log_normal(mean, sd)), color=plots.FAKE, label="generated")
    ax.set(xlim=(-10, 8), ylim=(0, 0.45), xlabel="x or y", ylabel="density")


# %%
def kl(log_p: np.ndarray, log_q: np.ndarray) -> float:
    return np.sum(np.exp(log_p) * (log_p - log_q)) * dx


means, sds = np.arange(-6, 4, 0.25), np.arange(0.5, 4.5, 0.1)
bells = [(mean, sd) for mean in means for sd in sds]
covering = min(bells, key=lambda bell: kl(log_data, log_normal(*bell)))
seeking = min(bells, key=lambda bell: kl(log_normal(*bell), log_data))

# %% tags=["hide-input"]
figure, (left, right) = plots.panels(2, sharey=True)
densities(left, *covering)
densities(right, *seeking)
left.set_title(r"covering: lowest $\mathrm{KL}(p_X \,\Vert\, p_Y)$", fontsize="medium")
right.set_title(r"seeking: lowest $\mathrm{KL}(p_Y \,\Vert\, p_X)$", fontsize="medium")
plots.legend_above(figure, left)
page.show(
    figure,
    caption="The single Gaussian that minimises each divergence.",
    alt="On the left a wide curve spans both modes. On the right a narrow one sits on the larger.",
)

# %% [markdown]
# The first divergence, *forward KL*, penalises every data point that the generator finds unlikely. The
# fit therefore spreads over both modes and the gap between them. This is **mode covering**.
#
# The second, *reverse KL*, penalises every sample that lands far from the data, so the fit settles on
# one mode. This is **mode seeking**, and its extreme is called *mode collapse*. Seeking gives realistic
# samples (high [precision](precision_recall.py)), and covering gives varied ones (high recall).
#
# ## Try it
#
# Change the Gaussian's mean and standard deviation. No setting gives the lowest value of both divergences.


# %% tags=["hide-input"]
def draw(mean: float, sd: float) -> Figure:
    figure, (left, right) = plots.panels(2, width_ratios=[2, 1])
    densities(left, mean, sd)
    plots.legend_above(figure, left)
    values = [kl(log_data, log_normal(mean, sd)), kl(log_normal(mean, sd), log_data)]
    names = ["averaged\nover data", "averaged\nover samples"]
    right.bar_label(right.bar(names, values, color=[plots.FORWARD, plots.BACKWARD]), fmt="%.2f")
    right.set(ylabel="KL divergence", yscale="log", ylim=(0.1, 50))
    return figure


sliders(
    draw,
    grid={"mean": (-5, -2, 0, 2), "sd": (1, 2, 3)},
    start={"mean": 0, "sd": 2},
    caption="One Gaussian against the data, and the two KL divergences between them.",
    alt="A Gaussian over the two-mode data, beside a bar for each divergence.",
)

# %% [markdown]
# ## What is missing
#
# Both divergences need densities, but in real problems we only have samples. Conditional transport (CT)
# is a differentiable loss that needs only samples, and it lets us choose the balance between covering
# and seeking. [The next chapter](navigators.py) derives it.
