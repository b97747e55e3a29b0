"""Micro-batches against the whole batch at once."""

import weakref

import core
import divided
import pytest
import torch

from ctlib.errors import UserError
from ctlib.objectives import OBJECTIVES

SMALL = {"backbone": "dcgan", "width": 1 / 32, "batch_size": 8, "steps": 1}


def trainer(micro_batch, objective="adversarial_ct", **fields):
    images = core.noise(8, 3, 32, 32)
    return core.trainer(objective, images, micro_batch=micro_batch, **SMALL | fields)


@pytest.mark.parametrize("objective", [*OBJECTIVES, *divided.WITH_CLASSES])
def test_the_gradient_is_the_whole_batch_s(objective):
    found = divided.trained(objective, micro_batch=8)
    divided.assert_same_training(found, divided.trained(objective))


@pytest.mark.parametrize("objective", ["adversarial_ct", "gan", "mmd"])
def test_spectral_norm_and_batch_counts_step_as_often_as_without_them(objective):
    still = {"learning_rate": 1e-30, "encoder_rate": 0.0, "steps": 2}
    runs = [trainer(m, objective=objective, **still) for m in (None, 2)]
    start = {name: buffer.clone() for name, buffer in runs[0].objective.named_buffers()}
    for run in runs:
        run.train()
    whole, parts = (dict(run.objective.named_buffers()) for run in runs)
    counted = [name for name in whole if name.endswith(("_u", "_v", "tracked"))]
    assert any(not whole[name].equal(start[name]) for name in counted if name.endswith("_u"))
    assert all(whole[name].equal(parts[name]) for name in counted)


def test_only_one_part_s_graph_is_held_at_a_time():
    def peak(micro_batch):
        run, held, most = trainer(micro_batch), weakref.WeakSet(), [0]

        class Saved:
            def __init__(self, tensor):
                self.tensor = tensor.detach()
                held.add(self)
                maps = [saved.tensor for saved in held if saved.tensor.shape[2:] == (32, 32)]
                most[0] = max(most[0], sum(map(torch.numel, maps)))

        with torch.autograd.graph.saved_tensors_hooks(Saved, lambda saved: saved.tensor):
            run.train()
        return most[0]

    assert peak(2) == peak(None) / 4


@pytest.mark.parametrize(
    ("micro_batch", "fields", "multiple"),
    [(7, {}, 2), (1, {}, 2), (6, {"objective": "pacgan", "pack": 4}, 4)],
)
def test_parts_that_the_networks_cannot_take_are_refused(micro_batch, fields, multiple):
    with pytest.raises(UserError, match=f"multiples of {multiple}"):
        trainer(micro_batch, **fields)
