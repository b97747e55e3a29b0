"""What a step and a sample cost for each method that ``debiased_images`` compares at equal time.

Run ``python benchmarks/equal_time.py``, with torchcfm installed. It measures CPU time on one
thread, and writes ``equal_time.json`` beside itself.
"""

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from ctlib import provenance
from ctlib.devices import autocast
from ctlib.runs.profiling import stand_in
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer
from ctlib.study import catalogue

METHODS = "dcgan,dcgan_64,feature_gan,flow,perceptual_ct,gan_debiased_ct"
SAMPLES = 32


def mean_seconds(work: Callable[[], object], least: float = 1.5) -> float:
    """After a call to warm up, the mean CPU time of as many as take ``least`` seconds."""
    work()
    calls, started = 0, time.process_time()
    while (taken := time.process_time() - started) < least:
        work()
        calls += 1
    return taken / calls


def costs(spec: RunSpec) -> dict[str, float]:
    """In seconds. A frozen encoder reads each real image once, which ``step`` leaves out."""
    spec = spec.but({"pretrained": False}, steps=8, snapshot_steps=[])  # weights cost no time
    with tempfile.TemporaryDirectory() as folder:
        trainer = RunTrainer(spec, stand_in(spec), Path(folder, "checkpoint.pt"))
        trainer.train(partial(tqdm, disable=True))
    encode, images = trainer.objective.encode_data, trainer.sample(SAMPLES)
    found = {
        "step": mean_seconds(partial(trainer._step, defaultdict(list))),
        "sample": mean_seconds(partial(trainer.sample, SAMPLES), 0.3) / SAMPLES,
    }
    with torch.no_grad(), autocast(trainer.device, trainer.objective.settings.precision):
        each = mean_seconds(partial(encode, images), 0.3) / SAMPLES if encode else 0.0
    return found | {"encoding": each}


if __name__ == "__main__":
    torch.set_num_threads(1)
    study = catalogue.load("debiased_images").study
    plans = {
        size: study.runs(study.resolve(preset="cpu", repeats=1, size=size, methods=METHODS))
        for size in (32, 64)
    }
    found = {size: {spec.label: costs(spec) for spec in tqdm(plan)} for size, plan in plans.items()}
    report = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu"), "sizes": found}
    Path(__file__).with_suffix(".json").write_text(json.dumps(report, indent=1) + "\n")
