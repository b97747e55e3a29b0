"""The digit classifier's test accuracy, and how much of a training step goes to loading data.

Run ``python benchmarks/images.py MNIST_FOLDER IMAGES``. It writes ``images.json`` beside it.
"""

import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ctlib import provenance
from ctlib.data import idx, load_images, prepared
from ctlib.launch import train
from ctlib.metrics.features import Extractor
from ctlib.runs.trainer import RunTrainer
from ctlib.study import image_run

STEPS = 60


def accuracy(folder: str) -> dict[str, float]:
    test = load_images(idx.find_idx(Path(folder), "t10k-images", 3), 32, 1)
    found = {}
    for name, digits in (("mnist", folder), ("mnist5k", "mnist5k")):
        extractor = Extractor("digits", digits)
        guesses = extractor.logits(extractor(test))[:, 0].argmax(dim=1).numpy()
        found[name] = float((guesses == test.labels).mean())
    return found


def profile(images: str, streamed: bool, steps: int = STEPS, preset: str = "cpu") -> dict[str, Any]:
    """The time that the loop waits for its batches."""
    p = train.resolve({"preset": preset, "dataset": images, "steps": steps})
    spec = image_run(p, "adversarial_ct")
    with patch.object(
        prepared, "MAX_PREPARED_BYTES", 0 if streamed else prepared.MAX_PREPARED_BYTES
    ):
        data = spec.load_data()
    trainer = RunTrainer(spec, data)
    trainer.train()
    shares = {
        "step_seconds": trainer.seconds / steps,
        "loading_share": trainer.batches.waited / trainer.seconds,
    }
    return {"data": data.name, "streamed": streamed, "steps": steps} | shares


if __name__ == "__main__":
    mnist, images = sys.argv[1:]
    report = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
    report |= {"accuracy": accuracy(mnist), "steps": [profile(images, s) for s in (False, True)]}
    Path(__file__).with_suffix(".json").write_text(json.dumps(report, indent=1) + "\n")
