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
BLOCK = 512  # pairs in one thin matrix product; threads share a batch of them well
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
        inner, outer = _fold(first, w2, b2, leak1, squared.amax(dim=1))

        size = max(CHUNK_VALUES * torch.get_num_threads() // (BLOCK * sum(outer.shape)), 1)
        blocks = (
            pad(points, (0, -points.shape[1] % BLOCK)).unflatten(1, (-1, BLOCK)).transpose(0, 1)
        )
        digits = torch.cat([_hash(part, inner, outer, leak1) for part in blocks.split(size)])
        keys = _pack(digits).flatten()[: points.shape[1]]
        found, region = keys.unique(return_inverse=True)
        region = region.expand_as(points)
        # A region's pattern is read at its centroid, which rounding cannot push over an edge.
        sums = points.new_zeros(len(points), len(found), dtype=torch.float64)
        sums.scatter_add_(1, region, points.double())
        centroids = (sums / sums[-1]).to(points.dtype)
        on1 = (centroids.T @ first).gt_(0)
        on2 = (leaky_relu_(centroids.T @ inner, leak1) @ outer).gt_(0)
        gain1, gain2 = on1.mul_(1 - leak1).add_(leak1), on2.mul_(1 - leak2).add_(leak2)

    # Multiplying out the three layers gives each region's slopes and intercept.
    affine = first @ (gain1 * (gain2 @ (w3.T * w2))).T
    affine = torch.cat([affine[:-1], affine[-1:] + gain2 @ (w3[0] * b2) + b3])
    return (affine.gather(1, region) * points).sum(dim=0)


def _fold(
    first: Tensor, w2: Tensor, b2: Tensor, leak: float, most: Tensor
) -> tuple[Tensor, Tensor]:
    """Two smaller matrices that give the same second layer for inputs between 0 and ``most``.

    A unit that keeps its sign there is linear. All such units are replaced by the inputs
    themselves, which are not negative and so pass through the activation unchanged.
    """
    reach = first[:-1] * most[:, None]
    low, high = first[-1] + reach.clamp(max=0).sum(dim=0), first[-1] + reach.clamp(min=0).sum(dim=0)
    bends = ~((low > 0) | (high <= 0))
    linear = (first * torch.where(low > 0, 1, torch.full_like(low, leak)) * ~bends) @ w2.T
    linear[-1] += b2
    inputs = torch.eye(len(first), out=first.new_empty(len(first), len(first)))
    return torch.cat([first[:, bends], inputs], dim=1), torch.cat([w2.T[bends], linear])


def _hash(blocks: Tensor, inner: Tensor, outer: Tensor, leak: float) -> Tensor:
    """The sum of a random 64-bit code for each active unit, as four 16-bit digits with carries."""
    matrices = (inner.T, outer.T, *_codes(len(outer), outer.shape[1], outer.dtype))
    layer1, layer2, codes1, codes2 = (matrix.expand(len(blocks), -1, -1) for matrix in matrices)
    first = leaky_relu_(layer1.bmm(blocks), leak)
    second = layer2.bmm(first)
    return codes1.bmm(first.gt_(0)).baddbmm_(codes2, second.gt_(0))


def _pack(digits: Tensor) -> Tensor:
    """One int64 per pattern. Two patterns share it with a chance of about ``2^-64``."""
    a, b, c, d = digits.long().unbind(dim=1)
    return a.add_(b, alpha=2**16).add_(c, alpha=2**32).add_(d, alpha=2**48)


@lru_cache(maxsize=256)
def _codes(units1: int, units2: int, dtype: torch.dtype) -> tuple[Tensor, ...]:
    options = {"generator": torch.Generator().manual_seed(0), "dtype": dtype, "device": "cpu"}
    return tuple(torch.randint(-(2**15), 2**15, (4, n), **options) for n in (units1, units2))  # type: ignore[call-overload]
