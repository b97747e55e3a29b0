# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Adapting a classifier
#
# A classifier was trained on one collection of digits, and must now read another, for which nobody has
# labels and in which some digits are much rarer than others. CT can help with no generator in sight: it
# draws the new images' features toward the classifier's own picture of each class.

# %%
from collections.abc import Callable

import torch
from geomloss import SamplesLoss
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

import ctlib

# %% tags=["hide-input"]
# isort: split
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits as optical_digits

from ctlib.data.digits import load_digits
from ctlib.display import page, plots

STEPS, SEEDS = (5 if page.is_smoke_build() else 600), (0, 1, 2)
SHARES = 0.75 ** np.arange(10)  # of the most common class's images

mnist, optical = load_digits("mnist5k"), optical_digits()


def framed(digit: Tensor) -> Tensor:
    """As the optical digits are framed: eight pixels tall, and at most six wide."""
    down, across = (digit > 0.3).nonzero().T
    box = digit[down.min() : down.max() + 1, across.min() : across.max() + 1]
    half = min(round(4 * box.shape[1] / len(box)) + 1, 3)
    small = nn.functional.adaptive_avg_pool2d(box[None], (8, 2 * half))
    return nn.functional.pad(small, (4 - half, 4 - half)).flatten()


source = torch.stack([framed(digit) for digit in torch.tensor(mnist.items[:, 0]) / 255])
source_labels = torch.tensor(mnist.labels)


def uneven_target(seed: int) -> tuple[Tensor, Tensor]:
    """The images and their labels, which only score. The seed says which classes are rare."""
    order = np.random.default_rng(seed).permutation(10)
    rows = [np.flatnonzero(optical.target == digit) for digit in order]
    kept = np.concatenate([own[: round(len(own) * s)] for own, s in zip(rows, SHARES, strict=True)])
    return torch.tensor(optical.data[kept] / 16).float(), torch.tensor(optical.target[kept])


images, labels = uneven_target(SEEDS[0])
figure, axes = plots.panels(2, height=1.7)
for ax, (title, own) in zip(axes, {"source": source, "target": images}.items(), strict=True):
    shown = own[np.random.default_rng(0).permutation(len(own))[:27]]
    plots.image_grid(ax, (255 * shown).byte().reshape(-1, 1, 8, 8).numpy(), 9, title)
page.show(
    figure,
    caption=f"The source is {len(source):,} MNIST digits, shrunk to 8 by 8 pixels. The target is "
    f"{len(images)} of Alpaydin and Kaynak's optical digits, as scikit-learn ships them, thinned so "
    f"that the most common class is {SHARES[0] / SHARES[-1]:.0f} times the rarest.",
    alt="Two grids of coarse digits. Those of the target are bolder and more upright.",
)

# %% [markdown]
# ## The loss
#
# Each row of the classifier's last layer is a *prototype*: the direction, among the features, of one
# class. We transport between the ten prototypes and a batch of target features.
#
# - The **distance** is minus the classifier's logit, so no navigator is needed. An image picks a
#   prototype just as the classifier picks a class.
# - The **cost** is one minus the cosine. The backward half draws each image toward the prototypes that it
#   picks. The forward half gives each prototype some images, so that no class is abandoned.
# - The prototypes' **weights** are the classes' shares in the target.
#
# Nobody knows those shares, so we estimate them as EM does for a mixture: each becomes the mean chance
# that an image picks that class. Do not learn them by gradient, since the loss is lowest with all the weight
# on the cheapest classes.


# %%
def ct_term(
    features: Tensor,
    head: nn.Linear,
    shares: Tensor,
    rate: float,
) -> Tensor:
    """Also moves ``shares``, in place, toward their new estimate."""
    prototypes = head.weight.detach()  # the labels alone train these
    given = {"distance": -prototypes @ features.T, "real_weights": shares.clone()}
    with torch.no_grad():
        picks = ctlib.ct_plans(prototypes, features, None, **given).backward
        shares.lerp_(picks.mean(dim=1), rate)
    cost = 1 - normalize(prototypes) @ normalize(features).T
    return ctlib.ct_loss(prototypes, features, None, cost=cost, **given)


