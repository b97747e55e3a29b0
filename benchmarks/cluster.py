"""What the ``paper`` presets need: counted for each kind of run, and measured for a StyleGAN2 step.

``python benchmarks/cluster.py count`` counts the kinds of run that ``cluster.json`` lacks, and
drops those that no notebook plans. After a change to a network or a loss, ``recount`` counts them
all. ``step SIZE BATCH`` measures a step.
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
from ctlib.runs.profiling import count, stand_in
from ctlib.runs.trainer import RunTrainer
from ctlib.study import catalogue


def step(size: int, batch_size: int, width: float = 1.0) -> dict[str, Any]:
    """The first step of CT-StyleGAN2, in which all four phases run, on images of noise."""
    study = catalogue.load("high_resolution").study
    given = {"preset": "paper", "methods": "stylegan2_ct", "size": size, "steps": 1, "width": width}
    (spec,) = study.runs(study.resolve(**given, batch_size=batch_size, repeats=1))
    trainer = RunTrainer(spec, stand_in(spec))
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
    out = Path(__file__).with_suffix(".json")
    match sys.argv[1:]:
        case ["count" | "recount" as which]:
            known = json.loads(out.read_text())["kinds"] if which == "count" else {}
            kinds = tqdm(kinds_of_run(["all"], "paper").items())
            entry = {"kinds": {kind: known.get(kind) or count(spec) for kind, spec in kinds}}
        case ["step", size, batch_size]:
            found = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
            entry = {f"step {size}": found | step(int(size), int(batch_size))}
        case _:
            sys.exit("Give count, recount, or step SIZE BATCH.")
    with FileLock(Path(tempfile.gettempdir(), "ctlib-cluster.lock")):
        out.write_text(json.dumps(json.loads(out.read_text()) | entry, indent=1) + "\n")
