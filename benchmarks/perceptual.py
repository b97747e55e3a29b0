"""Where a step of perceptual CT spends its time, and its share of the matrix-product rate.

Run ``python benchmarks/perceptual.py``. On one thread, it writes ``perceptual.json`` beside it.
"""

import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode
from tqdm import tqdm

from ctlib import provenance
from ctlib.devices import autocast
from ctlib.runs.profiling import stand_in
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer
from ctlib.study.images import image_recipe
from ctlib.study.methods import IMAGE_METHODS

SIDE = 1024  # of the matrices whose product sets the machine's rate


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median CPU time."""
    times = []
    for _ in range(repeats + 1):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times[1:])


def profile(size: int, precision: str, repeats: int = 9, **changes: Any) -> dict[str, Any]:
    fields = image_recipe(IMAGE_METHODS["perceptual_ct"], "cpu", 1, False)
    fields |= {"dataset": "", "width": 1 / 4, "pretrained": False}  # the weights cost no time
    spec = RunSpec(fields | changes, size=size, precision=precision)
    with tempfile.TemporaryDirectory() as folder:
        trainer = RunTrainer(spec, stand_in(spec), Path(folder, "checkpoint.pt"))
        trainer.train(partial(tqdm, disable=True))
    objective, step = trainer.objective, partial(trainer._step, defaultdict(list))
    precision = objective.settings.precision  # what auto became
    noise = torch.randn(spec.batch_size, objective.generator.latent_dim)
    images = objective.generator(noise).detach().requires_grad_()
    real, fake = trainer.batches[0].items, objective.encode_data(images).detach().requires_grad_()

    def both_ways(network: Callable[[torch.Tensor], torch.Tensor], inputs: torch.Tensor) -> None:
        with autocast(trainer.device, precision):
            outputs = network(inputs)
        outputs.backward(torch.ones_like(outputs))

    parts = {
        "step": step,
        "generator": partial(both_ways, objective.generator, noise),
        "encoder": partial(both_ways, objective.encode_data, images),
        "losses_and_heads": lambda: objective.loss(real, fake)[0].backward(),
    }
    with FlopCounterMode(display=False) as counter:
        step()
    matrix = torch.randn(SIDE, SIDE, dtype=getattr(torch, precision))
    return {
        "size": size,
        "precision": precision,
        "seconds": {name: seconds(work, repeats) for name, work in parts.items()},
        "flops": counter.get_total_flops(),
        "product_rate": 2 * SIDE**3 / seconds(lambda: matrix @ matrix, repeats),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = [profile(size, "auto") for size in (32, 64)]
    report = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu"), "steps": rows}
    Path(__file__).with_suffix(".json").write_text(json.dumps(report, indent=1) + "\n")
