# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Gallery
#
# This page shows our version of the figures and tables in the CT paper {cite:p}`zheng2021` and on
# the poster of {cite:t}`simon2019`. Each command runs the experiment at its full scale. **Our image
# results come from short CPU runs**, and are scored by the Frechet distance in DINOv2 features.
# Lower is better, but it cannot be compared with a published FID. The [last
# section](#where-we-differ-from-the-papers) says what we had to reconstruct.
# In captions, names such as `celeba-20k` are subsets with that many images.

# %% tags=["remove-input"]
from collections.abc import Mapping
from functools import cache, partial

from pandas import DataFrame, concat

from ctlib.display import densities, page, plots
from ctlib.runs.recorded import results_root
from ctlib.study import catalogue
from ctlib.study.image_figures import sample_grids, show_together
from ctlib.study.pools import Pool, leading, pools
from ctlib.study.showing import NO_RECORD, captioned, runs_origin
from ctlib.study.tables import first_seed, samples_by_method, with_samples

DISTANCE = {"frechet_distance": ".0f", "knn_coverage": ".2f"}
BANDS = "A band spans the seeds."


@cache
def recorded(notebook: str) -> list[Pool]:
    return leading(pools(catalogue.load(notebook).study, results_root()))


def picture(notebook: str, name: str, alt: str, note: str = "", **parameters: object) -> None:
    for pool in recorded(notebook):
        for record in pool.records:
            file = record.picture(name)
            if file and parameters.items() <= record.results.parameters.items():
                page.show(
                    file.read_bytes(), captioned(f"{alt} {note}".strip(), record.results), alt
                )
                return
    page.say(NO_RECORD)


def chosen(notebook: str, query: str) -> list[tuple[Pool, DataFrame]]:
    found = ((pool, pool.runs.query(query)) for pool in recorded(notebook) if len(pool.runs))
    return [(pool, runs) for pool, runs in found if len(runs)]


def scores(notebook: str, query: str, metrics: Mapping[str, str] = DISTANCE) -> None:
    show_together(recorded(notebook), metrics, query)


def photographs(*methods: str) -> None:
    """As in the paper: a column for each data set, and a row for each method."""
    found = chosen("natural_images", f"method in {methods}")
    found = [(p, runs) for p, runs in found if p.parameters.preset == found[0][0].parameters.preset]
    runs = concat(with_samples(runs) for _, runs in found)
    runs = runs.sort_values("steps").drop_duplicates(["method", "dataset"], keep="last")
    names = sorted(set(runs.dataset), key=lambda name: ("cifar" not in name, name))
    figure, axes = plots.grid(len(methods), len(names), 2.2 * len(methods))
    for ax in axes.flat:
        ax.set_axis_off()
    for run in runs.itertuples():
        ax = axes[methods.index(run.method), names.index(run.dataset)]
        plots.image_grid(ax, run.samples[:12], 4, f"{run.method}, {run.dataset}", ink=False)
    alt = "The first samples on each data set."
    page.show(figure, f"{alt} {runs_origin(found[0][0].parameters.preset, runs)}", alt)


def samples(notebook: str) -> None:
    for pool in recorded(notebook)[:1]:
        runs, alt = with_samples(pool.runs), "Each method's first samples."
        figure = sample_grids(samples_by_method(runs))
        page.show(figure, f"{alt} {runs_origin(pool.scale, runs)}", alt)


def spaces(query: str, alt: str) -> None:
    """From the pool that has the most methods."""
    found = [(pool, first_seed(runs)) for pool, runs in chosen("feature_spaces", query)]
    for pool, runs in sorted(found, key=lambda pair: -len(pair[1]))[:1]:
        rows = {}
        for name, own in runs.groupby("dataset", sort=False):
            rows[name] = [*zip(own.data, own.samples, strict=True), (own.data.iloc[0], None)]
        figure = densities.density_grid(rows, [*own.method, "data"])
        page.show(figure, f"{alt} {runs_origin(pool.scale, runs)}", alt)


