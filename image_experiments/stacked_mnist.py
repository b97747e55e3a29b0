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
# # A thousand modes
#
# Does CT keep every mode when the modes are images? Stacked-MNIST puts a random digit in each of
# three colour channels, which gives 1,000 equally likely modes. This is the paper's Table 6 and
# Fig. 14. **We have not run it at the paper's scale:** our small networks train for 1,500 steps on
# a CPU, and they make the task easier.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # mnist5k (embedded), mnist (downloaded), or a folder of MNIST's IDX files
methods: str = FROM_PRESET  # which to train, separated by commas: dcgan,veegan,pacgan,presgan,adversarial_ct,forward,backward,gan_debiased_ct
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # images on each side of a mini-batch, 4 to 4096
steps: int = FROM_PRESET  # training steps in each run
weights: Optional[str] = None  # the digits that the classifier learns from; unset, the dataset

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
jobs: int = 1  # training runs at one time, each in a process of its own
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
import numpy as np
from matplotlib.figure import Figure

from ctlib.display import page
from ctlib.study.experiment import Experiment
from ctlib.study.image_figures import FIGURES, sample_grids, show_samples
from ctlib.study.showing import Drawing, draw_lead, show_methods, show_pool
from ctlib.study.tables import means, samples_by_method, spans, with_samples

CHANNELS = "Each method's first samples. Each column is one sample: its red, green and blue digit."


def draw_channels(images: dict[str, np.ndarray]) -> Figure:
    shown = min(10, *map(len, images.values()))
    apart = {
        name: stacks[:shown].transpose(1, 0, 2, 3).reshape(-1, 1, 32, 32)
        for name, stacks in images.items()
    }
    return sample_grids(apart, columns=shown)


draw_lead(
    "stacked_mnist",
    Drawing(lambda runs: draw_channels(samples_by_method(runs)), with_samples, CHANNELS),
)

# %% [markdown]
# CT finds every mode on three seeds, but a fifth to over a third of its digits are malformed.
# **Unlike in the paper, the GANs do not collapse, and neither does the backward cost alone.** That
# last result is fragile: one unrecorded run in bfloat16 fell to a single mode.

# %% [markdown]
# ## The methods
#
# CT trains with both costs, with only the forward cost, and with only the backward cost. Its
# [rivals](../book/methods.py) are DCGAN and three GANs that were designed to avoid collapse. We
# also try a GAN with our [debiased CT](debiased_images.ipynb) added. All get the same networks and
# number of steps.
#
# The `gpu` and `paper` presets use the paper's DCGAN. The smaller presets pass all three channels
# through one small digit network. There DCGAN, PacGAN and PresGAN get [our
# remedy](../book/training_images.md#symptoms-and-remedies) `logit_scale`, without which the first
# two often collapse early.

# %% tags=["study"]
import numpy as np
from pandas import DataFrame

from ctlib.study import (
    ACCEPTS,
    NOT_A_DIGIT,
    Claim,
    Dataset,
    NotRun,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    image_run,
    load_digits,
    read_digits,
    shared_extractor,
    span,
)

FORWARD, BACKWARD = "CT, forward only", "CT, backward only"
ENDS = {
    "forward": {"rho": 1, "label": FORWARD},
    "backward": {"rho": 0, "label": BACKWARD},
}
TABLE_6 = ["dcgan", "veegan", "pacgan", "presgan", "adversarial_ct", *ENDS]
METHODS = [*TABLE_6, "gan_debiased_ct"]


def plan(p: Parameters) -> list[RunSpec]:
    return [
        image_run(
            p,
            "adversarial_ct" if name in ENDS else name,
            stacked=True,
            **ENDS.get(name, {}),
        )
        for name in p.chosen(METHODS)
    ]


def measure(
    samples: np.ndarray, data: Dataset, p: Parameters
) -> dict[str, float]:
    classifier = shared_extractor(
        "digits", p.weights or p.dataset, device=p.device
    )
    scores = classifier.class_scores(classifier.of_pixels(samples))
    read = read_digits(samples, load_digits(p.dataset))
    whole = read[(read != NOT_A_DIGIT).all(axis=1)]
    return scores["stacked_mnist"] | {
        "digit_share": float((read != NOT_A_DIGIT).mean()),
        "legible_modes": len(np.unique(whole, axis=0)),
    }


