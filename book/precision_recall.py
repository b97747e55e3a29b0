# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Precision and recall
#
# A generator can fail by leaving data out or by making things up, and one number cannot tell these
# failures apart. This chapter builds a curve that can.
#
# ## One distance, opposite failures
#
# The usual score, the *Frechet distance*, fits one Gaussian to the data and one to the samples, and
# measures the distance between them. On the features of the Inception image classifier, it is called
# *FID*. Below, one model drops a cluster, or *mode*, and another invents one. We placed the invented
# mode so that their distances are equal.

# %% tags=["hide-input"]
import json

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.optimize import brentq

from ctlib.display import page, plots
from ctlib.display.curves import draw_curve, frame
from ctlib.display.sliders import sliders
from ctlib.metrics import frechet_distance, pr_curve_classifier, pr_curve_discrete, pr_curve_kmeans
from ctlib.metrics.known_pairs import KnownPair
from ctlib.runs.recorded import results_root

line = np.linspace(-9, 13, 881)


def mixture(weights: dict[float, float], sd: float = 0.35) -> np.ndarray:
    """The density on the line of modes at the keys."""
    density = sum(w * np.exp(-(((line - at) / sd) ** 2) / 2) for at, w in weights.items())
    return density / density.sum() / (line[1] - line[0])


def quantiles(density: np.ndarray) -> np.ndarray:
    """Evenly spread samples, so that no luck enters the comparison."""
    return np.interp(np.linspace(0, 1, 2002)[1:-1], density.cumsum() / density.sum(), line)[:, None]


def densities(ax: Axes, p: np.ndarray, q: np.ndarray, title: str = "") -> None:
    ax.fill_between(line, p, color=plots.REAL, alpha=0.5, lw=0, label="data $p_X$")
    ax.plot(line, q, color=plots.FAKE, label="generated $p_Y$")
    ax.set(xlabel="x", ylabel="density", xlim=(-6, 10), ylim=(0, 0.75))
    ax.set_title(title, fontsize="medium")


def distance(q: np.ndarray) -> float:
    return frechet_distance(quantiles(data), quantiles(q))


data, drops = mixture({-4: 1, 0: 1, 4: 1}), mixture({-4: 1, 0: 1})
place = brentq(lambda at: distance(mixture({-4: 1, 0: 1, 4: 1, at: 1})) - distance(drops), 5, 11)
invents = mixture({-4: 1, 0: 1, 4: 1, place: 1})

figure, (top, right, bottom) = plots.panels("AB;CB", height=4, width_ratios=[4, 3])
for index, (ax, name, q) in enumerate(((top, "drops", drops), (bottom, "invents", invents))):
    densities(ax, data, q, f"{name} a mode: Frechet distance {distance(q):.2f}")
    style = {"color": plots.method_style(index)["color"], "linestyle": "-" * (index + 1)}
    draw_curve(right, [pr_curve_discrete(data, q)], label=name, **style)
frame(right)
plots.legend_above(figure, top, right)
page.show(
    figure,
    "Two models with one Frechet distance, and their exact precision-recall curves.",
    alt="One density lacks a mode of the data and another has an extra one. The first curve is tall "
    "and narrow, and the second is low and wide.",
)

# %% [markdown]
# Roughly, **precision** is the probability that a sample lands where the data are, and **recall** is the
# probability that a data point lands where the samples are. That definition is too crude: every Gaussian
# has some density everywhere, so two distant Gaussians would score 1 on both. A mode with a thousandth
# of its proper weight would also count as fully covered.
#
# ## From two numbers to a curve
#
# {cite:t}`sajjadi2018` and {cite:t}`simon2019` ask instead how much the data's distribution $p_X$ and
# the generator's $p_Y$ have in common. Precision $\alpha$ and recall $\beta$ are attainable if some
# distribution $\mu$ makes up a fraction $\alpha$ of $p_Y$ and a fraction $\beta$ of $p_X$:
#
# $$
# p_Y \ge \alpha \mu \quad\text{and}\quad p_X \ge \beta \mu .
# $$
#
# The curve consists of the best attainable pairs. To find one, fix the ratio $\lambda = \alpha / \beta$.
# Then $\alpha \mu$ must fit under both $p_Y$ and $\lambda p_X$, so it is at most their minimum:
#
# $$
# \begin{aligned}
# \alpha(\lambda) &= \int \min(\lambda p_X, p_Y), \\
# \beta(\lambda) &= \alpha(\lambda) / \lambda.
# \end{aligned}
# $$

# %%
p, q = data / data.sum(), drops / drops.sum()
lambdas = np.tan(np.linspace(1e-10, np.pi / 2 - 1e-10, 1001))
precision = np.minimum(lambdas[:, None] * p, q).sum(axis=1)
recall = precision / lambdas

assert np.allclose((precision, recall), pr_curve_discrete(p, q))

# %% [markdown]
# The curve's two ends are the rough precision and recall above. In the next figure, *kept* is the relative weight of
# the third mode, and *invented* is that of a fourth. A mode that is too light cuts a corner off the
# curve, and only a missing mode lowers the highest recall.


