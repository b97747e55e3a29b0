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
# # Small batches
#
# In one dimension, the Wasserstein distance between two batches is easy to compute: sort both, and
# pair them in order. The paper's Fig. 13 argues that small batches mislead this loss, and hardly
# affect CT. It gives only the data and the batch sizes, so [we reconstruct the
# rest](../book/gallery.py#where-we-differ-from-the-papers).

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
batch_size: Optional[int] = None  # points on each side of a mini-batch, 2 to 5000; unset, the figure's row of values
epochs: int = FROM_PRESET  # passes over the 5,000 points
steps: int = FROM_PRESET  # most steps in a run, however small its batch
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
navigator: str = FROM_PRESET  # gaussian (one variance), mlp (Table 5) or, on a line, embedding
methods: Optional[str] = None  # train only some, separated by commas: wasserstein_1d,ct

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
jobs: int = 1  # training runs at one time, each in a process of its own
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from matplotlib.figure import Figure

from ctlib.display import densities, page, plots
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans, traces

FIGURE = "Fig. 13: the squared Wasserstein distance during training, over the seeds; and the first seed's final densities."
show_lead("batch_size", "fig_13", FIGURE)

# %% [markdown]
# At the published settings, **neither loss is reliably ahead.** On the first seed, drawn here, CT
# leaves fewer samples between the modes with batches of 20, as the paper says.
#
# ## Two losses, three batch sizes
#
# The data and networks are those of [the mixture on a line](mixture_1d.ipynb), whose left mode has
# a quarter of the mass.

# %% tags=["study"]
import math
from functools import partial

from pandas import DataFrame

from ctlib.study import (
    Claim,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    between,
    line_metrics,
    line_run,
    side_by_side,
    span,
)

METHODS, POINTS = ("wasserstein_1d", "ct"), 5000
SIZES = (20, 200, POINTS)


def plan(p: Parameters) -> list[RunSpec]:
    sizes = SIZES[:2] if p.preset in ("smoke", "quick") else SIZES
    return [
        line_run(
            p,
            method,
            batch_size=size,
            steps=min(math.ceil(p.epochs * POINTS / size), p.steps),
        )
        for size in ([p.batch_size] if p.batch_size else sizes)
        for method in p.chosen(METHODS)
    ]


study = Study(
    "toy_experiments/batch_size",
    presets={
        "all": {"rho": 0.5},
        "smoke": {"epochs": 1, "steps": 20},
        "quick": {"epochs": 60, "steps": 1000},
        "cpu": {"epochs": 500, "steps": 4000, "repeats": 3},
        "paper": {"epochs": 500, "steps": 125_000, "repeats": 3},
    },
    plan=plan,
    measure=line_metrics,
    traced=True,
    methods=METHODS,
    accepts={"batch_size": between(2, POINTS), "epochs": between(1, 10**6)},
    choosing=["batch_size"],
    reproduces={"Fig. 13": "CT and Wasserstein by batch size"},
    minutes={"quick": 0.3, "cpu": 15, "paper": 50},
    kept=POINTS,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% tags=["own-run"]
experiment.train()

# %% tags=["hide-input"]
def draw(runs: DataFrame) -> Figure:
    by_size, rows = runs.groupby("batch_size"), 1 + runs.method.nunique()
    shape = (rows, len(by_size)) if len(by_size) > 1 else (1, rows)
    figure, axes = plots.grid(*shape, height=0.6 + 2.2 * shape[0])
    for (size, own), (curves, *fits) in zip(
        by_size, axes.T if len(by_size) > 1 else axes, strict=True
    ):
        plots.over_seeds(
            curves,
            traces(own).eval(f"epoch = step * {size / POINTS}"),
            "epoch",
            "w2_squared",
        )
        curves.set(
            ylabel="$W_2^2$ of 5,000 points", yscale="log", ylim=(1e-3, 30)
        )
        curves.set_title(f"batches of {size:,}", fontsize="medium")
        for run, ax in zip(first_seed(own).itertuples(), fits, strict=True):
            densities.density_curves(ax, run.data, run.samples, run.method)
            ax.set(ylim=(0, 0.6))
    plots.legend_above(figure, axes[0, 0], fits[0])
    return figure

# %% tags=["own-run"]
experiment.show(
    "fig_13",
    draw(experiment.runs),
    FIGURE,
    alt="Training curves and fitted densities for each batch size.",
)

# %% [markdown]
# A batch of 20 rarely holds exactly five points from the left mode. Sorting then pairs some
# generated points with data across the gap, and pulls them into it. CT does not force a one-to-one
# pairing, but for the same reason it does little to correct the modes' weights.
#
# ## Move the batch size

# %% tags=["hide-input"]
experiment.explore(
    "batch_size",
    SIZES,
    SIZES[0],
    lambda runs, size: draw(runs[runs.batch_size == size]),
    caption="Each position is a training run of each loss.",
    alt="Training curves and the two fitted densities for the chosen batch size.",
)

# %% [markdown]
# ## How it is judged
#
# Like the figure, the verdicts use the squared Wasserstein distance $W_2^2$, which mostly measures
# errors in the modes' weights. Reverse KL divergence measures samples in the gap instead. *Left
# share* is the fraction of samples on the left mode.

# %% tags=["study"]
FITTED = 0.5  # a twentieth of the data's variance


def fits(runs: DataFrame) -> Outcome:
    return runs.w2_squared < FITTED, span(runs.w2_squared, ".3f")


def ahead(runs: DataFrame) -> Outcome:
    w2 = side_by_side(runs, "w2_squared", "method", ["Wasserstein", "CT"])
    return w2["Wasserstein"] > w2["CT"], "; ".join(
        f"{method} {span(w2[method], '.3f')}" for method in w2
    )


def fits_at_each(runs: DataFrame) -> Outcome:
    w2 = side_by_side(runs, "w2_squared", "batch_size", SIZES)
    return w2.max(axis=1) < FITTED, "; ".join(
        f"{span(w2[size], '.3f')} at {size}" for size in w2
    )


claim, fitted = (
    partial(Claim, source="Fig. 13, Appendix E.3", ours=True),
    f"squared W2 ends under {FITTED}",
)
CLAIMS = [
    *(
        claim(
            f"{m.lower()}-fits-large-batch",
            f"With batches of {POINTS:,}, {m} trains well",
            fitted,
            test=fits,
            where={"method": m, "batch_size": POINTS},
        )
        for m in ("Wasserstein", "CT")
    ),
    *(
        claim(
            f"ct-ahead-at-{size}",
            f"With batches of {size}, CT trains better than Wasserstein",
            "squared W2 ends lower",
            test=ahead,
            where={"batch_size": size},
        )
        for size in SIZES[:2]
    ),
    claim(
        "ct-any-batch",
        "CT trains well whatever the batch size",
        f"{fitted} at each",
        test=fits_at_each,
        where={"method": "CT"},
    ),
]

# %% tags=["hide-input"]
METRICS = dict.fromkeys(
    ["w2_squared", "forward_kl", "reverse_kl", "left_share"], ".2g"
)

# %% tags=["own-run"]
page.table(
    spans(experiment.runs, METRICS, by=["batch_size"]), experiment.origin
)
experiment.finish(means(experiment.runs, by=["batch_size"]), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# In our short runs with batches of 20, CT loses on $W_2^2$ but wins on both KL divergences.

# %% tags=["hide-input"]
for pool in experiment.recorded():
    show_pool(
        pool,
        CLAIMS,
        {"fig_13": FIGURE},
        spans(pool.runs, METRICS, by=["batch_size"]),
        lead="fig_13",
    )
