"""A training step on a card, and on tensors without values, which stand in for one."""

from collections import defaultdict

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ctlib import devices
from ctlib.objectives import OBJECTIVES
from ctlib.objectives.distances import samples_loss
from ctlib.runs.profiling import stand_in
from ctlib.runs.trainer import RunTrainer
from ctlib.study import IMAGE_METHODS, SETTINGS, TOY_METHODS, RunSpec, recipe
from ctlib.study.images import image_recipe

SMALL = {"width": 1 / 32, "batch_size": 8, "directions": 4, "precision": "auto", "steps": 2}
SMALL |= {"navigator_width": 8, "pretrained": False, "dataset": "8gaussians"}
RECIPES = {
    name: image_recipe(m, "gpu", 2, False) | {"size": 32} for name, m in IMAGE_METHODS.items()
}
RECIPES |= {f"toy {name}": recipe(name, "8gaussians", 2, False) for name in TOY_METHODS}
RECIPES |= {f"published {name}": recipe(name, "8gaussians", 2, True) for name in TOY_METHODS}
RECIPES["corrected"] = RECIPES["toy ct"] | {"objective": "corrected_ct", "entropy": True}
RECIPES["corrected"] |= {"debias": 0.25, "min_log_variance": -3}
RECIPES["line"] = SETTINGS["line"]["published"] | {"objective": "ct"}
each_method = pytest.mark.parametrize("method", RECIPES)
each_division = pytest.mark.parametrize("micro_batch", [None, 4])


def trainer(method, folder, device, micro_batch=None):
    on_line = {"dataset": "mixture_1d"} if method.endswith(("line", "1d")) else {}
    spec = RunSpec(RECIPES[method] | SMALL | on_line).model_copy(
        update={"micro_batch": micro_batch}
    )
    return RunTrainer(spec, stand_in(spec), folder / "run.pt", device)


class Probe(TorchDispatchMode):
    """Raises where a card would refuse an operator, or would make the host wait for an upload.

    Reading a value, which waits too, raises by itself.
    """

    sending = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        out = func(*args, **kwargs or {})
        from_host = any(t.is_cpu and (t.ndim or func.__name__[:8] == "_to_copy") for t in tensors)
        on_card = any(getattr(t, "is_meta", False) for t in tree_leaves((out, tensors)))
        assert self.sending or not (from_host and on_card), f"{func} mixes the devices"
        return out


@pytest.fixture
def probe(monkeypatch):
    """``send`` pins what it uploads, so the one copy that follows is allowed."""

    class Pinned:
        def __init__(self, values, _device):
            self.values = values

        def to(self, *args, **options):
            found.sending = True
            try:
                return self.values.to(*args, **options)
            finally:
                found.sending = False

    monkeypatch.setattr(devices, "pinned", Pinned)
    return (found := Probe())


def test_every_objective_is_probed():
    assert {fields["objective"] for fields in RECIPES.values()} == set(OBJECTIVES)


@each_division
@each_method
def test_a_step_mixes_no_devices_and_never_waits(method, micro_batch, tmp_path, probe):
    run, log = trainer(method, tmp_path, "meta", micro_batch), defaultdict(list)
    if encode := run.objective.encode_data:  # which takes the encoder to the card, once
        run.batches.keep_features(encode, 4)
    with probe:
        run._step(log)
    assert log["generator_loss"][0].is_meta


@pytest.mark.parametrize(
    "fault",
    [lambda x: x + torch.ones(2), lambda x: torch.ones(2).to(x), lambda x: x.sum().item()],
    ids=["mixed", "blocking upload", "wait"],
)
def test_the_probe_sees_each_fault(fault, probe):
    on_card = torch.ones(2, device="meta")
    with probe, pytest.raises((AssertionError, RuntimeError)):
        fault(on_card)


def test_sinkhorns_stated_diameter_changes_little():
    real, fake = torch.randn(2, 100, 2)
    measured, stated = (samples_loss(p=1, diameter=d)(real, fake + 1) for d in (None, 6 * 2**0.5))
    assert stated.item() == pytest.approx(measured.item(), rel=0.03)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
@pytest.mark.parametrize(("precision", "due"), [("float32", "ieee"), ("tf32", "tf32")])
def test_a_run_chooses_whether_a_card_rounds_to_tf32(precision, due, tmp_path):
    def modes():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    spec, seen, before = RunSpec(RECIPES["toy ct"] | SMALL, precision=precision), set(), modes()
    run = RunTrainer(spec, spec.load_data(), tmp_path / "c")
    run.objective.generator.register_forward_hook(lambda *_: seen.update(modes()))
    run.train()
    assert seen == {due} and modes() == before and spec.values()["precision"] == precision


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@each_division
@each_method
def test_the_host_never_waits_for_a_card_between_logs(method, micro_batch, tmp_path):
    if "sinkhorn" in method:
        pytest.importorskip("geomloss")
    run, log = trainer(method, tmp_path, "cuda", micro_batch), defaultdict(list)
    run.train()
    run.step = 0  # where every phase has its turn
    torch.cuda.set_sync_debug_mode("error")
    try:
        run._step(log)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert log["generator_loss"][0].isfinite() and run.sample(4).is_cpu
