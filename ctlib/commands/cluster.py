"""``ctlib reproduce --slurm`` and ``--dry-run``."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import typer

from ctlib import devices
from ctlib.commands.common import fail_if, print_table
from ctlib.files import offline_for_now
from ctlib.launch import preflight, slurm
from ctlib.launch.jobs import Job
from ctlib.records import provenance


class ClusterFlags(NamedTuple):
    """None means that a flag was not given."""

    partition: str | None
    account: str | None
    gpus: int | None
    nodes: int | None
    time: str | None
    cpus: int | None
    memory: str | None

    def cluster(self) -> slurm.Cluster:
        minutes = slurm.minutes_of("4:00:00" if self.time is None else self.time)
        gpus = slurm.usual_gpus(self.partition) if self.gpus is None else self.gpus
        cpus = self.cpus or (4 if gpus else 1)
        return slurm.Cluster(
            self.partition, self.account, gpus, self.nodes or 1, minutes, cpus, self.memory
        )


def require_inputs(plans: Sequence[preflight.Planned]) -> None:
    fail_if(preflight.problems(plans))


def submit(jobs: Sequence[Job], flags: ClusterFlags, out: Path) -> None:
    slurm.require_sbatch()
    cluster, plans = flags.cluster(), [preflight.plan(job) for job in jobs]
    wanted = slurm.requests(plans, cluster)
    require_inputs(plans)
    ids = slurm.submit(wanted, cluster, out / "slurm")
    rows = [[id_, r.planned.job.name, r.title] for id_, r in zip(ids, wanted, strict=True)]
    print_table([["job", "notebook", "does"], *rows])
    typer.echo(
        f"Submitted {len(ids):,} jobs. squeue --me shows them, and their logs are in "
        f"{out / 'slurm'}. Once they are done: ctlib record {out}"
    )


def dry_run(jobs: Sequence[Job], flags: ClusterFlags, _out: Path) -> None:
    cluster, plans = flags.cluster(), [preflight.plan(job) for job in jobs]
    wanted, device = slurm.requests(plans, cluster), devices.available("auto")
    with offline_for_now():  # as on a compute node
        problems = preflight.problems(plans)
    timings = preflight.timings([r.training for r in wanted if r.training], device)
    rows, hours = [["notebook", "job", "ranks", "steps", "hours", "GB"]], []
    for request in wanted:
        row = [request.planned.job.name, request.title, str(request.nodes * request.ranks)]
        cost = ["", "", ""]
        if run := request.training:
            cost = [f"{run.spec.steps:,}", "not timed", ""]
            if timing := timings[run.key]:
                hours.append(timing.seconds_per_step * run.spec.steps / 3600)
                peak = f"{timing.peak_bytes / 1e9:.1f}" if timing.peak_bytes else ""
                cost[1:] = [_rounded(hours[-1]), peak]
        rows.append(row + cost)
    print_table(rows)
    typer.echo(
        f"{len(wanted):,} jobs, and none was submitted. {len(hours):,} of {len(timings):,} "
        f"training runs were timed, and total {_rounded(sum(hours))} hours from their start on one "
        f"{provenance.hardware(device)}. A run's ranks share its hours. Figures are not counted."
    )
    if device == "cpu" and (cluster.gpus or len(hours) < len(timings)):
        typer.echo("To time the runs on a card, put srun --gres=gpu:1 before this command.")
    fail_if(problems)


def _rounded(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
