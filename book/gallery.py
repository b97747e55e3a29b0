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
# Our version of every figure and table in the CT paper {cite:p}`zheng2021` and on the poster of
# {cite:t}`simon2019`. Each is from the largest [recorded run](results.md), and its caption says if that
# has the published settings. The command under it runs those settings. The linked page has the command
# that repeats the record, and the [scoreboard](scoreboard.py) says which claims held.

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

DISTANCE = {"frechet_distance": ".0f", "knn_precision": ".2f", "knn_coverage": ".2f"}
BANDS = "A band spans the seeds."


@cache
def recorded(notebook: str) -> list[Pool]:
    return leading(pools(catalogue.load(notebook).study, results_root()))


def picture(notebook: str, name: str, alt: str, note: str = "", **parameters: object) -> None:
    for pool in recorded(notebook):
        for record in pool.records:
            file = record.picture(name)
            if file and parameters.items() <= record.results.parameters.items():
                caption = captioned(f"{note} {pool.recipes}.".strip(), record.results)
                page.show(file.read_bytes(), caption, alt)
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
    caption = f"{found[0][0].recipes}. {runs_origin(found[0][0].parameters.preset, runs)}"
    page.show(figure, caption, "The first samples on each data set.")


def samples(notebook: str, query: str) -> None:
    for pool, runs in chosen(notebook, query)[:1]:
        runs = with_samples(runs)
        figure = sample_grids(samples_by_method(runs))
        caption = f"{pool.recipes}. {runs_origin(pool.scale, runs)}"
        page.show(figure, caption, "Each method's first samples.")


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
            f"{pool.recipes}. {runs_origin(pool.scale, runs)}",
            "Each method's density at the freeze and at the end, beside that of the data.",
        )


# %% [markdown]
# ## The CT paper
#
# We worked from its appendix, so the contents of Figs 2 to 6 and of Tables 1 and 2 are
# [reconstructed](differences.md), and two more results go by name.
#
# ### Fig. 1
#
# Gradient descent brings one normal distribution onto another, as the navigator sharpens. Page:
# [](../toy_experiments/normal_normal.py)

# %% tags=["remove-input"]
picture("normal_normal", "fig1", "Traces of descent, and the costs against theta.")

# %% [markdown]
# ```bash
# ctlib reproduce normal_normal --preset paper
# ```
#
# ### Fig. 2
#
# The forward cost, the backward cost and both together fit a mixture on a line. Page:
# [](../toy_experiments/mixture_1d.py)

# %% tags=["remove-input"]
picture("mixture_1d", "fig_2", "Densities, costs and divergences for three values of rho.")

# %% [markdown]
# ```bash
# ctlib reproduce mixture_1d --preset paper
# ```
#
# ### Fig. 3
#
# Four methods fit eight Gaussians, as one of them grows rare. Page: [](../toy_experiments/rare_mode.py)

# %% tags=["remove-input"]
picture("rare_mode", "fig_3", "Each method's samples at each weight of the rare mode.")

# %% [markdown]
# ```bash
# ctlib reproduce rare_mode --preset paper
# ```
#
# ### Fig. 4
#
# CT is minimised in four spaces, each beside the method that it comes from. Page:
# [](../toy_experiments/feature_spaces.py)

# %% tags=["remove-input"]
picture("feature_spaces", "fig_4", "Each method's density on eight Gaussians.")

# %% [markdown]
# ```bash
# ctlib reproduce feature_spaces --preset paper
# ```
#
# ### Table 1
#
# The same four spaces, scored on CIFAR-10. Our distance is not the paper's FID. Page:
# [](../image_experiments/encoders.py)

# %% tags=["remove-input"]
scores("encoders", "method.str.match('CT|SWG')")

