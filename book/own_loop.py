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
# You have a training loop, and want to try CT in it. For points in a few dimensions, the one line of
# [Fitting points in the plane](../toy_experiments/fit_2d.py) is enough. Anything wider needs an
# encoder. Here are two complete recipes, one for images
# and one for tables. Both ran to make this page, and they use only torch and `ctlib`'s
# [public names](api.md).

# %%
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

import ctlib

# %% tags=["hide-input"]
# isort: split
from sklearn.datasets import load_digits as digit_table

from ctlib.data.digits import load_digits
from ctlib.display import page, plots
from ctlib.metrics.digits import NEIGHBOURS, digit_metrics, nearest_images
from ctlib.records import provenance

steps = 10 if page.is_smoke_build() else 1000
origin = f"({steps:,} steps, seed 0, {provenance.hardware('cpu')}.)"

# %% [markdown]
# ## From a DCGAN to CT
#
# Keep the generator, and all of the discriminator but its last layer. These are small ones, for
# 32 by 32 grey images:


# %%
def dcgan() -> tuple[nn.Module, nn.Module]:
    def up(inputs: int, outputs: int, *geometry: int) -> list[nn.Module]:
        return [nn.ConvTranspose2d(inputs, outputs, *geometry), nn.BatchNorm2d(outputs), nn.ReLU()]

    def down(inputs: int, outputs: int) -> list[nn.Module]:
        return [spectral_norm(nn.Conv2d(inputs, outputs, 4, 2, 1)), nn.LeakyReLU(0.2)]

    last = nn.ConvTranspose2d(16, 1, 4, 2, 1)
    nn.init.normal_(last.weight, std=0.04)
    nn.init.constant_(last.bias, -1)  # start from a blank page
    generator = nn.Sequential(
        *up(8, 64, 4), *up(64, 32, 4, 2, 1), *up(32, 16, 4, 2, 1), last, nn.Hardtanh()
    )
    return generator, nn.Sequential(*down(1, 16), *down(16, 32), *down(32, 64))


# %% [markdown]
# Five things change in the loop. Their numbers mark them in the code.
#
# | | In a DCGAN | With CT | Why |
# |---|---|---|---|
# | 1 | The last layer gives one logit | `FeatureHead` gives a unit vector | Unbounded features would let the encoder win by scaling them. One number at unit length has no gradient. |
# | 2 | Two networks learn | The navigator learns too, in the generator's optimiser | It descends the same loss. Keep its rate low: if it sharpens too fast, modes are lost. |
# | 3 | The discriminator descends a loss of its own | The encoder ascends the generator's loss | It looks for features in which the two batches differ. |
# | 4 | It steps every time | It steps one time in five | An encoder that gets ahead makes the generator collapse. |
# | 5 | Autocast covers the networks | It may cover the loss as well | `ct_loss` switches to float32 by itself. |


# %%
def fit_images(images: Tensor, steps: int, mixed_precision: bool = False) -> nn.Module:
    device = images.device
    generator, trunk = dcgan()
    encoder = nn.Sequential(trunk, spectral_norm(ctlib.FeatureHead(64 * 4 * 4)))  # 1
    navigator = ctlib.GaussianNavigator(log_variance=-2.0)
    nn.ModuleList([generator, encoder, navigator]).to(device, memory_format=torch.channels_last)
    groups = [{"params": generator.parameters()}, {"params": navigator.parameters(), "lr": 2e-4}]
    descend = torch.optim.Adam(groups, lr=4e-3, betas=(0.5, 0.99))  # 2
    ascend = torch.optim.Adam(encoder.parameters(), lr=3e-3, betas=(0.5, 0.99), maximize=True)  # 3
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(descend, steps)

    for step in range(steps):
        real = images[torch.randint(len(images), (64,))]
        encoder.requires_grad_(step % 5 == 0)  # 4: an optimiser skips what has no gradient
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):  # 5
            fake = generator(torch.randn(64, 8, 1, 1, device=device))
            loss = ctlib.ct_loss(encoder(real), encoder(fake), navigator, rho=0.5)
        loss.backward()
        for optimizer in (descend, ascend):
            optimizer.step()
            optimizer.zero_grad()
        schedule.step()
    return generator.eval()


# %% [markdown]
# One backward pass serves all three networks, and nothing is detached. Give it images scaled to
# $[-1, 1]$:

# %%
digits = load_digits("mnist5k")
torch.manual_seed(0)
generator = fit_images(torch.tensor(digits.items) / 127.5 - 1, steps)

# %% tags=["hide-input"]
with torch.no_grad():
    samples = digits.restore(generator(torch.randn(1000, 8, 1, 1)))
figure, (left, right) = plots.panels(2, height=2.7)
plots.image_grid(left, digits.sample(54), columns=9, title="data")
plots.image_grid(right, samples[:54], columns=9, title="generated")
votes = digits.labels[nearest_images(samples, digits.items, NEIGHBOURS)]
page.show(
    figure,
    caption=f"The first 54 samples. By their nearest real digits, 1,000 samples cover {digit_metrics(votes, digits.labels)['classes_found']} of the 10 classes. {origin}",
    alt="A grid of real handwritten digits beside a grid of generated ones.",
)

