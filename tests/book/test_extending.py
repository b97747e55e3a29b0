"""The code of book/extending.md. Its whole notebook runs in ``test_reproduce``."""

import re

import numpy as np
import pytest
import torch
from places import ROOT
from studies import executed

from ctlib.data.toy import MIXTURES, Mixture
from ctlib.study import catalogue, toy_run

TEXT = (ROOT / "book/extending.md").read_text()


def block(words):
    (found,) = (b for b in re.findall(r"^```python\n(.*?)^```", TEXT, re.M | re.S) if words in b)
    return found


def defined(words):
    exec(block(words), names := {"__name__": "__main__"})
    return names


@pytest.fixture
def on_the_pair(monkeypatch):
    entry = eval(f"{{{block('Mixture(')}}}", {"np": np, "Mixture": Mixture})
    monkeypatch.setitem(MIXTURES, *entry.popitem())
    p = catalogue.load("stability").study.resolve(steps=600)
    return lambda method, **given: executed(toy_run(p, method, dataset="pair", **given), count=1000)


def distance_to_the_modes(run):
    return np.median(np.linalg.norm(np.abs(run.samples) - [1, 0], axis=1))


def test_the_loop_learns_the_circle():
    samples = defined("Trainer(")["samples"]
    assert (samples.norm(dim=1) - 1).abs().median() < 0.15
    assert torch.histc(torch.atan2(*samples.T), 8, -torch.pi, torch.pi).min() > 60


@pytest.mark.parametrize("name", ["energy", "lsgan"])
def test_the_methods_learn_the_data_set(on_the_pair, name):
    run = on_the_pair(defined(f"{name} = Method(")[name])
    assert distance_to_the_modes(run) < 0.25
    share = (run.samples[:, 0] > 0).mean()
    assert share > 0.65 and (share < 0.95 or name == "lsgan")  # a GAN may drop the small mode


def test_the_generator_is_the_one_that_trains(on_the_pair):
    run = on_the_pair("ct", generator=defined("def wide_generator")["wide_generator"])
    assert distance_to_the_modes(run) < 0.25 and run.weights["2.weight"].shape == (256, 256)
