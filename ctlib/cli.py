"""The ``ctlib`` command."""

import typer

from ctlib.commands import evaluate, images, notebooks, results

app = typer.Typer(
    help="Tools for the conditional transport book.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
)
# typer has no two-word options, so these read -p KEY VALUE themselves.
with_settings = app.command(context_settings={"ignore_unknown_options": True})

with_settings(notebooks.reproduce)
with_settings(notebooks.fetch)
app.command()(results.status)
app.command()(results.report)
app.command()(notebooks.record)
with_settings(images.train)
app.command()(images.sample)
app.command()(evaluate.evaluate)
