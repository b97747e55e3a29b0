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
# # CT in other methods' spaces
#
# CT can compare *features* $T(x)$ and $T(y)$ in place of the points themselves, and [several other
# methods](../book/relatives.py) come with such a map $T$. Does CT fit better than those methods in
# their own features? This is [our
# reconstruction](../book/gallery.py#where-we-differ-from-the-papers) of the paper's Figs 4 and 11.
#
# | Features | Trained by | CT is compared with |
# |---|---|---|
# | A discriminator's last hidden layer | The GAN loss | The GAN |
# | *Slices*, or random one-dimensional projections | Nothing | The sliced Wasserstein distance (SWD) |
# | The 16 outputs of a critic network | Maximising the maximum mean discrepancy (MMD) | MMD |
# | The 10 outputs of an encoder network | Maximising CT, which gives *adversarial CT* (AdvCT) | CT on the points |

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
space: Optional[str] = None  # train only one pair: discriminator, slices, critic or encoder
dataset: str = FROM_PRESET  # 8gaussians, 25gaussians, swiss_roll, half_moons, or a CSV or .npy file
methods: Optional[str] = None  # train only some, separated by commas: gan,gan_ct,swd,sliced_ct,mmd,mmd_ct,ct,adversarial_ct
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
from pandas import DataFrame

from ctlib.display import densities, page
from ctlib.study.experiment import Experiment
from ctlib.study.showing import Drawing, draw_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans


def draw(runs: DataFrame) -> Figure:
    rows = {}
    for name, own in runs.groupby("dataset", sort=False):
        rows[name] = [
            *zip(own.data, own.samples, strict=True),
            (own.data.iloc[0], None),
        ]
    return densities.density_grid(rows, [*own.method, "data"])


FIG_4 = Drawing(
    draw,
    lambda runs: first_seed(runs[runs.dataset == "8gaussians"]),
    "Fig. 4: each method's density on eight Gaussians, followed by CT's in its space.",
)
FIG_11 = Drawing(
    draw,
    lambda runs: first_seed(runs[runs.dataset != "8gaussians"]),
    "Fig. 11: the same on other data.",
)
draw_lead("feature_spaces", FIG_4)

# %% [markdown]
# In short runs on eight Gaussians, as above, CT beats SWD and loses to MMD. In the other two spaces the seeds disagree.
# **At the [published settings](#recorded-runs), CT loses to the GAN on every seed.** It finds all eight modes, but gives
# some of them far too much mass.

# %% tags=["study"]
from functools import partial
from typing import Literal

from pandas import DataFrame

from ctlib.study import (
    TOY_METHODS,
    Claim,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    UserError,
    between,
    planar_sets,
    plane_metrics,
    side_by_side,
    span,
    toy_run,
)

# The method that each space comes from, and CT in that space.
SPACES = {
    "discriminator": ("gan", "gan_ct"),
    "slices": ("swd", "sliced_ct"),
    "critic": ("mmd", "mmd_ct"),
    "encoder": ("ct", "adversarial_ct"),
}
METHODS = [method for pair in SPACES.values() for method in pair]
LABELS = {
    space: [TOY_METHODS[method].label for method in pair]
    for space, pair in SPACES.items()
}


def plan(p: Parameters) -> list[RunSpec]:
    if p.space and p.methods:
        raise UserError(
            "space and methods both choose what to train: set only one"
        )
    chosen = SPACES[p.space] if p.space else p.chosen(METHODS)
    return [
        toy_run(p, method, dataset=dataset)
        for dataset in planar_sets(p)
        for method in chosen
    ]


