"""A training step on a card, and on tensors without values, which stand in for one."""

from collections import defaultdict
from unittest.mock import patch

import pytest
import torch

from ctlib.study.images import image_recipe
from ctlib.study.methods import IMAGE_METHODS
from ctlib.training.loop import Trainer
from ctlib.training.spec import RunSpec
from ctlib.training.timing import stand_in

each_method = pytest.mark.parametrize("method", IMAGE_METHODS)


def trainer(method, folder, device, micro_batch=None):
    small = {"width": 1 / 32, "batch_size": 8, "directions": 4, "precision": "auto"}
    recipe = image_recipe(IMAGE_METHODS[method], "gpu", 2, False)
    spec = RunSpec(**recipe | small, dataset="noise", size=32)
    return Trainer(spec, stand_in(spec), folder / "run.pt", device, micro_batch=micro_batch)


@each_method
def test_a_step_reads_no_value_from_the_device(method, tmp_path):
    run, log = trainer(method, tmp_path, "meta"), defaultdict(list)
    with patch.object(torch.optim.Adam, "step"):  # the fused one has no kernel without values
        run._step(log)
    assert log["generator_loss"][0].is_meta  # reading one of these raises


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("micro_batch", [None, 4])
@each_method
def test_the_host_never_waits_for_a_card_between_logs(method, micro_batch, tmp_path):
    run, log = trainer(method, tmp_path, "cuda", micro_batch), defaultdict(list)
    run.train()
    run.step = 0  # where every phase has its turn
    torch.cuda.set_sync_debug_mode("error")
    try:
        run._step(log)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert log["generator_loss"][0].isfinite() and run.sample(4).is_cpu
