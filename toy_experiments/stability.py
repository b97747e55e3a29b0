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
# # What if the critic stops learning?
#
# A GAN's generator follows the gradient of a *critic*, or discriminator, which must keep learning.
# CT's navigator only decides how to pair points. The paper's Figs 7 to 10 test this difference:
# half-way through training, every network except the generator is frozen.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # 8gaussians, 25gaussians, swiss_roll, half_moons, or a CSV or .npy file
methods: Optional[str] = None  # train only some, separated by commas: gan,wgan_gp,swd,ct,adversarial_ct
freeze_epoch: Optional[float] = None  # epoch from which critics, navigators and encoders stop learning; unset, half-way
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

from ctlib.display import densities, page, plots
from ctlib.study.experiment import Experiment
from ctlib.study.showing import Drawing, draw_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans, traces


def title(run: tuple, step: int) -> str:
    epoch = step * run.batch_size / len(run.data.items)
    return f"epoch {epoch:,.5g}" + "\n(frozen)" * (step > run.freeze_step)


def over_time(runs: DataFrame) -> Figure:
    """One seed on one data set: a row for each method, a column for each snapshot."""
    rows = {}
    for run in runs.itertuples():
        shown = [*run.snapshots.values(), None]  # None draws the data
        rows[run.method] = [(run.data, samples) for samples in shown]
    titles = [title(run, step) for step in run.snapshots]
    return densities.density_grid(rows, [*titles, "data"])


def paper_figure(number: int, name: str) -> Drawing:
    return Drawing(
        over_time,
        lambda runs: first_seed(runs[runs.dataset == name]),
        f"Fig. {number}: each method's density on {name} as training goes on. "
        "A region with too much mass turns black.",
    )


draw_lead("stability", paper_figure(7, "8gaussians"))

# %% [markdown]
# At the published settings, **CT keeps its fit on all four data sets, but the GANs seldom
# collapse.**
#
# - On eight Gaussians nothing collapses, and the GAN fits best on average.
# - On the Swiss roll and on half moons, both GANs get worse once frozen.
# - On 25 Gaussians the GAN misses modes, WGAN-GP collapses, and only CT resolves all 25.
#
# ## What is trained
#
# Each method trains a generator $G$ on 2,000 points, in batches $x$ of 100. Write $y = G(z)$ for
# generated points, and a bar for the batch mean. With the `paper` preset, one step is:
#
# - **GAN.** $G$ minimises $\overline{-\log \sigma(D(y))}$. Then the discriminator $D$ minimises
#   $\overline{-\log \sigma(D(x))} + \overline{-\log \sigma(-D(y))}$.
# - **WGAN-GP.** The critic $D$ minimises
#   $\overline{D(y)} - \overline{D(x)} + 0.1\,\overline{(\lVert\nabla D(u)\rVert - 1)^2}$, where $u$
#   is a random point between $x$ and $y$. On every fifth step, $G$ minimises $-\overline{D(y)}$.
# - **SWD** (sliced Wasserstein distance). Both batches are projected on 1,000 random directions and
#   sorted. $G$ minimises the mean squared difference.
# - **CT.** The navigator $d$ gives each pair a distance. Each $x$ picks a $y$ by the softmax of
#   $-d$, and each $y$ picks an $x$. $G$ and $d$ minimise the expected $\lVert x - y \rVert^2$.
# - **AdvCT** (adversarial CT). This is CT between the features $T(x)$ and $T(y)$ of an encoder $T$,
#   which learns to maximise it.

# %% tags=["study"]
from pandas import DataFrame

from ctlib.study import (
    MIXTURES,
    Claim,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    between,
    frozen_at,
    planar_sets,
    plane_metrics,
    side_by_side,
    span,
    toy_mixture,
    toy_run,
)

METHODS = {
    "gan": "GAN",
    "wgan_gp": "WGAN-GP",
    "swd": "SWD",
    "ct": "CT",
    "adversarial_ct": "AdvCT",
}
FIGURES = {
    "8gaussians": 7,
    "swiss_roll": 8,
    "half_moons": 9,
    "25gaussians": 10,
}
PERCENTS = (2, 10, 50, 55, 75, 100)


