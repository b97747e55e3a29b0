"""``ctlib train``, ``sample`` and ``evaluate``."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ctlib.commands.common import (
    PRESETS,
    Crop,
    Device,
    Seed,
    ValueRange,
    one_line_errors,
    print_table,
    split,
    two_numbers,
)
from ctlib.errors import UserError, memory_advice
from ctlib.files import digest

_METHODS = tomllib.loads((files("ctlib") / "study/methods.toml").read_text("utf-8"))["image"]


def train(
    words: Annotated[
        list[str],
        typer.Argument(metavar="DATA [-p KEY VALUE]...", help="Images, and further settings."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    preset: Annotated[str | None, typer.Option(help=f"One of {PRESETS}. Default: cpu.")] = None,
    objective: Annotated[
        str | None,
        typer.Option(help=f"One of {', '.join(_METHODS)}. Default: perceptual_ct; at paper, ct."),
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="dcgan, resnet, stylegan2 or small_dcgan.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="32 (default) to 256 pixels; 1024 for stylegan2.")
    ] = None,
    width: Annotated[float | None, typer.Option(help="Scales the networks; 1 is in full.")] = None,
    channels: Annotated[int | None, typer.Option(help="1 or 3. Default: the data's.")] = None,
    crop: Crop = None,
    value_range: ValueRange = None,
    steps: Annotated[int | None, typer.Option(help="Generator steps in all.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(help="Images on each side of a batch, over all ranks.")
    ] = None,
    micro_batch: Annotated[
        int | None, typer.Option(help="The most images that a rank computes at one time.")
    ] = None,
    rho: Annotated[float | None, typer.Option(help="0 seeks modes, 1 covers them.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes everything that is random.")] = None,
    device: Device = "auto",
) -> None:
    """Train a generator on images.

    The same command resumes, and a larger --steps goes on. What you leave out then comes from DIR.
    Ctrl-C saves first. For several cards: torchrun --nproc-per-node N -m ctlib train ...
    """
    options = {k: v for k, v in locals().items() if v is not None and k not in ("words", "out")}
    from ctlib.launch import train as training

    with one_line_errors():
        names, settings = split(words)
        if len(names) != 1:
            raise UserError("give one DATA, in quotes if its path has spaces")
        given = options | {key.replace("-", "_"): value for key, value in settings}
        caught = training.train(given | {"dataset": names[0]}, out.expanduser(), typer.echo)
    if caught:
        raise typer.Exit(128 + caught)


def sample(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="The --out of ctlib train, or a notebook's folder."),
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty folder.")],
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many images.")] = 1000,
    truncation: Annotated[
        float, typer.Option(min=0, max=1, help="For StyleGAN2: lower is more typical.")
    ] = 1.0,
    seed: Seed = 0,
    device: Device = "auto",
    run: Annotated[int, typer.Option(min=0, help="Which of a notebook's runs.")] = 0,
) -> None:
    """Write PNGs from a trained generator, or samples.npy if it draws points."""
    from ctlib import devices
    from ctlib.records import models

    with one_line_errors():
        model = models.load(folder, run)
        model.generator.to(devices.available(device.lower()))
        models.write_samples(model, out.expanduser(), count, seed, truncation)
    step = model.settings["steps"]
    typer.echo(f"Samples from step {step:,} are in {out}: {count:,} in all.")


def evaluate(
    real: Annotated[str, typer.Argument(metavar="REAL", help="Images, features or statistics.")],
    fakes: Annotated[list[str], typer.Argument(metavar="FAKE...", help="The same, generated.")],
    features: Annotated[
        str | None,
        typer.Option(
            help="inception, dinov2, resnet18, digits or pixels. Default: digits for digits, "
            "inception if it is installed, and else dinov2."
        ),
    ] = None,
    weights: Annotated[str | None, typer.Option(help="A local copy of the network.")] = None,
    resolution: Annotated[int | None, typer.Option(help="What dinov2 sees. Default: 224.")] = None,
    precision: Annotated[str | None, typer.Option(help="float32 (default) or bfloat16.")] = None,
    size: Annotated[
        int | None, typer.Option(help="Read images at this size. Default: the smallest set's.")
    ] = None,
    crop: Crop = None,
    value_range: ValueRange = None,
    max_samples: Annotated[
        int | None,
        typer.Option(
            min=0, help="A random subset of each set; 0 for all. Default: 1,000 for dinov2."
        ),
    ] = None,
    arrays: Annotated[
        str | None, typer.Option(help="What a folder's 2-D arrays are: images or features.")
    ] = None,
    estimator: Annotated[str, typer.Option(help="classifier, linear or kmeans.")] = "classifier",
    repeats: Annotated[int, typer.Option(min=1, max=100, help="Curves to a band.")] = 1,
    seed: Seed = 0,
    device: Device = "auto",
    out: Annotated[
        Path | None, typer.Option(help="For the plot and arrays. Default: a folder in runs/.")
    ] = None,
    save_statistics: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save REAL's mu and sigma.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line for each FAKE.")] = False,
) -> None:
    """Score generated samples against real ones, and plot their precision-recall curves."""
    from ctlib import devices
    from ctlib.display import scores as score_report
    from ctlib.metrics.evaluation import Evaluation, Options

    with one_line_errors(), memory_advice("give fewer samples, or lower --size"):
        options = Options(
            features=features and features.lower(),
            precision=precision and precision.lower(),
            estimator=estimator.lower(),
            arrays=arrays and arrays.lower(),
            max_samples=max_samples,
            weights=weights,
            resolution=resolution,
            size=size,
            crop=crop,
            value_range=two_numbers(value_range),
            device=devices.available(device.lower()),
            repeats=repeats,
            seed=seed,
        )
        out = (
            out or Path("runs", f"evaluate-{digest([real, fakes, vars(options)])[:8]}")
        ).expanduser()
        evaluation = Evaluation(real, fakes, options, out, save_statistics)
        for scores in evaluation.run():
            if as_json:
                typer.echo(json.dumps(scores))
        written = score_report.write(out, evaluation.scores, evaluation.curves)
    if not as_json:
        typer.echo(f"Measured on {score_report.describe(evaluation.scores[0])}.")
        print_table(score_report.table(evaluation.scores))
        for line in score_report.notes(evaluation.scores):
            typer.echo(line)
    typer.echo(f"{', '.join(written)}: in {out}", err=as_json)
