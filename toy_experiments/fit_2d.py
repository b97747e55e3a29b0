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
# # Fitting points in the plane
#
# Can conditional transport (CT) train a generator with no discriminator? We try it on eight tight
# clusters, or *modes*, a classic test of whether a generator misses part of its data. The notebook
# also fits [a file of your own points](../book/running.md#your-own-points).

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = "8gaussians"  # 8gaussians, 25gaussians, swiss_roll, half_moons, or a CSV or .npy file
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # points on each side of a mini-batch, 1 to 5000
steps: int = FROM_PRESET  # training steps; to train longer at a useful rate, raise decay_steps too
debiased: Optional[bool] = None  # train our debiased CT; unset, it is used for your own files

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
columns: Optional[str] = None  # two columns of a wider file, by name or number: height,weight or 2,3
decay_steps: int = FROM_PRESET  # steps over which the rates fall; 0 holds them
# Any other setting of a run, such as slope, may be set here, in a later cell or with -p.

# %% tags=["hide-input"]
from matplotlib.figure import Figure

from ctlib.display import densities, page, plots
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_pool
from ctlib.study.tables import mean_metrics

show_lead(
    "fit_2d",
    "training",
    "Samples settle on all eight clusters as training goes on.",
    preset="cpu",
)

# %% [markdown]
# It can. The samples find all eight modes, although some modes get more samples than others.
#
# ## The method
#
# A *navigator* gives each point a distribution over partners in the other batch, and prefers near ones.
# The *forward cost* is the expected cost from a real point to its generated partner, and the *backward cost* is the
# reverse. The generator and the navigator both minimise their sum, weighted by $\rho$ and $1-\rho$.
#
# This cell is the loss that trains: the paper's `CT`, or for your own files our `Debiased`.
# Change `pair_cost`, say to `torch.cdist(a, b)`, and run all cells.

# %% tags=["study", "method"]
import torch

import ctlib
from ctlib.study import DebiasedCT, NavigatorObjective


def pair_cost(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a[..., None, :] - b[..., None, :, :]).square().sum(dim=-1)


class CT(NavigatorObjective):
    def loss(self, real: torch.Tensor, fake: torch.Tensor) -> tuple:
        cost = pair_cost(real, fake)
        costs = ctlib.ct_costs(real, fake, self.navigator, cost=cost)
        rho = self.settings.rho
        loss = rho * costs.forward + (1 - rho) * costs.backward
        return loss, costs._asdict()  # the second goes into the log


