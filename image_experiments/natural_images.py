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
# Does an image model improve when CT replaces its loss? The paper says so, and this is [our
# reconstruction](../book/gallery.py#where-we-differ-from-the-papers) of its comparison. **We have
# not run it at the paper's scale.** Our CPU runs have a quarter of its network width and batch
# size, and under a hundredth of its steps.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # a path to images, or photos (embedded) or cifar10 (downloaded)
methods: str = FROM_PRESET  # which to train, separated by commas: dcgan,adversarial_ct,swg,swg_ct,mmd,mmd_ct,sngan,sngan_ct,stylegan2,stylegan2_ct,gan_debiased_ct,ablation,authors
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # images on each side of a mini-batch, 4 to 4096
steps: int = FROM_PRESET  # training steps in each run
size: int = FROM_PRESET  # 32, 64, 128 or 256 pixels
backbone: str = FROM_PRESET  # the networks: dcgan, resnet, stylegan2 or small_dcgan

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from ctlib.study import image_figures
from ctlib.study.experiment import Experiment
from ctlib.study.showing import draw_pool, show_commands, show_lead, show_methods
from ctlib.study.tables import means, with_samples

show_lead("natural_images", "samples", image_figures.FIGURES["samples"])

# %% [markdown]
# **At our scale, CT loses to DCGAN on all three seeds of CIFAR-10.** Its samples have skies and
# ground, but few show a recognisable object. Even this needed our setting
# [`loss_floor`](../book/training_images.md#symptoms-and-remedies), which pauses the generator while
# CT is below a threshold. Without it, the networks drew only tinted blobs.

# %% [markdown]
# ## Own loss against CT
#
# The [models](../book/methods.py) are DCGAN, SWG, MMD-GAN, SNGAN and StyleGAN2. Each trains once
# with its own loss, and once with CT between the features of an encoder that learns to maximise CT.
# The *ablation* repeats CT with other values of $\rho$, the weight of the forward cost, and
# `authors` tries [three features of the authors' code](#the-authors-networks).

# %% tags=["study"]
from dataclasses import replace
from functools import partial

from torch import nn

import ctlib
from ctlib.study import (
    ACCEPTS,
    IMAGE_METHODS,
    PAPER_STEPS,
    AdversarialCT,
    Backbone,
    Claim,
    Generator,
    Method,
    Parameters,
    RunSpec,
    Study,
    image_run,
    lowest,
    photo_metrics,
    photo_presets,
)

WITH_CT = {
    "dcgan": "adversarial_ct",
    "swg": "swg_ct",
    "mmd": "mmd_ct",
    "sngan": "sngan_ct",
    "stylegan2": "stylegan2_ct",
}
PAIRED = [name for pair in WITH_CT.items() for name in pair]
METHODS = [*PAIRED, "gan_debiased_ct", "ablation", "authors"]


def their_generator(backbone: Backbone) -> Generator:
    """Ours, but it starts with a deconvolution, batch norm and a ReLU."""
    dense, to_map, *rest = replace(backbone, own_generator=None).generator()
    latent, channels = dense.in_features, to_map.unflattened_size[0]
    first = [nn.Unflatten(1, (latent, 1, 1)), nn.ConvTranspose2d(latent, channels, 4)]
    return Generator(latent, *first, nn.BatchNorm2d(channels), nn.ReLU(), *rest)


class TheirNavigator(AdversarialCT):
    def build(self, backbone: Backbone) -> None:
        super().build(backbone)
        self.navigator = ctlib.MLPNavigator(self.settings.features, 512, slope=0.01)


def authors_runs(p: Parameters) -> list[RunSpec]:
    ours = IMAGE_METHODS["adversarial_ct"]
    learned = ours.short | {"navigator_rate": 2e-4}
    theirs = replace(ours, objective=TheirNavigator, short=learned)
    generator = {"generator": their_generator}
    five = {"generator_interval": 5, "steps": 2 * (p.steps or PAPER_STEPS), "loss_floor": 0}
    return [
        image_run(p, ours, **generator, label="CT, their generator"),
        image_run(p, theirs, label="CT, their navigator"),
        image_run(p, ours, **five, label="CT, five encoder steps"),
        image_run(p, theirs, **generator, **five, label="CT, all three"),
    ]


def at_size(name: str, size: int) -> Method:
    """Our short ResNet runs have half batches at 32 pixels, and DCGAN's schedule above that."""
    method, own = IMAGE_METHODS[name], {}
    if name in ("sngan", "sngan_ct") and size == 32:
        own = {"batch_size": 32}
    elif name == "sngan":
        own = IMAGE_METHODS["dcgan"].short | {"critic_steps": 1}
    return replace(method, short=method.short | own)


def plan(p: Parameters) -> list[RunSpec]:
    chosen = p.chosen(METHODS)
    specs = [image_run(p, at_size(name, p.size)) for name in chosen if name in IMAGE_METHODS]
    if "authors" in chosen:
        specs += authors_runs(p)
    if "ablation" in chosen:
        specs += [
            image_run(p, "adversarial_ct", rho=rho, label=f"CT, rho = {rho:g}")
            for rho in (1, 0.75, 0.25, 0)
        ]
    return specs


