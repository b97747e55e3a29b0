"""What the ``paper`` presets need: counted for every run, and measured for one StyleGAN2 step.

Run ``python benchmarks/cluster.py count``, and ``python benchmarks/cluster.py step SIZE BATCH``.
Each updates ``cluster.json`` beside it.
"""

import json
import resource
import sys
import tempfile
import weakref
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from filelock import FileLock
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry
from tqdm import tqdm

from ctlib.launch import jobs as launch
from ctlib.launch import preflight
from ctlib.records import provenance
from ctlib.study import catalogue
from ctlib.training.loop import Trainer
from ctlib.training.spec import RunSpec
from ctlib.training.timing import stand_in


class Counter(TorchDispatchMode):
    """Counts operators, their arithmetic, and the most bytes that tensors hold at one time."""

    def __init__(self) -> None:
        super().__init__()
        self.operators = self.flops = self.held = self.peak = 0
        self.known: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **(kwargs or {}))
        self.operators += not func.is_view
        if formula := flop_registry.get(func.overloadpacket):
            self.flops += formula(*args, **(kwargs or {}), out_val=out)
        for storage in (t.untyped_storage() for t in tree_leaves(out) if torch.is_tensor(t)):
            if id(storage) not in self.known:
                self.known.add(id(storage))
                self.held += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        self.peak = max(self.peak, self.held)
        return out

    def _free(self, key: int, size: int) -> None:
        self.known.remove(key)
        self.held -= size


@cache
def count(spec: RunSpec, micro_batch: int | None) -> dict[str, float]:
    """An average step, on tensors that have shapes and no values."""
    data, flops, operators = stand_in(spec), 0.0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(spec, data, Path(folder, "run.pt"), "meta", micro_batch=micro_batch)
    with Counter() as counter:
        for network in filter(None, (trainer.objective, trainer.average)):
            network.state_dict()  # shows the counter the weights
        real, repeats = trainer.batches[0], 1 - 1 / spec.steps_per_batch
        for phase in (phase for phase in trainer.phases if phase.parameters):
            for repeated, share in [(False, 1 - repeats), *[(True, repeats)] * bool(repeats)]:
                counter.flops = counter.operators = 0
                with patch.object(phase.optimizer, "step"):  # the fused one needs values
                    trainer._update(phase, real, defaultdict(list), repeated)
                flops += counter.flops * share * phase.repeats / phase.interval
                operators += counter.operators * share * phase.repeats / phase.interval
    moments = 2 * sum(parameter.nbytes for parameter in trainer.objective.parameters())
    return {"flops": flops, "operators": operators, "bytes": counter.peak + moments}


def count_all(names: list[str]) -> list[dict[str, Any]]:
    """A row for each training run that ``ctlib reproduce`` would submit."""
    jobs = launch.plan_jobs(launch.choose(names), [("preset", "paper")], Path())
    plans = [preflight.plan(job) for job in launch.with_paper_datasets(jobs)]
    rows = []
    for name, run in tqdm([(p.job.name, run) for p in plans for run in p.trainings]):
        spec = run.spec
        data = {"dataset": "noise"} if spec.on_images else {}
        alike = spec.model_copy(update={"seed": 0, "rho": 0.5, "label": ""} | data)
        facts = {"job": name, "key": run.key, "label": spec.label, "steps": spec.steps}
        rows.append(facts | {"micro_batch": run.micro_batch} | count(alike, run.micro_batch))
    return rows


def step(size: int, batch_size: int, width: float = 1.0) -> dict[str, Any]:
    """The first step of CT-StyleGAN2, in which all four phases run, on images of noise."""
    study = catalogue.load("high_resolution").study
    given = {"preset": "paper", "methods": "stylegan2_ct", "size": size, "steps": 1, "width": width}
    (spec,) = study.runs(study.resolve(**given, batch_size=batch_size))
    micro_batch = study.micro_batch(spec)
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(spec, stand_in(spec), Path(folder, "run.pt"), micro_batch=micro_batch)
        trainer.train()
    return {
        "batch_size": batch_size,
        "micro_batch": micro_batch,
        "seconds": trainer.seconds,
        "bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "counted_bytes": count(spec, micro_batch)["bytes"],
        "log": trainer.history[0],
    }


if __name__ == "__main__":
    found = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
    match sys.argv[1:]:
        case ["count"]:
            entry = {"count": found | {"runs": count_all(["all"])}}
        case ["step", size, batch_size]:
            entry = {f"step {size}": found | step(int(size), int(batch_size))}
        case _:
            sys.exit("Give count, or step SIZE BATCH.")
    out = Path(__file__).with_suffix(".json")
    with FileLock(Path(tempfile.gettempdir(), "ctlib-cluster.lock")):
        report = json.loads(out.read_text()) if out.exists() else {}
        out.write_text(json.dumps(report | entry, indent=1) + "\n")