class Debiased(DebiasedCT):
    """It takes the square root of the cost, which is a distance."""

    def loss(self, real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
        s = self.settings
        return ctlib.debiased_ct_loss(
            real,
            fake,
            cost=lambda a, b: pair_cost(a, b).clamp(min=1e-12).sqrt(),
            rho=s.rho,
            temperature=s.temperature,
            debias=s.debias,
            sinkhorn_steps=s.sinkhorn_steps,
        )

# %% tags=["study"]
from typing import Literal

import numpy as np
from pandas import DataFrame

from ctlib.study import (
    MIXTURES,
    NEAR,
    TOYS_2D,
    Claim,
    CorrectedCT,
    Dataset,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    UserError,
    mode_metrics,
    moments_of,
    planar_sets,
    sliced_wasserstein,
    span,
    start_log_variance,
    toy_mixture,
)

# The rates of CT are here and in the presets. Debiased has its own, below.
SHORT = {
    "backbone": "deep_mlp",
    "navigator": "gaussian",
    "learning_rate": 5e-3,
    "navigator_rate": 1e-3,
    "beta1": 0.9,
}
DEBIASED = {
    "learning_rate": 1e-2,
    "temperature": 0.04,
    "debias": 0.45,
    "sinkhorn_steps": 3,
}
PRESETS = {
    "all": {
        "dataset": "8gaussians",
        "rho": 0.5,
        "batch_size": 100,
        "log_variance": start_log_variance,
    }
    | {
        "entropy": False,
        "debias": 0.0,
        "navigator_batch_norm": False,
        "beta2": 0.99,
        "slope": 0.1,
    },
    "smoke": SHORT | {"steps": 200, "decay_steps": 200},
    "quick": SHORT | {"steps": 4000, "decay_steps": 4000},
    "cpu": SHORT
    | {
        "steps": 20_000,
        "decay_steps": 20_000,
        "batch_size": 250,
        "navigator_rate": 2e-4,
        "repeats": 3,
    },
    "paper": {
        "backbone": "mlp",
        "navigator": "mlp",
        "learning_rate": 2e-4,
        "navigator_rate": 4e-5,
        "beta1": 0.5,
        "steps": 100_000,
        "decay_steps": 0,
        "repeats": 3,
    },
}


class Corrected(CorrectedCT):
    """CT with the remedies of "Where CT fails", on the same cost."""

    def costs(self, real: torch.Tensor, fake: torch.Tensor) -> tuple:
        cost = pair_cost(real, fake)
        if self.settings.entropy:  # then the plan passes no gradient
            real, fake = real.detach(), fake.detach()
        return ctlib.ct_costs(real, fake, self.navigator, cost=cost)


def plan(p: Parameters) -> list[RunSpec]:
    planar_sets(p)  # it refuses other data
    if p.navigator == "mlp" and p.navigator_batch_norm and p.batch_size > 2000:
        raise UserError(  # it would take about 8 GB
            f"batch_size is {p.batch_size}: use 2000 at most, or turn navigator_batch_norm off"
        )
    if p.batch_size < 2 and (p.backbone == "mlp" or p.debiased):
        raise UserError("batch_size is 1: batch norm and debiased CT need 2 or more")
    watched = {
        "log_every": min(max(p.steps // 40, 1), 500),
        "snapshot_steps": moments_of(p.steps),
        "snapshot_size": 500,
    }
    remedied = p.entropy or p.debias or p.min_log_variance is not None
    objective = Debiased if p.debiased else Corrected if remedied else CT
    return [RunSpec(watched | p.settings, objective=objective)]


def debiased_defaults(p: Parameters, _given: set[str]) -> dict[str, object]:
    """A file's clusters have unknown shares, so it gets the loss that keeps them."""
    if p.debiased is None and p.preset != "paper" and p.dataset not in TOYS_2D:
        return DEBIASED | {"debiased": True}
    return DEBIASED if p.debiased else {}


def measure(
    samples: np.ndarray, data: Dataset, p: Parameters
) -> dict[str, float]:
    modes = (
        mode_metrics(samples, data.mixture)._asdict() if data.mixture else {}
    )
    real, fake = (
        data.standardise(data.sample(p.samples)),
        data.standardise(samples),
    )
    return modes | {"sliced_wasserstein": sliced_wasserstein(real, fake)}


study = Study(
    "toy_experiments/fit_2d",
    PRESETS,
    plan,
    measure,
    accepts={
        "backbone": Literal["mlp", "deep_mlp"],
        "navigator": Literal["gaussian", "mlp"],
        "debiased": bool,
    },
    defaults=debiased_defaults,
    sliders={
        "rho": (0, 0.1, 0.25, 0.5, 0.75, 1),
        "batch_size": (4, 16, 100, 256),
    },
    reproduces={"Appendix E.1": "CT fits a Gaussian mixture"},
    minutes={"quick": 0.4, "cpu": 6, "paper": 30},
    kept_snapshots=500,
    keeps_every_seed=True,
)

# %%
experiment = Experiment(study, globals())
experiment.train()

# %% tags=["hide-input"]
first = next(experiment.runs.itertuples())
with experiment.writing() as folder, folder.write("samples.npy") as file:
    np.save(file, first.samples)

figure, axes = plots.panels(len(first.snapshots), height=2.6, sharey=True)
for ax, (step, snapshot) in zip(axes, first.snapshots.items(), strict=True):
    plots.scatter(ax, first.data, snapshot, f"step {step}")
    ax.label_outer()
plots.legend_above(figure, axes[0])
experiment.show(
    "training",
    figure,
    caption="Samples of the first seed, from the same noise, as training goes on. Larger markers stand for more points.",
    alt="Scatter plots of generated points over the data at successive steps.",
)

# %% [markdown]
# The costs fall both because the samples improve and because the navigator comes to prefer nearer
# partners, so a low cost does not prove a good fit. We also count the modes that are found, and measure the
# *weight error*: the fraction of samples that would have to change mode for each mode to have its true weight.

# %% tags=["hide-input"]
def draw(run: tuple) -> Figure:
    figure, (left, right) = plots.panels(2, height=3.8)
    m = run.metrics
    title = f"sliced Wasserstein {m['sliced_wasserstein']:.3f}"
    if "modes_found" in m:
        title = f"modes found: {m['modes_found']}, weight error: {m['weight_error']:.2f}"
    plots.scatter(left, run.data, run.samples, title)
    plots.cost_traces(right, run.history)
    plots.legend_above(figure, left)
    return figure


experiment.show(
    "fit",
    draw(next(experiment.runs.itertuples())),
    caption="The first seed's final samples, and its costs.",
    alt="Generated points over the data, beside the costs against the step.",
)

# %% [markdown]
# Overlapping points hide how many samples a mode has. A density plot shows it.

# %% tags=["hide-input"]
first = next(experiment.runs.itertuples())
panels = [(first.data, None), (first.data, first.samples)]
experiment.show(
    "density",
    densities.density_grid({"": panels}, ["data", "generated"]),
    caption="Both densities, on one scale. A mode with too many samples is darker than in the data.",
    alt="The smoothed density of the data beside that of the samples.",
)

# %% [markdown]
# ## Covering or dropping modes
#
# Set $\rho$ to 0. Only the backward cost is left, which is low on any part of the data, so the generator drops
# modes. Raise $\rho$ and they return. Then try a batch that is too small to hold a point from every mode.

# %% tags=["hide-input"]
experiment.sliders(
    draw,
    caption="Each position is a training run of its own.",
    alt="Generated points over the data, beside the two costs, for the chosen rho and batch size.",
)

# %% [markdown]
# ## What we found
#
# *Near share* is the fraction of samples within 0.15 of a mode's centre, and *spread* is their width there, relative to
# the data's. Data without known modes get only the [sliced Wasserstein distance](../book/relatives.py).

# %% tags=["study"]
MIN_NEAR_SHARE = 0.9


def fits(runs: DataFrame) -> Outcome:
    modes = len(toy_mixture(runs.dataset.iloc[0]).means)
    passes = (runs.modes_found == modes) & (runs.near_share >= MIN_NEAR_SHARE)
    return (
        passes,
        f"{span(runs.modes_found)} of {modes} modes and {span(runs.near_share, '.1%')}",
    )


CLAIMS = [
    Claim(
        "ct-fits-mixture",
        "CT fits a Gaussian mixture without missing a mode",
        threshold=f"all modes, and {MIN_NEAR_SHARE:.0%} of samples within {NEAR} of one",
        source="Appendix E.1",
        test=fits,
        where={"dataset": list(MIXTURES)},
    )
]

# %% tags=["hide-input"]
def by_seed(runs: DataFrame) -> DataFrame:
    return runs[["seed", *runs.metrics[0], "seconds"]]


page.table(
    by_seed(experiment.runs),
    f"Metrics of {experiment.parameters.samples:,} samples, and the training time. {experiment.origin}",
)
experiment.finish(mean_metrics(experiment.runs), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# These runs use seeds on which nothing was tuned. **At the published settings the claim is inconclusive.** The paper's
# learning rate never falls, so the samples still jitter at the end, and one seed stops off the modes.

# %% tags=["hide-input", "hide-output"]
for pool in experiment.recorded(every=True):
    show_pool(
        pool,
        CLAIMS,
        {"fit": "The first seed's final samples and costs."},
        by_seed(pool.runs),
    )

# %% [markdown]
# A few samples lie between the modes, because a continuous generator cannot cut its noise into
# pieces. The weights are uneven because the loss asks whether each point has a close partner,
# and not how many it has. [Where CT fails](limits.ipynb) compares remedies, of which the best is our
# [debiased CT](debiased.ipynb): set `debiased` to `True`.
#
# This repeats the published settings:
#
# ```bash
# ctlib reproduce fit_2d --preset paper
# ```
