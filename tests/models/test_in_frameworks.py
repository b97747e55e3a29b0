"""``PerceptualCT`` under what training frameworks do to a module. Ranks are in ``test_ranks``."""

import copy
import io
import math
import shutil

import pytest
import torch
from torch import nn

import ctlib
from ctlib.devices import float32_products


class Model(nn.Module):
    """Holds the loss, and its encoder too, as a Lightning module might."""

    def __init__(self, learned=True):
        super().__init__()
        self.generator = nn.Sequential(nn.Linear(4, 3 * 16 * 16), nn.Unflatten(1, (3, 16, 16)))
        self.encoder = nn.Sequential(nn.Conv2d(3, 6, 8, 8), nn.BatchNorm2d(6), nn.Dropout(0.5))
        self.loss = ctlib.PerceptualCT(learned, head_width=8, encoder=self.encoder)

    def forward(self, real, noise):
        return self.loss(real, self.generator(noise))


@pytest.fixture
def batch():
    return 2 * torch.rand(12, 3, 16, 16) - 1, torch.randn(12, 4)


def gradients(model, batch):
    model.zero_grad()
    (value := model(*batch)).backward()
    return value, [p.grad for p in model.parameters() if p.grad is not None]


@pytest.mark.parametrize("spoilt", [math.nan, math.inf])
@pytest.mark.parametrize("side", [0, 1], ids=["real", "fake"])
@pytest.mark.parametrize("bad_step", [0, 1])
def test_a_gradient_scaler_skips_a_spoilt_batch_and_goes_on(batch, spoilt, side, bad_step):
    model, scaler, moved = Model(), torch.amp.GradScaler("cpu"), []
    adam = torch.optim.Adam(model.parameters(), 1e-3)
    for step in range(3):
        given, before = [part.clone() for part in batch], model.generator[0].weight.clone()
        if step == bad_step:
            given[side].view(-1)[0] = spoilt
        adam.zero_grad()
        scaler.scale(model(*given)).backward()
        scaler.step(adam)
        scaler.update()
        moved.append(not model.generator[0].weight.equal(before))
    assert moved == [step != bad_step for step in range(3)]
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


@pytest.mark.parametrize("thaw", [nn.Module.train, nn.Module.requires_grad_])
def test_the_encoder_stays_frozen_in_a_model_that_holds_it_too(batch, thaw):
    model = Model(learned=False)
    due, state = gradients(model, batch), copy.deepcopy(model.encoder.state_dict())
    torch.testing.assert_close(gradients(thaw(model), batch), due)
    torch.testing.assert_close(model.encoder.state_dict(), state)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("whole", [False, True], ids=["the loss", "the model"])
def test_a_cast_module_gives_about_the_same(batch, dtype, whole):
    model = Model()
    due, _ = gradients(copy.deepcopy(model), batch)
    (model if whole else model.loss).to(dtype)
    found, slopes = gradients(model, [part.to(dtype) if whole else part for part in batch])
    assert found.item() == pytest.approx(due.item(), rel=0.03)
    assert len(slopes) == 2 + len([*model.loss.parameters()])
    assert all(slope.isfinite().all() for slope in slopes)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_gives_about_the_same(batch, dtype):
    model = Model()
    due = copy.deepcopy(model)(*batch)
    with torch.autocast("cpu", dtype):
        found = model(*batch)
    assert found.dtype == torch.float32 and found.item() == pytest.approx(due.item(), rel=0.03)


def test_moving_the_loss_moves_its_encoder():
    encoder = nn.Conv2d(3, 4, 8, 8)
    ctlib.PerceptualCT(encoder=encoder).to("meta", torch.float16)
    assert encoder.weight.is_meta and encoder.weight.dtype == torch.float32


def test_copies_and_checkpoints_go_on_as_the_original_does(batch):
    model, loaded, file = Model(), Model(), io.BytesIO()
    model(*batch)
    torch.save(model.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    copied, due = copy.deepcopy(model), gradients(model, batch)
    torch.testing.assert_close([gradients(copied, batch), gradients(loaded, batch)], [due, due])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_validating_first_changes_nothing(batch, mode):
    model = Model()
    due = gradients(copy.deepcopy(model), batch)
    with mode():
        assert model.eval()(*batch).isfinite()
    torch.testing.assert_close(gradients(model.train(), batch), due)


def test_two_calls_may_share_a_backward(batch):
    model = Model()
    apart = copy.deepcopy(model)
    (model(*batch) + model(*batch)).backward()
    for _ in range(2):
        apart(*batch).backward()
    torch.testing.assert_close(*([p.grad for p in m.loss.parameters()] for m in (model, apart)))


def test_an_initialiser_does_not_reach_the_encoder(batch):
    loss, fake = ctlib.PerceptualCT(), batch[0].flip(1)
    due = loss(batch[0], fake)
    loss.apply(lambda layer: getattr(layer, "reset_parameters", lambda: None)())
    assert loss(batch[0], fake) == due


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_it_compiles_to_one_graph(batch):
    """With Inductor, which reads the precision that a run has set."""
    model = Model()
    due = gradients(copy.deepcopy(model), batch)
    with float32_products():
        found = gradients(torch.compile(model, fullgraph=True, backend="inductor"), batch)
    torch.testing.assert_close(found, due, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("tf32", [False, True])
def test_what_the_compiler_reads_can_be_read_while_a_run_sets_the_precision(tf32):
    def switches():
        older = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
        return *older, torch.get_float32_matmul_precision()

    before = switches()
    with float32_products(tf32):
        assert switches() == (tf32, tf32, "high" if tf32 else "highest")
    assert switches() == before


@pytest.mark.parametrize("learned", [False, True])
def test_unscaled_images_are_refused_with_the_scaling(batch, learned):
    model, pixels = Model(learned), 127.5 * (batch[0] + 1)
    model(3 * batch[0], 100 * batch[1])  # standardised images, and a generator that overshoots
    for call in (lambda: model(pixels, batch[1]), lambda: model.loss.encode(pixels)):
        with pytest.raises(ValueError, match=r"reach 25\d.* images / 127.5 - 1"):
            call()


def test_the_batches_in_torchs_usual_order_are_refused(batch):
    model = Model()
    with pytest.raises(ValueError, match=r"loss\(real, fake\)"):
        model.loss(model.generator(batch[1]), batch[0])
