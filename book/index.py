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
# one term for each failure, and one number, $\rho$, that balances them. This book explains it and
# reproduces it.
#
# We find that CT trains toy generators with no adversary, but gives clusters the wrong shares, which a
# correction of ours largely repairs. The paper's results on images are [untested at its scale](scoreboard.py).
#
# Below, CT is training a generator in your browser. [](playground.md) explains what you see.
#
# ```{ct-playground}
# ```
#
# The loss needs no discriminator and no inner solver, only two softmaxes over the pairs in a batch:
#
# ```python
# navigator = ctlib.GaussianNavigator()
# loss = ctlib.ct_loss(real, fake, navigator, rho=0.5)
# ```
#
# ## Where to start
#
# | You want to | Go to |
# |---|---|
# | Understand CT | [](comparing.py), and read on. Every slider works here, with no installation and no network. |
# | Write it yourself, in plain torch | [](from_nothing.py) |
# | Teach it | [](exercises.py#a-class-in-90-minutes) |
# | Compare it with optimal transport, MMD and GANs | [](relatives.py) |
# | Test your understanding | [](exercises.py) |
# | See it train | [](../toy_experiments/fit_2d.py) and [](../image_experiments/mnist.py) |
# | See where it fails, and our remedy | [](../toy_experiments/limits.py), then [](../toy_experiments/debiased.py) |
# | See our remedy draw faces | [](../image_experiments/debiased_images.py) |
# | Measure any generator | [](precision_recall.py), then [](evaluating.md) |
# | Train on your own images | [](training_images.md) |
# | See our version of every figure | [](gallery.py) |
# | Know which of the paper's claims hold | [](scoreboard.py) |
# | Retrain with your own settings or points | [](install.md), then [](running.md) |
# | Reproduce the paper on a GPU cluster | [](cluster.py) |
# | Find a figure of the papers, or a term | [](terms.md) |
# | Adapt a classifier to new data | [](own_loop.py#adapting-a-classifier) |
# | Use the loss in your own code | [](own_loop.py), then [](api.md) |
#
# We assume that you know some probability and can read PyTorch. Throughout, data are orange and
# generated points are blue. Every figure is computed, either as the book is built or by a
# [recorded run](scoreboard.py) whose caption says where it ran.
