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
# # Which encoder?
#
# On images, CT measures distances between the features of an *encoder* network. Must CT train that
# encoder itself, or can it use another method's? This is [our
# reconstruction](../book/gallery.py#where-we-differ-from-the-papers) of the paper's Tables 1 and 2
# and Fig. 12, with one seed of narrow networks on a CPU.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # a path to images, or photos (embedded) or cifar10 (downloaded)
methods: str = FROM_PRESET  # which to train, separated by commas: swg,gan_ct,swg_ct,mmd_ct,adversarial_ct,grid
critic_loss: Optional[str] = None  # train only the grid's cells whose critic has this loss: mmd or ct
generator_loss: Optional[str] = None  # likewise for the generator: mmd or ct
kernel: Optional[str] = None  # likewise for the kernel: rational_quadratic or distance
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
steps: int = FROM_PRESET  # training steps in each run

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from ctlib.study import image_figures
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead, show_methods
from ctlib.study.tables import means

show_lead("encoders", "samples", image_figures.FIGURES["samples"])

# %% [markdown]
# **At our scale, CT does not need its own encoder.** All four feature spaces give rough CIFAR-10
# images, and "CT on slices" scores best. None reaches the DCGAN of
# [Photographs](natural_images.ipynb).

# %% [markdown]
# ## Four spaces, and a grid
#
# The generator minimises CT between:
#
# - the last hidden features of a GAN's discriminator;
# - *slices*, or random projections, of those features, as in the sliced Wasserstein generator
#   (SWG);
# - the outputs of a *critic* network that maximises the maximum mean discrepancy (MMD);
# - the outputs of an encoder that maximises CT.
#
# Table 2's `grid` trains the critic with MMD or CT, and the generator with either. Both losses use
# one of two kernels $k$, which gives CT the cost $k(a, a) + k(b, b) - 2 k(a, b)$. In short runs, a
# critic that maximises CT gets our
# [`loss_floor`](../book/training_images.md#symptoms-and-remedies).

# %% tags=["study"]
from functools import partial
from itertools import product
from typing import Literal

from ctlib.study import (
    ACCEPTS,
    Claim,
    Parameters,
    RunSpec,
    Study,
    image_run,
    lowest,
    photo_metrics,
    photo_presets,
)

SPACES = "gan_ct,swg_ct,mmd_ct,adversarial_ct"
METHODS = ["swg", *SPACES.split(","), "grid"]
# By the critic's loss, and then the generator's.
CELLS = {
    ("mmd", "mmd"): "mmd",
    ("mmd", "ct"): "mmd_ct",
    ("ct", "mmd"): "ct_mmd",
    ("ct", "ct"): "adversarial_ct",
}
KERNELS = ("rational_quadratic", "distance")
# Our loss floor is a squared distance of 1.7. This is what each kernel makes it cost.
FLOORS = {"rational_quadratic": 4.14, "distance": 2.61}


def cell_label(critic: str, generator: str, kernel: str) -> str:
    return f"critic {critic.upper()}, generator {generator.upper()}, {kernel.replace('_', ' ')}"


def plan(p: Parameters) -> list[RunSpec]:
    wanted = (p.critic_loss, p.generator_loss, p.kernel)
    chosen = ["grid"] if any(wanted) else p.chosen(METHODS)
    specs = [image_run(p, name) for name in chosen if name != "grid"]
    for (critic, generator), kernel in (
        product(CELLS, KERNELS) if "grid" in chosen else ()
    ):
        cell = (critic, generator, kernel)
        if all(
            one in (None, own) for one, own in zip(wanted, cell, strict=True)
        ):
            costed = {"cost": "kernel"} if "ct" in cell else {}
            spec = image_run(
                p,
                CELLS[critic, generator],
                kernel=kernel,
                label=cell_label(*cell),
                **costed,
            )
            if critic == "ct" and spec.loss_floor and p.loss_floor is None:
                spec = spec.but(loss_floor=FLOORS[kernel])
            specs.append(spec)
    return specs


study = Study(
    "image_experiments/encoders",
    presets=photo_presets(
        quick={"methods": SPACES, "steps": 60}, cpu={"methods": SPACES}
    ),
    plan=plan,
    measure=photo_metrics,
    methods=METHODS,
    accepts=ACCEPTS
    | {
        "critic_loss": Literal["mmd", "ct"],
        "generator_loss": Literal["mmd", "ct"],
    },
    choosing=["critic_loss", "generator_loss", "kernel"],
    reproduces={
        "Fig. 12": "CT in four spaces, on images",
        "Table 1": "CIFAR-10 FID by feature space",
        "Table 2": "CIFAR-10 FID by critic loss and generator loss",
    },
    minutes={"quick": 0.5, "cpu": 60},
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

# %% tags=["own-run"]
images = image_figures.show_samples(experiment)

# %% [markdown]
# ## How it is judged
#
# Each claim names the method that should have the lowest Frechet distance to the real images.
# [Precision and recall](../book/precision_recall.py) explains the scores.

# %% tags=["study"]
def wins(
    name: str, statement: str, source: str, winner: str, *rivals: str
) -> Claim:
    test = partial(lowest, winner=winner, rivals=list(rivals))
    return Claim(
        name, statement, "the lowest Frechet distance", source, test, ours=True
    )


CLAIMS = [
    wins(
        "own-space",
        "CT does best in a space that CT trains",
        "Table 1, Fig. 12",
        "CT",
        "CT in GAN",
        "CT on slices",
        "CT in MMD",
    ),
    wins(
        "ct-improves-slices",
        "CT improves on SWG in its slices",
        "Table 1",
        "CT on slices",
        "SWG",
    ),
]
for name in KERNELS:
    *others, both = (cell_label(*losses, name) for losses in CELLS)
    statement = f"With the {name.replace('_', ' ')} kernel, CT is the best loss for both networks"
    CLAIMS += [
        wins(
            f"ct-twice-{name.replace('_', '-')}",
            statement,
            "Table 2",
            both,
            *others,
        )
    ]

# %% tags=["own-run"]
image_figures.show_curves(experiment)
image_figures.show_scores(experiment)
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## The recorded run

# %% tags=["hide-input"]
pools = experiment.recorded()
shortened = [pool for pool in pools if pool.skip_reason]
image_figures.show_recorded([pool for pool in pools if pool not in shortened], CLAIMS)

# %% [markdown]
# Our Table 2, folded below, comes from still smaller runs. Using CT for both networks is best with
# neither kernel, but one seed at this size cannot rank the losses.

# %% tags=["hide-input", "hide-output"]
image_figures.show_recorded(shortened, CLAIMS, lead="")

# %% [markdown]
# `ctlib reproduce encoders --preset paper` trains all thirteen models on CIFAR-10, and needs a GPU.
