"""Cases that run alone, in micro-batches and on ranks. As a script, this is one rank."""

import sys
from functools import partial
from pathlib import Path

import core
import numpy as np
import torch
from torch import distributed as dist
from torch import nn
from tqdm import tqdm

import ctlib
from ctlib.objectives import OBJECTIVES
from ctlib.training.split_batch import ALONE, Ranks
from ctlib.transport import limits

REAL_ROWS, FAKE_ROWS = (slice(0, 3), slice(3, 11)), (slice(0, 5), slice(5, 7))
NAVIGATORS = {
    "gaussian": lambda: ctlib.GaussianNavigator(-1.0),
    "mlp": lambda: ctlib.MLPNavigator(3, 8),
    "batch_norm": lambda: ctlib.MLPNavigator(3, 8, batch_norm=True),
    "own": lambda: nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)),
}
DEBIASED = ("debiased", "debiased weights", "debiased cost")
LOSSES = [
    (name, extra, streamed)
    for name in NAVIGATORS
    for extra in ("plain", "weights", "cost", "wrapped", "second_order", *DEBIASED)
    for streamed in (False, True)
]
# Losses with no navigator.
UNGUIDED = ("points", "points with labels", "images", "images wrapped with labels", "fixed")
WITH_CLASSES = ("perceptual_ct with classes", "feature_gan with classes", "gan with classes")


def own_loop(name, extra, streamed, group=None):
    """A user's DDP step, with unequal shares: the loss, every gradient, and the pairs visited."""
    torch.manual_seed(0)
    real, noise, weights = torch.randn(11, 3), torch.randn(7, 2), torch.rand(11).double()
    weights[:3] = 0  # all of one rank's
    generator, navigator = nn.Linear(2, 3).double(), NAVIGATORS[name]().double()
    parameters, seen = [*generator.parameters(), *navigator.parameters()], []
    navigator.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][..., 0].numel()))
    if group is not None:
        i, j = REAL_ROWS[dist.get_rank()], FAKE_ROWS[dist.get_rank()]
        real, noise, weights = real[i], noise[j], weights[i]
        wrap = nn.parallel.DistributedDataParallel
        generator, navigator = wrap(generator), wrap(navigator) if extra == "wrapped" else navigator
    options = {"weights": {"real_weights": weights}, "cost": {"cost": torch.cdist}}
    options = options.get(extra.removeprefix("debiased "), {})
    function = ctlib.debiased_ct_loss if extra in DEBIASED else ctlib.ct_loss
    usual = limits.CPU
    if streamed:
        limits.CPU = usual._replace(whole_pairs=4, streamed_pairs=6, summed_pairs=6)
    try:
        fake = generator(noise.double())
        loss = function(real.double(), fake, navigator, 0.3, group=group, **options)
        visited, total = sum(seen), loss
        if extra == "second_order":
            (slope,) = torch.autograd.grad(loss, fake, create_graph=True)
            total = slope.square().sum() / (1 if group is None else 2)
        total.backward()
    finally:
        limits.CPU = usual
    return [loss.detach(), *(p.grad for p in parameters)], visited


def unguided_loop(name, group=None):
    """The same with no navigator: the loss and every gradient."""
    torch.manual_seed(0)
    shape = (3,) if "points" in name else (3, 8, 8)
    real, noise, weights = torch.randn(11, *shape), torch.randn(7, 2), torch.rand(11)
    generator = nn.Sequential(nn.Linear(2, real[0].numel()), nn.Unflatten(1, shape))
    encoder, labels = nn.Conv2d(3, 4, 8, 8), {}
    if "labels" in name:
        labels = {"real_labels": torch.arange(11) % 3, "fake_labels": torch.arange(7) % 3}
    torch.manual_seed(0 if group is None else dist.get_rank())  # as many a training script does
    perceptual = ctlib.PerceptualCT(True, encoder=encoder, group=group)
    parameters = [*generator.parameters(), *(perceptual.parameters() if "images" in name else ())]
    if group is not None:
        i, j = REAL_ROWS[dist.get_rank()], FAKE_ROWS[dist.get_rank()]
        real, noise, weights = real[i], noise[j], weights[i]
        labels = {key: labels[key][rows] for key, rows in zip(labels, (i, j), strict=False)}
        generator = nn.parallel.DistributedDataParallel(generator)
    module = perceptual
    if group is not None and "wrapped" in name:
        module = nn.parallel.DistributedDataParallel(perceptual)
    points = partial(ctlib.debiased_ct_loss, real_weights=weights, group=group)
    function = {"points": points, "images": module, "fixed": perceptual.fixed}[name.split()[0]]
    loss = function(real, generator(noise), **labels)
    loss.backward()
    return [loss.detach(), *(p.grad for p in parameters)]


