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
# # High resolution
#
# The paper's Figs 6 and 17 show CT training ResNets at up to 256 pixels, and StyleGAN2 {cite:p}`karras2020` at up to 1024.
# **We have not run these at their scale, and at ours the paper's loss fails.** With networks an eighth as wide, on a CPU,
# it draws only [patches of colour](#recorded-runs). The faces below come from a loss of our own.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # a path to images or the name of a set; at paper, each case has its own
size: int = FROM_PRESET  # 32 to 1024 pixels, a power of two; 256 at most for the ResNet
methods: str = FROM_PRESET  # which to train, separated by commas: stylegan2,stylegan2_ct,stylegan2_debiased_ct,sngan_ct,perceptual_resnet,perceptual_stylegan2,start, or the cases that the page lists
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # images on each side of a mini-batch, 4 to 4096
steps: int = FROM_PRESET  # training steps in each run

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
width: float = FROM_PRESET  # factor on the networks' channels; 1 is the paper's
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from ctlib.study import image_figures
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_commands, show_lead, show_methods
from ctlib.study.tables import means


def show_large(method: str, size: int, dataset: str) -> None:
    caption = f"The first samples, at {size} pixels. None was picked by eye."
    show_lead("high_resolution", "samples", caption, methods=method, size=size, dataset=dataset)


FACES, ROOMS = "celeba-hq-2087", "lsun-bedrooms-10k"
show_large("perceptual_resnet", 256, FACES)

# %% [markdown]
# These faces took about an hour of CPU time, with our [perceptual CT](debiased_images.ipynb) and the paper's ResNet generator at an eighth of its width.
# They were trained with mirrored images, three Sinkhorn steps and a falling learning rate. The faces are whole, but several have crooked features and streaks.
#
# ## The methods
#
# `perceptual_resnet` and `perceptual_stylegan2` train those generators with perceptual CT, on batches of 16. At 256 pixels,
# its frozen encoder sees the images at 128, which saves three quarters of its work.
#
# StyleGAN2's generator turns noise into a *style*, which scales the channels of every convolution. Its
# training has four more parts, and `stylegan2_ct` keeps them all when the paper's CT replaces the loss.
#
# | Part | What it does | Setting |
# |---|---|---|
# | R1 | Every 16th step, penalises the discriminator's gradient at real images | `r1` |
# | Path length | Every 4th step, on half the batch, evens out how far a change of style moves the image | `path_length` |
# | Style mixing | Gives a sample's later layers a second style, so that layers learn separate roles | `mixing` |
# | Averaged generator | Draws the samples, with a half-life of 10,000 images | `half_life` |
#
# With CT, the discriminator outputs a unit vector of features $f(x)$, and the paper does not say what R1 then means. We
# penalise the sum of all the features' squared gradients, and estimate it along a random direction $v \sim \mathcal N(0, I)$:
#
# $$
# \frac{\gamma}{2} \sum_k \lVert \nabla_x f_k(x) \rVert^2
# = \frac{\gamma}{2} \, \mathbb E_v \lVert \nabla_x \, v^\top f(x) \rVert^2 .
# $$
#
# With one output this is the usual R1, although the usual $\gamma$ need not suit bounded features.
#
# The default preset, `quick`, is too short to judge by.

# %% tags=["study"]
from dataclasses import replace
from functools import partial

import numpy as np
from pandas import DataFrame

from ctlib.study import (
    ACCEPTS,
    IMAGE_METHODS,
    Claim,
    Dataset,
    NotRun,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    distance_floor,
    image_metrics,
    image_run,
    nearest_ratio,
    photo_presets,
    plain_name,
    side_by_side,
    span,
    usual_micro_batch,
)

# The paper's five runs, and a baseline of ours: the method, the data and the pixels.
CASES = {
    "resnet_lsun_128": ("sngan_ct", "lsun", 128),
    "resnet_celeba_hq_256": ("sngan_ct", "celeba_hq", 256),
    "stylegan2_lsun_256": ("stylegan2_ct", "lsun", 256),
    "stylegan2_ffhq_256": ("stylegan2_ct", "ffhq", 256),
    "stylegan2_ffhq_1024": ("stylegan2_ct", "ffhq", 1024),
    "own_loss_ffhq_256": ("stylegan2", "ffhq", 256),
}
LOSSES = ["stylegan2", "stylegan2_ct", "stylegan2_debiased_ct"]
OURS = IMAGE_METHODS["perceptual_ct"]
UNBALANCED = {"sinkhorn_steps": 0}  # more steps have not been compared on large images
PERCEPTUAL = {
    f"perceptual_{name.lower()}": replace(
        OURS,
        label=f"perceptual CT on {name} (ours)",
        short=OURS.short | {"backbone": name.lower(), "batch_size": 16} | UNBALANCED | own,
    )
    for name, own in (
        ("ResNet", {}),
        ("StyleGAN2", {"learning_rate": 0.01, "even_start": False}),
    )
}
METHODS = [*LOSSES, "sngan_ct", *PERCEPTUAL, "start", *CASES]
START = "after one step"