# %% tags=["hide-input"]
def draw(kept: float, invented: float, ratio: float) -> Figure:
    q = mixture({-4: 1, 0: 1, 4: kept, 8: invented})
    curve, shared = pr_curve_discrete(data, q), np.minimum(ratio * data, q)
    figure, (left, right) = plots.panels(2, height=3.2, width_ratios=[4, 3])
    densities(left, data, q)
    left.fill_between(
        line,
        shared,
        fc="none",
        ec=plots.BOTH,
        hatch="////",
        lw=0,
        label=r"$\min(\lambda p_X, p_Y)$",
    )
    draw_curve(right, [curve], color=plots.FAKE)
    height = shared.sum() / q.sum()
    right.plot(
        [0, height / ratio], [0, height], "o:", color=plots.BOTH, markevery=[1], clip_on=False
    )
    frame(right)
    title = f"$F_8$ = {curve.f8:.2f}, $F_{{1/8}}$ = {curve.f1_8:.2f}"
    right.set_title(title, fontsize="medium", parse_math=True)
    plots.legend_above(figure, left)
    return figure


sliders(
    draw,
    {"kept": (0, 0.25, 1), "invented": (0, 0.5, 1.5), "ratio": (0.4, 1, 2.5)},
    {"kept": 0.25, "invented": 0.5, "ratio": 1},
    caption="The exact curve of a mixture. The ratio is lambda, the slope of the dotted line. The hatched area equals the precision at the marked point.",
    alt="The densities of data and generator with their shared part hatched, beside their curve.",
)

# %% [markdown]
# To summarise a curve, report its largest $F_8$ for recall and its largest $F_{1/8}$ for precision, where
# $F_b = (1 + b^2)\, \alpha \beta / (b^2 \alpha + \beta)$. Each depends a little on the other axis, so a
# generator of one perfect image scores low on both.
#
# ## From samples
#
# For images we have feature vectors and no densities. {cite:t}`sajjadi2018` group all the vectors into
# 20 clusters by k-means, and compare the two histograms. This misses any difference inside a cluster.
#
# {cite:t}`simon2019` use a classifier. Suppose that it calls a point real where $p_Y \le \lambda p_X$.
# Let fpr be the fraction of generated samples that it calls real, and fnr the fraction of data that it
# calls generated. The integral above then becomes their Theorem 2:
#
# $$
# \alpha(\lambda) = \lambda \cdot \mathrm{fnr} + \mathrm{fpr}.
# $$
#
# Any other classifier gives a larger value. So we train one, score held-out samples, and keep the best
# threshold for each $\lambda$. A weak classifier makes the generator look better than it is.

# %%
pair = KnownPair("shifted by 3", dim=64)
real, fake = pair.sample(2000, seed=0)
estimates = {
    "k-means": pr_curve_kmeans(real, fake),
    "classifier": pr_curve_classifier(real, fake),
}

# %% tags=["hide-input"]
figure, (ax,) = plots.panels(1, height=3.6)
draw_curve(ax, [pair.curve()], color=plots.PALE_REAL, linewidth=5, label="true")
for index, (name, curve) in enumerate(estimates.items()):
    style = {"color": plots.method_style(index)["color"], "linestyle": "-" * (2 - index)}
    draw_curve(ax, [curve], label=name, **style)
frame(ax)
plots.legend_above(figure, ax)
page.show(
    figure,
    f"Two unit Gaussians 3 apart in {pair.dim} dimensions, from {len(real):,} samples of each (seed 0).",
    alt="The true curve, with the classifier's estimate on it and the k-means estimate above it.",
)

# %% [markdown]
# Their classifier is the median of ten linear models, which cannot separate modes on a ring. Our default
# combines linear and quadratic discriminants with nearest-neighbour votes, by logistic regression. It uses
# five-fold cross-validation, and fits on at most 5,000 samples of each set. Duplicates stay in one fold,
# unless the data are discrete or one value fills much of its set.
#
# ## How accurate are they?
#
# We test the estimators on pairs whose true curve is known: two shifted Gaussians, and a ring of eight
# with modes dropped, invented or reweighted. In 64 dimensions, 62 are noise.

# %% tags=["hide-input"]
measured = json.loads((results_root().parent / "benchmarks/curves.json").read_text())["accuracy"]
names = {"classifier": "stacked classifier", "linear": "linear ensemble", "kmeans": "k-means"}
worst: dict[tuple[str, int], dict[str, float]] = {}
for row in measured["rows"]:
    own = worst.setdefault((row["pair"], row["dim"]), dict.fromkeys(names.values(), 0.0))
    name = names[row["estimator"]]
    own[name] = max(own[name], row["at_1"], row["f8"], row["f1_8"], key=abs)
page.table(
    [
        {"pair": kind, "dimensions": dim} | {name: f"{error:+.3f}" for name, error in own.items()}
        for (kind, dim), own in worst.items()
    ],
    f"Each entry is an estimate minus the true value. It is the largest error in F_8, in F_1/8 or at lambda = 1, over "
    f"{len({row['seed'] for row in measured['rows']})} seeds with {measured['rows'][0]['samples']:,} "
    f"samples in each set. (python benchmarks/curves.py accuracy, at commit {measured['commit']}.)",
)

# %% [markdown]
# k-means is accurate when its clusters follow the modes, and too optimistic when noise decides them. The
# classifier has a different limit. If it can tell every sample from the data, as it often can for a weak
# image model, precision and recall are both zero. In that case, compare models by the Frechet distance and by
# [coverage](terms.md#definitions).
#
# Next, we draw curves for [real images](../image_experiments/pr_modes.py) and for
# [trained generators](../image_experiments/pr_generators.py).
