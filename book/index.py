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

# %% tags=["remove-input"]
from ctlib.display import page, plots
from ctlib.suite.experiments.fit_2d import Fit2d
from ctlib.suite.notebook import origin, slider_record

record = slider_record(Fit2d(), "8gaussians")
runs = [
    r for r in record.load_runs("frames") if r.spec.batch_size == 100 and r.spec.rho in (0, 0.5, 1)
]
figure, axes = plots.panels(len(runs), height=3.2, sharey=True)
for ax, run in zip(axes, runs, strict=True):
    plots.scatter(ax, run.spec.load_data(), run.samples, rf"$\rho = {run.spec.rho:g}$")
    ax.label_outer()
plots.legend_above(figure, axes[0])
page.show(
    figure,
    caption=f"One generator, trained with three values of rho. A marker grows with the share of points at that spot. {origin(record.results, seeds=1)}",
    alt="Three scatter plots of generated points over a ring of eight clusters. At rho 0 the "
    "points sit on one cluster; at the higher values they reach all eight.",
)

# %% [markdown]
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
# | See it train | [](../toy_experiments/fit_2d.py) and [](../image_experiments/mnist.py) |
# | Measure any generator | [](precision_recall.py), then [](evaluating.md) |
# | Train on your own images | [](training_images.md) |
# | Know which of the paper's claims hold | [](scoreboard.py) |
# | Retrain with your own settings or points | [](install.md), then [](running.md) |
# | Use the loss in your own code | [](own_loop.py), then [](api.md) |
#
# We assume that you know some probability and can read PyTorch. Throughout, data are orange and
# generated points are blue. Every figure is computed, either as the book is built or by a
# [recorded run](results.md) whose caption says where it ran.
