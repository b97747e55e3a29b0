"""The image networks against the paper's Tables 7 to 12."""

import pytest
import torch
from torch import nn

from ctlib.errors import UserError
from ctlib.models import build
from ctlib.models.layers import spectral, start_evenly
from ctlib.models.resnet import Residual

# The channels and side after each of the table's layers: the generator's, then the encoder's.
TABLES = {
    ("dcgan", 32): (
        [(256, 8), (128, 16), (64, 32), (3, 32)],
        [(64, 32), (64, 16), (128, 16), (128, 8), (256, 8), (256, 4), (512, 4)],
    ),
    ("dcgan", 64): (
        [(512, 8), (256, 16), (128, 32), (64, 64), (3, 64)],
        [(64, 32), (128, 16), (256, 8), (512, 8)],
    ),
    ("resnet", 32): (
        [(256, 8), (256, 16), (256, 32), (3, 32)],
        [(128, 16), (128, 8), (128, 8), (128, 8)],
    ),
    ("resnet", 64): (
        [(512, 8), (256, 16), (128, 32), (64, 64), (3, 64)],
        [(128, 32), (256, 16), (512, 8), (1024, 4)],
    ),
    ("resnet", 128): (
        [(1024, 8), (512, 16), (256, 32), (128, 64), (64, 128), (3, 128)],
        [(128, 64), (256, 32), (512, 16), (1024, 8), (1024, 8)],
    ),
    ("resnet", 256): (
        [(1024, 8), (512, 16), (512, 32), (256, 64), (128, 128), (64, 256), (3, 256)],
        [(128, 128), (256, 64), (512, 32), (512, 16), (1024, 8), (1024, 8)],
    ),
}


@pytest.mark.parametrize(("backbone", "size"), TABLES)
def test_layer_for_layer(backbone, size):
    with torch.device("meta"):
        networks, values = build(backbone, size), torch.randn(2, 128)
    found = [], []
    for network, shapes in zip(networks, found, strict=True):
        for layer in network:
            values = layer(values)
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | Residual):
                shapes.append(tuple(values.shape[1:3]))
    assert found == TABLES[backbone, size] and values.shape == (2, 256)
    assert networks[0][0].out_features == 16 * {"dcgan32": 512, "resnet32": 256}.get(
        f"{backbone}{size}", 1024
    )
    norms = sum(isinstance(layer, nn.BatchNorm2d) for layer in networks[1].modules())
    assert norms == (3 if (backbone, size) == ("dcgan", 64) else 0)


@pytest.mark.parametrize("backbone", ["dcgan", "resnet"])
@pytest.mark.parametrize(("size", "channels"), [(32, 1), (64, 3), (128, 3), (256, 1)])
def test_narrow_networks_give_images_unit_features_and_gradients(backbone, size, channels):
    generator, encoder = build(backbone, size, channels, features=7, width=1 / 32)
    images = generator(torch.randn(3, generator.latent_dim))
    features = encoder(images)
    features[0, 0].backward()
    assert images.shape == (3, channels, size, size) and images.abs().max() <= 1
    assert features.shape == (3, 7) and features.norm(dim=1).allclose(torch.ones(3))
    assert generator[0].weight.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("vgg", 32), "choose from"),
        (("dcgan", 48), "size is 48"),
        (("dcgan", 32, 3, 1), "2 or more"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(UserError, match=words):
        build(*arguments)


def test_spectral_norm_is_torchs_and_stays_exact_under_autocast():
    def layer(normed):
        torch.manual_seed(0)
        return normed(nn.Conv2d(3, 5, 3))

    ours, theirs = layer(spectral)[0], layer(nn.utils.parametrizations.spectral_norm)
    for own in (ours, theirs):
        own(torch.ones(1, 3, 4, 4)).square().sum().backward()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(*([p.grad for p in own.parameters()] for own in (ours, theirs)))
    with torch.autocast("cpu"):
        weight = ours.weight
    torch.testing.assert_close(weight, theirs.weight)


def test_an_even_start_keeps_the_signal_and_draws_no_checkerboard():
    def variety(encoder):
        return encoder(torch.randn(16, 3, 32, 32)).std(dim=0).norm()

    generator, encoder = build("dcgan", 32, width=0.125)
    before = variety(encoder)
    start_evenly(generator), start_evenly(encoder)
    flat = generator[2](torch.ones(1, 64, 4, 4))[..., 1:-1, 1:-1]
    assert variety(encoder) > 2 * before and flat.std(dim=(2, 3)).max() < 1e-5
