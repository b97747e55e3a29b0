"""The networks of the authors' 1-D study, and their first weights."""

import math

import pytest
import torch
from torch import nn

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.objectives import embedding


def test_the_networks_of_the_1d_study():
    generator = Backbone("line", (1,), slope=0.01).generator()
    for network, inputs in ((generator, 50), (embedding.EmbeddingNavigator(1, 0.01).embed, 1)):
        assert [*map(type, network)] == [nn.Linear, nn.LeakyReLU, nn.BatchNorm1d] * 2 + [nn.Linear]
        dense = list(network)[::3]
        assert [layer.weight.shape for layer in dense] == [(100, inputs), (50, 100), (1, 50)]
        assert all((layer.bias == 0.01).all() for layer in dense)
        assert dense[1].weight.std().item() == pytest.approx(math.sqrt(2 / 150), rel=0.05)
    with pytest.raises(UserError, match="1-D points"):
        embedding.EmbeddingNavigator(2, 0.01)


@pytest.mark.parametrize("sharpness", [1, 3000])
@pytest.mark.parametrize("counts", [(7, 5), (190, 230)])
def test_the_embedding_navigator_against_all_pairs(counts, sharpness):
    navigator = embedding.EmbeddingNavigator(1, 0.01).double()
    navigator.embed[-1].weight.data *= sharpness
    real, fake = (3 * torch.randn(count, 1).double() for count in counts)
    inputs = [fake.requires_grad_(), *navigator.parameters()]
    cost, distance = (real - fake.T) ** 2, (navigator.embed(real) - navigator.embed(fake).T).abs()
    expected = [(cost * (-distance).softmax(dim)).sum(dim).mean() for dim in (1, 0)]
    for found, due in zip(navigator.costs(real, fake), expected, strict=True):
        slopes = [torch.autograd.grad(v, inputs, retain_graph=True) for v in (found, due)]
        torch.testing.assert_close((found, slopes[0]), (due, slopes[1]), rtol=1e-5, atol=1e-6)


def test_the_resnets_start_from_xavier_weights():
    networks = Backbone("resnet", (3, 32, 32), width=0.5, xavier_start=True)
    up, down = networks.generator()[2], networks.encoder(16)[1]
    for weight, gain in (
        (up.main[3].weight, 1),
        (up.shortcut[0].weight, 1),
        (down.main[1].parametrizations.weight.original, 1),
        (down.shortcut[1].parametrizations.weight.original, math.sqrt(2)),
    ):
        bound = gain * math.sqrt(6 / (weight[0].numel() + weight[:, 0].numel()))
        assert weight.abs().max().item() == pytest.approx(bound, rel=0.01)
    largest = torch.linalg.matrix_norm(down.main[1].weight.flatten(1), 2)
    assert largest.item() == pytest.approx(1, abs=0.05)
