"""Scores that are high for real samples, each from a classifier that never saw that sample."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus
from tqdm import trange

from ctlib.metrics.copies import assign_folds, held_out_together
from ctlib.metrics.samples import row_blocks, squared_distances, subsample

FOLDS = 5
TRAINED = 5000  # samples a side that the experts of one fold learn from
SHRINKAGES = (0.003, 0.1, 10.0)
NEIGHBOURS = (8, 32, 128)
NEAR_WIDTH, COARSE_WIDTH = 128, 12
MODELS, LINEAR_STEPS, LINEAR_BATCH = 10, 1000, 64

Scores = tuple[NDArray[np.float64], NDArray[np.float64]]


def stacked_scores(real: NDArray[Any], fake: NDArray[Any], rng: np.random.Generator) -> Scores:
    """Simple experts score each fifth of the samples from the rest, and a blend of them decides.

    No one expert suits all data: a line separates deep features, but only neighbours see modes.
    """
    sides = (real, fake)
    units = _Units(np.concatenate([subsample(side, TRAINED // 2, rng) for side in sides]))
    folds = [
        assign_folds(groups, rng.permutation(len(groups)), FOLDS)
        for groups in held_out_together(*sides)
    ]
    out_of_fold = [np.empty((len(side), units.experts)) for side in sides]
    for fold in trange(FOLDS, desc="classifier", delay=3, leave=False):
        others = (subsample(np.flatnonzero(fold_of != fold), TRAINED, rng) for fold_of in folds)
        experts = _Experts(units, *(units(s[rows]) for s, rows in zip(sides, others, strict=True)))
        for side, fold_of, found in zip(sides, folds, out_of_fold, strict=True):
            held = np.flatnonzero(fold_of == fold)
            for rows in row_blocks(len(held), 2 * TRAINED):
                found[held[rows]] = experts(units(side[held[rows]])).numpy()
    scores = np.empty(len(real)), np.empty(len(fake))
    for fold in range(FOLDS):
        weights, bias = _blend(
            *(o[fold_of != fold] for o, fold_of in zip(out_of_fold, folds, strict=True))
        )
        for score, found, fold_of in zip(scores, out_of_fold, folds, strict=True):
            # Not a matrix product, which may round equal rows differently and so break their tie.
            score[fold_of == fold] = (found[fold_of == fold] * weights).sum(axis=1) + bias
    return scores


class _Units:
    """Standardises each feature, and holds the maps from there to where neighbours are sought."""

    def __init__(self, pool: NDArray[Any]) -> None:
        values = torch.from_numpy(pool.astype(np.float64))
        self.centre, varies = values.mean(dim=0), (values != values[0]).any(dim=0)
        self.scale = values.std(dim=0).where(varies, 1.0)
        standard = self(pool)
        # The features' own scales may carry the geometry or may be arbitrary, so both get a say.
        relative = (self.scale * varies / max(float((self.scale * varies).max()), 1e-300)).float()
        axes, even = _principal_axes(standard, relative)
        self.maps = [axes * relative[:, None], even]
        if len(relative) > 2 * COARSE_WIDTH:  # the leading axes alone, free of the others' noise
            self.maps.append(self.maps[0][:, :COARSE_WIDTH])
        self.experts = len(SHRINKAGES) + 1 + len(self.maps) * (len(NEIGHBOURS) + 1)

    def __call__(self, samples: NDArray[Any]) -> Tensor:
        values = torch.from_numpy(samples.astype(np.float64))
        return values.sub_(self.centre).div_(self.scale).clamp_(-1e6, 1e6).float()


def _principal_axes(points: Tensor, scale: Tensor) -> list[Tensor]:
    """The leading axes of ``points * scale`` and of ``points``, as columns."""

    def leading(moments: Tensor) -> tuple[Tensor, Tensor]:
        values, vectors = torch.linalg.eigh(moments.double())
        return values.flip(0)[:NEAR_WIDTH], vectors.flip(1)[:, :NEAR_WIDTH]

    if len(points) >= points.shape[1]:
        moments = points.T @ points
        return [leading(m)[1].float() for m in (moments * scale * scale[:, None], moments)]
    found = []
    for rows in ((points * scale).double(), points.double()):  # in the samples' smaller space
        values, vectors = leading(rows @ rows.T)
        lengths = values.where(values > 1e-12 * values[0], torch.inf).sqrt()
        found.append((rows.T @ vectors / lengths).float())
    return found


def _discriminants(real: Tensor, fake: Tensor) -> Tensor:
    """Fisher's direction for each shrinkage of the covariance within the sets, as columns."""
    gap = (real.mean(dim=0) - fake.mean(dim=0)).double()[:, None]

    def solve(matrix: Tensor, shrinkage: float, target: Tensor) -> Tensor:
        factor = torch.linalg.cholesky(matrix + shrinkage * torch.eye(len(matrix)))
        return torch.cholesky_solve(target, factor)

    if len(real) + len(fake) >= len(gap):
        within = torch.atleast_2d(real.T.cov() + fake.T.cov()).double() / 2
        return torch.cat([solve(within, s, gap) for s in SHRINKAGES], dim=1).float()
    # The covariance is root.T @ root, and Woodbury's identity inverts it in the samples' space.
    root = torch.cat([(s - s.mean(dim=0)).double() / (2 * len(s) - 2) ** 0.5 for s in (real, fake)])
    gram = root @ root.T
    lines = [(gap - root.T @ solve(gram, s, root @ gap)) / s for s in SHRINKAGES]
    return torch.cat(lines, dim=1).float()


