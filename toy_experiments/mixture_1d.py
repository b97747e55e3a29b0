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
# # Covering and seeking on a line
#
# The paper says that CT's [forward cost](../book/navigators.py) makes a generator *cover* all the
# data, while its backward cost makes it *seek* the densest regions. We fit
# $\tfrac14 \mathcal N(-5, 1) + \tfrac34 \mathcal N(2, 1)$ with the forward cost ($\rho = 1$), the
# backward cost ($\rho = 0$) and their mean. This is [our
# reconstruction](../book/gallery.py#where-we-differ-from-the-papers) of Fig. 2.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
rho: Optional[float] = None  # weight of the forward cost, from 0 to 1; unset, the figure's row of values
batch_size: int = FROM_PRESET  # points on each side of a mini-batch, 2 to 5000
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

from ctlib.display import densities, page, plots
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_methods, show_pool
from ctlib.study.tables import first_seed, means, spans

FIGURE = "Fig. 2: for each rho, the final densities (cut off at 0.8), the two costs, the squared Wasserstein distance, and both KL divergences."
show_lead("mixture_1d", "fig_2", FIGURE)

# %% [markdown]
# At the published settings, the forward cost covers on all three seeds. The backward cost narrows
# both modes without dropping either. It counts as seeking on two seeds of three, and the mean fits
# best on two.
#
# ## The set-up
#
# The `paper` preset follows the authors' code: it trains on all 5,000 points at once, and its
# navigator measures the distance $|P(x) - P(y)|$ with a small network $P$. The other presets use
# batches of 500 and a Gaussian navigator.

# %% tags=["study"]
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

RHOS = (1, 0.75, 0.5, 0.25, 0)


def plan(p: Parameters) -> list[RunSpec]:
    rhos = RHOS if p.preset in ("cpu", "gpu") else RHOS[::2]
    return [line_run(p, "ct", rho=rho) for rho in (rhos if p.rho is None else [p.rho])]


