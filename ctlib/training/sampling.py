"""Drawing samples, and the averaged generator that they come from."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ctlib.models.mlp import Generator
from ctlib.training.randomness import Stream, seeded

MAX_BATCH, MAX_BATCH_VALUES = 500, 2_000_000


def generate(
    generator: Generator,
    shape: tuple[int, ...],
    count: int,
    seed: int,
    device: torch.device,
    label: int | None = None,
    **options: float,
) -> Iterator[Tensor]:
    """Batches of ``count`` samples in all, on the CPU, from noise that only ``seed`` decides.

    Without a ``label``, the classes of a generator that has any take turns.
    """
    with seeded(device, seed, Stream.SAMPLES):
        noise = torch.randn(count, generator.latent_dim)
    size = min(MAX_BATCH, max(MAX_BATCH_VALUES // math.prod(shape), 1))
    inputs = [noise]
    if generator.classes:
        turns = torch.arange(count) % generator.classes
        inputs.append(turns if label is None else turns.fill_(label))
    for index, first in enumerate(range(0, count, size), start=1):
        parts = (each[first : first + size].to(device) for each in inputs)
        with torch.no_grad(), seeded(device, seed, Stream.SAMPLES, index):  # StyleGAN2 draws more
            samples = generator.eval()(*parts, **options).cpu()
        generator.train()
        yield samples


@torch.no_grad()
def update_average(average: nn.Module, generator: nn.Module, step: int, half_life: int) -> None:
    """Move weights and batch statistics toward the generator's."""
    kept = 0.5 ** (1 / min(half_life, (step + 1) / 20))  # early on, forget the random start
    pairs = zip(average.state_dict().values(), generator.state_dict().values(), strict=True)
    old, new = zip(*(pair for pair in pairs if pair[0].is_floating_point()), strict=True)
    torch._foreach_lerp_(old, new, 1 - kept)
