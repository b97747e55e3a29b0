# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Methods and presets
#
# A *method* is a loss for the generator, together with any other networks that it trains. Each is a short class in `ctlib/objectives/`, and its
# name means the same loss on points and on images. A *preset* sets the scale of an experiment.
#
# ## Presets
#
# A preset supplies every parameter that you leave unset.
#
# | Preset | For |
# |---|---|
# | `smoke` | Tests. It is too short to learn anything. |
# | `quick` | Live notebooks, on images that need no download. This is the notebooks' default. |
# | `cpu` | Runs of some minutes on one core, on real data. |
# | `gpu` | Images on one GPU, with the published learning rates but fewer steps. On toy data it equals `cpu`. |
# | `paper` | The published settings. |
#
# The first three use our own *short recipes*, which have higher learning rates and a Gaussian [navigator](navigators.py) in place of the paper's neural one.
# Every preset but `paper` may change between releases.

# %% mystnb={"code_prompt_hide": "Hide each notebook's values", "code_prompt_show": "Show each notebook's values"} tags=["remove-input", "hide-output"]
from ctlib.display import page
from ctlib.runs.results import PRESETS
from ctlib.runs.spec import SETTINGS
from ctlib.study import catalogue
from ctlib.study.images import image_recipe
from ctlib.study.methods import IMAGE_METHODS, TOY_METHODS
from ctlib.study.toys import recipe


def spaced(value: object) -> object:
    return value.replace(",", ", ") if isinstance(value, str) else value


shown = [preset for preset in PRESETS if preset != "smoke"]
for notebook in catalogue.book_notebooks():
    study = catalogue.load(notebook).study
    values = {preset: study.form.public(study.resolve(preset=preset)) for preset in shown}
    rows = [
        {"parameter": name, **{preset: spaced(values[preset].get(name)) for preset in shown}}
        for name in dict.fromkeys(name for own in values.values() for name in own)
        if name != "preset" and len({str(own.get(name)) for own in values.values()}) > 1
    ]
    page.table(rows, f"Where the presets of {study.notebook} differ. A dash means unset.")

# %% [markdown]
# ## On toy data
#
# Within an experiment, all methods share the generator, the data and the number of steps. A *critic* is a network that learns to tell real
# points from generated ones, and [CT's relatives](relatives.py) explains the rival losses.
#
# | Name | The generator minimises | Also trained |
# |---|---|---|
# | `gan` | The non-saturating GAN loss | A discriminator |
# | `wgan_gp` | The critic's negated output | A critic with a gradient penalty of weight 0.1, five times as often |
# | `swd`, `wasserstein_1d` | The squared Wasserstein distance along random directions, or on a line | |
# | `mmd` | The squared maximum mean discrepancy (MMD) of a critic's 16 outputs, with rational quadratic kernels and the dot product | The critic, with penalties on its gradient and outputs |
# | `ct` | CT on the points | A navigator |
# | `debiased_ct` | Our [debiased CT](../toy_experiments/debiased.py) on the points | |
# | `adversarial_ct` | CT on an encoder's outputs | A navigator, and the encoder, which maximises CT |
# | `gan_ct`, `mmd_ct` | CT on the last hidden layer of `gan`'s discriminator, or on the outputs of `mmd`'s critic | A navigator, and that network |
# | `sliced_ct` | CT along random directions | A navigator |
#
# At `paper`, the networks are those of the paper's Table 5, and each batch is used as in the authors' code. CT's generator and navigator are updated together, and then its encoder, on the same
# data and noise. The GAN updates its generator and then its discriminator, each with fresh noise. SWD draws 1,000 directions. The 16 directions of `sliced_ct` and the MMD's settings are our choices.
#
# The short recipes have a deeper generator with two noise inputs, and learning rates that fall along a cosine. CT scales features to unit length, and its encoder learns on one step in five.
# In longer runs the navigator learns more slowly, so that it ends no sharper.