study = Study(
    "toy_experiments/feature_spaces",
    presets={
        "all": {"rho": 0.5, "batch_size": 100},
        "smoke": {"steps": 10},
        "quick": {"steps": 700},
        "cpu": {"steps": 1200, "repeats": 3},
        "paper": {"steps": 100_000, "repeats": 3},
    },
    plan=plan,
    measure=plane_metrics,
    methods=METHODS,
    accepts={"space": Literal[*SPACES], "batch_size": between(2, 5000)},
    choosing=["space", "dataset"],
    reproduces={
        "Fig. 4": "CT in four spaces, on eight Gaussians",
        "Fig. 11": "CT in four spaces, on the other three sets",
    },
    minutes={"quick": 0.7, "cpu": 10, "paper": 4500},
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% tags=["own-run"]
experiment.train()

# %% tags=["own-run"]
for name, drawing in (("fig_4", FIG_4), ("fig_11", FIG_11)):
    if len(shown := drawing.choose(experiment.runs)):
        alt = "Density plots, one for each method, and the data last."
        experiment.show(name, draw(shown), drawing.caption, alt)

# %% [markdown]
# ## Choose a space
#
# Check whether the modes are sharp, and whether they are equally dark. A mode with too much mass
# turns black.

# %% tags=["hide-input"]
if not experiment.parameters.methods:  # the slider needs whole pairs
    experiment.explore(
        "space",
        list(SPACES),
        "discriminator",
        lambda runs, space: draw(runs[runs.method.isin(LABELS[space])]),
        caption="The method that the space comes from, CT in that space, and the data.",
        alt="Three density plots for each data set, for the chosen space.",
    )

# %% [markdown]
# ## How it is judged
#
# The *density error* is the total variation distance between the smoothed samples and the smoothed
# data. It is 0 if they are equal, and 1 if they do not overlap.

# %% tags=["study"]
GOOD = 0.3
FIGURES = {4: ["8gaussians"], 11: ["swiss_roll", "half_moons", "25gaussians"]}
IMPROVES = {
    "discriminator": "In a GAN discriminator's features, CT fits better than the GAN",
    "slices": "On random slices, CT fits better than the sliced Wasserstein distance",
    "critic": "In an MMD critic's features, CT fits better than the MMD",
}


def errors(runs: DataFrame, method: str, datasets: list[str]) -> DataFrame:
    return side_by_side(
        runs[runs.method == method], "density_error", "dataset", datasets
    )


def improves(runs: DataFrame, space: str, datasets: list[str]) -> Outcome:
    own, ct = (
        errors(runs, method, datasets).mean(axis=1) for method in LABELS[space]
    )
    return (
        (own - ct).dropna() > 0,
        f"CT {span(ct, '.3f')}; {LABELS[space][0]} {span(own, '.3f')}",
    )


def fits(runs: DataFrame, datasets: list[str]) -> Outcome:
    found = errors(runs, "AdvCT", datasets)
    return found.max(axis=1) < GOOD, span(found.stack(), ".3f")


CLAIMS = []
for number, sets in FIGURES.items():
    claim = partial(Claim, source=f"Fig. {number}, Appendix E.2", ours=True)
    for where, statement in IMPROVES.items():
        test = partial(improves, space=where, datasets=sets)
        CLAIMS += [
            claim(
                f"ct-in-{where}-fig-{number}",
                statement,
                "a lower density error, averaged over the sets",
                test=test,
            )
        ]
    statement = "CT fits in the features of an encoder that maximises it"
    CLAIMS += [
        claim(
            f"ct-in-encoder-fig-{number}",
            statement,
            f"a density error under {GOOD} on each set",
            test=partial(fits, datasets=sets),
        )
    ]

# %% tags=["own-run"]
METRICS = dict.fromkeys(
    ["density_error", "covered", "modes_found", "weight_error"], ".2g"
)
page.table(spans(experiment.runs, METRICS, by=["dataset"]), experiment.origin)
experiment.finish(means(experiment.runs, by=["dataset"]), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# At the published settings, each method takes 100,000 steps. We have run these on eight Gaussians only, and not for MMD, CT in MMD or plain CT.
# CT on slices draws sharper modes than SWD, but weights them less evenly. We ran it on two seeds: its error is clearly below SWD's on one, and barely below on the other.
# AdvCT also weights the modes unevenly, and passes its test on one seed of three. Its loss keeps growing, because
# these settings let the encoder scale up its features.
#
# In the short runs, each method has [its own learning rates](../book/methods.py) and the same number of steps. Methods
# that train a critic converge the most slowly, so longer runs could change those verdicts.

# %% tags=["hide-input"]
pools = experiment.recorded()
lead = max(pools, key=lambda pool: len(FIG_4.choose(pool.runs)), default=None)
for pool in pools:
    ranges = pool.runs.pivot_table(
        "density_error",
        "method",
        "dataset",
        lambda own: span(own, ".2f"),
        sort=False,
    )
    show_pool(
        pool,
        CLAIMS,
        summary=ranges.reset_index(),
        note="Density error. A range spans the seeds.",
        drawings=[FIG_11] if pool is lead else [FIG_4, FIG_11],
    )
