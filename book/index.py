# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Conditional transport
#
# A generative model can fail in two ways: it can leave out part of the data, or it can make things
# that are not in the data. *Conditional transport* (CT), by {cite:t}`zheng2021`, is a loss with
# one term for each failure, and a weight, $\rho$, that balances them. This book teaches CT, reproduces its paper,
# and comes with a PyTorch library, `ctlib`.
#
# Below, CT is training a generator in your browser, so that its samples (blue) match the data (orange). [](playground.md) explains the controls.
#
# ```{ct-playground}
# ```
#
# ## What we found
#
# On points in the plane, CT trains a generator without a discriminator, but it puts too many samples in some clusters and too few in others.
# Our *debiased CT* removes most of that error. On photographs, the paper's CT lost to a GAN in our short CPU runs. We have not run the
# paper's image experiments at their full size, which needs GPUs. The [scoreboard](scoreboard.py) lists each finding.
#
# Our best pictures come from our own *perceptual CT*, which compares images in the features of a pretrained network.

# %% tags=["remove-input"]
from ctlib.study.showing import show_lead

faces = {"methods": "perceptual_resnet", "size": 256, "dataset": "celeba-hq-2087"}
caption = "The first faces drawn at 256 pixels, after about an hour of training on one CPU core."
show_lead("high_resolution", "samples", caption, **faces)
caption = "The first samples of each CIFAR-10 class, after under 20 minutes on one CPU core."
show_lead("debiased_images", "classes", caption)

# %% [markdown]
# ## Should you try it on your own images?
#
# Yes, if you have minutes or hours of CPU time and can use small, rough images. In three minutes of training, it
# [scored better](../image_experiments/debiased_images.py#recorded-runs) than the GANs and the flow-matching model that we tried.
# It is far from the quality of a large diffusion model, and we have not tested it on a GPU. After [installing](install.md), type:
#
# ```bash
# ctlib train my_photos/ --out run
# ctlib sample run --out samples
# ctlib evaluate my_photos/ samples
# ```
#
# ## Where to go next
#
# We assume that you know some probability and can read PyTorch. Every slider works here, with no installation.
#
# | You want to | Go to |
# |---|---|
# | Understand CT | [](comparing.py), and read on |
# | Write it yourself, in plain torch | [](from_nothing.py) |
# | Test yourself, or [teach it](exercises.py#a-class-in-90-minutes) | [](exercises.py) |
# | See where it fails, and our remedy | [](../toy_experiments/limits.py), then [](../toy_experiments/debiased.py) |
# | Use the loss in your own code | [](own_loop.py) |
# | Train on your own images | [](training_images.md) |
# | Measure any generator | [](precision_recall.py), then [](evaluating.md) |
# | See our version of every figure | [](gallery.py) |
# | Repeat an experiment | [](running.md), or [](cluster.py) |
# | Look up a term | [](terms.md#definitions) |