def frozen(dataset: str) -> None:
    for pool, runs in chosen("stability", f"dataset == {dataset!r}")[:1]:
        runs = first_seed(runs)
        run = next(runs.itertuples())
        rows = {
            moment: [*((run.data, kept[step]) for kept in runs.snapshots), (run.data, None)]
            for moment, step in (("at the freeze", run.freeze_step), ("at the end", run.steps))
        }
        page.show(
            densities.density_grid(rows, [*runs.method, "data"]),
            runs_origin(pool.scale, runs),
            "Each method's density at the freeze and at the end, beside that of the data.",
        )


# %% [markdown]
# ## Fig. 1
#
# Gradient descent [fits one normal distribution to another](../toy_experiments/normal_normal.py).
# Our sources give no settings, so these are ours.

# %% tags=["remove-input"]
picture(
    "normal_normal", "fig1", "Theta, phi and the costs during descent, and the costs against theta."
)

# %% [markdown]
# ```bash
# ctlib reproduce normal_normal --preset paper
# ```
#
# ## Fig. 2
#
# The forward cost, the backward cost and their mean each [fit a one-dimensional
# mixture](../toy_experiments/mixture_1d.py).

# %% tags=["remove-input"]
picture("mixture_1d", "fig_2", "Densities, costs and divergences for three values of rho.")

# %% [markdown]
# ```bash
# ctlib reproduce mixture_1d --preset paper
# ```
#
# ## Fig. 3
#
# Four methods fit eight Gaussians as [one becomes rare](../toy_experiments/rare_mode.py).

# %% tags=["remove-input"]
picture("rare_mode", "fig_3", "Each method's samples at each weight of the rare mode.")

# %% [markdown]
# ```bash
# ctlib reproduce rare_mode --preset paper
# ```
#
# ## Fig. 4
#
# CT is minimised in [four feature spaces](../toy_experiments/feature_spaces.py).

# %% tags=["remove-input"]
spaces("dataset == '8gaussians'", "Each method's density, followed by CT's in its features.")

# %% [markdown]
# ```bash
# ctlib reproduce feature_spaces --preset paper
# ```
#
# ## Table 1
#
# The same four spaces are [compared on CIFAR-10](../image_experiments/encoders.py).

# %% tags=["remove-input"]
scores("encoders", "method.str.match('CT|SWG') and steps > 1500")

# %% [markdown]
# ```bash
# ctlib reproduce encoders --preset paper -p methods swg,gan_ct,swg_ct,mmd_ct,adversarial_ct
# ```
#
# ## Table 2
#
# The critic and the generator are [each trained with MMD or CT](../image_experiments/encoders.py).

# %% tags=["remove-input"]
scores("encoders", "method.str.startswith('critic')")

# %% [markdown]
# ```bash
# ctlib reproduce encoders --preset paper -p methods grid
# ```
#
# ## Tables 3 and 4
#
# We had only the paper's appendix, which does not describe these tables. The next two entries are
# results of the main text whose numbers we do not know.
#
# ## Image models with and without CT
#
# This stands in for the paper's [FID comparison](../image_experiments/natural_images.py). We have
# computed no FID.

# %% tags=["remove-input"]
scores("natural_images", "~method.str.startswith('CT, ')")

# %% [markdown]
# ```bash
# ctlib reproduce natural_images --preset paper
# ```
#
# ## rho ablation
#
# The weight $\rho$ of the forward cost is [varied on
# CIFAR-10](../image_experiments/natural_images.py). The row `CT` has $\rho = 0.5$.

# %% tags=["remove-input"]
scores("natural_images", "size == 32 and (method == 'CT' or method.str.contains('rho'))")

