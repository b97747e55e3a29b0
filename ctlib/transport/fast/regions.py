"""The MLP navigator on points of one or two dimensions, where it has few linear pieces.

Leaky ReLUs cut the space of squared differences into convex regions, one for each pattern of
active units, and the network is affine on each. In the plane, 250,000 pairs fall into a few
thousand regions. So we find each pair's region without gradients, and let autograd see only one
affine map per region. Nothing is approximated, and no activations are kept for the pairs.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_, pad

from ctlib.transport.fast.explicit_mlp import ExplicitMLP

CHUNK_VALUES = 2**18  # activations at a time: about the size of a core's cache
FEWEST_PAIRS = 2000


def pays(parameters: Sequence[Tensor], pairs: int) -> bool:
    """Whether there will be far fewer regions than pairs."""
    units, dim = parameters[0].shape
    return dim <= 2 and pairs >= max(units**dim / 2, FEWEST_PAIRS)


def distances(squared: Tensor, network: ExplicitMLP, parameters: Sequence[Tensor]) -> Tensor:
    """The navigator's distances ``(pairs,)`` for squared differences ``(d, pairs)``."""
    (leak1, leak2), (w1, b1, w2, b2, w3, b3) = network, parameters
    first = torch.cat([w1.T, b1[None]])  # acts on points with a 1 appended
    points = torch.cat([squared, torch.ones_like(squared[:1])])

    with torch.no_grad():
        folded = _fold(squared, parameters, leak1)
        size = max(CHUNK_VALUES * torch.get_num_threads() // sum(folded[2].shape), 512)
        digits = [_hash(*network.layers(part, folded)) for part in squared.split(size, dim=1)]
        found, region = _pack(torch.cat(digits, dim=1)).unique(return_inverse=True)
        region = region.expand_as(points)
        # A region's pattern is read at its centroid, which rounding cannot push over an edge.
        sums = points.new_zeros(len(points), len(found), dtype=torch.float64)
        sums.scatter_add_(1, region, points.double())
        centroids = (sums / sums[-1]).to(points.dtype)
        on1 = (first.T @ centroids).gt_(0)
        on2 = network.layers(centroids[:-1], folded)[1].gt_(0)
        gain1, gain2 = on1.mul_(1 - leak1).add_(leak1), on2.mul_(1 - leak2).add_(leak2)

    # Multiplying out the three layers gives each region's slopes and intercept.
    affine = first @ (gain1 * ((w3.T * w2).T @ gain2))
    affine = torch.cat([affine[:-1], affine[-1:] + (w3 * b2) @ gain2 + b3])
    return (affine.gather(1, region) * points).sum(dim=0)


def _fold(squared: Tensor, parameters: Sequence[Tensor], leak: float) -> list[Tensor]:
    """Parameters of a narrower first layer that gives these pairs the same second layer.

    A unit that keeps its sign between 0 and the largest input is linear. All such units are
    replaced by the inputs themselves, which are not negative and so pass the activation.
    """
    w1, b1, w2, b2 = parameters[:4]
    half = squared.amax(dim=1) / 2
    middle = torch.addmv(b1, w1, half)
    straight = middle.abs() > w1.abs() @ half
    linear = w2 * (leaky_relu_(middle.sign(), leak).abs_() * straight)
    bends = straight.logical_not_().nonzero()[:, 0]
    return [
        torch.cat([w1.index_select(0, bends), torch.ones_like(half).diag()]),
        pad(b1.index_select(0, bends), (0, len(half))),
        torch.cat([w2.index_select(1, bends), linear @ w1], dim=1),
        torch.addmv(b2, linear, b1),
    ]


def _hash(first: Tensor, second: Tensor) -> Tensor:
    """The sum of a random 64-bit code for each active unit, as four 16-bit digits with carries."""
    codes1, codes2 = _codes(len(first), len(second), first.dtype)
    return (codes1 @ first.gt_(0)).addmm_(codes2, second.gt_(0))


def _pack(digits: Tensor) -> Tensor:
    """One int64 per pattern. Two patterns share it with a chance of about ``2^-64``."""
    a, b, c, d = digits.long().unbind()
    return a.add_(b, alpha=2**16).add_(c, alpha=2**32).add_(d, alpha=2**48)


@lru_cache(maxsize=256)
def _codes(units1: int, units2: int, dtype: torch.dtype) -> tuple[Tensor, ...]:
    options = {"generator": torch.Generator().manual_seed(0), "dtype": dtype, "device": "cpu"}
    return tuple(torch.randint(-(2**15), 2**15, (4, n), **options) for n in (units1, units2))  # type: ignore[call-overload]
