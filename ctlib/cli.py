"""The ``ctlib`` command."""

from pathlib import Path
from typing import Annotated

import typer

from ctlib.errors import UserError
from ctlib.suite import recorded

__all__: list[str] = []

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Tools for the conditional transport book."""


@app.command()
def record(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A notebook's output_dir.")],
    label: Annotated[str | None, typer.Option(help="The record's name. Default: DIR's.")] = None,
    results: Annotated[
        Path | None, typer.Option(help="Where records go. Default: the checkout's results/.")
    ] = None,
) -> None:
    """Copy a finished experiment's small outputs into results/, for the book to show."""
    try:
        target = recorded.record(folder, results or recorded.results_root(), label)
    except (UserError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(f"Recorded in {target}")