def trained(objective, ranks=ALONE, micro_batch=None, rate=1e-12):
    """Every update's gradients, and the state at the end. No network has batch norm."""
    objective, _, conditional = objective.partition(" ")
    fields = {"navigator": "mlp", "batch_size": 12, "steps": 3, "navigator_width": 8}
    items = np.random.default_rng(0).normal(size=(40, 1 if objective == "wasserstein_1d" else 2))
    if objective.startswith(("stylegan2", *core.IN_FROZEN_ENCODER)) or conditional:
        fields |= {"backbone": "stylegan2", "width": 1 / 128, "batch_size": 16, "steps": 2}
        items = np.random.default_rng(0).normal(size=(40, 3, 32, 32))
    if objective in core.IN_FROZEN_ENCODER:
        fields["pretrained"], items = False, items[:16]
    if objective.endswith("_debiased_ct"):
        # In a narrower critic the samples' features lie so close that their distances round.
        fields |= {"temperature": 0.1, "width": 1 / 64}
    rates = dict.fromkeys(("learning_rate", "encoder_rate", "navigator_rate"), rate)
    schedule = {"critic_steps": 2, "steps_per_batch": 2, "encoder_interval": 2, "reuse_real": True}
    recipe = fields | rates | schedule | {"directions": 4, "debias": 0.5, "sinkhorn_steps": 2}
    labels = np.arange(len(items)) % 3 if conditional else None
    recipe |= {"labels": labels, "ranks": ranks, "micro_batch": micro_batch}
    trainer = core.trainer(objective, items, **recipe)
    gradients = []

    def note(optimizer, *_):
        own = [p for group in optimizer.param_groups for p in group["params"]]
        gradients.append(torch.cat([p.grad.flatten() for p in own if p.grad is not None]))

    for optimizer in {phase.optimizer for phase in trainer.phases}:
        optimizer.register_step_pre_hook(note)
    trainer.train(partial(tqdm, disable=True))
    return gradients, trainer.objective.state_dict(), trainer.history


def assert_same_training(found, expected):
    assert len(found[0]) == len(expected[0]) > 1
    for gradient, due in zip(found[0], expected[0], strict=True):
        assert due.norm() > 0 and (gradient - due).norm() < 2e-4 * due.norm()
    torch.testing.assert_close(found[1:], expected[1:], rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    out, results = Path(sys.argv[1]), {}
    dist.init_process_group("gloo")
    ranks = Ranks(dist.get_rank(), dist.get_world_size(), dist.group.WORLD)
    for case in LOSSES:
        results[case] = own_loop(*case, ranks.group)
    for name in UNGUIDED:
        results[name] = unguided_loop(name, ranks.group)
    for name in OBJECTIVES:
        results[name] = trained(name, ranks)
        results[name, "learning"] = trained(name, ranks, 4, rate=1e-2)
    for name in WITH_CLASSES:
        results[name] = trained(name, ranks)
    results["both"] = trained("stylegan2_ct", ranks, 4)
    try:
        points = torch.zeros(2, 1 + ranks.index)
        ctlib.ct_loss(points, points, ctlib.GaussianNavigator(), group=ranks.group)
    except ValueError as error:
        results["mismatch"] = str(error)
    dist.destroy_process_group()
    torch.save(results, out / f"{ranks.index}.pt")