EMBEDDED = {"dataset": "mnist5k", "backbone": "stacked", "batch_size": 32}
study = Study(
    "image_experiments/stacked_mnist",
    presets={
        "all": {
            "dataset": "mnist",
            "methods": ",".join(TABLE_6),
            "rho": 0.5,
            "width": 1,
            "samples": 26_000,
            "precision": "float32",
        },
        "smoke": EMBEDDED | {"steps": 2, "width": 0.125, "samples": 64},
        "quick": EMBEDDED
        | {
            "steps": 250,
            "width": 0.5,
            "samples": 2000,
            "methods": "dcgan,adversarial_ct,backward",
        },
        "cpu": {"backbone": "stacked", "steps": 1500},
        "gpu": {"steps": 50_000, "precision": "auto", "methods": ",".join(METHODS)},
        "paper": {"stacks": 50_000, "repeats": 5},
    },
    plan=plan,
    measure=measure,
    methods=METHODS,
    accepts=ACCEPTS,
    reproduces={
        "Fig. 14": "Stacked-MNIST samples",
        "Table 6": "Modes captured on Stacked-MNIST",
    },
    minutes={"quick": 0.8, "cpu": 50},
    kept=32,
    keeps_every_seed=True,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% [markdown] tags=["own-run"]
# The default preset, `quick`, is too short to judge by.

# %% tags=["own-run"]
experiment.train()

# %% [markdown] tags=["own-run"]
# The second figure gives each colour channel its own row.

# %% tags=["own-run"]
experiment.show(
    "channels",
    draw_channels(show_samples(experiment)),
    CHANNELS,
    alt="Grids of single digits, three rows for each method.",
)

# %% [markdown]
# ## How it is judged
#
# A classifier reads each sample's three digits. *Modes* counts the distinct triples, and *KL* is
# their divergence from equal frequencies. That classifier labels any blob, so [a second
# one](../book/evaluating.md#is-it-a-digit) can answer "not a digit". *Digit share* is the fraction
# of channels that it accepts, and *legible modes* counts only triples that it accepts in full.
#
# Our KL cannot exceed $\ln 1000 = 6.9$, but two published values do, so compare the mode counts
# instead.

# %% tags=["study"]
# Table 6: the mean modes and KL.
PUBLISHED = {
    "DCGAN": (392.0, 8.012),
    "VEEGAN": (761.8, 2.173),
    "PacGAN": (992.0, 0.277),
    "PresGAN": (999.4, 0.102),
    "CT": (999.07, 0.181),
    FORWARD: (999.18, 0.124),
    BACKWARD: (192.0, 9.166),
}
NEARLY_ALL, MAX_KL, COLLAPSED, MIN_DIGITS = 990, 0.3, 900, 0.8


def evidence(runs: DataFrame) -> str:
    return f"modes: {span(runs.modes, '.0f')}, KL {span(runs.kl)}"


def covers(runs: DataFrame) -> Outcome:
    return (runs.modes >= NEARLY_ALL) & (runs.kl < MAX_KL), evidence(runs)


def collapses(runs: DataFrame) -> Outcome:
    return runs.modes < COLLAPSED, evidence(runs)


def draws_digits(runs: DataFrame) -> Outcome:
    if "digit_share" not in runs:  # a stored run may lack it
        raise NotRun
    shares = runs.digit_share
    return shares >= MIN_DIGITS, f"{span(shares, '.0%')} digits"


def covers_evenly(runs: DataFrame) -> Outcome:
    legible, measured = draws_digits(runs)
    even = (runs.modes == 1000) & (runs.kl < 0.1)
    return legible & even, f"{evidence(runs)}, {measured}"


CLAIMS = []
for name, (method, (modes, _)) in zip(TABLE_6, PUBLISHED.items(), strict=True):
    subject = f"The {name} cost alone" if name in ENDS else method
    if modes < COLLAPSED:
        CLAIMS += [
            Claim(
                f"{name}-collapses",
                f"{subject} collapses",
                f"under {COLLAPSED} modes",
                "Table 6",
                collapses,
                {"method": method},
            )
        ]
    else:
        CLAIMS += [
            Claim(
                f"{name}-covers",
                f"{subject} finds nearly all modes",
                f"{NEARLY_ALL} modes or more, and KL under {MAX_KL}",
                "Table 6",
                covers,
                {"method": method},
            )
        ]
threshold = f"the classifier accepts {MIN_DIGITS:.0%} of them"
CLAIMS += [
    Claim(
        "ct-draws-digits",
        "CT's samples are digits",
        threshold,
        "Fig. 14",
        draws_digits,
        {"method": "CT"},
    ),
    Claim(
        "debiased-covers-evenly",
        "A GAN with debiased CT added finds every mode, evenly and legibly",
        f"1,000 modes, KL under 0.1, and {MIN_DIGITS:.0%} digits",
        "Debiased CT",
        covers_evenly,
        {"method": "GAN + debiased CT"},
        ours=True,
    ),
]

# %% tags=["hide-input"]
def summary(runs: DataFrame, real: dict[str, float]) -> DataFrame:
    rows = DataFrame([real | {"method": "real"}, *runs.to_dict("records")])
    ranges = spans(
        rows,
        {
            "modes": ".0f",
            "kl": ".3f",
            "digit_share": ".2f",
            "legible_modes": ".0f",
            "seconds": ".0f",
        },
    )
    published = DataFrame(
        PUBLISHED, index=["published modes", "published KL"]
    ).T.astype(str)
    return ranges.join(published, on="method")

# %% tags=["own-run"]
p, runs = experiment.parameters, experiment.runs
real = measure(runs.data[0].sample(p.samples), runs.data[0], p)
page.table(
    summary(runs, real),
    f"Of {p.samples:,} samples, beside the means of Table 6. {experiment.origin}",
)
experiment.finish(means(runs) | {"real": real}, CLAIMS)

# %% [markdown]
# ## The recorded run

# %% tags=["hide-input"]
for pool in experiment.recorded():
    scores = summary(pool.runs, pool.records[0].results.metrics["real"])
    note = (
        f"Of {pool.parameters.samples:,} samples, beside the means of Table 6."
    )
    drawing = Drawing(
        lambda runs: sample_grids(samples_by_method(runs)), with_samples, FIGURES["samples"]
    )
    show_pool(pool, CLAIMS, summary=scores, note=note, drawings=[drawing])

# %% [markdown]
# `ctlib reproduce stacked_mnist --preset paper` runs five seeds of each method with the published
# settings, and needs a GPU.
