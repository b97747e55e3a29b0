# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Methods
#
# The experiments compare these objectives. All run on one training loop. Each is a short class in
# `ctlib/objectives/`, which the pages that train it print. A name means the same loss on points and on
# images. `dcgan`, `sngan` and `sngan_ct` are published models, so their names also choose the networks.
#
# ## On toy data
#
# Within an experiment, methods share the generator's architecture, the data and the number of
# steps. Their settings are in `ctlib/study/methods.toml`.
#
# | Name in `methods` | The generator descends | Also trained |
# |---|---|---|
# | `gan` | The non-saturating loss | A discriminator |
# | `wgan_gp` | The critic's negated score | A critic with a gradient penalty of weight 0.1, five steps to the generator's one |
# | `swd` | The squared gap between sorted projections on fresh random directions | |
# | `wasserstein_1d` | The squared gap between sorted points | |
# | `mmd` | The unbiased squared MMD on a critic's 16 outputs, with three rational quadratic kernels and the dot product | That critic, with penalties on the witness function's slope and on its outputs |
# | `ct` | CT on the points | A navigator |
# | `debiased_ct` | Our [debiased CT](../toy_experiments/debiased.py#the-recipe) on the points | |
# | `adversarial_ct` | CT on an encoder's 10 outputs | A navigator, and the encoder, which ascends CT |
# | `gan_ct` | CT on a discriminator's last hidden layer | A navigator, and the discriminator of `gan` |
# | `mmd_ct` | CT on a critic's outputs | A navigator, and the critic of `mmd` |
# | `sliced_ct` | The mean of 1-D CT over fresh random directions | One navigator |
#
# Critics and encoders are the MLP of the paper's Table 5,
# without batch norm. The [time to a good fit](performance.py) also has geomloss's Sinkhorn
# divergence.
#
# ### Settings
#
# At `paper`, every method gets Table 5's generator and the published rates, and CT gets the MLP
# navigator. A step is one batch, used as the authors' code uses it:
#
# | Method | On each batch |
# |---|---|
# | `ct` | The generator and the navigator step together. |
# | `adversarial_ct` | So they do here. Then the encoder steps, on the same data and noise. Its features are not scaled. |
# | `gan` | The generator steps and then the discriminator, each with fresh noise. |
# | `wgan_gp` | The critic steps, and on every fifth batch the generator. |
# | `swd` | The generator steps, on 1,000 fresh directions. |
#
# The 16 slices of `sliced_ct` and the MMD's settings for toy data are our choices. On the 1-D mixture,
# `paper` has the networks of the authors' notebook, with Adam at 0.01 and a navigator that embeds
# each point.
#
# The other presets use a deeper generator with a 2-D latent space, the Gaussian navigator, and
# rates that fall along a cosine. Every step there moves the generator. CT scales an encoder's or a
# discriminator's features to unit length, and its encoder ascends on one step in five.
# We tried six settings for each method (nine for `mmd_ct`), on eight Gaussians with
# seed 100, and kept the one with the lowest density error after 1,200 steps. On the other data sets
# only the start and rate of $\phi$ change, for CT on points or slices. In longer runs $\phi$ learns
# more slowly in proportion. Reported runs use seeds from 0 up.

# %% tags=["remove-input"]
from ctlib.display import page
from ctlib.study.methods import TOY_METHODS
from ctlib.study.toys import recipe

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
# Outside the frozen encoder, every critic is the backbone's encoder, spectral norm included, with another last layer. So our
# DCGAN is steadier than one without that norm.
#
# | Name | The generator descends | Also trained |
# |---|---|---|
# | `adversarial_ct` | CT on an encoder's outputs, 256 at `gpu` and `paper` | The encoder, which ascends CT |
# | `dcgan` | The non-saturating loss | A discriminator |
# | `gan_ct` | CT on its last hidden layer | The same discriminator |
# | `fixed_ct` | Our [debiased CT in a frozen encoder](../image_experiments/debiased_images.py#the-method) | |
# | `perceptual_ct` | That, plus debiased CT in the hidden layers of small heads on the encoder | The heads, as discriminators with the hinge loss |
# | `feature_gan` | The heads' negated logits | The same heads |
# | `gan_debiased_ct`, `stylegan2_debiased_ct` | Debiased CT on a discriminator's features, plus `gan_weight` times the GAN's own loss | The discriminator of `dcgan`, or of `stylegan2` |
# | `swg`, `swg_ct` | The sliced Wasserstein distance, or CT, on random slices of that layer. CT scales the slices to unit spread. | The same discriminator |
# | `mmd`, `mmd_ct` | As on toy data | As on toy data |
# | `ct_mmd` | The MMD on an encoder's outputs | The encoder and navigator of `adversarial_ct` |
# | `sngan` | The critic's negated score, on a batch twice as large; ResNets | A critic with the hinge loss |
# | `sngan_ct` | `adversarial_ct` with ResNets | |
# | `stylegan2` | The non-saturating loss and a path-length penalty | A discriminator with R1, and no spectral norm |
# | `stylegan2_ct` | CT on that discriminator's outputs, now many, and the same penalty | That network, which ascends CT [less R1](../image_experiments/high_resolution.py) |
# | `pacgan` | The non-saturating loss | A discriminator that sees 2 samples of one kind at once, or 4 at `gpu` and `paper` |
# | `veegan` | The mean logit, plus the squared error of the noise that is guessed from a sample | That guesser, and a discriminator of pairs of noise and image. We add noise of the guesser's own error to its guesses for real images. |
# | `presgan` | The non-saturating loss, less 0.01 of the entropy of its noisy outputs | A discriminator, and a noise level for each pixel, which we hold between 0.01 and 0.3 |
#
# PresGAN's entropy needs 21 more passes through the generator each step, for Hamiltonian Monte Carlo.
# Batch norm couples those chains a little. Its samples are shown and scored without their noise.
#
# ### Settings
#
# `paper` gives each method its own published rates, batch and length. Where our sources name no
# length, it gets CT's; VEEGAN and PresGAN get DCGAN's rates; and CT in another method's space keeps
# that method's settings. The ResNets start from Xavier's uniform weights, and MMD-GAN has them above
# 32 pixels. `gpu` has the same rates, one length for all, and an averaged generator.
#
# The smaller presets have narrow networks, an averaged generator, and a Gaussian navigator that does
# not learn. Their encoders start with orthogonal weights, and their deconvolutions as smooth
# enlargements. These recipes were tuned on seeds 100 to 102, in single runs of 700 to 4,000 steps. Two
# [remedies](training_images.md#symptoms-and-remedies) are our additions: a loss floor for CT on photographs,
# and a factor on the logits of DCGAN, PacGAN and PresGAN on Stacked-MNIST.

# %% tags=["remove-input"]
from ctlib.study.images import image_recipe
from ctlib.study.methods import IMAGE_METHODS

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
# The effort was not equal. On Stacked-MNIST, CT had over a dozen tries on other networks and three on
# these. DCGAN had about twenty, PacGAN nine, `gan_debiased_ct` three and VEEGAN one. PresGAN uses DCGAN's recipe untried.
# On CIFAR-10, CT had over thirty, `gan_debiased_ct` about twenty-five, DCGAN ten and `gan_ct` one. `stylegan2` and
# `stylegan2_ct` had a handful each, at a sixteenth of the width, and `stylegan2_debiased_ct` one. The other methods borrow the recipe of CT or of DCGAN untried, so a poor
# result from them at `cpu` says little. The tries in the frozen encoder are on [its page](../image_experiments/debiased_images.py#recorded-runs).