# %% [markdown]
# The loop is a classifier's usual one. After the first third of its steps, it adds a term on the target.


# %%
def train(target: Tensor, term: Callable | None) -> tuple[nn.Module, Tensor]:
    body = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 32))
    head, shares = nn.Linear(32, 10, bias=False), torch.full((10,), 0.1)
    norm = nn.LayerNorm(64, elementwise_affine=False)
    classifier = nn.Sequential(norm, body, head)
    adam = torch.optim.Adam(classifier.parameters(), lr=3e-3)
    for step in range(STEPS):
        rows = torch.randint(len(source), (128,))
        known = classifier[:-1](source[rows])
        loss = cross_entropy(head(known), source_labels[rows])
        if term and step >= STEPS // 3:
            features = classifier[:-1](target[torch.randint(len(target), (128,))])
            loss = loss + term(features, head, shares, known)
        adam.zero_grad()
        loss.backward()
        adam.step()
    return classifier, shares


# %% [markdown]
# ## Against no adaptation, and against Sinkhorn
#
# The usual rival matches the target's features to the source's by [optimal transport](relatives.py).
# That moves *all* the mass, so it must make the target's classes as even as the source's. Each term's
# weight is the best of four on other seeds.

# %%
sinkhorn = SamplesLoss("sinkhorn", blur=0.2, backend="tensorized")
# Of the features, the head, the shares and the labelled features:
TERMS = {
    "no adaptation": None,
    "Sinkhorn": lambda f, h, s, known: 10 * sinkhorn(*map(normalize, (f, known))),
    "CT, even shares": lambda f, h, s, known: ct_term(f, h, s, rate=0),
    "CT, estimated shares": lambda f, h, s, known: 3 * ct_term(f, h, s, rate=0.02),
}

# %% tags=["hide-input"]
rows, estimates = [], {}
for seed in SEEDS:
    images, labels = uneven_target(seed)
    true = torch.bincount(labels) / len(labels)
    for name, term in TERMS.items():
        torch.manual_seed(seed)
        classifier, shares = train(images, term)
        right = (classifier(images).argmax(dim=1) == labels).float()
        by_class = labels.bincount(right) / labels.bincount()
        rows.append(
            {
                "method": name,
                "accuracy": right.mean().item(),
                "mean accuracy of the classes": by_class.mean().item(),
                "error of the shares": (shares - true).abs().sum().item() / 2,
            }
        )
    estimates[seed] = true, shares

found = pd.DataFrame(rows).groupby("method", sort=False)
origin = f"({STEPS} steps, seeds {', '.join(map(str, SEEDS))}.)"
page.table(
    found.agg(lambda values: ", ".join(f"{value:.2f}" for value in values)).reset_index(),
    "On the target's images, for each seed. The error of the shares is a total variation; the first "
    f"three methods take the shares to be even. {origin}",
)

figure, axes = plots.panels(len(SEEDS), height=2.4, sharey=True)
for ax, (seed, (true, shares)) in zip(axes, estimates.items(), strict=True):
    ax.bar(range(10), shares, color=plots.FAKE, label="estimated")
    ax.plot(true, "o", color=plots.REAL, label="true")
    ax.set(xlabel="digit", ylabel="share", xticks=range(10))
    ax.set_title(f"seed {seed}", fontsize="medium")
    ax.label_outer()
plots.legend_above(figure, axes[0])
page.show(
    figure,
    caption=f"The target's class shares, estimated with no labels. {origin}",
    alt="Bars of the estimated share of each digit beside dots for the true shares, for three seeds.",
)

# %% [markdown]
# CT only has to give each prototype *some* images, so uneven classes hurt it less than they hurt Sinkhorn,
# even when it takes the shares to be even. With the estimate you also learn what the target is made of.
#
# Adaptation sharpens what the classifier already believes, mistakes included. When we framed the two sets
# differently, so that it began by misreading a third of the target, the estimated shares were no better
# than even ones, and using them did harm. So first remove every difference that you can by hand.
#
# ## Other uses
#
# Any two sets with a similarity will do: words and topics, or queries and the few examples of each
# class. For many pairs of sets at once, pass `(B, N, d)` and `(B, M, d)`, with weights of 0 on any
# padding. The [API reference](api.md) has the details.
