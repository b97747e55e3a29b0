"""``PerceptualCT`` and its encoder. Nothing here is downloaded."""

import core
import pytest
import torch
from safetensors.torch import save_file
from sklearn.datasets import load_sample_image
from torch import nn
from torch.nn.functional import batch_norm, conv2d, max_pool2d

import ctlib
from ctlib.errors import UserError
from ctlib.models.pretrained import IMAGENET, ResNet18
from ctlib.models.views import views_of


def small(**options):
    return ctlib.PerceptualCT(encoder=nn.Conv2d(3, 6, 8, stride=8), **options)


@pytest.fixture(scope="module")
def photos():
    """Patches of one of scikit-learn's photographs."""
    photo = torch.tensor(load_sample_image("china.jpg")).movedim(-1, 0)[:, :384:3, :624:3]
    patches = photo.unfold(1, 32, 13).unfold(2, 32, 25).flatten(1, 2).movedim(1, 0)
    return patches[core.noise(64).argsort()] / 127.5 - 1


def test_the_encoder_is_a_resnet_with_its_batch_norms(encoder_weights):
    def layer(x, name, norm, stride=1):
        weight = encoder_weights[f"{name}.weight"].double()
        keys = ("running_mean", "running_var", "weight", "bias")
        norms = (encoder_weights[f"{norm}.{key}"].double() for key in keys)
        return batch_norm(conv2d(x, weight, None, stride, weight.shape[-1] // 2), *norms)

    images = torch.rand(2, 3, 40, 40)
    mean, sd = torch.tensor(IMAGENET).double()[..., None, None]
    x = max_pool2d(layer((images - mean) / sd, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, found in enumerate(ResNet18()(2 * images - 1), start=1):
        for block, stride in ((f"layer{stage}.0", min(stage, 2)), (f"layer{stage}.1", 1)):
            y = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
            if stride == 2:
                x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            x = (x + layer(y, f"{block}.conv2", f"{block}.bn2")).relu()
        torch.testing.assert_close(found, x.float(), atol=1e-4, rtol=1e-4)


def test_with_no_network_the_error_names_both_remedies(monkeypatch, tmp_path):
    monkeypatch.delenv("CTLIB_ENCODER")
    monkeypatch.setenv("CTLIB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UserError, match=r"ctlib fetch.*CTLIB_ENCODER"):
        ctlib.PerceptualCT()


@pytest.mark.parametrize("harm", ["missing", "pickle", "other shapes"])
def test_a_wrong_local_file_is_named(monkeypatch, tmp_path, encoder_weights, harm):
    monkeypatch.setenv("CTLIB_ENCODER", str(file := tmp_path / "weights"))
    if harm == "pickle":
        torch.save(encoder_weights, file)
    if harm == "other shapes":
        save_file(encoder_weights | {"layer1.0.conv1.weight": torch.ones(64, 64, 1, 1)}, file)
    with pytest.raises(UserError, match="holds no ResNet-18"):
        ctlib.PerceptualCT()


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 33, 47), (3, 64, 64), (1, 1024, 1024)])
def test_every_size_and_grey_images_get_a_gradient_on_every_pixel(shape):
    real, fake = torch.rand(2, 2, *shape)
    loss = ctlib.PerceptualCT(learned=True)(real, fake.requires_grad_())
    loss.backward()
    assert loss.shape == () and fake.grad.isfinite().all() and fake.grad.ne(0).all()


def test_the_fixed_form_has_nothing_to_train_and_ranks_harms_as_the_eye_does(photos):
    loss, (real, other) = ctlib.PerceptualCT(), photos[torch.randperm(64)].chunk(2)
    assert not loss.state_dict() and not list(loss.parameters())
    noise = torch.randn_like(other)
    noisy = [loss(real, other + level * noise) for level in (0, 0.1, 0.5)]
    assert noisy == sorted(noisy) and noisy[0] < loss(real, other[:1].expand_as(other))
    checks = 0.1 * (-1) ** (torch.arange(32) + torch.arange(32)[:, None])
    assert loss(real, other + checks) > 1.2 * noisy[0]


def test_the_heads_learn_to_discriminate_and_the_samples_get_ct_alone(photos):
    loss, real, fake = small(learned=True).eval(), photos[:8], photos[8:16].flip(1).requires_grad_()
    heads = list(loss.parameters())
    value, terms = loss(real, fake), loss.in_heads(*loss.joined(real, fake))
    ct = loss.fixed(real, fake) + terms.ct
    torch.testing.assert_close(value, ct)
    found = torch.autograd.grad(value, [fake, *heads])
    assert torch.autograd.grad(ct, heads, allow_unused=True, retain_graph=True) == (None,) * len(
        heads
    )
    due = torch.autograd.grad(ct, fake, retain_graph=True) + torch.autograd.grad(terms.hinge, heads)
    torch.testing.assert_close(found, due)

    adam = torch.optim.Adam(loss.train().parameters(), 1e-2)
    for _ in range(20):
        adam.zero_grad()
        loss(real, fake).backward()
        adam.step()
    assert loss.in_heads(*loss.joined(real, fake)).hinge < 0.7 * terms.hinge


@pytest.mark.parametrize("labels", [None, torch.arange(12) % 3])
def test_the_fixed_loss_is_the_mean_of_the_views_losses(photos, labels):
    loss, real, fake = small(rho=0.3), photos[:12], photos[12:24].flip(1).requires_grad_()
    options = {"real_labels": labels, "fake_labels": labels}
    views = (views_of(images, loss._encoder[0], torch.float32) for images in (real, fake))
    pairs = [(x.transpose(0, 1), y.transpose(0, 1)) for x, y in zip(*views, strict=True)]
    each = [ctlib.debiased_ct_loss(*pair, rho=0.3, temperature=0.05, **options) for pair in pairs]
    found, due = loss(real, fake, **options), sum(view.mean() for view in each) / len(each)
    torch.testing.assert_close(
        *((value, torch.autograd.grad(value, fake)) for value in (found, due))
    )


def test_on_flat_data_the_gradient_stays_bounded_as_samples_come_close():
    real = core.noise(12, 3, 1, 1).tanh().expand(-1, -1, 32, 32)
    loss, grain = small(), core.noise(12, 3, 32, 32)

    def slope(size):
        fake = (real.roll(1, 1) + size * grain).requires_grad_()
        return torch.autograd.grad(loss(real, fake), fake)[0].norm()

    assert slope(0.002) < 2 * slope(0.02)


def test_encoded_data_stand_in_for_the_images(photos):
    loss = small()
    assert loss(loss.encode(photos)[:9], photos[9:]) == pytest.approx(loss(photos[:9], photos[9:]))


def test_a_near_copy_is_pulled_by_its_original(photos):
    plan = small().plan(photos, photos[[7, 3]] + 0.001 * torch.randn(2, 3, 32, 32))
    assert plan.shape == (64, 2) and plan.argmax(dim=0).tolist() == [7, 3]
    torch.testing.assert_close(plan.sum(dim=0), torch.ones(2))


def test_under_autocast_the_loss_is_float32_and_near(photos):
    loss = ctlib.PerceptualCT()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = loss(photos[:16], -photos[16:32].bfloat16())
    assert mixed.dtype == torch.float32
    assert mixed == pytest.approx(loss(photos[:16], -photos[16:32]).item(), rel=0.03)


@pytest.mark.parametrize(
    "images", [torch.zeros(4, 32, 32, 3), torch.zeros(4, 3, 32, 32).byte(), torch.zeros(3, 32, 32)]
)
def test_bad_images_are_named(images):
    with pytest.raises(ValueError, match="floats in"):
        small()(images, images)
