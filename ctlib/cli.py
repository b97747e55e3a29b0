"""The ``ctlib`` command."""

import json
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from ctlib import devices
from ctlib.errors import Caution, UserError, memory_advice
from ctlib.files import digest
from ctlib.suite import catalogue, launch, recorded
from ctlib.suite import train as training
from ctlib.suite.evaluate import Evaluation, Options
from ctlib.suite.image_methods import IMAGE_METHODS
from ctlib.suite.parameters import MAX_SEED, PRESETS
from ctlib.training.folder import RunFolder

__all__: list[str] = []

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


Seed = Annotated[int, typer.Option(min=0, max=MAX_SEED, help="Fixes everything that is random.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Crop = Annotated[
    int | None, typer.Option(help="Keep a central square of this many pixels of each real image.")
]
ValueRange = Annotated[
    str | None, typer.Option(metavar="BLACK,WHITE", help="For an array of floats, such as -1,1.")
]


@app.callback()
def main() -> None:
    """Tools for the conditional transport book."""


@app.command(context_settings={"ignore_unknown_options": True})  # typer has no two-word options
def reproduce(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME... | all [-p KEY VALUE]...", help="Notebooks and parameters."),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(PRESETS)}. Default: quick.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Each notebook gets a folder in here.")] = Path("runs"),
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Notebooks at one time.")] = 1,
    listing: Annotated[
        bool, typer.Option("--list", help="Show the notebooks and their costs, and run nothing.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --list, print JSON.")] = False,
) -> None:
    """Run notebooks through papermill, and end with a table of verdicts.

    -p KEY VALUE sets a parameter in the notebooks that have it. Repeat a key to sweep it.
    Finished training is kept, so the same command resumes an interrupted study.
    """
    with _one_line_errors():
        names, settings = _split(words or [])
        if listing:
            _list(names or ["all"], as_json)
            return
        if as_json:
            raise UserError("--json goes with --list: a run's own figures are in its results.json")
        if not names:
            raise UserError("name a notebook, or all: ctlib reproduce --list shows them")
        settings += [("preset", preset)] if preset else []
        planned = launch.plan_jobs(launch.choose(names), settings, out.expanduser())
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the notebooks stop too
        outcomes = launch.run_jobs(planned, jobs)
    _report(outcomes)
    typer.echo(f"Figures, results.json and the executed notebooks are in {out}.")
    if any(outcome.problem for outcome in outcomes):
        raise typer.Exit(1)


@app.command()
def record(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A notebook's output_dir.")],
    label: Annotated[str | None, typer.Option(help="The record's name. Default: DIR's.")] = None,
    results: Annotated[
        Path | None, typer.Option(help="Where records go. Default: the checkout's results/.")
    ] = None,
) -> None:
    """Copy a finished experiment's small outputs into results/, for the book to show."""
    with _one_line_errors():
        target = recorded.record(folder, results or recorded.results_root(), label)
    typer.echo(f"Recorded in {target}")


@app.command(context_settings={"ignore_unknown_options": True})
def train(
    words: Annotated[
        list[str],
        typer.Argument(metavar="DATA [-p KEY VALUE]...", help="Images, and further settings."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    preset: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(PRESETS)}. Default: cpu.")
    ] = None,
    objective: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(IMAGE_METHODS)}. Default: ct.")
    ] = None,
    backbone: Annotated[str | None, typer.Option(help="dcgan, resnet or small_dcgan.")] = None,
    size: Annotated[int | None, typer.Option(help="32 (default), 64, 128 or 256 pixels.")] = None,
    width: Annotated[float | None, typer.Option(help="Scales the networks; 1 is in full.")] = None,
    channels: Annotated[int | None, typer.Option(help="1 or 3. Default: the data's.")] = None,
    crop: Crop = None,
    value_range: ValueRange = None,
    steps: Annotated[int | None, typer.Option(help="Generator steps in all.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Images on each side of a batch.")] = None,
    rho: Annotated[float | None, typer.Option(help="0 seeks modes, 1 covers them.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes everything that is random.")] = None,
    device: Device = "auto",
) -> None:
    """Train a generator on images.

    The same command resumes, and a larger --steps goes on. What you leave out then comes from DIR.
    Ctrl-C saves first.
    """
    options = {k: v for k, v in locals().items() if v is not None and k not in ("words", "out")}
    with _one_line_errors():
        names, settings = _split(words)
        if len(names) != 1:
            raise UserError("give one DATA, in quotes if its path has spaces")
        given = options | {key.replace("-", "_"): value for key, value in settings}
        caught = training.train(given | {"dataset": names[0]}, out.expanduser(), typer.echo)
    if caught:
        raise typer.Exit(128 + caught)