# %% [markdown]
# ```bash
# ctlib reproduce natural_images --preset paper -p methods adversarial_ct,ablation
# ```
#
# ## Fig. 5
#
# CT [generates photographs](../image_experiments/natural_images.py). DCGAN is shown for comparison.

# %% tags=["remove-input"]
photographs("CT", "DCGAN")

# %% [markdown]
# ```bash
# ctlib reproduce natural_images --preset paper -p methods adversarial_ct,sngan_ct \
#     -p dataset cifar10 -p dataset celeba -p dataset lsun
# ```
#
# ## Fig. 6
#
# **We have not run this at its scale, and at ours the paper's loss fails**, as the first picture
# shows. The other two use [our perceptual CT](../image_experiments/high_resolution.py).

# %% tags=["remove-input"]
large = partial(picture, "high_resolution", "samples", "A narrow network's first samples.")
FACES, ROOMS = "celeba-hq-2087", "lsun-bedrooms-10k"
large(methods="sngan_ct", size=128, dataset=ROOMS)
large(methods="perceptual_resnet", size=128, dataset=ROOMS)
large(methods="perceptual_resnet", size=256, dataset=FACES)

# %% [markdown]
# ```bash
# ctlib reproduce high_resolution --preset paper
# ```
#
# ## Figs 7 to 10
#
# Five methods train on four data sets. Half-way through, [every network except the generator is
# frozen](../toy_experiments/stability.py).

# %% tags=["remove-input"]
for name in ("8gaussians", "swiss_roll", "half_moons", "25gaussians"):
    frozen(name)

# %% [markdown]
# ```bash
# ctlib reproduce stability --preset paper
# ```
#
# ## Fig. 11
#
# This is Fig. 4 on [three other data sets](../toy_experiments/feature_spaces.py), from the same
# command.

# %% tags=["remove-input"]
spaces("dataset != '8gaussians'", "Each method's density on three data sets.")

# %% [markdown]
# ## Fig. 12
#
# These are the [samples behind Table 1](../image_experiments/encoders.py).

# %% tags=["remove-input"]
picture("encoders", "samples", "Real images, and samples from each space.")

# %% [markdown]
# ## Fig. 13
#
# CT and the Wasserstein loss train with [small and large
# batches](../toy_experiments/batch_size.py).

# %% tags=["remove-input"]
picture("batch_size", "fig_13", "The distance during training and the final densities.", BANDS)

# %% [markdown]
# ```bash
# ctlib reproduce batch_size --preset paper
# ```
#
# ## Table 6
#
# We count how many of [Stacked-MNIST's 1,000 modes](../image_experiments/stacked_mnist.py) each
# method finds.

# %% tags=["remove-input"]
scores("stacked_mnist", "steps > 0", {"modes": ".0f", "kl": ".3f"})

# %% [markdown]
# ```bash
# ctlib reproduce stacked_mnist --preset paper
# ```
#
# ## Fig. 14
#
# These are the [samples behind Table 6](../image_experiments/stacked_mnist.py).

# %% tags=["remove-input"]
samples("stacked_mnist")

# %% [markdown]
# ## Figs 15 and 16
#
# This is Fig. 5 [with ResNets](../image_experiments/natural_images.py), from the same command.

# %% tags=["remove-input"]
photographs("CT-SNGAN", "SNGAN")

# %% [markdown]
# ## Fig. 17
#
# The paper trains StyleGAN2 at up to 1024 pixels. **We have not run that.** These are from a narrow
# StyleGAN2 at 256 pixels, trained with [our perceptual
# CT](../image_experiments/high_resolution.py). On bedrooms it learns only textures.

# %% tags=["remove-input"]
large(methods="perceptual_stylegan2", size=256, dataset=FACES)
large(methods="perceptual_stylegan2", size=256, dataset=ROOMS)

