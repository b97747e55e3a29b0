"""Options, errors and tables that the subcommands share."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from tabulate import tabulate
from tqdm import tqdm

from ctlib.errors import Caution, UserError

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes everything that is random.")]
PRESETS = "smoke, quick, cpu, gpu or paper"
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Crop = Annotated[
    int | None, typer.Option(help="Keep a central square of this many pixels of each real image.")
]
ValueRange = Annotated[
    str | None,
    typer.Option(metavar="BLACK,WHITE", help="The values of black and white, such as -1,1."),
]


def two_numbers(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        black, white = map(float, text.strip("[]() ").split(","))
    except ValueError:
        raise UserError(f"--value-range is {text!r}: give two numbers, as in -1,1") from None
    return black, white


@contextmanager
def one_line_errors() -> Iterator[None]:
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


def fail_if(problems: Sequence[str]) -> None:
    for problem in problems:
        typer.echo(f"Error: {problem}", err=True)
    if problems:
        raise typer.Exit(1)


def split(words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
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


def print_table(rows: Sequence[Sequence[str]]) -> None:
    typer.echo(tabulate(rows, tablefmt="plain", disable_numparse=True))
