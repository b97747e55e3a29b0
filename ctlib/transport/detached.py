"""Debiased CT with nothing to learn and no unit. It is ours, not the paper's.

The cost is the distance over its mean. Each plan is a softmax of that cost, and is detached, so a
sample is pulled toward its partners in the data and pushed from its partners among the samples.
Sinkhorn steps balance a plan, so that each partner is chosen about as much as it weighs.

Logits have the axes ``(temperatures, comparisons, sets, points, partners)``. There is one
comparison, of the whole batches, and with labels a second, in which no trip leaves its class.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ctlib.transport.costs import CTCosts, balance
from ctlib.transport.fast.distances import Distances, Metric, euclidean
from ctlib.transport.plain import exp, mask_diagonal

MAX_SPARSITY, MAX_RADIUS = 4.0, 1.25  # of the samples, as multiples of the data's
NEVER = -1e30  # the logarithm of 0; an infinite one would give NaN where a point has no partner


class Points(NamedTuple):
    values: Tensor  # (sets, points, features)
    weights: Any = None  # (sets, points), summing to 1 in each set
    labels: Any = None  # (points,)


class Plans(NamedTuple):
    """How points choose their partners."""

    temperatures: Sequence[float]
    sinkhorn_steps: int

    def cost(
        self, distances: Distances, unit: Tensor, points: Points, partners: Points, itself: bool
    ) -> Tensor:
        """The mean length of a trip, for each comparison and set."""
        sharpness = torch.stack([-1 / (value * unit) for value in self.temperatures])

        def logits(rows: slice, distance: Tensor) -> Tensor:
            found = distance.detach() * sharpness[:, None, :, None, None]
            found = mask_diagonal(found, rows.start if itself else None, NEVER)
            if points.labels is None:
                return found
            strangers = points.labels[rows, None] != partners.labels
            return torch.cat([found, found.masked_fill(strangers, NEVER)], dim=1)

        whole = None if distances.whole is None else logits(slice(0, None), distances.whole)
        offsets = prior = _log(partners.weights)[..., None, :]
        supply = _log(points.weights.detach())[..., None]

        def received(rows: slice, distance: Tensor) -> Tensor:
            """The logarithm of the mass that these points send to each partner."""
            own = logits(rows, distance) if whole is None else whole
            trips = (own + offsets.detach()).log_softmax(dim=-1) + supply[..., rows, :]
            most = trips.amax(dim=-2, keepdim=True)
            return most + exp(trips - most).sum(dim=-2, keepdim=True).log()

        def of_rows(rows: slice, distance: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
            own = logits(rows, distance) if whole is None else whole
            plan = (own + offsets).softmax(dim=-1).mean(dim=0)
            return ((plan * distance).sum(dim=-1) * weights[..., rows]).sum(dim=-1)

        for _ in range(self.sinkhorn_steps):  # a partner that gets too much becomes less likely
            mass = reduce(torch.logaddexp, starmap(received, distances.tiles()))
            offsets = prior + (offsets.detach() - mass)
        return distances.total(of_rows, points.weights, offsets) / unit


def detached_loss(
    real: Points,
    fake: Points,
    rho: float,
    debias: float,
    plans: Plans,
    metric: Metric = euclidean,
    centred: bool = True,
    least_unit: Tensor | float = 0.0,
) -> Tensor:
    """``CT(X, Y) - debias * (CT(X, X) + CT(Y, Y))``, for each of the metric's sets."""
    real, fake = _weighted(real), _weighted(fake)
    if centred:  # cdist rounds badly far from 0, but another cost may depend on where 0 is
        centre = (real.weights[:, None] @ real.values).detach()
        real, fake = (side._replace(values=side.values - centre) for side in (real, fake))
    wider = lies_wider(real, fake, metric)
    across = Distances.of(real.values, fake.values, metric, len(wider))
    with torch.no_grad():
        u, w = real.weights[:, None], fake.weights[..., None]
        unit: Any = sum(u[..., rows] @ tile @ w for rows, tile in across.tiles())
        unit = unit.flatten().clamp(min=least_unit)
        unit = unit.where(unit > 0, 1.0).detach()
    if real.labels is not None:
        real, fake = _with_classes(real, fake)

    def within(side: Points, choosing: float) -> Tensor:
        # Between the batches a point chooses in a share `choosing` of the loss, and is chosen in
        # the rest. With the same shares here, the gradients cancel between equal distributions.
        chooser = chosen = x = side.values
        if choosing != 0.5:
            chooser, chosen = (x.detach().lerp(x, 2 * s) for s in (choosing, 1 - choosing))
        return plans.cost(Distances.of(chooser, chosen, metric, len(unit)), unit, side, side, True)

    between = CTCosts(
        plans.cost(across, unit, real, fake, False),
        plans.cost(across.transposed(), unit, fake, real, False),
    )
    own = self_terms(within(real, rho), within(fake, 1 - rho), wider)
    return (balance(between, rho) - debias * own).mean(dim=0)


def self_terms(of_real: Tensor, of_fake: Tensor, wider: Tensor) -> Tensor:
    """Their sum. Samples gain nothing by spreading once they are sparser and wider than the data.

    Sparsity alone cannot tell, since data with repeated points have a self term of nearly 0.
    """
    astray = wider & (of_fake > MAX_SPARSITY * of_real.abs())
    return of_real + of_fake.detach().where(astray, of_fake)


def lies_wider(real: Points, fake: Points, metric: Metric = euclidean) -> Tensor:
    """Whether the samples lie much further from the data's mean than the data do, in each set."""
    sides = [(side.values.detach(), _weighted(side).weights.detach()) for side in (real, fake)]
    centre = sides[0][1][..., None, :] @ sides[0][0]
    of_real, of_fake = ((metric(x, centre)[..., 0].square() * w).sum(dim=-1) for x, w in sides)
    return of_fake > MAX_RADIUS**2 * of_real


def _weighted(side: Points) -> Points:
    if side.weights is not None:
        return side
    return side._replace(weights=torch.full_like(side.values[..., 0], 1 / side.values.shape[-2]))


def _with_classes(real: Points, fake: Points) -> tuple[Points, Points]:
    """Adds the second comparison's weights, in which both batches have the data's class shares.

    A class counts only with two points or more on each side, since a self term needs a partner.
    """
    known = torch.cat([real.labels, fake.labels]).sort().values
    numbers = [torch.searchsorted(known, side.labels) for side in (real, fake)]

    def by_class(values: Tensor, number: Tensor) -> Tensor:
        return values.new_zeros(len(values), len(known)).index_add(1, number, values)

    sides = list(zip((real, fake), numbers, strict=True))
    fewest = torch.minimum(*(by_class((side.weights > 0).long(), n) for side, n in sides))
    shares = by_class(real.weights, numbers[0]) * (fewest > 1)
    shares = _ratio(shares, shares.sum(dim=1, keepdim=True))

    def reweighted(side: Points, number: Tensor) -> Points:
        factor = _ratio(shares, by_class(side.weights, number))[:, number]
        return side._replace(weights=torch.stack([side.weights, side.weights * factor]))

    return reweighted(*sides[0]), reweighted(*sides[1])


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    return part / whole.where(whole > 0, 1.0)


def _log(weights: Tensor) -> Tensor:
    return weights.masked_fill(weights == 0, 1.0).log().masked_fill(weights == 0, NEVER)
