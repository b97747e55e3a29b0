"""``ctlib train`` and ``sample``."""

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
    split,
)
from ctlib.errors import UserError

_RECIPES = tomllib.loads((files("ctlib") / "study/methods.toml").read_text("utf-8"))
_METHODS = ", ".join(_RECIPES["image"])


def train(
    words: Annotated[
        list[str],
        typer.Argument(metavar="DATA [-p KEY VALUE]...", help="Images, and further settings."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    preset: Annotated[str | None, typer.Option(help=f"One of {PRESETS}. Default: cpu.")] = None,
    objective: Annotated[
        str | None,
        typer.Option(help=f"One of {_METHODS}. Default: perceptual_ct; at paper, adversarial_ct."),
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
    classes: Annotated[
        bool | None, typer.Option("--classes", help="Learn the labels, such as the folders' names.")
    ] = None,
    flip: Annotated[bool | None, typer.Option("--flip", help="Mirror half the images.")] = None,
    init_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Start from the weights of another run.")
    ] = None,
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
    Ctrl-C saves first. For several GPUs: torchrun --nproc-per-node N -m ctlib train ...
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
    label: Annotated[
        str | None,
        typer.Option("--class", metavar="NAME", help="Default: a folder for each of its classes."),
    ] = None,
    truncation: Annotated[
        float, typer.Option(min=0, max=1, help="For StyleGAN2: lower is more typical.")
    ] = 1.0,
    seed: Seed = 0,
    device: Device = "auto",
    run: Annotated[int, typer.Option(min=0, help="Which of a notebook's runs.")] = 0,
) -> None:
    """Write PNGs from a trained generator, or samples.npy if it draws points."""
    from ctlib import devices
    from ctlib.runs import models

    with one_line_errors():
        model = models.load(folder, run)
        model.generator.to(devices.available(device.lower()))
        models.write_samples(model, out.expanduser(), count, seed, truncation, label)
    step = model.settings["steps"]
    typer.echo(f"Samples from step {step:,} are in {out}: {count:,} in all.")
