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
# # Photographs
#
# Is CT a better loss for an image model than the one that the model came with? The paper takes
# established models, keeps their networks, and swaps in CT. We had only its appendix, so the
# comparison and the ablation of $\rho$ are our reconstruction.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # a path to images, or photos (embedded) or cifar10 (downloaded)
methods: str = FROM_PRESET  # which to train, separated by commas: dcgan,ct,swg,swg_ct,mmd,mmd_ct,sngan,sngan_ct,stylegan2,stylegan2_ct,debiased_ct,ablation
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # images on each side of a mini-batch, 4 to 4096
steps: int = FROM_PRESET  # training steps in each run
size: int = FROM_PRESET  # 32, 64, 128 or 256 pixels
backbone: str = FROM_PRESET  # the networks: dcgan, resnet, stylegan2 or small_dcgan
overrides: Optional[str] = None  # any other settings of every run, such as 'slope: 0.2, beta2: 0.9'

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
channels: int = FROM_PRESET  # 3 for colour, 1 for grey
crop: Optional[int] = None  # side of the central square kept of each image; unset, the shorter side
value_range: Optional[str] = None  # the values of black and white, such as -1,1
width: float = FROM_PRESET  # factor on the networks' channels; 1 is the paper's
learning_rate: float = FROM_PRESET  # Adam's rate for the generator
encoder_rate: float = FROM_PRESET  # Adam's rate for an encoder or a critic; 0 freezes it
beta1: float = FROM_PRESET  # Adam's decay for the mean of the gradient
beta2: float = FROM_PRESET  # Adam's decay for the square of the gradient
decay_steps: int = FROM_PRESET  # steps over which the rates fall; 0 holds them
half_life: int = FROM_PRESET  # steps after which weights count half in the averaged generator; 0 for none
encoder_interval: int = FROM_PRESET  # generator steps per step of CT's encoder
loss_floor: float = FROM_PRESET  # the generator waits for CT's encoder while the loss is below this; 0 for never
features: int = FROM_PRESET  # length of the output of CT's encoder
navigator: str = FROM_PRESET  # gaussian (one variance), mlp (Table 5) or, on a line, embedding
navigator_rate: float = FROM_PRESET  # Adam's rate for the navigator; 0 freezes it
log_variance: float = FROM_PRESET  # the gaussian navigator's starting phi; lower is sharper
samples: int = FROM_PRESET  # how many samples to measure on
jobs: int = 1  # training runs at one time, each in a process of its own
extractor: str = FROM_PRESET  # the features to measure on: inception, dinov2, resnet18, digits or pixels
resolution: int = FROM_PRESET  # pixels that dinov2 sees (a multiple of 14), or the most that pixels keeps
weights: Optional[str] = None  # a local copy of the extractor's weights
precision: str = FROM_PRESET  # of the networks: float32, bfloat16, or auto, which is bfloat16 on cards that have it
gpus: Optional[int] = None  # ranks that share each run: one for each card, or processes on a CPU
micro_batch: Optional[int] = None  # the most images that a rank computes at one time

# %% tags=["hide-input"]
from ctlib.study import image_figures
from ctlib.study.experiment import Experiment
from ctlib.study.showing import show_lead
from ctlib.study.tables import means

show_lead("natural_images", "samples", image_figures.FIGURES["samples"])

# %% [markdown]
# **On CIFAR-10 at the `cpu` preset, CT draws small, rough photographs, and DCGAN draws better ones.**
# They have skies, ground and something in between, but few show an object that you could name, and
# none is a copy of its nearest training image. DINOv2 tells nearly all of them from the data, so
# only the coarse curves leave the origin. Either cost alone does worse than any mixture of the two,
# though on one seed the gaps are small, and $\rho = 0.5$ is not the best mixture.
#
# CT needed our [loss floor](../book/training_images.md#symptoms-and-remedies) for this. Without it,
# the same networks drew only tinted blobs. The paper has no floor, but it has four times the width
# and the batch, and trains over a hundred times as long, so this says little about its result.
# Figs 5, 15 and 16 get no verdict, because we found no threshold that tells photographs from blobs.
# Our copy of CIFAR-10 is a JPEG of each training image, so it is slightly lossy.

# %% [markdown]
# ## Own loss against CT
#
# The models are DCGAN, SWG, MMD-GAN, SNGAN and StyleGAN2, which [Methods](../book/methods.py)
# defines. The ablation trains CT again at $\rho$ = 1, 0.75, 0.25 and 0. `gpu` and `paper` run them
# all, and `cpu` runs DCGAN, CT and the ablation. `gpu` adds a GAN with our [debiased CT added](debiased_images.ipynb#the-rivals).
#
# The `quick` preset trains two narrow models for seconds, on embedded crops of two photographs, and
# measures them on pixels. It shows the machinery and judges no claim, so the book folds its pictures
# away. The results are in the [recorded run](#the-recorded-run).

# %% tags=["study"]
from functools import partial

from pandas import DataFrame

