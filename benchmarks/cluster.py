"""What the ``paper`` presets need: counted for each kind of run, and measured for a StyleGAN2 step.

Run ``python benchmarks/cluster.py count``, and ``python benchmarks/cluster.py step SIZE BATCH``.
Each updates ``cluster.json`` beside it.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock
from gpu_check import kinds_of_run
from tqdm import tqdm

from ctlib import provenance
from ctlib.study import catalogue
from ctlib.training.loop import Trainer
from ctlib.training.profiling import count, stand_in


def step(size: int, batch_size: int, width: float = 1.0) -> dict[str, Any]:
    """The first step of CT-StyleGAN2, in which all four phases run, on images of noise."""
    study = catalogue.load("high_resolution").study
    given = {"preset": "paper", "methods": "stylegan2_ct", "size": size, "steps": 1, "width": width}
    (spec,) = study.runs(study.resolve(**given, batch_size=batch_size, repeats=1))
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(spec, stand_in(spec), Path(folder, "run.pt"))
        trainer.train()
    return {
        "batch_size": batch_size,
        "micro_batch": spec.micro_batch,
        "seconds": trainer.seconds,
        "bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "counted_bytes": count(spec)["bytes"],
        "log": trainer.history[0],
    }


if __name__ == "__main__":
    found = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
    match sys.argv[1:]:
        case ["count"]:
            kinds = tqdm(kinds_of_run(["all"], "paper").items())
            entry = {"count": found | {"kinds": {kind: count(spec) for kind, spec in kinds}}}
        case ["step", size, batch_size]:
            entry = {f"step {size}": found | step(int(size), int(batch_size))}
        case _:
            sys.exit("Give count, or step SIZE BATCH.")
    out = Path(__file__).with_suffix(".json")
    with FileLock(Path(tempfile.gettempdir(), "ctlib-cluster.lock")):
        report = json.loads(out.read_text()) if out.exists() else {}
        out.write_text(json.dumps(report | entry, indent=1) + "\n")