# %% [markdown]
# So short a run draws rough digits, and too many ones; [Handwritten
# digits](../image_experiments/mnist.py) measures that.
#
# Turn `mixed_precision` on for a GPU. On a CPU without bfloat16 instructions it is far slower. With
# float16, scale the loss with one `torch.amp.GradScaler` and step both optimisers through it. The
# paper's navigator is `ctlib.MLPNavigator(256, 512)`, which [costs much more](performance.py).
#
# ## A table of 64 columns
#
# With no convolutions to keep, it is tempting to apply CT to the rows themselves. But
# [in many dimensions](../toy_experiments/limits.py) a batch holds no close partner, and two
# independent rows are about $\sqrt 2$ times as far from each other as from the mean. So a single
# point in the middle costs less than a perfect sample:

# %%
torch.manual_seed(0)
real, perfect = torch.randn(2, 256, 64)
sharp = ctlib.GaussianNavigator(log_variance=-3.0)
costs = [ctlib.ct_loss(real, fake, sharp) for fake in (perfect, torch.zeros(256, 64))]
page.say(f"A perfect sample costs {costs[0]:.0f}, and a single point at the mean {costs[1]:.0f}.")

# %% [markdown]
# The cure is the encoder of the first recipe. It makes a collapsed batch expensive, by sending it
# far from the data. Nothing bounds a table's values as the last layer bounds pixels, so here the encoder
# has to keep up, and steps every time. Embeddings are fitted in the same way.


# %%
def fit_table(rows: Tensor, steps: int, use_encoder: bool = True) -> nn.Module:
    """``rows`` should have mean 0, and variance 1 in an average column."""
    width = rows.shape[1]
    generator = nn.Sequential(
        nn.Linear(width, 256),
        nn.PReLU(init=0.8),
        nn.Linear(256, 256),
        nn.PReLU(init=0.8),
        nn.Linear(256, width),
    )
    for layer in generator[::2]:
        nn.init.orthogonal_(layer.weight)  # start by spreading over every direction
    encoder = nn.Sequential(nn.Linear(width, 256), nn.LeakyReLU(0.2), ctlib.FeatureHead(256, 64))
    navigator = ctlib.GaussianNavigator(log_variance=-2.5).requires_grad_(False)
    descend = torch.optim.Adam(generator.parameters(), lr=1e-3, betas=(0.5, 0.99))
    ascend = torch.optim.Adam(encoder.parameters(), lr=1e-3, betas=(0.5, 0.99), maximize=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(descend, steps)
    features = encoder if use_encoder else nn.Identity()

    for _ in range(steps):
        real, fake = rows[torch.randint(len(rows), (128,))], generator(torch.randn(128, width))
        ctlib.ct_loss(features(real), features(fake), navigator).backward()
        for optimizer in (descend, ascend):
            optimizer.step()
            optimizer.zero_grad()
        schedule.step()
    return generator


# %% [markdown]
# We fit two tables, with the encoder and without. One is scikit-learn's copy of Alpaydin and
# Kaynak's digits, 64 measurements each. The other is 64 independent normal columns, the hardest
# case, since no direction matters less than another. A quarter of the rows is held out to compare
# with.


# %% tags=["hide-input"]
def describe(rows: Tensor, held_out: Tensor) -> dict[str, float]:
    variances = torch.linalg.eigvalsh(rows.T.cov())
    return {
        "variance": variances.mean().item(),
        "directions used": (variances.sum() ** 2 / variances.square().sum()).item(),
        "sliced Wasserstein": ctlib.metrics.sliced_wasserstein(held_out, rows, directions=200),
    }


torch.manual_seed(0)
tables = {"digits": torch.tensor(digit_table().data).float(), "normal": torch.randn(4000, 64)}
report = []
for name, table in tables.items():
    table = (table - table.mean(dim=0)) / table.var(dim=0).mean().sqrt()
    held_out, rows = table[torch.randperm(len(table))].tensor_split([len(table) // 4])
    sources = {"training rows": rows}
    for label, use_encoder in (("CT with the encoder", True), ("CT on the rows", False)):
        sources[label] = fit_table(rows, steps, use_encoder)(torch.randn(rows.shape)).detach()
    report += [{"table": name, "rows": k, **describe(v, held_out)} for k, v in sources.items()]
page.table(
    report,
    "Variance is that of an average column. Directions used is the participation ratio of the "
    f"covariance's eigenvalues: 1 for a line, 64 for a round cloud. {origin}",
)

# %% [markdown]
# Without the encoder the samples shrink toward the mean. With it they keep their spread, and can
# overshoot it. The generator starts as a round cloud, so the normal table shows only that training
# does not collapse it, and the digits show that it learns a shape.
#
# ## Weights, costs and plans
#
# A weight is a point's mass, in both softmaxes and both means. Use weights to balance classes, to
# mask padding with zeros, or to learn them. `cost` replaces the squared distance, and `ct_plans`
# shows who goes where.

# %%
real, fake = torch.tensor([[0.0], [1.0], [4.0]]), torch.tensor([[0.5], [3.0]])
navigator, weights = ctlib.GaussianNavigator(), torch.tensor([2.0, 1.0, 1.0])

print(ctlib.ct_loss(real, fake, navigator, real_weights=weights, cost=torch.cdist).item())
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


ctlib.ct_loss(torch.randn(2000, 4), torch.randn(2000, 4), PerFeatureNavigator(4)).item()

# %% [markdown]
# If you would rather not write a loop, [`ctlib train`](training_images.md) has one for images.
