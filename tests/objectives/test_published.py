"""The authors' schedules, by counting optimiser steps; and the networks of their 1-D study."""

import math

import pytest
import torch
from torch import nn

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.objectives import embedding
from ctlib.runs.spec import RunSpec
from ctlib.study.toys import recipe
from ctlib.training.loop import Trainer


def watched(method, path, steps=10):
    """A published run, the phases whose optimisers stepped, and the noise that each was given."""
    spec = RunSpec(**recipe(method, "8gaussians", steps, True), dataset="8gaussians", steps=steps)
    run, order, noise = Trainer(spec, spec.load_data(), path / "c"), [], []
    for phase in run.phases:
        phase.optimizer.register_step_post_hook(lambda *_, name=phase.name: order.append(name))
    run.objective.generator.register_forward_pre_hook(lambda _, inputs: noise.append(inputs[0]))
    run.train()
    return run, order, noise


@pytest.mark.parametrize(
    ("method", "expected", "draws"),
    [
        ("ct", ["generator"] * 10, 10),
        ("swd", ["generator"] * 10, 10),
        ("adversarial_ct", ["generator", "encoder"] * 10, 10),
        ("gan", ["generator", "critic"] * 10, 20),
        ("wgan_gp", (["critic", "generator"] + ["critic"] * 4) * 2, 12),
    ],
)
def test_what_each_method_does_with_ten_batches(method, expected, draws, tmp_path):
    _, order, noise = watched(method, tmp_path)
    assert order == expected
    assert len({batch.sum().item() for batch in noise}) == draws


def test_the_toy_encoder_is_not_normalised_and_learns_at_the_generators_rate(tmp_path):
    run, points = watched("adversarial_ct", tmp_path, 1)[0], torch.randn(5, 2)
    assert run.objective.encode(points).equal(run.objective.encoder(points))
    rates = [group["lr"] for phase in run.phases for group in phase.optimizer.param_groups]
    assert rates == [2e-4, 4e-5, 2e-4]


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
