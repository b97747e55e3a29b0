# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Handwritten digits
#
# Two images of the same digit can be far apart pixel by pixel. Can conditional transport (CT) learn a better
# way to compare them? We train a small DCGAN generator {cite:p}`radford2016` on MNIST
# (LeCun, Cortes and Burges), and compare images by learned features.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # mnist5k (embedded), mnist (downloaded), or a folder of MNIST's IDX files
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # images on each side of a mini-batch, 2 to 1024
steps: int = FROM_PRESET  # generator steps; to train longer at a useful rate, raise decay_steps too
backbone: str = FROM_PRESET  # the networks: dcgan (Table 7) or small_dcgan
debiased: Optional[bool] = None  # train our debiased CT, with rates of its own

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
decay_steps: int = FROM_PRESET  # steps over which the rates fall; 0 holds them
# Any other setting of a run, such as slope, may be set here, in a later cell or with -p.

# %% tags=["hide-input"]
from matplotlib.figure import Figure
from pandas import DataFrame

from ctlib.display import page, plots
from ctlib.metrics.digits import nearest_real
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_pool
from ctlib.study.tables import mean_metrics

show_lead(
    "mnist",
    "samples",
    "Training images, and the first samples of a recorded run.",
)

# %% [markdown]
# It can. Most samples are legible, although some are no digit at all.
#
# ## The method
#
# An encoder $T$ maps each image to a feature vector. [CT](../toy_experiments/fit_2d.ipynb) is the expected cost
# between real and generated features, which a *navigator* $d$ pairs up. The generator $G$ and the navigator
# minimise it. The encoder maximises it, as a GAN's discriminator would:
#
# $$
# \min_{G,\,d}\; \max_{T}\; \mathrm{CT}\big(T(x),\, T(G(z))\big)
# $$
#
# So that the encoder does not simply win, its features have unit length, its layers have spectral
# normalisation {cite:p}`miyato2018`, and it takes one step for every five of the generator's.
#
# This cell is the loss that trains: the paper's `AdvCT`, or ours if you set `debiased`. In both, `real` and `fake` are
# features. Change `pair_cost`, and run all cells.

# %% tags=["study", "method"]
import torch

import ctlib
from ctlib.study import EncoderObjective, GanDebiasedCT


