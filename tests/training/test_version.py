"""What the loop does is pinned to its version, by which stored runs are known."""

import numpy as np
import pytest
from core import trainer

from ctlib.training.loop import VERSION

USUAL = {"backbone": "deep_mlp", "steps": 8, "batch_size": 8, "learning_rate": 0.003, "seed": 1}
CASES = {
    "ct": {"navigator": "gaussian", "decay_steps": 6, "half_life": 2, "flip": True},
    "gan": {"critic_steps": 2, "decay_steps": 12, "decay": "linear", "freeze_step": 5},
    "adversarial_ct": {
        "navigator": "gaussian",
        "encoder_interval": 2,
        "steps_per_batch": 2,
        "epoch_decay": 0.5,
        "generator_first": True,
        "same_noise": True,
    },
}
# For each version and case: one sample, and the generator's mean loss. Never edit an entry.
PINNED = {
    1: {
        "ct": [0.216792, 0.305815, 1.700602],
        "gan": [0.506046, 0.223069, 0.708812],
        "adversarial_ct": [0.869173, 0.434293, 0.132685],
    },
}


def outcome(name):
    points = np.sin(np.arange(40.0)).reshape(20, 2) + 1
    labels = np.arange(20) % 3 if name == "gan" else None
    run = trainer(name, points, labels=labels, **USUAL | CASES[name])
    run.train()
    return [*run.sample(1)[0].tolist(), run.history[-1]["generator_loss"]]


@pytest.mark.parametrize("name", CASES)
def test_a_change_to_the_loop_raises_its_version(name, monkeypatch):
    # How a method starts its classes is not the loop's doing.
    monkeypatch.setattr("ctlib.objectives.gan.start_classes_close", lambda _: None)
    advice = "the loop trains differently: raise VERSION, and pin the new values beside the old"
    assert outcome(name) == pytest.approx(PINNED[VERSION][name], abs=1e-4), advice
