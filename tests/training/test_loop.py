"""The loop alone, on tensors."""

import core
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Objective
from ctlib.training import Batches, LoopSettings, Trainer, loop
from ctlib.training.loop import Diverged
from ctlib.training.randomness import Stream, batch_indices, seeded


def descending(loss, **settings):
    objective = Objective(Backbone("deep_mlp", (2,)))
    objective.loss = loss
    return Trainer(objective, Batches(core.ring(), 8), LoopSettings(steps=12, **settings))


def gap(real, fake):
    return (real - fake).square().mean()


def test_a_state_goes_on_exactly():
    runs = [core.trainer("gan", core.ring(), 8, steps=n, half_life=2) for n in (7, 3, 7)]
    straight, first, second = runs
    straight.train(), first.train()
    second.restore(first.state())
    second.train()
    assert second.sample(5).equal(straight.sample(5))
    assert not first.sample(5).equal(second.sample(5))


def test_the_log_takes_plain_numbers():
    run = descending(lambda *both: (gap(*both), {"half": run.step / 2, "count": run.step}))
    run.train()
    assert (run.history[0]["half"], run.history[0]["count"]) == (2.75, 5.5)


@pytest.mark.parametrize(
    "loss",
    [lambda *both: gap(*both) * torch.nan, lambda _, fake: (fake - fake.detach()).sqrt().sum()],
    ids=["value", "gradient"],
)
def test_a_loss_that_is_nan_at_once_is_not_blamed_on_the_rate(loss):
    run = descending(loss)
    with pytest.raises(Diverged, match="first step") as caught:
        run.train()
    assert "rate" not in str(caught.value) and run.step == 0 and run.sample(5).isfinite().all()


@pytest.mark.parametrize(("due_at", "copied"), [(None, [0]), (4, [0, 4])])
def test_a_gpu_s_state_is_copied_only_for_a_checkpoint(monkeypatch, due_at, copied):
    run = descending(lambda *both: gap(*both) * (torch.nan if run.step > 8 else 1), log_every=2)
    copies, saved, state = [], [], run.state
    run._copies_cheaply, run.save = False, saved.append
    run.state = lambda: copies.append(run.step) or state()
    monkeypatch.setattr(loop.time, "monotonic", lambda: 99 * (run.step >= (due_at or 99)))
    with pytest.raises(Diverged, match=rf"steps 8 and 10: lower .*step {copied[-1]} is kept"):
        run.train()
    assert copies == copied and saved[-1]["step"] == run.step == copied[-1]
    assert all(weight.isfinite().all() for weight in saved[-1]["networks"].values())


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_choice_of_kernels_holds_only_while_it_trains(monkeypatch, deterministic):
    def modes():
        return torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()

    seen = set()
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", deterministic)
    descending(lambda *both: seen.add(modes()) or gap(*both), deterministic=deterministic).train()
    assert seen == {(not deterministic, deterministic)} and modes() == (deterministic, False)


@given(batch_size=st.integers(1, 30), count=st.integers(1, 12))
def test_each_epoch_shows_each_item_once(batch_size, count):
    order = np.concatenate([batch_indices(0, n, batch_size, count) for n in range(count)])
    assert (np.sort(order.reshape(batch_size, count)) == np.arange(count)).all()


def test_streams_differ():
    def draw(*key):
        with seeded(torch.device("cpu"), *key):
            return torch.rand(1).item()

    assert len({draw(0, Stream.STEP, 1), draw(1, Stream.STEP, 0), draw(0, Stream.SAMPLES, 1)}) == 3
