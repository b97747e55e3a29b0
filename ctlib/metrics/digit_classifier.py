"""A small convolutional classifier of digits, trained once for each data set."""

import math
from contextlib import suppress

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample
from tqdm import trange

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.files import atomic_write, cache_subfolder, load_tensors

RECIPE = 1  # raise this when the network or its training changes
DIGIT_FEATURES = 128
BATCH, EPOCHS, MIN_STEPS, MAX_STEPS = 64, 4, 500, 4000


def digit_network() -> nn.Sequential:
    """Takes ``(n, 1, 32, 32)`` in [0, 1]. All but its last layer give the features."""

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]

    convolutions = [*stage(1, 16), *stage(16, 32), *stage(32, 32), nn.Flatten()]
    dense = [nn.Linear(32 * 4 * 4, DIGIT_FEATURES), nn.ReLU(), nn.Linear(DIGIT_FEATURES, 10)]
    return nn.Sequential(*convolutions, *dense)


def digit_classifier(digits: Dataset) -> nn.Sequential:
    """The classifier of ``digits``, from the cache if it is there."""
    if digits.labels is None or not 0 <= digits.labels.min() <= digits.labels.max() <= 9:
        raise UserError(f"{digits.name} has labels other than 0 to 9: give MNIST")
    path = cache_subfolder("classifiers") / f"digits-{RECIPE}-{digits.fingerprint}.pt"
    with FileLock(path.with_suffix(".lock")), torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        network = digit_network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        with suppress(UserError):  # it is missing or damaged
            network.load_state_dict(load_tensors(path))
            return network.eval()
        _train(network, torch.tensor(digits.items), torch.tensor(digits.labels))
        with atomic_write(path) as file:
            torch.save(network.state_dict(), file)
    return network.eval()


def _train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    steps = min(max(math.ceil(EPOCHS * len(images) / BATCH), MIN_STEPS), MAX_STEPS)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps)
    for _ in trange(steps, desc="training a digit classifier", delay=1, mininterval=1, leave=False):
        rows = torch.randint(len(images), (BATCH,))
        warps = torch.eye(2, 3) + 0.07 * torch.randn(BATCH, 2, 3)
        batch = images[rows] / 255
        grid = affine_grid(warps, list(batch.shape), align_corners=False)
        loss = cross_entropy(network(grid_sample(batch, grid, align_corners=False)), labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
