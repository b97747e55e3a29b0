# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # CT in your own loop
#
# Conditional transport (CT) is a loss between a batch of real points and a batch of generated ones. For training we recommend our
# [debiased CT](../toy_experiments/debiased.py), `ctlib.debiased_ct_loss(real, fake)`, which needs no tuning. This page has recipes for
# [photographs](#photographs), [other images](#from-a-dcgan-to-ct) and [tables](#a-table-of-your-own), and two that involve no generator:
# [adapting a classifier](#adapting-a-classifier) and [a two-sample test](#a-two-sample-test).

# %%
from collections.abc import Callable

import numpy as np
import torch
from geomloss import SamplesLoss
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.utils import check_array
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, softplus
from torch.nn.utils.parametrizations import spectral_norm

import ctlib

# %% tags=["hide-input"]
# isort: split
import json

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.datasets import load_digits as optical_digits
from sklearn.model_selection import train_test_split

from ctlib.data.digits import load_digits
from ctlib.display import page, plots
from ctlib.metrics.digits import digit_metrics
from ctlib.runs.recorded import results_root

steps = 10 if page.is_smoke_build() else 1000
origin = f"({steps:,} steps, seed 0.)"

# %% [markdown]
# ## Photographs
#
# [`PerceptualCT`](../image_experiments/debiased_images.py) compares two batches of images in the features of a frozen ResNet-18.
# With `learned=True` it also trains small discriminator heads on those features, so give its parameters to the optimiser.
# This recipe encodes the data once, which takes 33 kB for each image.


# %%
def fit_photographs(
    images: Tensor,
    steps: int,
    loss: ctlib.PerceptualCT,
    mixed_precision: bool = False,
) -> nn.Module:
    """``images`` are in [-1, 1], and ``loss`` is ``PerceptualCT(learned=True)``."""
    device, (_, channels, size, _) = images.device, images.shape
    generator, _ = ctlib.models.build("dcgan", size, channels, width=0.25)
    both = nn.ModuleList([generator, loss])
    both.to(device, memory_format=torch.channels_last)
    adam = torch.optim.Adam(both.parameters(), lr=1e-3, betas=(0.0, 0.95))
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision)
    with torch.no_grad(), autocast:
        data = torch.cat([loss.encode(part) for part in images.split(64)])

    for _ in range(steps):
        with autocast:
            fake = generator(torch.randn(32, generator.latent_dim, device=device))
            value = loss(data[torch.randint(len(data), (32,))], fake)
        adam.zero_grad()
        value.backward()
        adam.step()
    return generator.eval()


# %% [markdown]
# To follow progress, log `loss.fixed(real, fake)`, which leaves out the heads. Without `learned=True` there is nothing to train, and
# you can add the loss to any other. It works with `torch.compile`, mixed precision and [several GPUs](cluster.py#in-your-own-ddp-loop).
#
# For labelled images, build the generator with `classes=10`, and pass the labels as below. The loss then also compares each class
# with itself, which needs several images of that class in the batch; four is a good number.
#
# ```python
# fake = generator(noise, labels)
# value = loss(real, fake, real_labels=labels, fake_labels=labels)
# ```
#
# ## From a DCGAN to CT
#
# If no pretrained network suits your images, use the features of a GAN's discriminator, which trains as usual.
# Here are a small generator for 32 by 32 grey images, and a discriminator without its last layer:


# %%
def dcgan() -> tuple[nn.Module, nn.Module]:
    def up(inputs: int, outputs: int, *geometry: int) -> list[nn.Module]:
        layer = nn.ConvTranspose2d(inputs, outputs, *geometry)
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU()]

    def down(inputs: int, outputs: int) -> list[nn.Module]:
        layer = nn.Conv2d(inputs, outputs, 4, 2, 1)
        return [spectral_norm(layer), nn.LeakyReLU(0.2)]

    last = nn.ConvTranspose2d(16, 1, 4, 2, 1)
    nn.init.normal_(last.weight, std=0.04)
    nn.init.constant_(last.bias, -1)  # start from a blank page
    body = [*up(8, 64, 4), *up(64, 32, 4, 2, 1), *up(32, 16, 4, 2, 1)]
    generator = nn.Sequential(*body, last, nn.Hardtanh())
    return generator, nn.Sequential(*down(1, 16), *down(16, 32), *down(32, 64))


