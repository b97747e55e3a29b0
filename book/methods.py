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
# The toy experiments compare these objectives. All run on one training loop, and within an
# experiment they share the generator's architecture, the data and the number of generator steps.
# Each is a short file in `ctlib/objectives/`.
#
# | Name in `methods` | The generator descends | Also trained |
# |---|---|---|
# | `gan` | The non-saturating loss | A discriminator |
# | `wgan_gp` | The critic's negated score | A critic with a gradient penalty of weight 0.1, five steps to the generator's one |
# | `swd` | The squared gap between sorted projections on fresh random directions | |
# | `wasserstein_1d` | The squared gap between sorted points | |
# | `mmd` | The unbiased squared MMD on a critic's 16 outputs, with three rational quadratic kernels and the dot product | That critic, with penalties on the witness function's slope and on its outputs |
# | `ct` | CT on the points | A navigator |
# | `adversarial_ct` | CT on an encoder's 10 outputs | A navigator, and the encoder, which ascends one step in five |
# | `gan_ct` | CT on a discriminator's last hidden layer | A navigator, and the discriminator of `gan` |
# | `mmd_ct` | CT on a critic's outputs | A navigator, and the critic of `mmd` |
# | `sliced_ct` | The mean of 1-D CT over fresh random directions | One navigator |
#
# CT scales an encoder's or a discriminator's features to unit length.
# Critics and encoders are the MLP of the paper's Table 5,
# without batch norm. The [time to a good fit](performance.py) also has geomloss's Sinkhorn
# divergence.
#
# ## Settings
#
# At `paper`, every method gets Table 5's generator and the published rates, and CT gets the MLP
# navigator. The appendix gives no encoder schedule for toy data, so we take the one that the
# authors' code uses for images. The 16 slices of `sliced_ct` and the MMD's settings for toy data
# are also our choices.
#
# The other presets use a deeper generator with a 2-D latent space, the Gaussian navigator, and
# rates that fall along a cosine. We tried six settings for each method (nine for `mmd_ct`), on eight Gaussians with
# seed 100, and kept the one with the lowest density error after 1,200 steps. On the other data sets
# only the start and rate of $\phi$ change, for CT on points or slices. In longer runs $\phi$ learns
# more slowly in proportion. Reported runs use seeds from 0 up.

# %% tags=["remove-input"]
from ctlib.display import page
from ctlib.suite.methods import COMPARED, recipe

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
for name in COMPARED:
    fields = recipe(name, "8gaussians", steps=1200, published=False)
    rows.append({"method": name} | {key: fields.get(key) for key in names})
page.table(rows, "The short recipes on eight Gaussians. The encoder rate is also a critic's.")
