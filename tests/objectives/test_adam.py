"""Our Adam against torch's, whose state the stored checkpoints hold."""

import copy

import torch
from torch import nn

from ctlib.objectives.adam import Adam


def test_it_takes_torchs_steps_and_goes_on_from_torchs_state():
    def groups(network):
        return [
            {"params": layer.parameters(), "lr": 0.1 / (i + 1)} for i, layer in enumerate(network)
        ]

    def train(network, optimizer, points):
        for step, batch in enumerate(points):
            network[0].requires_grad_(step % 3 > 0)  # a parameter without a gradient stays put
            optimizer.zero_grad()
            network(batch).square().sum().backward()
            optimizer.step()

    theirs, points = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2)), torch.randn(2, 5, 6, 3)
    ours, betas = copy.deepcopy(theirs), (0.5, 0.99)
    usual = torch.optim.Adam(groups(theirs), betas=betas, fused=True)
    for part in points:
        quick = Adam(groups(ours), betas)
        quick.load_state_dict(copy.deepcopy(usual.state_dict()))
        train(theirs, usual, part)
        train(ours, quick, part)
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
        torch.testing.assert_close(quick.state_dict()["state"], usual.state_dict()["state"])
        assert quick.state_dict()["param_groups"] == usual.state_dict()["param_groups"]
