"""``make gpu-check``: all that has never run on a card, in ten minutes, with no network or Jupyter.

On a card it writes ``gpu.json`` beside it, from which the book takes measured figures. Without one
it checks itself on the CPU, with small sizes, and writes ``runs/gpu-check.json``.
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from ctlib import provenance
from ctlib.data import load_images
from ctlib.devices import available
from ctlib.errors import UserError
from ctlib.launch import jobs
from ctlib.metrics import frechet_distance, kid
from ctlib.metrics.features import Extractor
from ctlib.runs import profiling
from ctlib.runs.trainer import SILENT, RunTrainer
from ctlib.study import RunSpec, catalogue

HERE = Path(__file__).resolve().parent
LOSS = runpy.run_path(str(HERE / "loss.py"))
LAST_START = 510  # seconds, after which no further kind of run is begun
SCORE_TOLERANCE = 1e-3


def cuda_tests() -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", "-m", "cuda"]
    folders = ["tests/transport", "tests/training", "tests/models", "tests/runs"]
    return subprocess.run([*command, *folders], cwd=HERE.parent).returncode == 0


def losses(device: str) -> dict[str, dict[str, float]]:
    """Median seconds of a forward and backward pass."""
    found: dict[str, dict[str, float]] = {}
    for name in LOSS["CASES"] if device != "cpu" else ["toy"]:
        case = LOSS["CASES"][name]
        for method in (method for method in case.methods if method != "sinkhorn"):
            run = LOSS["prepare"](case, method, device)
            times = [LOSS["seconds"](run, device) for _ in range(4)]
            found.setdefault(name, {})[method] = statistics.median(times[1:])
    return found


def resume_gap(notebook: str, device: str) -> float:
    """Between the weights of a straight run and those of one that was stopped half-way."""
    study = catalogue.load(notebook).study
    (spec,) = study.runs(study.resolve(preset="smoke", steps=6, deterministic=True))
    with tempfile.TemporaryDirectory() as folder:
        ends, data = [], spec.load_data()
        for name, steps in (("straight", 6), ("resumed", 3), ("resumed", 6)):
            trainer = RunTrainer(spec.but(steps=steps), data, Path(folder, name), device)
            trainer.train(SILENT)
            ends.append(trainer.objective.state_dict())
    return max(float((ends[0][key] - value).abs().max()) for key, value in ends[2].items())


def score_gap(device: str) -> float:
    """The largest relative gap between a score on the device and the same on the CPU."""
    digits = load_images("mnist5k", 32, 1)[:].numpy()

    def scores(where: str) -> torch.Tensor:
        real, fake = map(Extractor("digits", device=where).of_pixels, (digits[::10], digits[:500]))
        return torch.tensor([frechet_distance(real, fake), kid(real, fake)])

    return float((scores(device) / scores("cpu") - 1).abs().max())


def kinds_of_run(names: list[str], preset: str) -> dict[str, RunSpec]:
    """Those on images first."""
    planned = jobs.plan_jobs(jobs.choose(names), [("preset", preset)], Path())
    specs = [spec for job in jobs.with_paper_datasets(planned) for spec in job.plan.runs]
    return {profiling.kind(spec): spec for spec in sorted(specs, key=lambda s: not s.on_images)}


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Notebooks. Default: all.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where the record goes.")] = None,
) -> None:
    """Run the CUDA tests, time the loss and each kind of run, resume a run, and compare scores."""
    os.environ |= {"CTLIB_OFFLINE": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    started, device = time.monotonic(), available("auto")
    on_card = device != "cpu"
    record: dict[str, Any] = {"format": 1, "commit": provenance.commit()}
    record |= {"hardware": provenance.hardware(device), "torch": torch.__version__}
    print(f"Checking on {record['hardware']}.", flush=True)
    failures = ["the CUDA tests fail"] * (not cuda_tests())

    record["resume_gaps"] = {name: resume_gap(name, device) for name in ("fit_2d", "mnist")}
    failures += [f"{name} resumes inexactly" for name, gap in record["resume_gaps"].items() if gap]
    record["score_gap"], record["loss"] = score_gap(device), losses(device)
    failures += ["scores differ from the CPU's"] * (not record["score_gap"] < SCORE_TOLERANCE)

    record["kinds"], record["left_out"] = {}, []
    for kind, spec in kinds_of_run(names or ["all"], "paper" if on_card else "smoke").items():
        title = f"{spec.title}, {spec.backbone}, batch {spec.batch_size}, {spec.size or '-'} pixels"
        spec = spec.but({"pretrained": False})  # the weights cost no time
        try:
            spec.require()
            if time.monotonic() - started > LAST_START:
                raise UserError("no time is left")
        except UserError as error:
            record["left_out"].append(f"{title}: {error}")
            continue
        try:
            found, _ = profiling.profile(spec, profiling.stand_in(spec), device, float(on_card))
        except (UserError, RuntimeError) as error:
            failures.append(f"{title}: {error}")
        else:
            record["kinds"][kind] = found.model_dump()
            print(f"{found.seconds_per_step * 1e3:9.1f} ms a step: {title}", flush=True)

    record |= {"failures": failures, "seconds": round(time.monotonic() - started)}
    out = out or (HERE / "gpu.json" if on_card else Path("runs/gpu-check.json"))
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(record, indent=1) + "\n")
    for line in [*(f"Left out: {line}" for line in record["left_out"]), *failures]:
        print(line)
    print(f"{'Failed' if failures else 'Passed'} in {record['seconds']} s. The record is {out}.")
    raise typer.Exit(bool(failures))


if __name__ == "__main__":
    typer.run(main)
