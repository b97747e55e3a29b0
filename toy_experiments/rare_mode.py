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
# # A rare mode
#
# Does a generator learn a mode that most batches do not contain? In [our
# reconstruction](../book/gallery.py#where-we-differ-from-the-papers) of the paper's Fig. 3, the
# rightmost of eight Gaussians has the weight $\gamma$, and the other seven share the rest equally.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
gamma: Optional[float] = None  # weight of the rare mode, between 0 and 1; unset, four values from cpu up
methods: Optional[str] = None  # train only some, separated by commas: gan,wgan_gp,swd,ct
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = 100  # points on each side of a mini-batch, 2 to 5000
steps: int = FROM_PRESET  # training steps in each run

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
jobs: int = 1  # training runs at one time, each in a process of its own
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from matplotlib.figure import Figure

from ctlib.display import page, plots
from ctlib.study.experiment import Experiment
from ctlib.study.showing import Drawing, show_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans

FIGURE = "Fig. 3: samples of each method, with the fraction that lies on the rare mode."
show_lead("rare_mode", "fig_3", FIGURE)

# %% [markdown]
# At the published settings, **CT keeps the rare mode down to $\gamma = 0.02$ and loses it at 0.005,
# just as two of its rivals do.**
#
# ## Four methods
#
# We compare CT with a GAN, a Wasserstein GAN with gradient penalty (WGAN-GP) and the sliced
# Wasserstein distance (SWD), which [CT's relatives](../book/relatives.py) explains. All train the
# same generator. WGAN-GP and SWD match the modes' weights more closely than CT, while CT puts more
# of its samples near a mode. The GAN drops even common modes once the weights are unequal.

# %% tags=["study"]
from typing import Annotated

import numpy as np
from pandas import DataFrame
from pydantic import Field

from ctlib.study import (
    FOUND_SHARE,
    NEAR,
    Claim,
    Dataset,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    between,
    plane_metrics,
    side_by_side,
    span,
    toy_run,
)

METHODS = ("gan", "wgan_gp", "swd", "ct")
GAMMAS = (0.005, 0.02, 0.05, 0.125)


def plan(p: Parameters) -> list[RunSpec]:
    gammas = GAMMAS[2:3] if p.preset in ("smoke", "quick") else GAMMAS
    return [
        toy_run(p, method, dataset="8gaussians", rare_weight=gamma)
        for gamma in ([p.gamma] if p.gamma else gammas)
        for method in p.chosen(METHODS)
    ]


def measure(samples: np.ndarray, data: Dataset, p: Parameters) -> dict[str, float]:
    on_mode = np.linalg.norm(samples - data.mixture.means[0], axis=1) <= NEAR
    return plane_metrics(samples, data, p) | {"rare_share": float(on_mode.mean())}


