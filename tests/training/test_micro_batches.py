"""Micro-batches against the whole batch at once."""

import weakref

import divided
import pytest
import torch

from ctlib.errors import UserError
from ctlib.objectives import OBJECTIVES
from ctlib.runs.profiling import stand_in
from ctlib.runs.spec import RunSpec
from ctlib.training.loop import Trainer

SMALL = {"dataset": "", "size": 32, "width": 1 / 32, "batch_size": 8, "navigator": "gaussian"}


def trainer(path, micro_batch, **fields):
    recipe = SMALL | {"objective": "adversarial_ct", "backbone": "dcgan", "steps": 1}
    spec = RunSpec(recipe, micro_batch=micro_batch, **fields)
    return Trainer(spec, stand_in(spec), path)


@pytest.mark.parametrize("objective", [*OBJECTIVES, *divided.WITH_CLASSES])
def test_the_gradient_is_the_whole_batch_s(objective, tmp_path):
    found = divided.trained(objective, tmp_path / "parts", micro_batch=8)
    divided.assert_same_training(found, divided.trained(objective, tmp_path / "whole"))


@pytest.mark.parametrize("objective", ["adversarial_ct", "gan", "mmd"])
def test_spectral_norm_and_batch_counts_step_as_often_as_without_them(objective, tmp_path):
    still = {"learning_rate": 1e-30, "encoder_rate": 0.0, "even_start": False, "steps": 2}
    runs = [trainer(tmp_path / str(m), m, objective=objective, **still) for m in (None, 2)]
    start = {name: buffer.clone() for name, buffer in runs[0].objective.named_buffers()}
    for run in runs:
        run.train()
    whole, parts = (dict(run.objective.named_buffers()) for run in runs)
    counted = [name for name in whole if name.endswith(("_u", "_v", "tracked"))]
    assert any(not whole[name].equal(start[name]) for name in counted if name.endswith("_u"))
    assert all(whole[name].equal(parts[name]) for name in counted)


def test_only_one_part_s_graph_is_held_at_a_time(tmp_path):
    def peak(micro_batch):
        run, held, most = trainer(tmp_path / str(micro_batch), micro_batch), weakref.WeakSet(), [0]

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
def test_parts_that_the_networks_cannot_take_are_refused(tmp_path, micro_batch, fields, multiple):
    with pytest.raises(UserError, match=f"multiples of {multiple}"):
        trainer(tmp_path / "c", micro_batch, **fields)
