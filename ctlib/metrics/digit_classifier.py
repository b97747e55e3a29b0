"""Small convolutional classifiers of digits, trained once for each data set.

One has the ten classes of the published scores. The other can also answer "not a digit".
"""

import math
from contextlib import suppress

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample, pad
from tqdm import trange

from ctlib.data.dataset import Dataset
from ctlib.devices import plain_modes
from ctlib.errors import UserError
from ctlib.files import atomic_write, cache_subfolder, load_tensors
from ctlib.metrics.non_digits import spoiled, worn

RECIPE = 1  # raise this when the network or its training changes
DIGIT_FEATURES, NOT_A_DIGIT = 128, 10
BATCH, EPOCHS, MIN_STEPS, MAX_STEPS = 64, 4, 500, 4000


def digit_network(classes: int = 10) -> nn.Sequential:
    """Takes ``(n, 1, 32, 32)`` in [0, 1]. All but its last layer give the features."""

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]

    convolutions = [*stage(1, 16), *stage(16, 32), *stage(32, 32), nn.Flatten()]
    dense = [nn.Linear(32 * 4 * 4, DIGIT_FEATURES), nn.ReLU(), nn.Linear(DIGIT_FEATURES, classes)]
    return nn.Sequential(*convolutions, *dense)


@plain_modes()
def read_digits(images: NDArray[np.uint8], digits: Dataset) -> NDArray[np.int64]:
    """The digit in each channel of ``(n, channels, 32, 32)`` images, or ``NOT_A_DIGIT``."""
    network = digit_classifier(digits, rejects=True).requires_grad_(False)
    parts = torch.tensor(images).flatten(0, 1)[:, None].split(1000)
    labels = torch.cat([network(part / 255).argmax(dim=1) for part in parts])
    return labels.reshape(len(images), -1).numpy()


@plain_modes()
def digit_classifier(digits: Dataset, rejects: bool = False) -> nn.Sequential:
    """The classifier of ``digits``, from the cache if it is there."""
    if digits.labels is None or not 0 <= digits.labels.min() <= digits.labels.max() <= 9:
        raise UserError(f"{digits.name} has labels other than 0 to 9: give MNIST")
    kind = "digits-or-not" if rejects else "digits"
    path = cache_subfolder("classifiers") / f"{kind}-{RECIPE}-{digits.fingerprint}.pt"
    with FileLock(path.with_suffix(".lock")), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        network = digit_network(10 + rejects).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        with suppress(UserError):  # it is missing or damaged
            network.load_state_dict(load_tensors(path))
            return network.eval()
        _train(network, torch.tensor(digits.items), torch.tensor(digits.labels), rejects)
        with atomic_write(path) as file:
            torch.save(network.state_dict(), file)
    return network.eval()


def _train(network: nn.Module, images: Tensor, labels: Tensor, rejects: bool) -> None:
    steps = min(max(math.ceil(EPOCHS * len(images) / BATCH), MIN_STEPS), MAX_STEPS)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps)
    for _ in trange(steps, desc="training a digit classifier", delay=1, mininterval=1, leave=False):
        rows = torch.randint(len(images), (BATCH,))
        warps = torch.eye(2, 3) + 0.07 * torch.randn(BATCH, 2, 3)
        batch = images[rows] / 255
        grid = affine_grid(warps, list(batch.shape), align_corners=False)
        batch, answers = grid_sample(batch, grid, align_corners=False), labels[rows]
        if rejects:
            batch = worn(torch.cat([batch, spoiled(batch[: BATCH // 2])]))
            answers = pad(answers, (0, BATCH // 2), value=NOT_A_DIGIT)
        loss = cross_entropy(network(batch), answers)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