@app.command()
def sample(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out of ctlib train.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty folder.")],
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many images.")] = 1000,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Write PNGs from a trained generator."""
    with _one_line_errors():
        run = RunFolder(folder.expanduser())
        step = run.write_samples(out.expanduser(), count, seed, devices.available(device.lower()))
    typer.echo(f"Samples from step {step:,} are in {out}: {count:,} in all.")


@app.command()
def evaluate(
    real: Annotated[str, typer.Argument(metavar="REAL", help="Images, features or statistics.")],
    fakes: Annotated[list[str], typer.Argument(metavar="FAKE...", help="The same, generated.")],
    features: Annotated[
        str | None,
        typer.Option(help="inception, dinov2, digits or pixels. Default: inception, or digits."),
    ] = None,
    weights: Annotated[str | None, typer.Option(help="A local copy of the network.")] = None,
    resolution: Annotated[int | None, typer.Option(help="What dinov2 sees. Default: 224.")] = None,
    precision: Annotated[str | None, typer.Option(help="float32 (default) or bfloat16.")] = None,
    size: Annotated[
        int | None, typer.Option(help="Read images at this size. Default: the smallest set's.")
    ] = None,
    crop: Crop = None,
    value_range: ValueRange = None,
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
    from ctlib.suite import score_report  # it loads matplotlib

    with _one_line_errors(), memory_advice("give fewer samples, or lower --size"):
        options = Options(
            features=features and features.lower(),
            precision=precision and precision.lower(),
            estimator=estimator.lower(),
            weights=weights,
            resolution=resolution,
            size=size,
            crop=crop,
            value_range=_two_numbers(value_range),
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
        files = score_report.write(out, evaluation.scores, evaluation.curves)
    if not as_json:
        typer.echo(f"Measured on {score_report.describe(evaluation.scores[0])}.")
        _print_table(score_report.table(evaluation.scores))
    typer.echo(f"{', '.join(files)}: in {out}", err=as_json)


def _two_numbers(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        black, white = map(float, text.strip("[]() ").split(","))
    except ValueError:
        raise UserError(f"--value-range is {text!r}: give two numbers, as in -1,1") from None
    return black, white


@contextmanager
def _one_line_errors() -> Iterator[None]:
    def show(message: Any, *_where: Any) -> None:
        tqdm.write(f"Warning: {message}", sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            warnings.simplefilter("default", Caution)
            yield
    except (UserError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


def _split(words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The notebooks' names, and each ``-p KEY VALUE``."""
    names, settings = [], []
    while words:
        word, *words = words
        if word == "-p":
            if len(words) < 2 or "-p" in words[:2] or "=" in words[0]:
                raise UserError("-p takes a name and then a value, as in: -p rho 0.3")
            key, value, *words = words
            settings.append((key, value))
        elif word.startswith("-"):
            raise UserError(f"there is no option {word}: set a parameter with -p KEY VALUE")
        else:
            names.append(word)
    return names, settings


def _list(names: list[str], as_json: bool) -> None:
    entries = [catalogue.describe(study) for study in launch.choose(names)]
    if as_json:
        typer.echo(json.dumps(entries, indent=1))
        return

    def rough(minutes: float) -> str:
        return f"{minutes / 60:,.0f} h" if minutes >= 120 else f"{minutes:g} min"

    rows = [
        [
            entry["name"],
            *(rough(cost["core_minutes"]) for cost in entry["presets"].values()),
            ", ".join(entry["reproduces"]) or "our own",
        ]
        for entry in entries
    ]
    _print_table([["notebook", *PRESETS, "reproduces"], *rows])
    typer.echo("Each preset's cost is a rough estimate for one CPU core.")


def _report(outcomes: list[launch.Outcome]) -> None:
    rows = [["notebook", "preset", "seeds", "claim", "verdict"]]
    for outcome in outcomes:
        name, results = outcome.job.name, outcome.results
        if results is None:
            rows.append([name, "", "", "", "FAILED"])
            continue
        scale = [name, *(str(results.parameters[key]) for key in ("preset", "repeats"))]
        verdicts = [[c.id, c.verdict + " (our set-up)" * c.reconstructed] for c in results.claims]
        rows += [scale + verdict for verdict in verdicts or [["none", "finished"]]]
    _print_table(rows)
    for outcome in outcomes:
        if outcome.moved:
            typer.echo(f"{outcome.job.name}: results of other settings moved to {outcome.moved}.")
        if outcome.problem:
            typer.echo(f"Error in {outcome.job.name}: {outcome.problem}", err=True)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