# %% [markdown]
# ```bash
# ctlib reproduce encoders --preset paper -p methods swg,gan_ct,swg_ct,mmd_ct,adversarial_ct
# ```
#
# ### Table 2
#
# The critic and the generator each get the MMD or CT, with one of two kernels. Page:
# [](../image_experiments/encoders.py)

# %% tags=["remove-input"]
scores("encoders", "method.str.startswith('critic')")

# %% [markdown]
# ```bash
# ctlib reproduce encoders --preset paper -p methods grid
# ```
#
# ### FID comparison
#
# Image models are trained with their own loss, and with CT. Page:
# [](../image_experiments/natural_images.py)

# %% tags=["remove-input"]
scores("natural_images", "~method.str.contains('rho')")

# %% [markdown]
# ```bash
# ctlib reproduce natural_images --preset paper
# ```
#
# ### rho ablation
#
# CT is scored on CIFAR-10 as the balance moves. The row `CT` has $\rho = 0.5$. Page:
# [](../image_experiments/natural_images.py)

# %% tags=["remove-input"]
scores("natural_images", "size == 32 and (method == 'CT' or method.str.contains('rho'))")

# %% [markdown]
# ```bash
# ctlib reproduce natural_images --preset paper -p methods adversarial_ct,ablation
# ```
#
# ### Fig. 5
#
# Samples of CT on CIFAR-10, CelebA and bedrooms. Ours are from narrow CNNs, and under them is DCGAN with its own loss.
# Page: [](../image_experiments/natural_images.py)

# %% tags=["remove-input"]
photographs("CT", "DCGAN")

# %% [markdown]
# ```bash
# ctlib reproduce natural_images --preset paper -p methods adversarial_ct,sngan_ct \
#     -p dataset cifar10 -p dataset img_align_celeba.zip -p dataset bedroom_train_lmdb
# ```
#
# ### Fig. 6
#
# The ResNets draw bedrooms at 128 pixels and faces at 256. Ours are an eighth as wide. **Only the first picture has
# the paper's loss**, and the others have our perceptual CT. Page: [](../image_experiments/high_resolution.py)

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
# ### Fig. 7
#
# Five methods train on eight Gaussians, and half-way all but the generators stop learning. Page:
# [](../toy_experiments/stability.py)

# %% tags=["remove-input"]
frozen("8gaussians")

# %% [markdown]
# ```bash
# ctlib reproduce stability --preset paper -p dataset 8gaussians
# ```
#
# ### Fig. 8
#
# The same on the Swiss roll. Page: [](../toy_experiments/stability.py)

# %% tags=["remove-input"]
frozen("swiss_roll")

# %% [markdown]
# ```bash
# ctlib reproduce stability --preset paper -p dataset swiss_roll
# ```
#
# ### Fig. 9
#
# The same on half moons. Page: [](../toy_experiments/stability.py)

# %% tags=["remove-input"]
frozen("half_moons")

# %% [markdown]
# ```bash
# ctlib reproduce stability --preset paper -p dataset half_moons
# ```
#
# ### Fig. 10
#
# The same on 25 Gaussians. Page: [](../toy_experiments/stability.py)

# %% tags=["remove-input"]
frozen("25gaussians")

# %% [markdown]
# ```bash
# ctlib reproduce stability --preset paper -p dataset 25gaussians
# ```
#
# ### Fig. 11
#
# Fig. 4 on the other three sets. Page: [](../toy_experiments/feature_spaces.py)

# %% tags=["remove-input"]
picture("feature_spaces", "fig_11", "Each method's density on three data sets.")

# %% [markdown]
# ```bash
# ctlib reproduce feature_spaces --preset paper
# ```
#
# ### Fig. 12
#
# Samples of CT in the four spaces, on CIFAR-10. Page: [](../image_experiments/encoders.py)

# %% tags=["remove-input"]
picture("encoders", "samples", "Real images, and samples from each space.")