from ctlib.study import (
    Claim,
    Outcome,
    Parameters,
    Study,
    image_run,
    side_by_side,
    span,
)
from ctlib.study.images import ACCEPTS, ALIASES, photo_presets
from ctlib.study.measuring import photo_metrics
from ctlib.study.methods import IMAGE_METHODS
from ctlib.training.spec import RunSpec

WITH_CT = {
    "dcgan": "ct",
    "swg": "swg_ct",
    "mmd": "mmd_ct",
    "sngan": "sngan_ct",
    "stylegan2": "stylegan2_ct",
}
PAIRED = [name for pair in WITH_CT.items() for name in pair]
METHODS = [*PAIRED, "debiased_ct", "ablation"]


def plan(p: Parameters) -> list[RunSpec]:
    specs = [
        image_run(p, name) for name in p.chosen(METHODS) if name != "ablation"
    ]
    if "ablation" in p.chosen(METHODS):
        specs += [
            image_run(p, "ct", rho=rho, label=f"CT, rho = {rho:g}")
            for rho in (1, 0.75, 0.25, 0)
        ]
    return specs


study = Study(
    "image_experiments/natural_images",
    presets=photo_presets(
        quick={"methods": "dcgan,ct"},
        cpu={"methods": "dcgan,ct,ablation"},
        paper={"methods": ",".join([*PAIRED, "ablation"])},
    ),
    plan=plan,
    measure=photo_metrics,
    methods=METHODS,
    aliases=ALIASES,
    accepts=ACCEPTS,
    reproduces={
        "Fig. 5": "Samples of CIFAR-10, CelebA and LSUN",
        "Fig. 15": "More image samples",
        "Fig. 16": "More image samples",
        "FID comparison": "Five image models, each with its own loss and with CT",
        "rho ablation": "CIFAR-10 FID against rho",
    },
    paper_datasets=["celeba", "lsun"],
    minutes={"quick": 0.5, "cpu": 60, "gpu": 100_000, "paper": 700_000},
    kept=32,
    keeps_every_seed=True,
)

# %%
experiment = Experiment(study, globals())
experiment.train()

# %% [markdown]
# A generator that memorised its data would also look good, so we compare CT's samples with their
# closest training images.

# %% mystnb={"code_prompt_hide": "Hide this page's own run", "code_prompt_show": "Show this page's own run"} tags=["hide-cell"]
images = image_figures.show_samples(experiment)
image_figures.show_nearest(experiment, "CT")

# %% [markdown]
# ## How it is judged
#
# A lower Frechet distance is better. It is FID only on Inception features, which `paper` uses.
# [Precision and recall](../book/precision_recall.py) explains the other columns.

# %% tags=["study"]
def lowest(runs: DataFrame, winner: str, rivals: list[str]) -> Outcome:
    found = side_by_side(runs, "frechet_distance", "method", [winner, *rivals])
    return found[winner] < found[rivals].min(axis=1), "; ".join(
        f"{name}: {span(found[name], '.4g')}" for name in found
    )


claim = partial(Claim, ours=True)
CLAIMS = []
for name, changed in WITH_CT.items():
    own, with_ct = IMAGE_METHODS[name].label, IMAGE_METHODS[changed].label
    test = partial(lowest, winner=with_ct, rivals=[own])
    CLAIMS += [
        claim(
            f"ct-improves-{name}",
            f"{own} improves when CT replaces its loss",
            "a lower Frechet distance",
            "FID comparison",
            test,
        )
    ]
test = partial(lowest, winner="CT", rivals=["CT, rho = 1", "CT, rho = 0"])
CLAIMS += [
    claim(
        "both-costs-help",
        "The two costs together do better than either alone",
        "a lower Frechet distance at rho = 0.5 than at 0 and at 1",
        "rho ablation",
        test,
    )
]

# %% mystnb={"code_prompt_hide": "Hide this page's own run", "code_prompt_show": "Show this page's own run"} tags=["hide-cell"]
image_figures.show_curves(experiment)
image_figures.show_scores(experiment)
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## The recorded run
#
# The SWG, MMD-GAN and SNGAN pairs are recorded with fewer steps, narrower networks and fewer samples than
# `cpu` has, so compare their distances only with each other. All six learn something of photographs, but
# none draws objects. SNGAN keeps a purple tint and a frame, and CT-SNGAN's loss stays well under its floor,
# so its generator mostly waits. Each model's own loss is slightly ahead of CT, which one seed at this size
# cannot establish.

# %% tags=["hide-input"]
image_figures.show_recorded(experiment, CLAIMS)

# %% [markdown]
# ## At the paper's scale
#
# ```bash
# ctlib reproduce natural_images --preset paper \
#     -p dataset cifar10 -p dataset img_align_celeba.zip -p dataset bedroom_train_lmdb
# ```
#
# A data set with `celeba`, `lsun` or `lmdb` in its name is read at 64 pixels, with the networks of
# Tables 8 and 10. The paper names no crop for CelebA; set `crop` to choose one, and `results.json`
# records it. `gpu` and `paper` need a card, and we have run only their first steps, with narrow
# networks on a CPU.
#
# Here CT trained its own encoder. [The next chapter](encoders.ipynb) asks whether it has to.
