"""Seconds of training until all eight Gaussians hold samples, and 90% of samples are near one.

Every run uses one thread. Time spent on checking is not counted. With ``--out``, finished runs
are kept in that file and not repeated.
"""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from tqdm import tqdm

from ctlib import provenance
from ctlib.files import atomic_write
from ctlib.metrics import mode_metrics, sliced_wasserstein
from ctlib.metrics.density import density_error
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer
from ctlib.study import catalogue
from ctlib.study.toys import recipe

MIN_NEAR_SHARE = catalogue.load("fit_2d").cells["MIN_NEAR_SHARE"]
DATASET = "8gaussians"


def short(method: str, steps: int, **changes: Any) -> dict[str, Any]:
    """The book's recipe, with the changes that did best on other seeds, and steps to spare."""
    fields = recipe(method, DATASET, steps, published=False)
    return fields | {"steps": steps, "log_every": steps // 20} | changes


# The number of seeds, and the fields of a run. It gives up after `steps`.
ENTRIES: dict[str, tuple[int, dict[str, Any]]] = {
    "ct": (
        5,
        short(
            "ct", 1000, label="CT, our recipe", navigator_rate=0.002, log_variance=-1.2, beta2=0.9
        ),
    ),
    "sinkhorn": (3, short("sinkhorn", 850, learning_rate=0.015)),
    "gan": (3, short("gan", 4000, learning_rate=0.003, encoder_rate=0.015)),
    "wgan_gp": (3, short("wgan_gp", 4500, encoder_rate=0.01, critic_steps=2)),
    "swd": (3, short("swd", 8000, beta2=0.9, directions=4, batch_size=2000)),
    "published": (1, {"label": "CT, published recipe", "steps": 100_000, "log_every": 500}),
}


def race(spec: RunSpec) -> dict[str, Any]:
    """Train until the first check that passes, or to the end, and measure there."""
    data = spec.load_data()
    with tempfile.TemporaryDirectory() as folder:
        trainer = RunTrainer(spec, data, Path(folder) / "checkpoint.pt")
        stops = range(spec.log_every, spec.steps + 1, spec.log_every)
        for stop in tqdm(stops, desc=f"{spec.label}, seed {spec.seed}", leave=False):
            trainer.settings = spec.model_copy(update={"steps": stop})
            trainer.train(partial(tqdm, disable=True))
            samples = data.restore(trainer.sample(5000))
            modes = mode_metrics(samples, data.mixture)
            if arrived := modes.modes_found == 8 and modes.near_share >= MIN_NEAR_SHARE:
                break
    return {
        "label": spec.label,
        "settings": spec.settings(),
        "arrived": arrived,
        "steps": trainer.step,
        "seconds": trainer.seconds,
        **modes._asdict(),
        "density_error": density_error(data.items, samples),
        "sliced_wasserstein": sliced_wasserstein(data.items, samples),
        "commit": provenance.commit(),
        "hardware": provenance.hardware("cpu"),
    }


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(ENTRIES)}.")] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Default: each entry's own.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also keep the figures here, as JSON.")] = None,
) -> None:
    """Measure the time to a good fit of eight Gaussians, for CT and its rivals."""
    if unknown := set(names or ()) - set(ENTRIES):
        raise typer.BadParameter(f"no entry is called {min(unknown)}: use {', '.join(ENTRIES)}")
    torch.set_num_threads(1)
    runs = json.loads(out.read_text())["runs"] if out and out.exists() else {}
    for name in names or ENTRIES:
        count, fields = ENTRIES[name]
        for seed in range(seeds or count):
            spec, key = RunSpec(fields, dataset=DATASET, seed=seed), f"{name}/{seed}"
            if runs.get(key, {}).get("settings") != spec.settings():
                runs[key] = race(spec)
            run = runs[key]
            print(
                f"{key:12} {'arrived' if run['arrived'] else 'gave up'} after {run['steps']:,} "
                f"steps, {run['seconds']:.1f} s: {run['modes_found']} modes, "
                f"{run['near_share']:.0%} near, weight error {run['weight_error']:.2f}",
                flush=True,
            )
            if out:
                with atomic_write(out) as file:
                    file.write(json.dumps({"format": 1, "runs": runs}, indent=1).encode() + b"\n")


if __name__ == "__main__":
    typer.run(main)
