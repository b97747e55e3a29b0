"""What a method does, as a few numbers: each phase's loss and gradient on a fixed, tiny input.

No optimiser takes a step, since Adam would magnify the rounding that differs between machines.
"""

from collections.abc import Iterator

import torch

from ctlib.errors import UserError, warn
from ctlib.objectives.base import Batch
from ctlib.runs.spec import RunSpec
from ctlib.training.randomness import Stream, seeded
from ctlib.training.split_batch import ALONE, SplitBatch, backward

Probe = dict[str, list[float]]  # the numbers of one entry share a scale
TOLERANCE, NEGLIGIBLE = 5e-3, 1e-6  # as a share of that scale, and beside it
POINTS, IMAGES, SIDE, WIDTH = 16, 4, 32, 1 / 32
OF_OPTIMISER = ("lr", "betas", "eps", "weight_decay", "momentum")
# The first three make it small and repeatable. The rest are the loop's, which no method reads.
FIXED = {"pretrained": False, "precision": "float32", "seed": 0, "label": "", "steps": 1}
FIXED |= {"batch_size": 1, "decay_steps": 0, "log_every": 1, "snapshot_steps": ()}


def miniature(spec: RunSpec) -> RunSpec:
    """The same method on narrow networks. Runs with equal miniatures have equal probes."""
    return spec.but(FIXED | {"width": min(spec.width, WIDTH)})


def probe(spec: RunSpec, shape: tuple[int, ...], classes: int) -> Probe:
    """Of a miniature. It is empty for a user's method that cannot be tried in this way."""
    if not spec.own:
        small = (shape[0], SIDE, SIDE) if spec.on_images else shape
        return dict(_numbers(spec, small, classes))
    try:
        found, again = (dict(_numbers(spec, shape, classes)) for _ in range(2))
        cause = "" if agree(found, again) else "gives other numbers each time on the same batch"
    except UserError:
        raise
    except Exception as error:  # it may need its own batch size or a GPU; or else training says so
        cause = f"fails on a tiny batch on the CPU ({type(error).__name__})"
    if cause:
        warn(f"{spec.objective} {cause}, so only an edit to its own cells trains it anew")
    return {} if cause else found


def agree(first: Probe, second: Probe) -> bool:
    def close(name: str) -> bool:
        a, b = (torch.tensor(side[name]).nan_to_num() for side in (first, second))
        allowed = NEGLIGIBLE * name.endswith(("loss", "gradient")) + TOLERANCE * a.abs().max()
        return a.shape == b.shape and bool((a - b).abs().max() <= allowed)

    return first.keys() == second.keys() and all(map(close, first))


def _numbers(
    spec: RunSpec, shape: tuple[int, ...], classes: int
) -> Iterator[tuple[str, list[float]]]:
    with seeded(torch.device("cpu"), 0, Stream.WEIGHTS), torch.enable_grad():
        objective = spec.build(shape, classes)
        count = max(IMAGES if spec.on_images else POINTS, 2 * objective.rows_together)
        count -= count % objective.rows_together
        real = 2 * torch.rand(count, *shape) - 1
        labels = torch.arange(count) * 2 // count if classes else None
        for order, phase in enumerate(objective.phases()):
            if not phase.parameters:
                continue
            split, name = SplitBatch(count, ALONE).of(phase), f"{order} {phase.name}"
            noise = torch.randn(phase.noise_rows * split.count, objective.generator.latent_dim)
            batch = Batch(real[:0] if phase.half_batch else real, noise, labels=labels)
            phase.optimizer.zero_grad()
            yield f"{name} loss", [backward(objective, phase, batch, split)[0].item()]
            yield f"{name} turns", [phase.interval, phase.repeats]
            for index, group in enumerate(phase.optimizer.param_groups):
                which = f"{name} {type(phase.optimizer).__name__} {index}"
                for key in (key for key in OF_OPTIMISER if key in group):
                    values = torch.tensor(group[key], dtype=torch.double).flatten()
                    yield f"{which} {key}", (1 - values if key == "betas" else values).tolist()
                slopes = [p.grad.flatten() for p in group["params"] if p.grad is not None]
                slope = torch.cat([torch.zeros(1), *slopes]).double()
                along = torch.randn(2, len(slope)).double() @ slope  # a norm misses a turn
                yield f"{which} gradient", [slope.norm().item(), *along.tolist()]
