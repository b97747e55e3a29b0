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
methods: str = FROM_PRESET  # which to train, separated by commas: dcgan,adversarial_ct,swg,swg_ct,mmd,mmd_ct,sngan,sngan_ct,stylegan2,stylegan2_ct,gan_debiased_ct,ablation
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
from ctlib.study.tables import means

show_lead("natural_images", "samples", image_figures.FIGURES["samples"])

# %% [markdown]
# **On CIFAR-10 at the `cpu` preset, CT draws small, rough photographs, and DCGAN draws better ones.**
# They have skies, ground and something in between, but few show an object that you could name, and
# none is a copy of its nearest training image. DINOv2 tells nearly all of them from the data, so
# only the coarse curves leave the origin. Either cost alone does worse than any mixture of the two,
# though on one seed the gaps are small, and $\rho = 0.5$ is not the best mixture. On [CelebA and bedrooms](#celeba-and-bedrooms), too, DCGAN is ahead.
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
# measures them on pixels. It shows the machinery and judges no claim, so the results
# are in the [recorded runs](#recorded-runs).

# %% tags=["study"]
from functools import partial

from ctlib.study import (
    ACCEPTS,
    IMAGE_METHODS,
    Claim,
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
METHODS = [*PAIRED, "gan_debiased_ct", "ablation"]


def plan(p: Parameters) -> list[RunSpec]:
    specs = [
        image_run(p, name) for name in p.chosen(METHODS) if name != "ablation"
    ]
    if "ablation" in p.chosen(METHODS):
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

# %% tags=["own-run"]
experiment.train()

# %% [markdown] tags=["own-run"]
# A generator that memorised its data would also look good, so we compare CT's samples with their
# closest training images.

# %% tags=["own-run"]
images = image_figures.show_samples(experiment)
image_figures.show_nearest(experiment, "CT")

# %% [markdown]
# ## How it is judged
#
# A lower Frechet distance is better. It is FID only on Inception features, which `paper` uses.
# [Precision and recall](../book/precision_recall.py) explains the other columns.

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
# ### CelebA and bedrooms
#
# **The paper's CT draws faces at 64 pixels, and in all four pairs the model's own loss has the lower distance.** Each pair has equal steps, one seed
# and narrow networks, so this is no verdict on the paper. SNGAN's bedrooms, and a few of DCGAN's and CT-SNGAN's, begin to look like rooms.
#
# All have the `cpu` recipe of CIFAR-10. The ResNets train and are scored in bfloat16, so they have a table of their own, in which
# CT-SNGAN on CelebA had a slower processor. CT-SNGAN's loss stays under its floor, so its generator often waits. On a shorter, narrower
# run with another seed, it did no better without the floor, nor SNGAN with a faster discriminator.
#
# `celeba-20k` and `lsun-bedrooms-10k` are [public subsets](debiased_images.ipynb#recorded-runs), of 20,000 and 10,000 images.

# %% tags=["hide-input"]
pools = experiment.recorded()
large = [pool for pool in pools if pool.parameters.preset == "cpu" and pool.parameters.size == 64]
large.sort(key=lambda pool: (pool.parameters.dataset, pool.parameters.methods))
for pool in large:
    draw_pool(pool, image_figures.KEPT)
image_figures.show_together(large, {"frechet_distance": ".0f", "knn_coverage": ".2f", "seconds": ".0f"})
show_commands(*large)

# %% [markdown]
# In colour and layout alone, DCGAN's curve lies outside CT's on both sets, and the ResNets' lie far inside both.
# There SNGAN is ahead of CT-SNGAN on faces, and behind it on bedrooms.

# %% tags=["hide-input", "hide-output"]
for pool in large:
    draw_pool(pool, image_figures.COARSE)

# %% [markdown]
# ### CIFAR-10
#
# **On the ResNet, CT is ahead of SNGAN's own loss**, with the whole `cpu` recipe and one seed. CT draws varied shapes on
# backgrounds, though its loss stays under its floor. SNGAN repeats a few layouts. Neither reaches DCGAN.
#
# That pair and those of SWG and MMD-GAN are also recorded with fewer steps, narrower networks and fewer samples,
# so compare those six distances only with each other. None draws objects, and each model's own loss is slightly ahead
# of CT. With one seed each, either the recipe or chance could have turned the order.

# %% tags=["hide-input", "hide-output"]
image_figures.show_recorded([pool for pool in pools if pool not in large], CLAIMS)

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