def moment(spec: RunSpec, percent: int) -> int:
    return max(spec.steps * percent // 100, 1)


def plan(p: Parameters) -> list[RunSpec]:
    log_every = max(p.steps // 200, min(p.steps, 100))
    specs = []
    for dataset in planar_sets(p):
        for method in p.chosen(METHODS):
            spec = toy_run(
                p,
                method,
                dataset=dataset,
                freeze_step=p.steps // 2,
                log_every=log_every,
            )
            moments = {
                frozen_at(spec),
                *(moment(spec, percent) for percent in PERCENTS),
            }
            specs.append(spec.but(snapshot_steps=sorted(moments), snapshot_size=2000))
    return specs


study = Study(
    "toy_experiments/stability",
    presets={
        "all": {"rho": 0.5, "batch_size": 100, "samples": 2000},
        "smoke": {"steps": 20},
        "quick": {"steps": 1200},
        "cpu": {"steps": 2400, "repeats": 3},
        "paper": {"steps": 200_000, "repeats": 3},  # 10,000 epochs
    },
    plan=plan,
    measure=plane_metrics,
    traced=True,
    methods=list(METHODS),
    accepts={"batch_size": between(2, 5000)},
    choosing=["dataset"],
    reproduces={f"Fig. {number}": f"Stability on {name}" for name, number in FIGURES.items()},
    minutes={"quick": 0.7, "cpu": 9, "paper": 1000},
    kept=0,
    kept_snapshots=1000,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% tags=["own-run"]
experiment.train()

# %% [markdown] tags=["own-run"]
# ## Five methods over time

# %% tags=["own-run"]
for name, own in first_seed(experiment.runs).groupby("dataset", sort=False):
    experiment.show(
        f"fig_{FIGURES.get(name, 'own')}",
        over_time(own),
        caption=f"The density of each method's samples on {name} as training goes on.",
        alt="A grid of density plots, with a row for each method and the data in the last column.",
    )


# %% tags=["hide-input"]
def error_curves(runs: DataFrame) -> Figure:
    by_data = traces(runs).groupby("dataset", sort=False)
    figure, axes = plots.panels(len(by_data), sharey=True)
    for ax, (name, own) in zip(axes, by_data, strict=True):
        plots.over_seeds(ax, own, "step", "density_error")
        ax.axvline(frozen_at(runs.spec.iloc[0]), color="0.6", linestyle=":")
        ax.set(ylabel="density error", ylim=(0, 1.03))
        ax.set_title(name, fontsize="medium", parse_math=False)
    plots.legend_above(figure, axes[0])
    return figure


ERRORS = "Density error at each snapshot, over the seeds. The dotted line is the freeze."

# %% tags=["own-run"]
experiment.show(
    "errors",
    error_curves(experiment.runs),
    ERRORS,
    alt="Each method's density error against the step.",
)

# %% [markdown]
# ## Move through training
#
# The freeze is at 50%. Move the slider just past it.


# %% tags=["hide-input"]
def draw_at(runs: DataFrame, percent: int) -> Figure:
    rows = {}
    for name, own in runs.groupby("dataset", sort=False):
        run = next(own.itertuples())
        step = moment(run.spec, percent)
        rows[f"{name}\n{title(run, step)}"] = [
            *((run.data, kept[step]) for kept in own.snapshots),
            (run.data, None),
        ]
    return densities.density_grid(rows, [*own.method, "data"])


experiment.explore(
    "percent",
    PERCENTS,
    50,
    draw_at,
    caption="Every method at one moment of training.",
    alt="The density of each method's samples, and the data, at the chosen moment.",
)

# %% [markdown]
# ## How it is judged
#
# The *density error* is the total variation distance between the smoothed samples and the smoothed
# data. It is 0 if they are equal, and 1 if they do not overlap. A data point is *covered* if a
# sample lies within 0.1 of it. We turn each statement of the paper's Appendix E.1 into a threshold
# on these.

# %% tags=["study"]
GOOD, CLOSE, LOST = 0.3, 0.5, 0.7  # a fit, on the way to one, and a collapse
STEADY, COVERED = 0.1, 0.95


def change(runs: DataFrame) -> str:
    return f"{span(runs.density_error_at_freeze, '.3f')}, then {span(runs.density_error, '.3f')}"


def learns(runs: DataFrame) -> Outcome:
    return runs.density_error_at_freeze < CLOSE, span(runs.density_error_at_freeze, ".3f")


def misses(runs: DataFrame) -> Outcome:
    modes = len(toy_mixture(runs.dataset.iloc[0]).means)
    return (
        runs.modes_found_at_freeze < modes,
        f"{span(runs.modes_found_at_freeze)} of {modes} modes",
    )


def collapses(runs: DataFrame) -> Outcome:
    return runs.density_error > runs.density_error_at_freeze.clip(lower=LOST), change(runs)


def worse_than_ring(runs: DataFrame) -> Outcome:
    other = min(set(runs.dataset) - {"8gaussians"}, default=None)
    errors = side_by_side(runs, "density_error", "dataset", [other, "8gaussians"])
    here, ring = errors[other], errors["8gaussians"]
    return here > ring, f"{span(here, '.3f')} against {span(ring, '.3f')}"


def covers_only(runs: DataFrame) -> Outcome:
    errors = side_by_side(runs, "density_error", "method", ["SWD", "CT"])
    swd = runs[runs.method == "SWD"].loc[errors.index]
    steady = swd.density_error < swd.density_error_at_freeze + STEADY
    passes = steady & (swd.covered >= COVERED) & (errors.SWD > errors.CT)
    return (
        passes,
        f"{change(swd)}, covering {span(swd.covered, '.0%')}; CT {span(errors.CT, '.3f')}",
    )


def holds(runs: DataFrame) -> Outcome:
    limit = (runs.density_error_at_freeze + STEADY).clip(upper=GOOD)
    return runs.density_error < limit, change(runs)


def claims_on(dataset: str) -> list[Claim]:
    def claim(
        name: str,
        statement: str,
        threshold: str,
        test: object,
        **where: object,
    ) -> Claim:
        source = f"Fig. {FIGURES[dataset]}, Appendix E.1"
        return Claim(
            f"{name.lower()}-{dataset}",
            statement,
            threshold,
            source,
            test,
            {"dataset": dataset} | where,
        )

    found = [
        claim(
            f"{m}-learns",
            f"Until the freeze, {m} approaches the data",
            f"error under {CLOSE}",
            learns,
            method=m,
        )
        for m in METHODS.values()
    ]
    if dataset in MIXTURES:
        found += [
            claim(
                "gan-misses",
                "The GAN misses modes",
                "one is missing at the freeze",
                misses,
                method="GAN",
            )
        ]
    for m in ("GAN", "WGAN-GP"):
        found += [
            claim(
                f"{m}-collapses",
                f"{m} collapses once its critic is frozen",
                f"error rises, to over {LOST}",
                collapses,
                method=m,
            )
        ]
        if dataset != "8gaussians":
            both = [dataset, "8gaussians"]
            found += [
                claim(
                    f"{m}-collapse-worse",
                    f"{m} ends worse than on eight Gaussians",
                    "a larger density error",
                    worse_than_ring,
                    method=m,
                    dataset=both,
                )
            ]
    threshold = f"covers {COVERED:.0%}; error rises by less than {STEADY}, and ends above CT's"
    found += [
        claim(
            "swd-density",
            "SWD is unaffected, and covers the data but misses their density",
            threshold,
            covers_only,
        )
    ]
    threshold = f"error ends under {GOOD}, and rises by less than {STEADY}"
    return found + [
        claim(
            f"{m}-holds",
            f"{m} fits, and keeps its fit once frozen",
            threshold,
            holds,
            method=m,
        )
        for m in ("CT", "AdvCT")
    ]


CLAIMS = [claim for dataset in FIGURES for claim in claims_on(dataset)]

# %% tags=["own-run"]
METRICS = {
    "density_error_at_freeze": ".2f",
    "density_error": ".2f",
    "covered": ".2f",
    "modes_found": ".0f",
}
page.table(spans(experiment.runs, METRICS, by=["dataset"]), experiment.origin)
experiment.finish(means(experiment.runs, by=["dataset"]), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# "A, then B" gives the density error at the freeze and at the end. Read these numbers as well as
# the verdicts, since several lie close to their thresholds.

# %% tags=["hide-input"]
GRIDS = [paper_figure(n, name) for name, n in FIGURES.items() if n != 7]
CURVES = Drawing(error_curves, lambda r: r[r.dataset.isin(FIGURES)], ERRORS)
for pool in experiment.recorded():
    show_pool(pool, CLAIMS, drawings=[*GRIDS, CURVES])