# %% mystnb={"code_prompt_hide": "Hide the short recipes", "code_prompt_show": "Show the short recipes"} tags=["remove-input", "hide-output"]
names = [
    "learning_rate",
    "beta1",
    "encoder_rate",
    "penalty",
    "directions",
    "log_variance",
    "navigator_rate",
]
rows = []
for name in TOY_METHODS:
    fields = recipe(name, "8gaussians", steps=1200, published=False)
    rows.append({"method": name} | {key: fields.get(key) for key in names})
page.table(rows, "The short recipes on eight Gaussians. The encoder rate is also a critic's.")

# %% [markdown]
# ## On images
#
# The rivals are our own versions, on shared networks. Except in StyleGAN2, every discriminator has spectral norm, so our DCGAN is steadier than the original.
#
# | Name | The generator minimises | Also trained |
# |---|---|---|
# | `adversarial_ct`, `sngan_ct` | The paper's loss: CT on an encoder's outputs, with DCGAN or ResNet networks | The encoder, which maximises CT |
# | `dcgan` | The non-saturating GAN loss | A discriminator |
# | `gan_ct` | CT on the discriminator's last hidden layer | The same |
# | `swg`, `swg_ct` | The Wasserstein distance, or CT, along random directions in that layer | The same |
# | `mmd`, `mmd_ct` | As on toy data | A critic |
# | `ct_mmd` | The MMD of an encoder's outputs | The encoder of `adversarial_ct` |
# | `sngan` | The critic's negated output, with ResNets and a doubled batch | A critic with the hinge loss |
# | `stylegan2` | The GAN loss and a path-length penalty | A discriminator with the R1 gradient penalty |
# | `stylegan2_ct` | CT on that network's outputs, and the same penalty | That network, which maximises CT minus R1 |
# | `pacgan` | The GAN loss | A discriminator that sees 2 images at once, or 4 at `gpu` and `paper` |
# | `veegan` | The discriminator's output, plus the error in recovering the noise from a sample | A network that recovers it, and a discriminator of noise-image pairs. We perturb the noise recovered from real images. |
# | `presgan` | The GAN loss, minus 0.01 times the entropy of its noisy samples, which are scored without the noise | A discriminator, and each pixel's noise level, which we keep between 0.01 and 0.3 |
# | `fixed_ct` (ours) | [Debiased CT in a frozen encoder](../image_experiments/debiased_images.py) | |
# | `perceptual_ct` (ours) | That, plus debiased CT inside small heads on the encoder | The heads, as discriminators |
# | `feature_gan` | The heads' negated outputs | The same |
# | `gan_debiased_ct`, `stylegan2_debiased_ct` (ours) | Debiased CT on a discriminator's features, plus `gan_weight` times the GAN loss | The discriminator |
#
# At `paper`, each method has its published rates, batch size and length. Where our sources give none, we use CT's length and DCGAN's rates.
# CT in another method's features keeps that method's settings. The ResNets start from Xavier's uniform weights, and `mmd` uses them above 32 pixels.
#
# The short recipes have narrow networks, orthogonal starting weights, a running average of the generator's weights, and a navigator that does not learn. They include two
# [remedies](training_images.md#symptoms-and-remedies) of ours: `loss_floor` for CT on photographs, and `logit_scale` for the GANs on Stacked-MNIST.

# %% mystnb={"code_prompt_hide": "Hide the short recipes", "code_prompt_show": "Show the short recipes"} tags=["remove-input", "hide-output"]
names = ["learning_rate", "encoder_rate", "beta1", "beta2", "features", "log_variance"]
on_digits = [name for name, method in IMAGE_METHODS.items() if method.digits]
on_photographs = ["adversarial_ct", "gan_debiased_ct", "dcgan", "stylegan2", "stylegan2_ct"]
on_photographs += ["perceptual_ct", "fixed_ct", "feature_gan"]
for title, digits, methods, more in (
    ("Stacked-MNIST", True, on_digits, ["encoder_interval", "logit_scale"]),
    ("photographs", False, on_photographs, ["loss_floor", "r1", "temperature", "gan_weight"]),
):
    recipes = {name: image_recipe(IMAGE_METHODS[name], "cpu", 1, digits) for name in methods}
    rows = [
        {"method": name, "settings": ", ".join(f"{k} {held[k]}" for k in names + more if k in held)}
        for name, held in recipes.items()
    ]
    page.table(rows, f"The short recipes on {title}.")