study = Study(
    "image_experiments/natural_images",
    presets=photo_presets(
        quick={"methods": "dcgan,adversarial_ct"},
        cpu={"methods": "dcgan,adversarial_ct,ablation"},
        paper={"methods": ",".join([*PAIRED, "ablation"])},
    ),
    plan=plan,
    measure=photo_metrics,
    methods=METHODS,
    accepts=ACCEPTS,
    reproduces={
        "Fig. 5": "Samples of CIFAR-10, CelebA and LSUN",
        "Fig. 15": "More image samples",
        "Fig. 16": "More image samples",
        "FID comparison": "Five image models, each with its own loss and with CT",
        "rho ablation": "CIFAR-10 FID against rho",
    },
    paper_datasets=["celeba", "lsun"],
    minutes={"quick": 0.5, "cpu": 60},
    kept=lambda spec: 32 if spec.size <= 32 else 12,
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
# To check for copying, we compare CT's samples with their nearest training images.

# %% tags=["own-run"]
images = image_figures.show_samples(experiment)
image_figures.show_nearest(experiment, "CT")

# %% [markdown]
# ## How it is judged
#
# The *Frechet distance* compares the features of real and generated images, and lower is better. It
# is FID only with Inception features, which the `paper` preset uses. *Coverage* is the fraction of
# real images that have a sample nearby. [Precision and recall](../book/precision_recall.py)
# explains the other scores.

# %% tags=["study"]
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

# %% tags=["own-run"]
image_figures.show_curves(experiment)
image_figures.show_scores(experiment)
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# ### CIFAR-10
#
# `CT` uses DCGAN's networks, and `CT-SNGAN` uses SNGAN's ResNets. **In both pairs the model's own loss wins on every seed.**
# The ResNets have batches of 32, and SNGAN takes two critic steps for each generator step, so it uses more time than CT-SNGAN.
# SNGAN also has lower learning rates than DCGAN. With DCGAN's rates and one critic step, its critic came to give every image
# the same output, so its generator stopped learning.
#
# On the first seed, each cost alone does slightly worse than any mixture of the two.

# %% tags=["hide-input"]
pools = experiment.recorded()
large = [pool for pool in pools if pool.parameters.size > 32]
large.sort(key=lambda pool: (pool.parameters.dataset, pool.parameters.methods))
small = [pool for pool in pools if pool not in large]
SCORES = {"frechet_distance": ".0f", "knn_coverage": ".2f"}
THEIRS = "method.str.match('CT, (?!rho)')"  # the runs of `authors`
image_figures.show_together(small, SCORES, f"not {THEIRS}")

# %% [markdown]
# ### CelebA and bedrooms
#
# At 64 pixels, with one seed each, **the model's own loss beats CT in all four pairs.** CT-SNGAN's
# loss stays below `loss_floor`, so its generator often pauses. Both ResNets use DCGAN's learning rates
# and batch size, with which SNGAN's critic survives at this size. The data are subsets of 20,000
# CelebA faces and 10,000 LSUN bedrooms.

# %% tags=["hide-input"]
image_figures.show_together(large, SCORES)
for pool in large:
    draw_pool(pool, image_figures.KEPT)

# %% [markdown]
# In DINOv2 features, precision and recall are both near zero, so the folded section plots them for 8 by 8
# thumbnails. It also has the verdicts and commands.

# %% tags=["hide-input", "hide-output"]
image_figures.show_recorded(small, CLAIMS, lead="")
for pool in large:
    draw_pool(pool, image_figures.COARSE)
show_commands(*large)

# %% [markdown]
# ## The authors' networks
#
# We follow the paper's appendix, and the authors' code differs from it in three ways that could matter.
# `-p methods authors` trains CT with each difference, and with all three.
#
# - Their generator starts with a deconvolution, batch norm and a ReLU, where ours has one linear layer.
# - Their navigator is an MLP whose leaky ReLUs have slope 0.01. Our short runs use a Gaussian navigator.
# - Their first release took five encoder steps for each generator step, with batches of 64.
#   Our version of that turns `loss_floor` off, and trains for twice as many steps.
#
# **None of them changes the outcome at our scale.** Their generator lowers CT's distance a little, but leaves it well above
# DCGAN's, and the other two do not help. With five encoder steps the generator gets only 1,600 updates, against
# 4,000 steps in the other runs. Each is one run at our learning rates, so a longer or a tuned run could differ.

# %% tags=["hide-input"]
image_figures.show_together(small, SCORES, f"{THEIRS} or method in ['DCGAN', 'CT']")
theirs = image_figures.KEPT._replace(choose=lambda runs: with_samples(runs.query(THEIRS)))
for pool in small:
    draw_pool(pool, theirs)

# %% [markdown]
# ## At the paper's scale
#
# ```bash
# ctlib reproduce natural_images --preset paper \
#     -p dataset cifar10 -p dataset img_align_celeba.zip -p dataset bedroom_train_lmdb
# ```
#
# This needs a GPU. A data set with `celeba`, `lsun` or `lmdb` in its name is read at 64 pixels. The
# paper names no crop for CelebA, so set `crop` to choose one.