study = Study(
    "toy_experiments/rare_mode",
    presets={
        "all": {"rho": 0.5, "batch_size": 100},
        "smoke": {"steps": 10},
        "quick": {"steps": 1200},
        "cpu": {"steps": 1200, "repeats": 3},
        "paper": {"steps": 100_000, "repeats": 3},
    },
    plan=plan,
    measure=measure,
    methods=METHODS,
    accepts={
        "gamma": Annotated[float, Field(gt=0, lt=1)],
        "batch_size": between(2, 5000),
    },
    choosing=["gamma"],
    reproduces={"Fig. 3": "A rare mode"},
    minutes={"quick": 0.5, "cpu": 5, "paper": 200},
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% tags=["own-run"]
experiment.train()


# %% tags=["hide-input"]
def draw(runs: DataFrame) -> Figure:
    rows = list(runs.groupby("rare_weight"))[::-1]
    figure, axes = plots.grid(
        len(rows),
        runs.method.nunique(),
        0.7 + 2 * len(rows),
        sharex=True,
        sharey=True,
    )
    for (gamma, own), panels in zip(rows, axes, strict=True):
        for run, ax in zip(own.itertuples(), panels, strict=True):
            plots.scatter(
                ax,
                run.data,
                run.samples,
                f"{run.method}: {run.rare_share:.1%}",
            )
            ax.set(ylabel=f"\N{GREEK SMALL LETTER GAMMA} = {gamma:.1%}\ny")
            ax.label_outer()
    plots.legend_above(figure, axes[0, 0])
    return figure


# %% tags=["own-run"]
experiment.show(
    "fig_3",
    draw(first_seed(experiment.runs)),
    FIGURE,
    alt="Scatter plots of generated points over a ring of eight clusters.",
)

# %% [markdown]
# ## Move gamma
#
# Each title gives the fraction of samples within 0.15 of the rare mode. It should equal $\gamma$.

# %% tags=["hide-input"]
experiment.explore(
    "gamma",
    GAMMAS,
    GAMMAS[2],
    lambda runs, gamma: draw(runs[runs.rare_weight == gamma]),
    caption="Each position is a training run of each method.",
    alt="Each method's samples over a ring of eight clusters, for the chosen gamma.",
)

# %% [markdown]
# ## How it is judged
#
# A method *keeps* the mode if that fraction is at least a tenth of $\gamma$. The verdicts need all
# four values of $\gamma$, which the `cpu` and `paper` presets train.


# %% tags=["study"]
def keeps(runs: DataFrame) -> Outcome:
    kept = side_by_side(runs, "rare_share", "rare_weight", GAMMAS) >= FOUND_SHARE * np.array(GAMMAS)
    return kept.all(axis=1), f"kept at {span(kept.sum(axis=1))} of {len(GAMMAS)} gammas"


def loses(runs: DataFrame) -> Outcome:
    always, evidence = keeps(runs)
    return ~always, evidence


CLAIMS = [
    Claim(
        "ct-keeps-rare-mode",
        "CT keeps a mode as its weight gamma falls",
        f"at every gamma down to {GAMMAS[0]}, the mode gets {FOUND_SHARE:.0%} of its true weight",
        "Fig. 3",
        keeps,
        {"method": "CT"},
        ours=True,
    ),
    *(
        Claim(
            f"{m.lower()}-loses-rare-mode",
            f"{m} loses the rare mode",
            "at some gamma it gets less than that",
            "Fig. 3",
            loses,
            {"method": m},
            ours=True,
        )
        for m in ("GAN", "WGAN-GP", "SWD")
    ),
]

# %% tags=["hide-input"]
SHARES = "The fraction of samples on the rare mode, with a band over the seeds. The orange line is its true weight."


def draw_shares(runs: DataFrame) -> Figure:
    figure, (ax,) = plots.panels(1, height=3.4)
    plots.over_seeds(ax, runs, "rare_weight", "rare_share")
    ends = np.geomspace(min(0.003, *runs.rare_weight), max(0.2, *runs.rare_weight))
    ax.plot(ends, ends, color=plots.REAL, zorder=0, label="true weight")
    ax.set(xscale="log", xlabel=r"$\gamma$", ylabel="share on the rare mode")
    ax.set_yscale("symlog", linthresh=1e-3, linscale=0.4)
    ax.set_ylim(-2e-4, None)
    plots.legend_above(figure, ax)
    return figure


# %% tags=["own-run"]
runs = experiment.runs
experiment.show(
    "shares",
    draw_shares(runs),
    SHARES,
    alt="The share on the rare mode against gamma, for each method.",
)

METRICS = dict.fromkeys(["rare_share", "modes_found", "near_share", "weight_error"], ".2g")
page.table(spans(runs, METRICS, by=["rare_weight"]), experiment.origin)
experiment.finish(means(runs, by=["rare_weight"]), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# We chose the four values. At the smallest, only about ten of the 2,000 training points lie on the
# rare mode, and every method loses it. So the three reproduced claims below show no advantage for
# CT.

# %% tags=["hide-input"]
for pool in experiment.recorded():
    shares = Drawing(draw_shares, lambda runs: runs, SHARES)
    show_pool(pool, CLAIMS, {"fig_3": FIGURE}, lead="fig_3", drawings=[shares])