# %% [markdown]
# ## Tuning
#
# The methods did not get equal tuning, so read our comparisons beside this table. A *try* is a training run with other settings, on a seed that no reported result uses.
# The tries on images were single runs of up to a few thousand steps.
# Methods and data sets that are not listed borrow a recipe untuned, so a poor result there says little.
#
# | Data | Tries |
# |---|---|
# | Eight Gaussians | 6 for each method and 9 for `mmd_ct`, judged by the error of the density after 1,200 steps. On other toy sets only the navigator's start and rate change. |
# | The same, for [time to a good fit](performance.py#time-to-a-good-fit) | 10 more for CT, and 3 more for each rival |
# | 25 Gaussians | Debiased CT about 30 |
# | The mixture on a line | CT 10 |
# | [Adapting a classifier](own_loop.py#adapting-a-classifier) | 4 for each added term |
# | Stacked-MNIST | CT 3, after more than 12 on other networks; DCGAN about 20; PacGAN 9; `gan_debiased_ct` 3; VEEGAN 1 |
# | CIFAR-10 | CT over 30; `gan_debiased_ct` about 25; DCGAN 10; `gan_ct` 1; `stylegan2` and `stylegan2_ct` a handful each; `stylegan2_debiased_ct` 1 |
# | CIFAR-10 with ResNets | SNGAN 3, over its learning rates and critic steps; CT-SNGAN 3, over its learning rates and `loss_floor` |
# | CIFAR-10, a minute each | Flow matching 11, over the U-Net's size, the batch and the learning rate; perceptual CT 5, over its Sinkhorn steps, temperature and views |
# | CIFAR-10 with labels | Perceptual CT 2; feature GAN 3; DCGAN 2. All varied the starting size of the class vectors. |
# | CelebA | Perceptual CT 9; feature GAN 10; DCGAN 4 |
# | Images of 128 and 256 pixels | Perceptual CT on StyleGAN2 3, on faces only; `sngan_ct` only its CIFAR-10 recipe, with batches of 16 |
#
# ## Where the sources disagree
#
# The `paper` preset follows the paper's appendix, and the authors' released code where the appendix is silent. The exceptions are marked here.
# Neither source gives settings for Fig. 1.
#
# | Matter | Appendix | Authors' code | `paper` follows |
# |---|---|---|---|
# | Batch norm in the navigator and the toy encoder | Yes | No | The code, since batch norm couples the pairs |
# | Adam's betas on toy data | 0.5, 0.99 | 0.9, 0.999 | The appendix |
# | Slope of the leaky ReLUs | 0.1 | 0.01 in the navigator, 0.1 in the encoder | The appendix |
# | Outputs of the toy encoder | 10 | 20 | The appendix |
# | Output of the 32-pixel encoder | Not normalised | Unit length | The code, since the loss is otherwise unbounded |
# | Width of the 32-pixel ResNet generator | 256 | 128 | The appendix |
# | Shortcut in that generator | Not given | Upsampling | SNGAN, which adds a convolution |
# | First layer of the 32-pixel DCGAN generator | Linear | Adds batch norm and a ReLU | The appendix |
# | Pooling in the 32-pixel ResNet encoder | Sum | Mean | The appendix |
# | Size of MNIST | 50,000 | | The training file's 60,000 |
# | Length of image training | Not given | 5,000 epochs | 500 CIFAR-10 epochs, since the rate is under 1% after 460 |
#
# ## Settings
#
# Give any of these to a notebook or to `ctlib train`, as in `-p slope 0.2`. A setting that no run reads is refused.
# The defaults are the paper's for toy data.

# %% tags=["remove-input"]
page.table(
    [
        {
            "setting": name,
            "default": None if field.is_required() else str(field.default),
            "meaning": field.description,
        }
        for name, field in SETTINGS.items()
    ]
)
