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
# In the plane we judged a generator by eye, and by counting modes that we knew. For images we need a
# measure that works from samples alone. It should also tell [the two failures](comparing.py) apart,
# leaving data out and making things up, which no single number can. This chapter builds a curve that
# does.
#
# ## One distance, opposite failures
#
# The usual score fits one Gaussian to the data and one to the samples, and reports the *Frechet
# distance* between them, which is their $W_2^2$. On the features of Inception, an image classifier, it
# is called *FID*. Below, the data have three modes. One model drops a mode, and another keeps all
# three but invents a fourth. We place that fourth mode so that the distances are equal.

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
# The intuitive answer is two numbers. **Precision** is the chance that a generated sample lands
# where the data are. **Recall** is the chance that a real sample lands where the generator is. They
# are the height and the width of each rectangle above.
#
# But "where the data are" is too brittle. Every Gaussian reaches everywhere, so two distant
# Gaussians would score 1 and 1. And a mode that gets a thousandth of its due would count as covered.
#
# ## From two numbers to a curve
#
# {cite:t}`sajjadi2018` ask instead how much the two distributions *share*, and
# {cite:t}`simon2019` extend that to any pair of distributions. Precision $\alpha$ and recall $\beta$
# are *attainable* if one distribution $\mu$ makes up a share $\alpha$ of $p_Y$ and a share $\beta$ of
# $p_X$:
#
# $$
# p_Y \ge \alpha \mu \quad\text{and}\quad p_X \ge \beta \mu .
# $$
#
# The rest of $p_Y$ is invention, and the rest of $p_X$ is missed. We may choose $\mu$ to resemble $p_Y$,
# which favours precision, or to resemble $p_X$, which favours recall. The curve is the *Pareto front*
# of those choices: the pairs in which neither number can rise unless the other falls.
#
# To find it, fix the ratio $\lambda = \alpha / \beta$. Then $\alpha \mu$ must fit under both $p_Y$ and
# $\lambda p_X$, and the most that fits is the lower of the two everywhere. That is their first theorem:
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
# The two ends, $\lambda \to \infty$ and $\lambda \to 0$, are the intuitive precision and recall. At
# $\lambda = 1$ both equal one minus the total variation distance.
#
# Move the sliders. *Kept* is the weight of the third mode, as a share of the others'; *invented* is
# that of a fourth. See that a mode which is merely too light cuts a corner off the curve, and only
# a missing one moves its edge. The hatched area is the precision at the marked $\lambda$.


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
    caption="The exact curve of a mixture. The ratio is lambda, the slope of the dotted line.",
    alt="The densities of data and generator with their shared part hatched, beside their curve.",
)

# %% [markdown]
# When two numbers must do, take the largest $F_8$ along the curve for recall, and the largest
# $F_{1/8}$ for precision, where $F_b = (1 + b^2)\, \alpha \beta / (b^2 \alpha + \beta)$. Each heeds
# the other axis a little. So a generator that collapses onto one perfect image scores low on both.
#
# ## From samples
#
# With images we have samples of features, and no densities. {cite:t}`sajjadi2018` pool both sets,
# cut them into 20 clusters by k-means, and take the exact curve of the two histograms. Whatever
# differs inside a cluster is lost.
#
# {cite:t}`simon2019` see a classification problem in the integral. Call a point *real* where
# $p_Y \le \lambda p_X$. There the minimum is $p_Y$, whose mass is the share of generated samples that pass
# for real: the false positive rate, fpr. Elsewhere the minimum is $\lambda p_X$, whose mass is $\lambda$
# times the false negative rate, fnr. That is their Theorem 2:
#
# $$
# \alpha(\lambda) = \lambda \cdot \mathrm{fnr} + \mathrm{fpr}.
# $$
#
# Any other rule takes the higher density somewhere, and so gives more. We can therefore train one
# classifier, score samples that it has not seen, and keep the best threshold for each $\lambda$. A
# weak classifier errs in one direction: it flatters the generator.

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
    alt="The true curve, with the classifier's estimate on it and that of k-means outside it.",
)

# %% [markdown]
# Their classifier is the median of ten linear models, which suits deep features but cannot
# separate modes on a ring. Our default stacks several: linear discriminants, a quadratic one, and
# votes of nearest neighbours. Each fifth of the samples is scored by models fitted to at most 5,000
# a side of the rest, and a logistic regression blends the scores. Copies of a sample are held out
# together, or the classifier would just recognise them. Only a value that fills much of its set, or
# data that are discrete, are split like any others.
#
# ## How accurate are they?
#
# We test on pairs whose true curve is known: two unit Gaussians some way apart, and eight on a ring
# with modes dropped, invented or reweighted. In 64 dimensions, the other 62 are noise.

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
    f"Estimate less truth: the largest error at lambda = 1, in F_8 and in F_1/8, over "
    f"{len({row['seed'] for row in measured['rows']})} seeds with {measured['rows'][0]['samples']:,} "
    f"samples a side. (python benchmarks/curves.py accuracy, at commit {measured['commit']}.)",
)

# %% [markdown]
# k-means does well when its clusters can follow the modes, and flatters when noise decides where
# they fall. The classifier's strength has a price of its own: if it can tell *every* sample from the
# data, as it often can for a weak image model, the curve shrinks to the origin and ranks nothing.
# Then read the Frechet distance, and the [nearest-neighbour scores](evaluating.md#the-scores). Those,
# *k-NN precision* and *k-NN recall*, draw a ball around each point out to its $k$-th neighbour, and
# count the other side's points that fall in some ball.
#
# Next, the curves meet [real images](../image_experiments/pr_modes.py) and
# [CT's own generators](../image_experiments/pr_generators.py).