def plan(p: Parameters) -> list[RunSpec]:
    specs = []
    for name in p.chosen(METHODS):
        method, dataset, size = CASES.get(
            name, ("stylegan2" if name == "start" else name, "ffhq", 256)
        )
        spec = image_run(
            p,
            PERCEPTUAL.get(method, method),
            dataset=p.dataset or dataset,
            size=p.size or size,
        )
        if name in PERCEPTUAL:  # its encoder sees 128 pixels at most
            spec = spec.but(downsample=p.downsample or max(spec.size // 128, 1))
        if name in CASES:  # named by the data that it is really given
            spec = spec.but(
                label=f"{spec.label}, {plain_name(spec.dataset)} at {spec.size}"
            )
        specs.append(
            spec.but(steps=1, label=START) if name == "start" else spec
        )
    return specs


def measure(samples: np.ndarray, data: Dataset, p: Parameters) -> dict:
    return image_metrics(samples, data, p) | {
        "floor": distance_floor(data, len(samples), p),
        "nearest_ratio": nearest_ratio(samples[:50], data),
    }


study = Study(
    "image_experiments/high_resolution",
    presets=photo_presets(
        all={"methods": "stylegan2,stylegan2_ct"},
        smoke={"batch_size": 8},
        quick={"steps": 40, "width": 1 / 32, "batch_size": 16, "samples": 100},
        cpu={
            "methods": "stylegan2,stylegan2_ct,start",
            "steps": 8000,
            "width": 1 / 16,
        },
        gpu={"dataset": "ffhq", "size": 256, "steps": 10_000, "samples": 2000},
        # The paper gives pictures and no score, and 50,000 of the largest would fill 157 GB.
        paper={
            "methods": ",".join(CASES),
            "dataset": None,
            "size": None,
            "samples": 2000,
            "precision": "auto",
        },
    ),
    plan=plan,
    measure=measure,
    methods=METHODS,
    accepts=ACCEPTS,
    reproduces={
        "Fig. 6": "High-resolution samples",
        "Fig. 17": "More high-resolution samples",
    },
    minutes={"quick": 0.3, "cpu": 40},
    kept=lambda spec: 32 if spec.size <= 64 else 0,
    keeps_every_seed=True,
    micro_batch=lambda spec: (
        2**20 // spec.size**2
        if spec.backbone == "resnet"
        else usual_micro_batch(spec)
    ),
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study, methods="stylegan2,stylegan2_ct,perceptual_resnet")

# %% tags=["own-run"]
experiment.train()

# %% [markdown]
# ## How it is judged
#
# The paper gives no score here, so the claims are ours. They compare each method's Frechet distance with that of
# StyleGAN2 after one step (the method `start`), and with that of StyleGAN2 under its own loss.

# %% tags=["study"]
def learns(runs: DataFrame, method: str) -> Outcome:
    found = side_by_side(runs, "frechet_distance", "method", [method, START])
    return found[method] < found[
        START
    ] / 2, f"{span(found[method], '.4g')}, from {span(found[START], '.4g')}"


threshold = "under half the Frechet distance that StyleGAN2 has after one step"
CLAIMS = [
    Claim(
        f"{name}-learns",
        f"A narrow {method} learns",
        threshold,
        "Narrow StyleGAN2",
        partial(learns, method=method),
        ours=True,
    )
    for name, method in (
        ("stylegan2", "StyleGAN2"),
        ("stylegan2-ct", "CT-StyleGAN2"),
    )
]


def level(runs: DataFrame, kind: str) -> Outcome:
    own = runs[runs.objective == "stylegan2"].method.unique()
    if not len(own):
        raise NotRun
    pair = [f"{kind}-{own[0]}", own[0]]
    found = side_by_side(runs, "frechet_distance", "method", pair)
    ct, usual = (found[name] for name in pair)
    return ct < 1.1 * usual, f"{span(ct, '.4g')} against {span(usual, '.4g')}"


CLAIMS += [
    Claim(
        f"{name}-level-with-own-loss",
        f"StyleGAN2 does as well with {words} as with its own loss",
        "a Frechet distance at most a tenth higher",
        "Narrow StyleGAN2",
        partial(level, kind=kind),
        ours=True,
    )
    for name, kind, words in (
        ("ct", "CT", "CT"),
        ("debiased-ct", "debiased CT", "debiased CT added"),
    )
]

# %% tags=["own-run"]
images = image_figures.show_samples(experiment)
image_figures.show_nearest(experiment, *images)
image_figures.show_scores(experiment)
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# Each of these runs has one seed.
#
# - **The paper's CT draws patches of colour** at 128 pixels, in about the time in which perceptual CT draws faces. It uses our recipe for CIFAR-10,
#   and its loss mostly stays below that recipe's [`loss_floor`](../book/training_images.md#symptoms-and-remedies), so its generator often pauses.
# - **Bedrooms are harder than faces.** After 6,000 steps at 256 pixels, perceptual CT draws rough rooms with pale walls, windows and often a bed.
# - **StyleGAN2 learns more slowly than the ResNet.** At a sixteenth of its width, it draws rough faces, and for bedrooms only textures.
# - **No run has the variety of its data:** nearest-neighbour recall is under 0.02 in all of them.

# %% tags=["hide-input"]
show_large("perceptual_resnet", 256, ROOMS)
show_large("perceptual_resnet", 128, FACES)
show_large("sngan_ct", 128, FACES)

# %% [markdown]
# The folded section has both losses on bedrooms at 128 pixels, and StyleGAN2's faces and bedrooms.

# %% tags=["hide-input", "hide-output"]
show_large("perceptual_resnet", 128, ROOMS)
show_large("sngan_ct", 128, ROOMS)
show_large("perceptual_stylegan2", 256, FACES)
show_large("perceptual_stylegan2", 256, ROOMS)

# %% [markdown]
# The *score of real images* is the Frechet distance that other real images get. The [*nearest ratio*](../book/evaluating.md#is-it-a-copy) would be 0 for copies
# of the training set. The data are [subsets](../book/training_images.md#where-to-get-the-papers-data) of CelebA-HQ and LSUN.

# %% tags=["hide-input"]
pools = experiment.recorded()
large = [pool for pool in pools if pool.runs["size"].min() > 64]
SCORES = dict.fromkeys(["frechet_distance", "floor"], ".0f")
SCORES["nearest_ratio"] = ".2f"
large.sort(key=lambda pool: (pool.parameters.dataset, pool.parameters.size, pool.parameters.methods))
image_figures.show_together(large, SCORES)
show_commands(*large)

# %% [markdown]
# ### StyleGAN2 on CIFAR-10
#
# **A narrow StyleGAN2 learns with the paper's CT, but far less than with its own loss.** Its own loss gives
# rough boats and animals in a few poses, while CT, on one seed, gives textured patches.
# Adding our debiased CT to its own loss (`stylegan2_debiased_ct`) makes no clear difference over three seeds.

# %% tags=["hide-input", "hide-output"]
image_figures.show_recorded([pool for pool in pools if pool not in large], CLAIMS, lead="")

# %% [markdown]
# ## At the paper's scale
#
# | `methods` | Networks | Data | Pixels |
# |---|---|---|---|
# | `resnet_lsun_128` | Table 11 | `lsun` | 128 |
# | `resnet_celeba_hq_256` | Table 12 | `celeba_hq` | 256 |
# | `stylegan2_lsun_256` | StyleGAN2, configuration f | `lsun` | 256 |
# | `stylegan2_ffhq_256` | the same | `ffhq` | 256 |
# | `stylegan2_ffhq_1024` | the same | `ffhq` | 1024 |
# | `own_loss_ffhq_256` | the same, with its own loss, which the paper does not show | `ffhq` | 256 |
#
# ```bash
# ctlib fetch --have ffhq=images1024x1024
# ctlib reproduce high_resolution --preset paper -p methods stylegan2_ffhq_256 --slurm --gpus 4
# ```
#
# Without `methods`, `paper` trains all six, at a [high cost](../book/cluster.py#what-it-costs). The appendix does not give their lengths,
# so StyleGAN2 sees its usual 25 million images, and the ResNets take as many steps as the smaller models.
