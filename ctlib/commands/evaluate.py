"""``ctlib evaluate``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ctlib.commands.common import (
    Crop,
    Device,
    Seed,
    ValueRange,
    one_line_errors,
    print_table,
    two_numbers,
)
from ctlib.errors import memory_advice
from ctlib.files import digest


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
            min=0,
            help="A random subset of each set; 0 for all. "
            "Default: all on a GPU, and 1,000 for dinov2 on a CPU.",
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
    trust_arrays: Annotated[
        bool, typer.Option("--trust-arrays", help="Given features or statistics were made as ours.")
    ] = False,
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
            trust_arrays=trust_arrays,
        )
        out = (
            out or Path("runs", f"evaluate-{digest([real, fakes, vars(options)])[:8]}")
        ).expanduser()
        evaluation = Evaluation(real, fakes, options, out, save_statistics)
        for scores in evaluation.run():
            if as_json:
                typer.echo(json.dumps(scores))
        written = score_report.write(out, evaluation.scores, evaluation.curves, evaluation.pairs)
    if not as_json:
        typer.echo(f"Measured on {score_report.describe(evaluation.scores[0])}.")
        print_table(score_report.table(evaluation.scores))
        for line in score_report.notes(evaluation.scores):
            typer.echo(line)
    typer.echo(f"{', '.join(written)}: in {out}", err=as_json)
