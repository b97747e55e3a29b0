"""Checking the ``(n, d)`` samples that the metrics take, without copying them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ctlib.data.arrays import as_rows
from ctlib.errors import UserError

Samples = ArrayLike | Tensor
MAX_WIDTH = 8192
BLOCK_VALUES = 4_000_000


def as_array(name: str, values: Samples) -> NDArray[Any]:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} holds {array.dtype} values: give real numbers")
    return array


def as_samples(name: str, values: Samples, least: int) -> NDArray[Any]:
    array = as_rows(as_array(name, values))
    if array.ndim != 2 or not 1 <= array.shape[1] <= MAX_WIDTH:
        raise UserError(
            f"{name} has shape {array.shape}: give (samples, features), "
            f"with 1 to {MAX_WIDTH:,} features"
        )
    if len(array) < least:
        raise UserError(f"{name} has too few samples, {len(array)}: give at least {least}")
    for rows in row_blocks(*array.shape):
        if not (finite := np.isfinite(array[rows]).all(axis=1)).all():
            row = rows.start + finite.argmin()
            raise UserError(f"{name} holds NaN or infinity, first in row {row}: remove such rows")
    return array


def as_pair(real: Samples, fake: Samples, least: int) -> tuple[NDArray[Any], NDArray[Any]]:
    x, y = as_samples("real", real, least), as_samples("fake", fake, least)
    check_widths(x.shape[1], y.shape[1])
    return x, y


def check_widths(real: int, fake: int, names: tuple[str, str] = ("real", "fake")) -> None:
    if real != fake:
        raise UserError(
            f"the widths differ: {names[0]} has {real} features and {names[1]} has {fake}; "
            "make both with the same features"
        )


def row_blocks(count: int, width: int) -> Iterator[slice]:
    """Slices of the rows, each small enough to hold in float64."""
    rows = max(BLOCK_VALUES // width, 1)
    return (slice(start, start + rows) for start in range(0, count, rows))


def subsample(samples: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[Any]:
    """At most ``count`` random rows."""
    if len(samples) <= count:
        return samples
    return samples[np.sort(rng.choice(len(samples), count, replace=False))]


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Of all pairs of rows. Centre the points first, or rounding swamps the small ones."""
    distances = torch.addmm(torch.einsum("ij,ij->i", b, b), a, b.T, alpha=-2)
    return distances.add_(a.square().sum(dim=1, keepdim=True)).clamp_(min=0)
