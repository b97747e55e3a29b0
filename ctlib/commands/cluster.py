"""``ctlib reproduce --slurm``, ``--pilot`` and ``--dry-run``."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import typer

from ctlib import devices
from ctlib.commands.common import fail_if, print_table
from ctlib.errors import UserError
from ctlib.files import offline_for_now
from ctlib.launch import pilot, preflight, slurm
from ctlib.launch.jobs import Job
from ctlib.launch.submission import Submission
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


def submit(jobs: Sequence[Job], flags: ClusterFlags, out: Path, as_pilot: bool) -> None:
    slurm.require_sbatch()
    cluster, plans = flags.cluster(), [preflight.plan(job) for job in jobs]
    wanted = slurm.requests(plans, cluster)
    wanted = slurm.pilots(wanted) if as_pilot else wanted
    require_inputs(plans)
    submission = Submission(cluster, out)
    ids = submission.send(wanted)
    jobs_and_ids = zip(wanted, ids, strict=True)
    rows = [[id_ or "not sent", r.planned.job.name, r.title] for r, id_ in jobs_and_ids]
    print_table([["job", "notebook", "does"], *rows])
    if submission.refusal:
        raise UserError(
            f"Slurm refused a job ({submission.refusal}). {len(submission.queued):,} stay queued: "
            f"mend that or wait for room, and the same command sends the other {ids.count(None):,}"
        )
    typed = shlex.quote(str(out))
    if not submission.sent:
        typer.echo(f"Every job is queued or done already. ctlib status {typed} shows the runs.")
        return
    then = f"ctlib status {typed} shows the runs. Once they are done: ctlib record {typed}"
    if as_pilot:
        then = "Once they are done, --dry-run in place of --pilot shows what they measured."
    typer.echo(f"Submitted {submission.sent:,} jobs, with logs in {out / 'slurm'}. {then}")


def fly(jobs: Sequence[Job], flags: ClusterFlags, out: Path) -> None:
    plans = [preflight.plan(job) for job in jobs]
    require_inputs(plans)
    for request in slurm.pilots(slurm.requests(plans, flags.cluster())):
        assert request.training
        pilot.fly(request.training, out)
    dry_run(jobs, flags, out)


def dry_run(jobs: Sequence[Job], flags: ClusterFlags, out: Path) -> None:
    """A pilot's figures are used where there are any. Other runs take a few steps on noise."""
    cluster, plans = flags.cluster(), [preflight.plan(job) for job in jobs]
    wanted, device = slurm.requests(plans, cluster), devices.available("auto")
    with offline_for_now():  # as on a compute node
        problems = preflight.problems(plans)
    runs = [request.training for request in wanted if request.training]
    flights = {run.key: flight for run in runs if (flight := pilot.flown(run, out))}
    timed = preflight.timings([run for run in runs if run.key not in flights], device)
    if flights:
        _show_flights(slurm.pilots(wanted), flights, out)
    rows, hours = [["notebook", "job", "ranks", "steps", "hours", "GB"]], []
    for request in wanted:
        row = [request.planned.job.name, request.title, str(request.nodes * request.ranks)]
        cost = ["", "", ""]
        if run := request.training:
            cost = [f"{run.spec.steps:,}", "not timed", ""]
            if timing := flights.get(run.key) or timed[run.key]:
                hours.append(timing.seconds_per_step * run.spec.steps / 3600)
                peak = f"{timing.peak_bytes / 1e9:.1f}" if timing.peak_bytes else ""
                cost[1:] = [_rounded(hours[-1]), peak]
        rows.append(row + cost)
    print_table(rows)
    machines = {flight.hardware for flight in flights.values()}
    machines |= {provenance.hardware(device)} if timed or not flights else set()
    typer.echo(
        f"{len(wanted):,} jobs, and none was submitted. {len(hours):,} of {len(runs):,} training "
        f"runs were timed, {len(flights):,} by a pilot, and total {_rounded(sum(hours))} hours "
        f"from their start on one {' or '.join(sorted(machines))}. A run's ranks share its hours. "
        "Figures are not counted."
    )
    if device == "cpu" and timed and (cluster.gpus or len(hours) < len(runs)):
        typer.echo("To time the runs on a card, give --pilot --slurm in place of --dry-run.")
    fail_if(problems)


def _show_flights(
    kinds: Sequence[slurm.Request], flights: dict[str, pilot.Flight], out: Path
) -> None:
    rows = [["pilot", "steps", "ms a step", "peak GB", "waiting for data", "folder"]]
    for request in kinds:
        if request.training and (flight := flights.get(request.training.key)):
            figures = [f"{flight.steps:,}", f"{flight.seconds_per_step * 1e3:,.1f}"]
            figures += [f"{flight.peak_bytes / 1e9:.1f}", f"{flight.waiting_share:.0%}"]
            rows.append([request.title, *figures, str(pilot.folder_of(request.training, out))])
    print_table([*rows, [""] * len(rows[0])])


def _rounded(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
