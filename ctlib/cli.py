"""The ``ctlib`` command."""

import json
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ctlib.errors import UserError
from ctlib.suite import catalogue, launch, recorded
from ctlib.suite.parameters import PRESETS

__all__: list[str] = []

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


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


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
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
            raise UserError(
                f"there is no option {word}: set a notebook's parameter with -p KEY VALUE"
            )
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
