"""``ctlib reproduce``, ``fetch`` and ``record``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctlib.commands.common import PRESETS, fail_if, one_line_errors, print_table, split
from ctlib.errors import UserError

if TYPE_CHECKING:
    from ctlib.launch.jobs import Job, Outcome

Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME... | all [-p KEY VALUE]...", help="Names or paths of notebooks."),
]
PresetName = Annotated[str | None, typer.Option(help=f"One of {PRESETS}. Default: quick.")]


def reproduce(
    words: Words = None,
    preset: PresetName = None,
    out: Annotated[Path, typer.Option(help="Each notebook gets a folder in here.")] = Path("runs"),
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Notebooks at one time.")] = 1,
    listing: Annotated[
        bool, typer.Option("--list", help="Show the notebooks and their costs, and run nothing.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --list, print JSON.")] = False,
    on_slurm: Annotated[
        bool, typer.Option("--slurm", help="Submit a job for each training run.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate the cost, and check the inputs.")
    ] = False,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Try each kind of run for a minute, and estimate anew.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Train again, whatever is stored.")
    ] = False,
    partition: Annotated[str | None, typer.Option(help="Slurm's partition.")] = None,
    account: Annotated[str | None, typer.Option(help="Slurm's account.")] = None,
    gpus: Annotated[
        int | None,
        typer.Option(
            min=0, max=64, help="GPUs on each node of an image run. Default: 1, if there are any."
        ),
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=256, help="Nodes for an image run.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="A job requeues after this. Default: 4:00:00.")
    ] = None,
    cpus: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="Cores for a rank. Default: 4 with a GPU, else 1."),
    ] = None,
    memory: Annotated[str | None, typer.Option(help="For each node, such as 64G.")] = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A further option of sbatch.")
    ] = None,
) -> None:
    """Run notebooks through papermill, and end with a table of verdicts.

    -p KEY VALUE sets a parameter in the notebooks that have it. Repeat a key to sweep it.
    Finished training is kept, so the same command resumes an interrupted study.
    """
    from ctlib.commands import cluster
    from ctlib.launch import slurm
    from ctlib.launch.jobs import run_jobs, start_afresh

    with one_line_errors():
        names, settings = split(words or [])
        if listing:
            _list(names or ["all"], as_json)
            return
        if as_json:
            raise UserError("--json goes with --list: a run's own figures are in its results.json")
        planned = _jobs(names, settings, preset, out := out.expanduser())
        flags: dict[str, Any] = {"partition": partition, "account": account, "gpus": gpus}
        flags |= {"nodes": nodes, "time": time, "cpus": cpus, "memory": memory, "sbatch": sbatch}
        if dry_run or on_slurm or pilot:
            wanted = slurm.requests(planned, asked := slurm.cluster_from(**flags))
            if dry_run:
                return cluster.dry_run(wanted, out)
            if on_slurm:
                slurm.require_sbatch()
                return cluster.submit(wanted, asked, out, pilot, fresh)
            return cluster.pilot_here(wanted, out)
        for name in (name for name, value in flags.items() if value is not None):
            local = ", or set -p gpus N" * (name == "gpus")
            raise UserError(f"--{name} is for a cluster: add --slurm{local}")
        if fresh:
            start_afresh(planned, out, typer.echo)
        outcomes = run_jobs(planned, jobs)
    _report(outcomes)
    if any(outcome.results for outcome in outcomes):
        typer.echo(f"Figures, results.json and the executed notebooks are in {out}.")
    if any(outcome.problem for outcome in outcomes):
        raise typer.Exit(1)


def fetch(
    words: Words = None,
    preset: PresetName = None,
    have: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="Your copy of a set such as celeba or ffhq."),
    ] = None,
) -> None:
    """Download the data and weights that notebooks need, so that they can run with no network.

    With no notebook named, it downloads the encoder of ctlib train and PerceptualCT.
    """
    from ctlib.data import named
    from ctlib.data.images import open_source
    from ctlib.encoder_file import weights_file
    from ctlib.launch import preflight
    from ctlib.models.pretrained import ResNet18

    with one_line_errors():
        names, settings = split(words or [])
        for pair in have or ():
            name, _, path = pair.partition("=")
            if not path or not (place := Path(path).expanduser().resolve()).exists():
                raise UserError(f"--have is {pair!r}: give NAME=PATH, with a path that exists")
            count = len(open_source(place)[1])
            typer.echo(f"{named.link(name, place)} now means {place}: {count:,} images.")
        if not names and not have:
            ResNet18()
            typer.echo(f"The encoder of ctlib train and PerceptualCT is here: {weights_file()}")
        elif names:
            fail_if(preflight.problems(_jobs(names, settings, preset, Path())))
            typer.echo("All the data and weights are here.")


def record(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A notebook's output_dir, or a folder of them.")
    ],
    label: Annotated[str | None, typer.Option(help="The record's name. Default: DIR's.")] = None,
    results: Annotated[
        Path | None, typer.Option(help="Where records go. Default: the checkout's results/.")
    ] = None,
    pictures: Annotated[bool, typer.Option(help="Keep the figures and sample images.")] = True,
) -> None:
    """Copy a finished experiment's small outputs into results/, for the book to show."""
    from ctlib.runs import recorded

    problems = []
    with one_line_errors():
        for source, name in recorded.sources(folder.expanduser(), label):
            try:
                target = recorded.record(source, results or recorded.results_root(), name, pictures)
                typer.echo(f"Recorded in {target}")
            except UserError as error:
                problems.append(str(error))
    fail_if(problems)


