# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A two-sample test
#
# Do two sets of points come from the same distribution? You might ask this of last month's embeddings
# and today's. With `debias=0.5`, our [debiased CT](../toy_experiments/debiased.py) is near zero if they do,
# and grows as they differ, so it can serve as the statistic of a test.
#
# ## The permutation test
#
# If the two sets are alike, it does not matter which point belongs to which. So we pool them, deal them
# out again at random many times, and compute the statistic for each deal. The *p-value* is the share of deals
# that score at least as high as the true one. A p-value of 0.05 or less is evidence of a difference.

# %%
from collections.abc import Callable

import torch
from torch import Tensor

import ctlib


def ct(x: Tensor, y: Tensor) -> Tensor:
    return ctlib.debiased_ct_loss(x, y, debias=0.5)


def p_value(x: Tensor, y: Tensor, statistic: Callable = ct, deals: int = 199) -> float:
    pooled = torch.cat([x, y])
    orders = torch.rand(deals, len(pooled)).argsort(dim=1)
    scores = [
        statistic(*pooled[some].split([len(x), len(y)], dim=1))
        for some in orders.split(20)  # the loss takes many pairs of sets at once
    ]
    return (1 + (torch.cat(scores) >= statistic(x, y)).sum().item()) / (1 + deals)


torch.manual_seed(0)
x, alike, wider = torch.randn(3, 100, 8)
p_value(x, alike), p_value(x, 1.3 * wider)

# %% [markdown]
# The two sets must be independent draws, with no point in both. Put the columns on one scale first.
#
# ## How often it notices
#
# A test's *power* is the share of trials in which it finds a difference that is really there. We compare
# three statistics in the same test. The *energy distance* and the [MMD](relatives.py#mmd-and-gans-no-plan-at-all) are the usual
# choices, and the MMD has a Gaussian kernel whose width is the median distance between the pooled points.

# %% tags=["hide-input"]
import json

from ctlib.display import page
from ctlib.runs.recorded import results_root

measured = json.loads((results_root().parent / "benchmarks/two_samples.json").read_text())
page.table(
    [
        {"difference": shift} | {name: f"{power:.2f}" for name, power in row.items()}
        for shift, row in measured["power"].items()
    ],
    f"Power at the level 0.05, over {measured['trials']} trials of {measured['deals']} deals each, so differences "
    f"under about 0.05 may be chance. Each side has {measured['count']} MNIST digits, as the 256 "
    "features that ctlib evaluate calls resnet18. The first row should be near 0.05. "
    "python benchmarks/two_samples.py measures this again.",
)

# %% [markdown]
# Debiased CT notices missing classes and repeated rows more often than its rivals, since it looks at each point's
# nearest partners. It is worse at a small shift of all the points, and none of the three sees a little noise.
#
# To learn *how* two sets differ, and not only whether, draw their [precision-recall curve](precision_recall.py).