# %% [markdown]
# ```bash
# ctlib reproduce encoders --preset paper -p methods gan_ct,swg_ct,mmd_ct,adversarial_ct
# ```
#
# ### Fig. 13
#
# CT and the Wasserstein distance train a generator on small and large batches. Page:
# [](../toy_experiments/batch_size.py)

# %% tags=["remove-input"]
picture(
    "batch_size",
    "fig_13",
    "The distance during training and the final densities, by batch size.",
    BANDS,
)

# %% [markdown]
# ```bash
# ctlib reproduce batch_size --preset paper
# ```
#
# ### Table 6
#
# How many of Stacked-MNIST's 1,000 modes each method finds. PresGAN has one seed. The published
# figures are on the page. Page: [](../image_experiments/stacked_mnist.py)

# %% tags=["remove-input"]
scores("stacked_mnist", "steps > 0", {"modes": ".0f", "kl": ".3f", "digit_share": ".2f"})

# %% [markdown]
# ```bash
# ctlib reproduce stacked_mnist --preset paper
# ```
#
# ### Fig. 14
#
# The samples behind Table 6, with a digit in each colour channel. The same command draws them. Page:
# [](../image_experiments/stacked_mnist.py)

# %% tags=["remove-input"]
samples("stacked_mnist", "steps > 0")

# %% [markdown]
# ### Fig. 15 and Fig. 16
#
# Samples as in Fig. 5, whose command draws them, but from the ResNet. Under it is SNGAN with its own loss.
# Page: [](../image_experiments/natural_images.py)

# %% tags=["remove-input"]
photographs("CT-SNGAN", "SNGAN")

# %% [markdown]
# ### Fig. 17
#
# StyleGAN2 draws bedrooms and faces at 256 and 1024 pixels, with the command of Fig. 6. Ours stop at 256, and **have our
# perceptual CT in place of the paper's loss**. They are a sixteenth as wide, and draw no rooms. The last picture is from the ResNet, which does, in over three times the steps.
# Page: [](../image_experiments/high_resolution.py)

# %% tags=["remove-input"]
large(methods="perceptual_stylegan2", size=256, dataset=FACES)
large(methods="perceptual_stylegan2", size=256, dataset=ROOMS)
large(methods="perceptual_resnet", size=256, dataset=ROOMS)

# %% [markdown]
# ### Tables 5 and 7 to 12
#
# These describe the networks, which [`ctlib.models`](api.md#images-and-their-networks) builds.
# [](methods.py#where-the-sources-disagree) lists where the authors' code differs from them.
#
# ## The poster
#
# Its opening picture, of two failures with one Frechet distance, is [drawn in closed
# form](precision_recall.py#one-distance-opposite-failures).
#
# ### CIFAR modes
#
# The curves, as the samples lack some of the data's five classes, or have more. The sets are the authors' own. Page:
# [](../image_experiments/pr_modes.py)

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
# ### ImageNet modes
#
# The curves, as two sets of 80 classes share more of them. Ours are of **Tiny ImageNet**, at 64 pixels.
# Page: [](../image_experiments/pr_modes.py)

# %% tags=["remove-input"]
picture("pr_modes", "overlap", "Each estimator's curves, over the ideal squares.", BANDS)

# %% [markdown]
# ```bash
# ctlib reproduce pr_modes --preset paper -p dataset imagenet/train
# ```
#
# ### Generated images
#
# The curves of three published GANs of different FID. We do not have those generators. Ours are a published diffusion model of
# CIFAR-10 at a few sampling steps, and perceptual CT. Page: [](../image_experiments/pr_generators.py)

# %% tags=["remove-input"]
picture(
    "pr_generators",
    "curves",
    "A curve for each generator.",
    "The legend gives each one's Frechet distance. A band spans the classifier's seeds.",
    dataset="cifar10-train-png",
)

# %% [markdown]
# ```bash
# ctlib reproduce pr_generators --preset paper -p dataset cifar10 -p extractor inception -p generators first/,second/,third/
# ```