def _jobs(
    names: list[str], settings: list[tuple[str, str]], preset: str | None, out: Path
) -> "list[Job]":
    from ctlib.launch import jobs as launch

    if not names:
        raise UserError("name a notebook, or all: ctlib reproduce --list shows them")
    settings = settings + ([("preset", preset)] if preset else [])
    jobs = launch.plan_jobs(launch.choose(names), settings, out)
    return launch.with_paper_datasets(jobs) if "all" in map(str.lower, names) else jobs


def _list(names: list[str], as_json: bool) -> None:
    from ctlib.launch.jobs import choose

    entries = [notebook.describe() for notebook in choose(names)]
    if as_json:
        typer.echo(json.dumps(entries, indent=1))
        return

    def rough(minutes: float | None) -> str:
        if minutes is None:
            return "GPU"
        return f"{minutes / 60:,.0f} h" if minutes >= 120 else f"{minutes:g} min"

    rows = [
        [
            entry["name"],
            *(rough(cost["core_minutes"]) for cost in entry["presets"].values()),
            ", ".join(entry["reproduces"]) or "our own",
        ]
        for entry in entries
    ]
    print_table([["notebook", *entries[0]["presets"], "reproduces"], *rows])
    typer.echo("Each preset's cost is a rough estimate for one CPU core. For GPU, give --dry-run.")


def _report(outcomes: "list[Outcome]") -> None:
    rows = [["notebook", "preset", "seeds", "claim", "verdict"]]
    for outcome in outcomes:
        name, results = outcome.job.name, outcome.results
        if results is None:
            rows.append([name, "", "", "", "FAILED"])
            continue
        scale = [name, results.parameters["preset"], str(results.parameters.get("repeats", 1))]
        measured = [claim for claim in results.claims if claim.evidence]
        verdicts = [[c.id, c.verdict + " (our set-up)" * c.reconstructed] for c in measured]
        rows += [scale + verdict for verdict in verdicts or [["none", "finished"]]]
    print_table(rows)
    for outcome in outcomes:
        if outcome.moved:
            typer.echo(f"{outcome.job.name}: results of other settings moved to {outcome.moved}.")
        if outcome.problem:
            typer.echo(f"Error in {outcome.job.name}: {outcome.problem}", err=True)
