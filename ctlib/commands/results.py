"""``ctlib status`` and ``report``."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from ctlib.commands.common import one_line_errors, print_table
from ctlib.runs.status import status as read_status


def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="An --out, or an output_dir.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each run: its state, step, time left and last score."""
    with one_line_errors():
        entries = read_status(folder.expanduser())
    if as_json:
        typer.echo(json.dumps(entries, indent=1))
        return
    rows = [["folder", "run", "state", "step", "time left", "last score"]]
    for entry in entries:
        left = "" if entry["seconds_left"] is None else timedelta(seconds=entry["seconds_left"])
        score = ", ".join(f"{name} {value:.4g}" for name, value in (entry["score"] or {}).items())
        if entry["score_step"] not in (None, entry["step"]):
            score += f" (scored at step {entry['score_step']:,})"
        step = f"{entry['step'] or 0:,} of {entry['steps'] or 0:,}"
        rows.append([entry["notebook"], entry["run"] or "", entry["state"], step, str(left), score])
    print_table(rows)
    for entry in entries:
        if entry["error"]:
            typer.echo(f"{entry['notebook']}, {entry['run']}: {entry['error']}")
    if any(Path(entry["folder"]).parent.name == "progress" for entry in entries):
        typer.echo("Each run's log and sample grids are in progress/, in its notebook's folder.")


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders with runs.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the tables and plots.")],
) -> None:
    """Turn any runs into one table, with mean and spread over the seeds, and plots."""
    from ctlib.runs.report import write
    from ctlib.runs.table import load_results

    with one_line_errors():
        runs = load_results(*folders)
        files = write(runs, out.expanduser())
    shown = [*files[:11], f"and {len(files) - 11} more plots"] if len(files) > 12 else files
    typer.echo(f"{len(runs):,} runs. In {out}: {', '.join(shown)}")