# %% [markdown]
# Only the generator's loss changes. It becomes debiased CT between features of unit length, shaped `(sets, points, features)`:


# %%
def debiased_ct(real: Tensor, fake: Tensor, rho: float = 0.5) -> Tensor:
    real = normalize(real.detach().float(), dim=-1)
    fake = normalize(fake.float(), dim=-1)
    return ctlib.debiased_ct_loss(real, fake, rho=rho, temperature=0.1).mean()


# %% [markdown]
# We apply it to whole images, and to the patches at each position of the last feature map.
# On harder images, set `gan_weight` to 1, which adds the GAN's own loss.


# %%
def fit_images(
    images: Tensor,
    steps: int,
    mixed_precision: bool = False,
    gan_weight: float = 0.0,
) -> nn.Module:
    device = images.device
    generator, trunk = dcgan()
    output = nn.Sequential(nn.Flatten(), spectral_norm(nn.Linear(64 * 4 * 4, 1)))
    discriminator = nn.Sequential(trunk, output)
    for network in (generator, discriminator):
        network.to(device, memory_format=torch.channels_last)
    adam = torch.optim.Adam(generator.parameters(), 8e-3, betas=(0.5, 0.99))
    its_adam = torch.optim.Adam(discriminator.parameters(), 1e-3, betas=(0.5, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)

    for _ in range(steps):
        real = images[torch.randint(len(images), (64,))]
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):
            fake = generator(torch.randn(64, 8, 1, 1, device=device))
            maps = trunk(real), trunk(fake)
            on_real, on_fake = map(output, maps)
            logistic = softplus(-on_real).mean() + softplus(on_fake).mean()
        whole = (own.flatten(1)[None] for own in maps)
        patches = (own.flatten(2).permute(2, 0, 1) for own in maps)
        loss = (debiased_ct(*whole) + debiased_ct(*patches)) / 2
        loss = loss + gan_weight * softplus(-on_fake).mean()
        logistic.backward(inputs=[*discriminator.parameters()], retain_graph=True)
        loss.backward(inputs=[*generator.parameters()])
        for optimizer in (adam, its_adam):
            optimizer.step()
            optimizer.zero_grad()
        schedule.step()
    return generator.eval()


# %% [markdown]
# Scale the images to $[-1, 1]$. Turn on `mixed_precision` only on hardware that supports bfloat16.