class _Experts:
    """Each estimates log P/Q, or something that rises with it."""

    def __init__(self, units: _Units, real: Tensor, fake: Tensor) -> None:
        self.means = [side.mean(dim=0) for side in (real, fake)]
        self.variances = [side.var(dim=0) + 1e-3 for side in (real, fake)]
        self.lines = _discriminants(real, fake)
        # Interleaved, so that a tie between neighbours favours neither side.
        order = torch.cat([torch.linspace(0, 1, len(side)) for side in (real, fake)]).argsort()
        self.is_real, pool = order < len(real), torch.cat([real, fake])[order]
        self.share = len(real) / len(pool)
        self.spaces = [(axes, _project(pool, axes)) for axes in units.maps]

    def __call__(self, points: Tensor) -> Tensor:
        real, fake = (
            ((points - mean).square() / variance + variance.log()).sum(dim=1, keepdim=True)
            for mean, variance in zip(self.means, self.variances, strict=True)
        )
        linear = (points - (self.means[0] + self.means[1]) / 2) @ self.lines
        scores = [linear.asinh(), ((fake - real) / 2).asinh()]
        for axes, pool in self.spaces:
            scores += self._neighbours(squared_distances(_project(points, axes), pool))
        return torch.cat([score.double() for score in scores], dim=1)

    def _neighbours(self, distances: Tensor) -> list[Tensor]:
        near, which = distances.topk(min(NEIGHBOURS[-1], distances.shape[1]), largest=False)
        is_real = self.is_real[which]
        counts = torch.tensor(NEIGHBOURS).clamp(max=near.shape[1])
        votes = is_real.cumsum(dim=1)[:, counts - 1]
        odds = (votes / self.share + 1) / ((counts - votes) / (1 - self.share) + 1)
        # How much closer the nearest real sample is than the nearest generated one.
        real, fake = (near.where(side, near[:, -1:]).amin(dim=1) for side in (is_real, ~is_real))
        return [odds.log(), ((fake - real) / (fake + real + 1e-9))[:, None]]


def _project(points: Tensor, axes: Tensor) -> Tensor:
    """In a few dimensions, neighbours lie too close for float32 to rank them."""
    return (points @ axes).double() if axes.shape[1] < COARSE_WIDTH else points @ axes


def _blend(
    real: NDArray[np.float64], fake: NDArray[np.float64]
) -> tuple[NDArray[np.float64], float]:
    """Logistic regression with both sides weighted equally, and no negative weight.

    A sample that is in both sets has a twin of the other label. With a negative weight, the blend
    would learn to contradict the experts, and tell two identical sets apart.
    """
    from scipy.optimize import minimize  # slow to import
    from scipy.special import expit

    sides = [sign * np.c_[side, np.ones(len(side))] for sign, side in ((1, real), (-1, fake))]
    decay = 1 / min(len(real), len(fake))

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, slope = decay * weights @ weights / 2, decay * weights
        for side in sides:
            margins = side @ weights
            value += np.logaddexp(0, -margins).mean()
            slope = slope - expit(-margins) @ side / len(side)
        return float(value), slope

    bounds = [(0, None)] * real.shape[1] + [(None, None)]
    weights = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B").x
    return weights[:-1], weights[-1]


def linear_scores(real: NDArray[Any], fake: NDArray[Any], rng: np.random.Generator) -> Scores:
    """The paper's recipe: the median logit of ten linear models, trained on one of each pair.

    Training has a fixed length. Stopping early on the held-out half would bias the curve down.
    """
    pairs = min(len(real), len(fake))
    coin = rng.permutation(pairs)  # fair, but it leaves neither half empty
    x, y = (rng.permutation(len(side))[:pairs] for side in (real, fake))
    real_groups, fake_groups = held_out_together(real, fake)
    heads, tails = (
        assign_folds(real_groups[x], coin, 2) == 0,
        assign_folds(fake_groups[y], coin, 2) == 1,
    )
    centre = subsample(real, TRAINED, rng).mean(axis=0, dtype=np.float64)

    def rows(side: NDArray[Any], indices: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(side[indices] - centre).float()

    bound = real.shape[1] ** -0.5
    start = rng.uniform(-bound, bound, (MODELS, real.shape[1] + 1, 1))
    weights = torch.tensor(start, dtype=torch.float32, requires_grad=True)
    optimizer = torch.optim.Adam([weights], lr=1e-3, weight_decay=0.1)

    def logits(points: Tensor) -> Tensor:
        return (points @ weights[:, 1:] + weights[:, :1]).squeeze(-1)

    shape = (MODELS, LINEAR_BATCH // 2)
    for _ in trange(LINEAR_STEPS, desc="classifier", delay=3, leave=False):
        high = logits(rows(real, rng.choice(x[heads], shape)))
        low = logits(rows(fake, rng.choice(y[tails], shape)))
        optimizer.zero_grad()
        (softplus(torch.cat([-high, low], dim=1)).mean(dim=1).sum()).backward()
        optimizer.step()

    def score(side: NDArray[Any], held: NDArray[np.int64]) -> NDArray[np.float64]:
        blocks = row_blocks(len(held), MODELS * side.shape[1])
        found = torch.cat([logits(rows(side, held[block])).detach() for block in blocks], dim=1)
        return np.median(found.double().numpy(), axis=0)

    return score(real, x[~heads]), score(fake, y[~tails])