# %% [markdown]
# ## Tables 5 and 7 to 12
#
# These describe the networks, which [`ctlib.models`](api.md#images-and-their-networks) builds.
#
# ## CIFAR modes
#
# On the poster, precision-recall curves respond as [classes are dropped or
# added](../image_experiments/pr_modes.py).

# %% tags=["remove-input"]
picture(
    "pr_modes",
    "modes",
    "Each estimator's curves, over the ideal rectangles.",
    BANDS,
    dataset="cifar_modes",
)

# %% [markdown]
# ```bash
# ctlib reproduce pr_modes --preset paper
# ```
#
# ## ImageNet modes
#
# Two sets of 80 classes [share more and more of them](../image_experiments/pr_modes.py). We used
# Tiny ImageNet.

# %% tags=["remove-input"]
picture("pr_modes", "overlap", "Each estimator's curves, over the ideal squares.", BANDS)

# %% [markdown]
# ```bash
# ctlib reproduce pr_modes --preset paper -p dataset imagenet
# ```
#
# ## Generated images
#
# The poster compares three GANs that we do not have. We [compare a diffusion model with perceptual
# CT](../image_experiments/pr_generators.py).

# %% tags=["remove-input"]
picture(
    "pr_generators",
    "curves",
    "Each generator's curve, with its Frechet distance.",
    BANDS,
    dataset="cifar10-train-png",
)

# %% [markdown]
# ```bash
# ctlib reproduce pr_generators --preset paper -p dataset cifar10 -p extractor inception -p generators first/,second/,third/
# ```
#
# ## Where we differ from the papers
#
# We had the CT paper's appendix, the other paper's poster and both teams' public code, but neither
# main text. `ct_loss` has the value and gradients of the paper's Algorithm 1. Debiased CT,
# perceptual CT and the other remedies are ours, and no `paper` preset of a reproduction uses them.
#
# ### What we reconstructed
#
# | Result | What we chose |
# |---|---|
# | Fig. 1 | The start values and learning rates. |
# | Figs 2 and 13 | What Fig. 2 plots, and how KL is estimated. Both use the settings of the authors' code for Fig. 2. |
# | Fig. 3 | The rare mode's weights. |
# | Figs 4 and 11 | The number of random projections, and MMD's settings. |
# | Figs 7 to 10 | The freezing, which the authors' code lacks. |
# | Tables 1 and 2, Fig. 12 | How each feature space is built, and how a kernel becomes CT's cost. |
# | Figs 5, 15 and 16, FID comparison, ablation | How CT is fitted into each model, and how long it trains. |
# | Figs 6 and 17 | The training length, the R1 penalty for an encoder, and bfloat16. |
# | ImageNet modes | The shared fractions and image counts. |
#
# ### The authors' code and their appendix
#
# We follow the appendix, and their released code differs from it in the generator's first layer,
# the navigator and the number of encoder steps.
# [Photographs](../image_experiments/natural_images.ipynb#the-authors-networks) tries each in a short run, and CT still loses to DCGAN.
# Their first release also trained the encoder with a GAN's loss, as `gan_ct` does.
# [Methods](methods.py#where-the-sources-disagree) lists the smaller differences.
#
# ### Our short runs
#
# The presets `smoke`, `quick` and `cpu` depart from the paper in these ways:
#
# - They use [smaller networks and higher learning rates](methods.py), and a Gaussian navigator in
#   place of an MLP. We [tuned](methods.py#tuning) CT more than its rivals on images.
# - On photographs, the generator skips its step while CT is below `loss_floor`, and we score a
#   running average of its weights.
# - The toy encoder has unit-length features and learns on every fifth step.
#
# At every preset, the rival methods are our own implementations.
#
# ### Precision and recall
#
# Our default classifier [combines several kinds of model](precision_recall.py), and
# `classifier="linear"` gives the authors' median of ten linear models. Their code stops training
# early by looking at the test half, which lowers the curve, so we train for a fixed number of
# steps. They assign each pair to training by a coin toss, and we split exactly in half.