# %%
digits = load_digits("mnist5k")
torch.manual_seed(0)
generator = fit_images(torch.tensor(digits.items) / 127.5 - 1, steps // 2)

# %% tags=["hide-input"]
with torch.no_grad():
    samples = digits.restore(generator(torch.randn(1000, 8, 1, 1)))
figure, (left, right) = plots.panels(2, height=2.7)
plots.image_grid(left, digits.sample(54), columns=9, title="data")
plots.image_grid(right, samples[:54], columns=9, title="generated")
read = digit_metrics(samples, digits)
page.show(
    figure,
    caption=f"The first 54 samples. Of 1,000, a classifier accepts {read['digit_share']:.0%} as digits, in {read['classes_found']} of the 10 classes. ({steps // 2:,} steps, seed 0.)",
    alt="A grid of real handwritten digits beside a grid of generated ones.",
)

# %% [markdown]
# ## A table of your own
#
# On a table, debiased CT compares the rows directly. The generator gets one noise input for each column,
# so that its samples can vary in every direction.


# %%
def fit_rows(rows: Tensor, steps: int, debias: float = 0.45) -> nn.Module:
    """``rows`` should have mean 0, and variance 1 in an average column."""
    width = rows.shape[1]
    hidden = [nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
    generator = nn.Sequential(*hidden, nn.Linear(128, width))
    adam = torch.optim.Adam(generator.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for real in torch.randint(len(rows), (steps, 128)):
        fake = generator(torch.randn(128, width))
        adam.zero_grad()
        ctlib.debiased_ct_loss(rows[real], fake, debias=debias).backward()
        adam.step()
        schedule.step()
    return generator


# %% [markdown]
# That is enough for embeddings, whose columns share a unit. Otherwise the widest column dominates every distance.
# So we transform each column to a normal distribution and undo that on the samples, which also keeps them within the data's range.


# %%
def fit_table(table: np.ndarray, steps: int) -> Callable[[int], np.ndarray]:
    """Returns a function that draws rows, in the table's own units."""
    table = check_array(table)  # refuses text and missing values
    count = min(100, len(table))
    to_normal = QuantileTransformer(n_quantiles=count, output_distribution="normal")
    scaler = make_pipeline(to_normal, StandardScaler())
    generator = fit_rows(torch.tensor(scaler.fit_transform(table)).float(), steps)

    def draw(count: int) -> np.ndarray:
        rows = generator(torch.randn(count, table.shape[1]))
        return scaler.inverse_transform(rows.detach().double().numpy())

    return draw


# %% [markdown]
# To check the result, train a classifier to tell the samples from held-out real rows. Its area under the ROC curve (AUC)
# is 0.5 if it can only guess, and 1 if it is never fooled.


# %%
def classifier_auc(held_out: np.ndarray, samples: np.ndarray) -> float:
    rows = np.vstack([held_out, samples])
    is_sample = np.arange(len(rows)) >= len(held_out)
    forest = RandomForestClassifier(random_state=0)
    return cross_val_score(forest, rows, is_sample, cv=3, scoring="roc_auc").mean()


# %% [markdown]
# We try this on Wolberg, Street and Mangasarian's measurements of breast tumours, with a third of the rows held out.
# The rivals are three simpler versions of the recipe, and one Gaussian fitted after the same scaling.

# %% tags=["hide-input"]
tumours = load_breast_cancer()
table, held_out = train_test_split(tumours.data, test_size=1 / 3, random_state=0)
count, sds = len(held_out), table.std(axis=0)


def samples_of(scaled: np.ndarray, debias: float = 0.45) -> np.ndarray:
    torch.manual_seed(0)
    generator = fit_rows(torch.tensor(scaled).float(), steps, debias)
    return generator(torch.randn(count, scaled.shape[1])).detach().double().numpy()


def scaled_by(scale: float | np.ndarray) -> np.ndarray:
    return table.mean(axis=0) + scale * samples_of((table - table.mean(axis=0)) / scale)


to_normal = QuantileTransformer(n_quantiles=100, output_distribution="normal")
scaler = make_pipeline(to_normal, StandardScaler())
normal = scaler.fit_transform(table)
gaussian = np.random.default_rng(0).multivariate_normal(
    normal.mean(axis=0), np.cov(normal.T), count
)
torch.manual_seed(0)
sources = {
    "training rows": table[:count],
    "the recipe": fit_table(table, steps)(count),
    "each column standardised": scaled_by(sds),
    "one scale for all columns": scaled_by(np.sqrt(np.mean(sds**2))),
    "the recipe with debias=0": scaler.inverse_transform(samples_of(normal, debias=0)),
    "one Gaussian": scaler.inverse_transform(gaussian),
}
page.say(
    f"The table has {len(tumours.data)} rows and {len(sds)} columns, whose standard deviations run "
    f"from {sds.min():.2g} to {sds.max():.0f}."
)
page.table(
    [
        {
            "rows": name,
            "AUC": f"{classifier_auc(held_out, rows):.2f}",
            "spread": f"{np.median(rows.std(axis=0) / sds):.2f}",
        }
        for name, rows in sources.items()
    ],
    "Spread is the samples' standard deviation divided by the data's, in the median column. "
    f"The training rows show the best possible scores. {origin}",
)

names = ["mean area", "mean concavity"]
columns = [list(tumours.feature_names).index(name) for name in names]
figure, axes = plots.panels(2, height=3.3)
for ax, name in zip(axes, ["one scale for all columns", "the recipe"], strict=True):
    ax.scatter(*held_out[:, columns].T, s=12, color=plots.REAL, label="held-out data")
    ax.scatter(*sources[name][:, columns].T, s=8, color=plots.FAKE, marker="s", label="generated")
    ax.set_title(name, fontsize="medium")
    ax.set(xlabel=names[0], ylabel=names[1])
plots.legend_above(figure, axes[0])
page.show(
    figure,
    caption=f"A wide column against a narrow one. The vertical axes differ. {origin}",
    alt="With one scale, the samples scatter so far up and down that the data look like a flat "
    "line. With the recipe, samples and data form one cloud.",
)

# %% [markdown]
# With one scale, the narrow columns become noise. Without debiasing, the samples [shrink toward the mean](../toy_experiments/limits.py).
# On a table this small, one Gaussian is a close rival, so run the check on yours. A generator that copied its training rows would pass it, so
# it says nothing about privacy. The recipe also treats categories as numbers, and may generate values between their codes.
#
# ## Weights, costs and plans
#
# The paper's loss is `ct_loss`. In it each point picks partners in the other batch, with probabilities that a small module, the *navigator*, decides.
# `ct_plans` returns those probabilities, and `cost` replaces the squared distance. Weights can balance classes or mask padding:
# below, a weight of 2 equals a repeated point.

# %%
real, fake = torch.tensor([[0.0], [1.0], [4.0]]), torch.tensor([[0.5], [3.0]])
navigator, weights = ctlib.GaussianNavigator(), torch.tensor([2.0, 1.0, 1.0])

loss = ctlib.ct_loss(real, fake, navigator, real_weights=weights, cost=torch.cdist)
print(loss.item())
print(ctlib.ct_loss(real[[0, 0, 1, 2]], fake, navigator, cost=torch.cdist).item())
print(ctlib.ct_plans(real, fake, navigator, real_weights=weights).backward.detach())

# %% [markdown]
# ## A navigator of your own
#
# A navigator is any module that maps squared differences `(..., d)` to distances `(..., 1)`. If it uses no batch statistics and no randomness,
# set `independent_pairs`, and the loss will need [far less memory](performance.py).


# %%
class PerFeatureNavigator(nn.Module):
    independent_pairs = True

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.log_precision = nn.Parameter(torch.zeros(dim, 1))

    def forward(self, squared: Tensor) -> Tensor:
        return squared @ self.log_precision.exp()


real, fake = torch.randn(2000, 4), torch.randn(2000, 4)
ctlib.ct_loss(real, fake, PerFeatureNavigator(4)).item()

# %% [markdown]
# ## Adapting a classifier
#
# A classifier was trained on one collection of digits, the *source*. It must now read another, the *target*, which has no labels and
# in which some digits are rare.

# %% tags=["hide-input"]
STEPS, SEEDS = (5 if page.is_smoke_build() else 600), (0, 1, 2)
KEPT = 0.75 ** np.arange(10)  # of the most common class's images

optical = optical_digits()


def framed(digit: Tensor) -> Tensor:
    """As the optical digits are framed: eight pixels tall, and at most six wide."""
    down, across = (digit > 0.3).nonzero().T
    box = digit[down.min() : down.max() + 1, across.min() : across.max() + 1]
    half = min(round(4 * box.shape[1] / len(box)) + 1, 3)
    small = nn.functional.adaptive_avg_pool2d(box[None], (8, 2 * half))
    return nn.functional.pad(small, (4 - half, 4 - half)).flatten()


source = torch.stack([framed(digit) for digit in torch.tensor(digits.items[:, 0]) / 255])
source_labels = torch.tensor(digits.labels)


def uneven_target(seed: int) -> tuple[Tensor, Tensor]:
    """The images and their labels, used only for scoring. The seed picks the rare classes."""
    order = np.random.default_rng(seed).permutation(10)
    rows = [np.flatnonzero(optical.target == digit) for digit in order]
    kept = np.concatenate([own[: round(len(own) * s)] for own, s in zip(rows, KEPT, strict=True)])
    return torch.tensor(optical.data[kept] / 16).float(), torch.tensor(optical.target[kept])


images, labels = uneven_target(SEEDS[0])
figure, axes = plots.panels(2, height=1.7)
for ax, (title, own) in zip(axes, {"source": source, "target": images}.items(), strict=True):
    shown = own[np.random.default_rng(0).permutation(len(own))[:27]]
    plots.image_grid(ax, (255 * shown).byte().reshape(-1, 1, 8, 8).numpy(), 9, title)
page.show(
    figure,
    caption=f"The source is {len(source):,} MNIST digits, shrunk to 8 by 8 pixels. The target is "
    f"{len(images)} of Alpaydin and Kaynak's optical digits, thinned so "
    f"that the most common class is {KEPT[0] / KEPT[-1]:.0f} times the rarest.",
    alt="Two grids of coarse digits. Those of the target are bolder and more upright.",
)

# %% [markdown]
# Each row of the classifier's last layer is a *prototype*: the direction of one class in feature space. We apply CT between the ten
# prototypes and a batch of target features. The negated logits take the navigator's place, and the cost is one minus the cosine.
# The loss draws each image toward its likely prototypes, and gives every prototype some images.
#
# The prototypes' weights should be the frequencies of the classes in the target. We estimate each as the mean probability that an image
# picks that class. Do not learn them by gradient, which would put all the weight on the cheapest classes.


# %%
def ct_term(
    features: Tensor,
    head: nn.Linear,
    weights: Tensor,
    rate: float,
) -> Tensor:
    """Also moves ``weights``, in place, toward their new estimate."""
    prototypes = head.weight.detach()  # the labels alone train these
    given = {"distance": -prototypes @ features.T, "real_weights": weights.clone()}
    with torch.no_grad():
        picks = ctlib.ct_plans(prototypes, features, None, **given).backward
        weights.lerp_(picks.mean(dim=1), rate)
    cost = 1 - normalize(prototypes) @ normalize(features).T
    return ctlib.ct_loss(prototypes, features, None, cost=cost, **given)


# %% [markdown]
# The loop trains an ordinary classifier, and adds a term on the target after the first third of its steps.


# %%
def train(target: Tensor, term: Callable | None) -> tuple[nn.Module, Tensor]:
    body = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 32))
    head, weights = nn.Linear(32, 10, bias=False), torch.full((10,), 0.1)
    norm = nn.LayerNorm(64, elementwise_affine=False)
    classifier = nn.Sequential(norm, body, head)
    adam = torch.optim.Adam(classifier.parameters(), lr=3e-3)
    for step in range(STEPS):
        rows = torch.randint(len(source), (128,))
        known = classifier[:-1](source[rows])
        loss = cross_entropy(head(known), source_labels[rows])
        if term and step >= STEPS // 3:
            features = classifier[:-1](target[torch.randint(len(target), (128,))])
            loss = loss + term(features, head, weights, known)
        adam.zero_grad()
        loss.backward()
        adam.step()
    return classifier, weights


# %% [markdown]
# The usual rival matches the target's features to the source's with the [Sinkhorn divergence](relatives.py), a form of optimal transport.
# It therefore assumes that the classes are equally frequent in both.

# %%
sinkhorn = SamplesLoss("sinkhorn", blur=0.2, backend="tensorized")
# Each gets the target's features, the head, the weights and the source's features.
TERMS = {
    "no adaptation": None,
    "Sinkhorn": lambda f, h, w, known: 10 * sinkhorn(*map(normalize, (f, known))),
    "CT, equal weights": lambda f, h, w, known: ct_term(f, h, w, rate=0),
    "CT, estimated weights": lambda f, h, w, known: 3 * ct_term(f, h, w, rate=0.02),
}

# %% tags=["hide-input"]
rows, estimates = [], {}
for seed in SEEDS:
    images, labels = uneven_target(seed)
    true = torch.bincount(labels) / len(labels)
    for name, term in TERMS.items():
        torch.manual_seed(seed)
        classifier, weights = train(images, term)
        right = (classifier(images).argmax(dim=1) == labels).float()
        by_class = labels.bincount(right) / labels.bincount()
        rows.append(
            {
                "method": name,
                "accuracy": right.mean().item(),
                "mean accuracy of the classes": by_class.mean().item(),
                "error of the weights": (weights - true).abs().sum().item() / 2,
            }
        )
    estimates[seed] = true, weights

found = pd.DataFrame(rows).groupby("method", sort=False)
origin = f"({STEPS} steps, seeds {', '.join(map(str, SEEDS))}.)"
page.table(
    found.agg(lambda values: ", ".join(f"{value:.2f}" for value in values)).reset_index(),
    "Scores on the target, for each seed. The error of the class weights runs from 0 to 1, "
    f"and the first three methods assume equal weights. {origin}",
)

figure, axes = plots.panels(len(SEEDS), height=2.4, sharey=True)
for ax, (seed, (true, weights)) in zip(axes, estimates.items(), strict=True):
    ax.bar(range(10), weights, color=plots.FAKE, label="estimated")
    ax.plot(true, "o", color=plots.REAL, label="true")
    ax.set(xlabel="digit", ylabel="weight", xticks=range(10))
    ax.set_title(f"seed {seed}", fontsize="medium")
    ax.label_outer()
plots.legend_above(figure, axes[0])
page.show(
    figure,
    caption=f"The target's class weights, estimated with no labels. {origin}",
    alt="Bars of the estimated weight of each digit beside dots for the true weights, for three seeds.",
)

# %% [markdown]
# Unequal classes hurt CT less than they hurt Sinkhorn, even when CT assumes equal weights. But adaptation reinforces what the classifier already believes,
# including its mistakes. If it starts by misreading a third of the target, the estimated weights can do harm, so first remove any differences that you can, such as in cropping.
#
# ## A two-sample test
#
# Do two sets of points come from the same distribution? With `debias=0.5`, debiased CT is near zero if they do.
# A *permutation test* pools the points, splits them at random many times, and computes the loss of each split. The *p-value* is the fraction of splits
# that score at least as high as the true one, and 0.05 or less is evidence of a difference. The sets must be independent draws, with their columns on one scale.


# %%
def ct(x: Tensor, y: Tensor) -> Tensor:
    return ctlib.debiased_ct_loss(x, y, debias=0.5)


def p_value(x: Tensor, y: Tensor, splits: int = 199) -> float:
    pooled = torch.cat([x, y])
    orders = torch.rand(splits, len(pooled)).argsort(dim=1)
    scores = [
        ct(*pooled[some].split([len(x), len(y)], dim=1))
        for some in orders.split(20)  # the loss takes many pairs of sets at once
    ]
    return (1 + (torch.cat(scores) >= ct(x, y)).sum().item()) / (1 + splits)


torch.manual_seed(0)
x, alike, wider = torch.randn(3, 100, 8)
p_value(x, alike), p_value(x, 1.3 * wider)

# %% [markdown]
# A test's *power* is how often it detects a real difference. We compare debiased CT with two usual statistics: the energy distance, and the
# [maximum mean discrepancy](relatives.py) (MMD) with a Gaussian kernel as wide as the median distance.

# %% tags=["hide-input"]
measured = json.loads((results_root().parent / "benchmarks/two_samples.json").read_text())
page.table(
    [
        {"difference": shift} | {name: f"{power:.2f}" for name, power in row.items()}
        for shift, row in measured["power"].items()
    ],
    f"Power at the level 0.05, from {measured['trials']} trials of {measured['deals']} splits each. "
    f"Gaps under 0.05 may be chance. Each set holds the ResNet-18 features of {measured['count']} "
    "MNIST digits. Measured by python benchmarks/two_samples.py.",
)

# %% [markdown]
# Debiased CT is best at detecting missing classes and repeated rows, because it looks at each point's nearest partners.
# It is worse at a small shift of all the points, and no statistic detects a little noise.