def pair_cost(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.cdist(a, b).square()


class AdvCT(EncoderObjective):
    def loss(self, real: torch.Tensor, fake: torch.Tensor) -> tuple:
        """The generator and the navigator minimise this on each step."""
        cost = pair_cost(real, fake)
        costs = ctlib.ct_costs(real, fake, self.navigator, cost=cost)
        rho = self.settings.rho
        loss = rho * costs.forward + (1 - rho) * costs.backward
        return loss, costs._asdict()  # the second goes into the log

    def encoder_loss(self, real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
        """The encoder minimises this on every fifth step."""
        return -self.loss(real, fake)[0]


class Debiased(GanDebiasedCT):
    def between(self, real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
        """It takes the square root of the cost, which is a distance."""
        s = self.settings
        return ctlib.debiased_ct_loss(
            real,
            fake,
            cost=lambda a, b: pair_cost(a, b).clamp(min=1e-12).sqrt(),
            rho=s.rho,
            temperature=s.temperature,
            debias=s.debias,
            sinkhorn_steps=s.sinkhorn_steps,
        ).mean()

# %% tags=["study"]
from typing import Literal

import numpy as np

from ctlib.study import (
    PAPER_STEPS,
    SETTINGS,
    Dataset,
    Parameters,
    RunSpec,
    Study,
    between,
    digit_metrics,
    moments_of,
    nearest_images,
)

# The rates of AdvCT are here and in the presets. Debiased has its own, below.
RATES = {"learning_rate": 4e-3, "encoder_rate": 2e-3, "navigator_rate": 3e-4}
SHORT, PUBLISHED = SETTINGS["digits"]["short"] | RATES, SETTINGS["digits"]["published"]
DEBIASED = {
    "learning_rate": 1e-3,
    "encoder_rate": 1.2e-3,
    "beta1": 0,
    "beta2": 0.9,
    "temperature": 0.1,
    "debias": 0.45,
    "gan_weight": 1.0,
    "steps_per_batch": 1,
}
DEBIASED_SHORT = DEBIASED | {
    "learning_rate": 8e-3,
    "encoder_rate": 1e-3,
    "beta1": 0.5,
    "beta2": 0.99,
    "gan_weight": 0.0,
}
PRESETS = {
    "all": {
        "dataset": "mnist",
        "rho": 0.5,
        "samples": 1000,
        "navigator_batch_norm": False,
        "slope": 0.1,
    },
    "smoke": SHORT | {"dataset": "mnist5k", "steps": 40},
    "quick": SHORT | {"dataset": "mnist5k"},
    "cpu": SHORT
    | {
        "steps": 20_000,
        "decay_steps": 20_000,
        "learning_rate": 2e-3,
        "encoder_rate": 1e-3,
        "navigator_rate": 5e-5,
    },
    "gpu": PUBLISHED | {"steps": 100_000},
    "paper": PUBLISHED | {"steps": PAPER_STEPS},
}


def plan(p: Parameters) -> list[RunSpec]:
    watched = {
        "log_every": min(5 * max(p.steps // 250, 1), 500),
        "snapshot_steps": moments_of(p.steps),
        "snapshot_size": 16,
    }
    objective = Debiased if p.debiased else AdvCT
    return [RunSpec(watched | p.settings, objective=objective)]


def debiased_defaults(p: Parameters, _given: set[str]) -> dict[str, object]:
    fields = DEBIASED_SHORT if p.preset in ("smoke", "quick") else DEBIASED
    return fields if p.debiased else {}


def measure(
    samples: np.ndarray, data: Dataset, p: Parameters
) -> dict[str, float]:
    votes = data.labels[nearest_images(samples, data.items, 10)]
    winning = (votes[..., None] == np.arange(10)).mean(axis=1).max(axis=1)
    return digit_metrics(samples, data) | {"agreement": float(winning.mean())}


study = Study(
    "image_experiments/mnist",
    PRESETS,
    plan,
    measure,
    accepts={
        "backbone": Literal["small_dcgan", "dcgan"],
        "navigator": Literal["gaussian", "mlp"],
        "batch_size": between(2, 1024),
        "features": between(2, 512),
        "debiased": bool,
    },
    defaults=debiased_defaults,
    sliders={"rho": (0, 0.25, 0.5, 1), "batch_size": (8, 64, 128)},
    minutes={"quick": 1, "cpu": 15},
    kept=72,
    kept_snapshots=16,
    keeps_every_seed=True,
)

# %%
experiment = Experiment(study, globals())
experiment.train()

# %% tags=["hide-input"]
first = next(experiment.runs.itertuples())
figure, (left, right) = plots.panels(2, height=3.6)
plots.image_grid(left, first.data.sample(64), 8, "real")
plots.image_grid(right, first.samples[:64], 8, "generated")
experiment.show(
    "samples",
    figure,
    caption="Training images, and the first samples of the first seed. None was picked by eye.",
    alt="A grid of real handwritten digits beside a grid of generated ones.",
)

# %% [markdown]
# The costs can rise while the samples improve, because the encoder learns to spread all images apart.

# %% tags=["hide-input"]
first = next(experiment.runs.itertuples())
figure, axes = plots.panels(
    len(first.snapshots) + 1,
    height=2.1,
    width_ratios=[1] * len(first.snapshots) + [1.4],
)
for ax, (step, snapshot) in zip(axes, first.snapshots.items(), strict=False):
    plots.image_grid(ax, snapshot, 4, f"step {step}")
plots.cost_traces(axes[-1], first.history, log=False)
experiment.show(
    "training",
    figure,
    caption="Samples from the same noise as training goes on, and their cost in feature space.",
    alt="Grids of generated digits at successive steps, beside the cost against the step.",
)

# %% [markdown]
# To check for memorising, compare each sample with the closest training image.

# %% tags=["hide-input"]
first = next(experiment.runs.itertuples())
nearest = nearest_real(first.samples[:16], first.data)
experiment.save_arrays(
    "real_images", shown=first.data.sample(64), nearest=nearest
)
figure, (ax,) = plots.panels(1, height=1.2)
plots.image_grid(ax, np.concatenate([first.samples[:16], nearest]), 16)
experiment.show(
    "nearest",
    figure,
    caption="Top: samples. Bottom: the nearest training image to each, in pixel space.",
    alt="A row of generated digits above a row of the most similar real digits.",
)

# %% [markdown]
# ## Covering or dropping digits
#
# $\rho$ weights the part of the loss that punishes missing data. Lower it, and look for repeated images and missing digits.

# %% tags=["hide-input"]
def draw(run: tuple) -> Figure:
    figure, (left, right) = plots.panels(2, height=3.4, width_ratios=[3, 2])
    plots.image_grid(left, run.samples[:48], 8)
    shares = run.metrics["class_shares"]
    left.set_title(
        f"{run.metrics['digit_share']:.0%} are digits", fontsize="medium"
    )
    digits = range(len(shares))
    right.bar(digits, shares, color=plots.FAKE, label="generated")
    right.plot(
        np.bincount(run.data.labels) / len(run.data.labels),
        "o",
        color=plots.REAL,
        label="data",
    )
    right.set(
        xlabel="digit",
        ylabel="fraction of legible samples",
        xticks=digits,
        ylim=(0, max(0.5, 1.05 * max(shares))),
    )
    right.legend(frameon=False)
    return figure


experiment.sliders(
    draw,
    caption="Each position is a training run of its own.",
    alt="A grid of generated digits beside the share of each digit, for the chosen rho and batch size.",
)

# %% [markdown]
# ## What we found
#
# *Digit share* is the fraction of images that [a classifier](../book/evaluating.md#is-it-a-digit) accepts as digits.
# *Classes found* counts the digits that are at least a tenth as common as in the data. *Class error* is the
# fraction of accepted images that would have to change digit to match the data's frequencies. *Agreement* is
# the fraction of an image's ten nearest training images that have the most common label among them.

# %% tags=["hide-input"]
def by_seed(runs: DataFrame, real: dict[str, object]) -> DataFrame:
    rows = [
        {"images": f"seed {run.seed}", **run.metrics, "seconds": run.seconds}
        for run in runs.itertuples()
    ]
    return DataFrame([*rows, {"images": "real", **real}]).drop(
        columns="class_shares"
    )


data, count = experiment.runs.data[0], experiment.parameters.samples
real = digit_metrics(data.sample(count), data)
page.table(
    by_seed(experiment.runs, real),
    f"Metrics of {count:,} images, and the training time. {experiment.origin}",
)
experiment.finish(mean_metrics(experiment.runs) | {"real": real})

# %% [markdown]
# ## Recorded runs
#
# We compare the paper's loss with our [debiased CT](../toy_experiments/debiased.ipynb) in a discriminator's features,
# on the same networks for the same steps. Presets above `quick` add the GAN's own loss to ours.

# %% tags=["hide-input", "hide-output"]
pools = [
    pool
    for pool in experiment.recorded(every=True)
    if not pool.parameters.sweep
]
for pool in sorted(pools, key=lambda pool: bool(pool.parameters.debiased)):
    scores = by_seed(pool.runs, pool.records[0].results.metrics["real"])
    name = "debiased CT" if pool.parameters.debiased else "CT"
    show_pool(
        pool,
        figures={"samples": f"Samples of {name}."},
        summary=scores,
        note=f"Scores of {name}.",
    )

# %% [markdown]
# With the paper's loss, many samples are illegible and some digits are too common. Debiased CT
# lessens both faults. The classifier learns from the run's own data, so compare scores on one data set only.
#
# This trains the paper's DCGAN (Table 7) with the published settings. It needs a GPU, and only its first steps have been run, on a CPU:
#
# ```bash
# ctlib reproduce mnist --preset paper
# ```
