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
# You have a training loop, and want to try CT in it. For points and tables, descend
# `ctlib.debiased_ct_loss(real, fake)`. Images need features. Here are recipes for photographs, for
# images unlike any that a pretrained network knows, and for tables. They use only torch, scikit-learn and
# `ctlib`'s [public names](api.md).

# %%
from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.utils import check_array
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus
from torch.nn.utils.parametrizations import spectral_norm

import ctlib

# %% tags=["hide-input"]
# isort: split
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from ctlib.data.digits import load_digits
from ctlib.display import page, plots
from ctlib.metrics.digits import digit_metrics

steps = 10 if page.is_smoke_build() else 1000
origin = f"({steps:,} steps, seed 0.)"

# %% [markdown]
# ## Photographs
#
# `PerceptualCT` compares two batches in a frozen ResNet-18, and [its page](../image_experiments/debiased_images.py)
# shows what to expect. Its heads learn from the same `backward()`, so they go in the same optimiser. The data are
# encoded once, which takes 33 kB an image.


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
# To see how it is going, log `loss.fixed(real, fake)`. Without `learned=True` that is the whole loss, and there
# is nothing to train: add it to a reconstruction loss as you would LPIPS, though it compares two *sets* of
# images, and needs no pairs. This page downloads no encoder, so it does not run this recipe.
#
# It behaves as other modules do under `DistributedDataParallel`, `torch.compile` and mixed precision. A
# gradient scaler skips a batch that is not finite, and the encoder stays frozen even if your model holds it too. With `group=`,
# the ranks [share one batch](ranks.md).
#
# For labelled images, build the generator with `classes=10`, and give the labels to it and to the loss. A class is
# compared with itself only if a batch holds two or more of it, so draw about four images of each class together.
#
# ```python
# fake = generator(noise, labels)
# value = loss(real, fake, real_labels=labels, fake_labels=labels)
# ```
#
# ## From a DCGAN to CT
#
# With no pretrained encoder, borrow a discriminator's features. Keep both networks, and train the discriminator as before. These are small ones, for 32 by 32 grey
# images, and the discriminator lacks only its last layer:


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
# Only the generator's loss changes, to our [debiased CT](../toy_experiments/debiased.py) between the
# discriminator's features. It takes batches of sets, `(sets, points, features)`:


# %%
def debiased_ct(real: Tensor, fake: Tensor, rho: float = 0.5) -> Tensor:
    real = normalize(real.detach().float(), dim=-1)
    fake = normalize(fake.float(), dim=-1)
    return ctlib.debiased_ct_loss(real, fake, rho=rho, temperature=0.1).mean()


# %% [markdown]
# We use it twice: between whole images, and between the patches at each place of the last feature map.
# On harder images, keep the GAN's own loss beside it, with a `gan_weight` of 1.


# %%
def fit_images(
    images: Tensor,
    steps: int,
    mixed_precision: bool = False,
    gan_weight: float = 0.0,
) -> nn.Module:
    device = images.device
    generator, trunk = dcgan()
    verdict = nn.Sequential(nn.Flatten(), spectral_norm(nn.Linear(64 * 4 * 4, 1)))
    discriminator = nn.Sequential(trunk, verdict)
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
            on_real, on_fake = map(verdict, maps)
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
# Give it images scaled to $[-1, 1]$:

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
# [Handwritten digits](../image_experiments/mnist.py) sets this loss beside the paper's own way, in which
# [an encoder ascends CT](from_nothing.py#the-min-max-loop) and there is no discriminator.
#
# Turn `mixed_precision` on for a GPU. On a CPU without bfloat16 instructions it is far slower. With
# float16, scale both losses with one `torch.amp.GradScaler` and step both optimisers through it.
#
# ## A table of your own
#
# A table needs no features: debiased CT compares the rows themselves. The generator gets as many noise inputs as the table
# has columns, so that its samples can vary in every direction.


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
# That is enough for embeddings, whose columns share a unit. A table's columns do not, and a
# distance hears only the widest of them. So give each column its own scale, and undo it on the
# samples. Mapping a column's quantiles to a normal's also takes out its skew, and keeps every sample
# within the range of the data.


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
# Nobody can judge a table by eye, so let a classifier try to tell the samples from real rows that
# were held out of training. Its score is the area under the ROC curve (AUC): 0.5 if it can only
# guess, and 1 if it is never fooled. A forest suits this, since it does not care about units.


# %%
def classifier_auc(held_out: np.ndarray, samples: np.ndarray) -> float:
    rows = np.vstack([held_out, samples])
    is_sample = np.arange(len(rows)) >= len(held_out)
    forest = RandomForestClassifier(random_state=0)
    return cross_val_score(forest, rows, is_sample, cv=3, scoring="roc_auc").mean()


# %% [markdown]
# We try it on scikit-learn's copy of Wolberg, Street and Mangasarian's measurements of breast
# tumours, with a third of the rows held out. Beside the recipe stand three ways to do less, and a
# rival that needs no training: one Gaussian, fitted after the same scaling.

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
    "each column over its deviation": scaled_by(sds),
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
    "Spread is a column's standard deviation over that of the data, in the median column. The "
    f"training rows show the best that can be hoped for. {origin}",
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
# With one scale, the narrow columns are noise. Without debiasing, the samples shrink toward the
# middle, since [in many dimensions](../toy_experiments/limits.py) a row is nearer to the mean than to most other rows. The recipe is not perfect, and on a table this small one Gaussian is a close rival, so run
# the check on yours. It has a blind spot: a generator that copied its training rows would pass, so
# it says nothing about privacy. The recipe treats every column as a quantity, and may put a
# category between two of its codes.
#
# ## Weights, costs and plans
#
# A weight is a point's mass, in both softmaxes and both means. Use weights to balance classes, to
# mask padding with zeros, or to learn them. `cost` replaces the squared distance, and `ct_plans`
# shows who goes where.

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
# Any module from squared differences `(..., d)` to distances `(..., 1)` will do. If its output for
# a pair depends on that pair alone, with no batch statistics and no randomness, say so. The loss
# then [works in tiles](performance.py), and large batches fit.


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
# If you would rather not write a loop, [`ctlib train`](training_images.md) has one for images.
