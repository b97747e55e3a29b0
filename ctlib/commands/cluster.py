"""``ctlib reproduce --slurm``, ``--pilot`` and ``--dry-run``."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import typer

from ctlib import devices
from ctlib.commands.common import fail_if, print_table
from ctlib.errors import UserError
from ctlib.files import offline_for_now
from ctlib.launch import preflight, slurm
from ctlib.launch.submission import Submission
from ctlib.runs import profiling


def submit(
    wanted: Sequence[slurm.Request], cluster: slurm.Cluster, out: Path, pilot: bool, fresh: bool
) -> None:
    fail_if(preflight.problems(slurm.jobs_of(wanted)))
    wanted = slurm.pilots(wanted) if pilot else wanted
    submission = Submission(cluster, out)
    ids = submission.send(wanted, typer.echo, fresh and not pilot)
    rows = [[id_ or "not sent", r.job.name, r.title] for r, id_ in zip(wanted, ids, strict=True)]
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
    if pilot:
        then = "Once they are done, --dry-run in place of --pilot shows what they measured."
    typer.echo(f"Submitted {submission.sent:,} jobs, with logs in {out / 'slurm'}. {then}")


def pilot_here(wanted: Sequence[slurm.Request], out: Path) -> None:
    fail_if(preflight.problems(slurm.jobs_of(wanted)))
    for job, spec, *_ in slurm.pilots(wanted):
        assert spec
        preflight.pilot(spec, devices.available(job.plan.parameters.device), out)
    dry_run(wanted, out)


def dry_run(wanted: Sequence[slurm.Request], out: Path) -> None:
    """A row for each notebook. A run that several need counts for the first."""
    runs = [(job, spec, preflight.piloted(spec, out)) for job, spec, *_ in wanted if spec]
    with offline_for_now():  # as on a compute node
        problems = preflight.problems(slurm.jobs_of(wanted))
        others = preflight.profiles((s for _, s, p in runs if not p), devices.available("auto"))
    _show_pilots(slurm.pilots(wanted), out)
    costs = [(j, s, p or others.get(profiling.kind(s))) for j, s, p in runs]

    def row(name: str, chosen: list) -> list[str]:
        known = [(p, p.seconds_per_step * s.steps / 3600) for _, s, p in chosen if p]
        hours = ([h for p, h in known if bool(p.hardware) == timed] for timed in (True, False))
        peak = max((p.peak_bytes for p, _ in known), default=0) / 1e9
        steps = f"{sum(spec.steps for _, spec, _ in chosen):,}"
        return [name, f"{len(chosen):,}", steps, *map(_total, hours), f"{peak:.1f}" * bool(known)]

    rows = [row(j.name, [c for c in costs if c[0] is j]) for j in slurm.jobs_of(wanted)]
    head = ["notebook", "runs", "steps", "hours, timed", "GPU-hours, estimated", "GB"]
    print_table([head, *rows, row("all", costs)])
    timed = [p.hardware for *_, p in costs if p and p.hardware]
    counted, pilots = sum(bool(p) for *_, p in costs) - len(timed), sum(bool(r[2]) for r in runs)
    typer.echo(f"{len(wanted):,} jobs, and none was submitted. The hours leave out the figures.")
    if timed:
        machines = " or ".join(sorted(set(timed)))
        typer.echo(f"Runs timed on one {machines}: {len(timed):,}, {pilots:,} by a pilot.")
    if counted:
        typer.echo(
            f"Runs estimated from their arithmetic: {counted:,}. Expect an error of several times. "
            "To time them on a GPU, give --pilot --slurm in place of --dry-run."
        )
    if left := len(runs) - len(timed) - counted:
        typer.echo(f"Runs that cannot start here, and are in no total: {left:,}.")
    fail_if(problems)


def _show_pilots(kinds: Sequence[slurm.Request], out: Path) -> None:
    rows = []
    for request in kinds:
        if request.spec and (found := preflight.piloted(request.spec, out)):
            figures = [f"{found.steps:,}", f"{found.seconds_per_step * 1e3:,.1f}"]
            figures += [f"{found.peak_bytes / 1e9:.1f}", f"{found.waiting_share:.0%}"]
            rows.append([request.title, *figures, str(preflight.pilot_folder(request.spec, out))])
    if rows:
        print_table(
            [["pilot", "steps", "ms a step", "peak GB", "waiting for data", "folder"], *rows]
        )
        typer.echo()


def _total(hours: list[float]) -> str:
    return (f"{sum(hours):,.0f}" if sum(hours) >= 10 else f"{sum(hours):.2g}") * bool(hours)
