"""The Stacked-MNIST score of Lin et al. (2018), with the classifier's confidence beside it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ctlib.errors import UserError
from ctlib.metrics.samples import as_array

MODES, SURE = 1000, 0.9


class StackedScore(NamedTuple):
    """The classifier names a digit even for a blob, so a high ``modes`` does not show quality."""

    modes: int
    """Distinct triples of digits, out of 1,000."""
    kl: float
    """KL(generated || uniform) in nats. A perfect sampler scores about 0.019 on 26,000 samples."""
    confidence: float
    """The mean probability that the classifier gives to the digit that it picks."""
    sure_share: float
    """Share of the digits for which that probability is at least 0.9."""


def stacked_mnist_score(probabilities: ArrayLike | Tensor) -> StackedScore:
    """Score images that hold one digit in each of three channels. The convention is 26,000.

    Args:
        probabilities: A digit classifier's output for each channel, shape ``(n, 3, 10)``.

    Example:
        >>> stacked_mnist_score(np.eye(10)[[[1, 2, 3], [3, 2, 1], [1, 2, 3]]]).modes
        2
    """
    values = as_array("probabilities", probabilities).astype(np.float64)
    if values.shape[1:] != (3, 10) or not len(values):
        raise UserError(f"probabilities have shape {values.shape}: give (n, 3, 10)")
    if not ((values >= 0).all() and np.allclose(values.sum(axis=2), 1, atol=0.02)):
        raise UserError("each digit's probabilities must sum to 1: apply a softmax to logits")
    _, counts = np.unique(values.argmax(axis=2) @ [100, 10, 1], return_counts=True)
    shares, top = counts / len(values), values.max(axis=2)
    kl = shares @ np.log(shares * MODES)
    return StackedScore(len(counts), float(kl), float(top.mean()), float((top >= SURE).mean()))
