"""Objectives, trainers and data for the core's tests, which use nothing of the harness."""

import torch

from ctlib.models.backbones import Backbone
from ctlib.objectives import OBJECTIVES
from ctlib.training import Batches, LoopSettings, Trainer
from ctlib.training.randomness import Stream, seeded
from ctlib.training.split_batch import ALONE

IN_FROZEN_ENCODER = ("perceptual_ct", "fixed_ct", "feature_gan")
ON_POINTS = [name for name in OBJECTIVES if not name.startswith(("stylegan2", *IN_FROZEN_ENCODER))]
DECLARED = {name for kind in OBJECTIVES.values() for name in kind.Settings.model_fields}


def build(name, shape=(2,), backbone="deep_mlp", width=1.0, classes=0, **fields):
    """The objective takes those of the fields that it declares."""
    assert fields.keys() <= DECLARED
    kind, fields = OBJECTIVES[name], {"navigator": "gaussian"} | fields
    own = {key: value for key, value in fields.items() if key in kind.Settings.model_fields}
    return kind(Backbone(backbone, shape, width=width, classes=classes), **own)


def trainer(name, items, batch_size, labels=None, flip=False, ranks=ALONE, **fields):
    loop = LoopSettings(**{k: fields.pop(k) for k in LoopSettings.model_fields if k in fields})
    classes = 0 if labels is None else len(set(labels))
    with seeded(torch.device("cpu"), loop.seed, Stream.WEIGHTS):
        objective = build(name, tuple(items.shape[1:]), classes=classes, **fields)
    return Trainer(objective, Batches(items, batch_size, labels, flip), loop, ranks=ranks)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def ring(count=2000):
    """Eight narrow Gaussians on a circle."""
    angles = torch.arange(count) % 8 * torch.pi / 4
    return 2**0.5 * (torch.stack([angles.cos(), angles.sin()], dim=1) + 0.01 * noise(count, 2))