study = Study(
    "toy_experiments/mixture_1d",
    presets={
        "all": {"batch_size": 500},
        "smoke": {"steps": 20},
        "quick": {"steps": 500},
        "cpu": {"steps": 1500, "repeats": 3},
        "paper": {"steps": 500, "batch_size": 5000, "repeats": 3},
    },
    plan=plan,
    measure=line_metrics,
    traced=True,
    methods=["ct"],
    accepts={"batch_size": between(2, 5000)},
    choosing=["rho"],
    reproduces={"Fig. 2": "Covering and seeking on a line"},
    minutes={"quick": 0.4, "cpu": 4, "paper": 4},
    kept=5000,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% tags=["own-run"]
experiment.train()


# %% tags=["own-run"]
def draw(runs: DataFrame) -> Figure:
    figure, axes = plots.grid(4, len(runs), height=7.4, sharey="row")
    for (fit, costs, w2, kl), run in zip(axes.T, runs.itertuples(), strict=True):
        h, at = run.history, run.history["trace/step"]
        densities.density_curves(fit, run.data, run.samples, rf"$\rho = {run.rho:g}$")
        fit.set(ylim=(0, 0.8))
        plots.cost_traces(costs, h)
        w2.plot(at, h["trace/w2_squared"], color=plots.BOTH)
        w2.set(xlabel="step", ylabel="$W_2^2$", yscale="log")
        forward, reverse = h["trace/forward_kl"], h["trace/reverse_kl"]
        kl.axhline(0, color="0.8", linewidth=1)
        kl.plot(at, forward, color=plots.FORWARD, label="forward")
        kl.plot(at, reverse, color=plots.BACKWARD, linestyle="--", label="reverse")
        kl.plot(
            at,
            forward - reverse,
            color=plots.BOTH,
            linestyle=":",
            label="difference",
        )
        kl.set(xlabel="step", ylabel="KL divergence")
    axes[3, len(runs) // 2].legend(frameon=False, fontsize="small", loc="upper right")
    for ax in axes[:, 1:].flat:
        ax.set(ylabel="")
    for ax in axes[1, 1:]:
        ax.get_legend().remove()
    plots.legend_above(figure, axes[0, 0])
    return figure


shown = first_seed(experiment.runs)
shown = shown[shown.rho.isin([1, 0.5, 0, experiment.parameters.rho])]
experiment.show(
    "fig_2",
    draw(shown),
    FIGURE,
    alt="A column of four plots for each value of rho.",
)

# %% [markdown]
# ## Move rho
#
# The smaller mode should hold a quarter of the samples. A continuous generator cannot reach it
# without leaving samples in the gap, and the backward cost penalises those. In these short runs,
# the smaller mode therefore empties as $\rho$ falls.


# %% tags=["hide-input"]
def draw_at(runs: DataFrame, rho: float) -> Figure:
    (run,) = runs[runs.rho == rho].itertuples()
    figure, (left, right) = plots.panels(2)
    densities.density_curves(
        left,
        run.data,
        run.samples,
        f"{run.left_share:.0%} of samples on the left",
    )
    left.set(ylim=(0, 0.8))
    plots.cost_traces(right, run.history)
    plots.legend_above(figure, left)
    return figure


experiment.explore(
    "rho",
    sorted(RHOS),
    0.5,
    draw_at,
    caption="Each position is a training run of its own.",
    alt="The generated density over the data's two modes, beside the two costs.",
)

# %% [markdown]
# ## How it is judged
#
# Forward KL divergence is large when the generator misses data, and reverse KL is large when it
# puts samples where there are no data. So a generator covers if its forward KL is the smaller, and
# otherwise seeks. We compute both on a grid of 200 cells, after smoothing with a bandwidth of 0.3
# and giving each cell a mass of at least $10^{-6}$.
#
# $W_2$ is the Wasserstein distance, which is 0 for a perfect fit. *Left share* is the fraction of
# samples on the smaller mode's side.


# %% tags=["study"]
def kl_gap(runs: DataFrame, sign: int) -> Outcome:
    evidence = f"forward {span(runs.forward_kl, '.3f')}; reverse {span(runs.reverse_kl, '.3f')}"
    return sign * (runs.forward_kl - runs.reverse_kl) > 0, evidence


def fits_best(runs: DataFrame) -> Outcome:
    w2 = side_by_side(runs, "w2_squared", "rho", [1, 0.5, 0])
    evidence = "; ".join(f"{span(w2[rho], '.2f')} at {rho:g}" for rho in w2)
    return (w2[0.5] < w2[0]) & (w2[0.5] < w2[1]), f"squared W2 is {evidence}"


claim = partial(Claim, source="Fig. 2", ours=True)
CLAIMS = [
    claim(
        "forward-covers",
        "The forward cost alone covers modes",
        "at rho = 1, forward KL ends below reverse KL",
        test=partial(kl_gap, sign=-1),
        where={"rho": 1},
    ),
    claim(
        "backward-seeks",
        "The backward cost alone seeks modes",
        "at rho = 0, forward KL ends above reverse KL",
        test=partial(kl_gap, sign=1),
        where={"rho": 0},
    ),
    claim(
        "both-fit-best",
        "Both costs together fit better than either",
        "W2 is lower at rho = 0.5 than at 0 and at 1",
        test=fits_best,
    ),
]

# %% tags=["hide-input"]
METRICS = dict.fromkeys(["w2_squared", "forward_kl", "reverse_kl", "left_share"], ".2g")

# %% tags=["own-run"]
page.table(spans(experiment.runs, METRICS, by=["rho"]), experiment.origin)
experiment.finish(means(experiment.runs, by=["rho"]), CLAIMS)

# %% [markdown]
# ## Recorded runs

# %% tags=["hide-input"]
for pool in experiment.recorded():
    show_pool(
        pool,
        CLAIMS,
        {"fig_2": FIGURE},
        spans(pool.runs, METRICS, by=["rho"]),
        lead="fig_2",
    )
