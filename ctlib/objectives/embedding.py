"""The navigator of the authors' 1-D study, which embeds each point: d(x, y) = |P(x) - P(y)|."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ctlib.errors import UserError
from ctlib.models.mlp import line_layers
from ctlib.transport.costs import CTCosts

FEW_PAIRS = 20_000  # up to here the whole matrices are quicker than sorting


class EmbeddingNavigator(nn.Module):
    """For points on a line. Its batch norm meets the real and the generated batch apart."""

    def __init__(self, dim: int, slope: float) -> None:
        super().__init__()
        if dim != 1:
            raise UserError(f"the embedding navigator needs 1-D points, not {dim}-D: use another")
        self.embed = line_layers(1, 1, slope)

    def costs(self, real: Tensor, fake: Tensor) -> CTCosts[Tensor]:
        """Eqs (10) and (11)."""
        x, y, at_x, at_y = (v[:, 0] for v in (real, fake, self.embed(real), self.embed(fake)))
        if len(x) * len(y) > FEW_PAIRS:
            return CTCosts(_mean_cost(x, at_x, y, at_y), _mean_cost(y, at_y, x, at_x))
        cost, closeness = (x[:, None] - y).square(), -(at_x[:, None] - at_y).abs()
        forward = (cost * closeness.softmax(dim=1)).sum() / len(x)
        backward = (cost * closeness.softmax(dim=0)).sum() / len(y)
        return CTCosts(forward, backward)


def _mean_cost(points: Tensor, at_points: Tensor, partners: Tensor, at_partners: Tensor) -> Tensor:
    """One direction's cost, exactly, without visiting the pairs.

    For partners on one side of a point, ``exp(-|a - b|)`` is a factor in ``a`` times a factor in
    ``b``. So running sums over the sorted partners give each point's mean partner and mean square.
    """
    b, order = at_partners.double().sort()
    a, origin = at_points.double(), partners.detach().min().double() - 1  # so that logarithms exist
    x, y = points.double() - origin, partners.double()[order] - origin
    log_powers = torch.arange(3, device=y.device)[:, None] * y.log()
    split = torch.searchsorted(b.detach(), a.detach())
    below = pad((log_powers + b).logcumsumexp(1), (1, 0), value=-math.inf)[:, split] - a
    above = pad((log_powers - b).flip(1).logcumsumexp(1).flip(1), (0, 1), value=-math.inf)
    sums = torch.logaddexp(below, above[:, split] + a)
    mean, square = (sums[1:] - sums[0]).exp()
    return (x.square() - 2 * x * mean + square).mean().to(points.dtype)
