"""What to ask of Slurm: a job for each training run, then one that draws the figures."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ctlib.errors import UserError
from ctlib.files import digest, plain_name
from ctlib.launch.jobs import Job
from ctlib.launch.preflight import pilot_folder
from ctlib.runs.spec import RunSpec

MAX_JOBS = 5000
# Options of sbatch that have a flag of ctlib's, and those on which its jobs rely.
FLAGS = {"cpus-per-task": "cpus", "mem": "memory", "ntasks-per-node": "gpus"}
FLAGS |= {name: name for name in ("partition", "account", "nodes", "time")}
RESERVED = {"array", "chdir", "comment", "dependency", "error", "no-requeue", "ntasks", "output"}
RESERVED |= {"signal", "wrap"}


@dataclass(frozen=True)
class Cluster:
    """What to ask Slurm for. ``gpus`` is for each node, and 0 means none."""

    partition: str | None
    account: str | None
    gpus: int
    nodes: int
    minutes: int
    cpus: int
    memory: str | None
    sbatch: dict[str, str | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("partition", "account", "memory"):
            value = getattr(self, name)
            if value is not None and not re.fullmatch(r"[\w.,@+-]+", value):
                raise UserError(
                    f"--{name} is {value!r}: give it as sbatch takes it, with no spaces"
                )


class Request(NamedTuple):
    """One job of Slurm's. One without a ``spec`` draws the figures, after its notebook's runs."""

    job: Job
    spec: RunSpec | None
    nodes: int = 1
    pilot: bool = False

    @property
    def ranks(self) -> int:
        """On each node."""
        return self.spec.gpus // self.nodes if self.spec and not self.pilot else 1

    @property
    def title(self) -> str:
        if not (spec := self.spec):
            return "figures"
        return f"{spec.title}, {plain_name(spec.dataset)}, seed {spec.seed}"


def cluster_from(
    partition: str | None, gpus: int | None, nodes: int | None, time: str | None, **more: Any
) -> Cluster:
    """From the flags, of which None was not given."""
    minutes = minutes_of("4:00:00" if time is None else time)
    gpus = usual_gpus(partition) if gpus is None else gpus
    more["cpus"] = more["cpus"] or (4 if gpus else 1)
    more["sbatch"] = dict(map(_option, more["sbatch"] or ()))
    return Cluster(partition, gpus=gpus, nodes=nodes or 1, minutes=minutes, **more)


def _option(text: str) -> tuple[str, str | bool]:
    """A line break would end its line of the batch script, and sbatch drops a backslash."""
    found = re.fullmatch(r"(?:--)?([a-z][a-z0-9_-]+)(?:=([^\\]+))?", text)
    if not (found and text.isprintable()):
        raise UserError(f"--sbatch is {text!r}: give an option's long name and value, as qos=high")
    if (key := found[1].replace("_", "-")) in FLAGS or key in RESERVED:
        fix = f"give --{FLAGS[key]}" if key in FLAGS else "leave it out"
        raise UserError(f"ctlib sets sbatch's --{key} itself: {fix}")
    return key, found[2] or True


def minutes_of(limit: str) -> int:
    """A time limit as sbatch reads it, or in hours or days, as in ``4h``."""
    text = limit.strip().lower()
    if found := re.fullmatch(r"(\d{1,6}) ?([mhd])", text):
        seconds = int(found[1]) * {"m": 60, "h": 3600, "d": 86400}[found[2]]
    elif found := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}(?::\d{1,2}){0,2})", text):
        fields = [int(part) for part in found[2].split(":")]
        units = (3600, 60, 1) if found[1] or len(fields) == 3 else (60, 1)
        seconds = int(found[1] or 0) * 86400 + sum(map(int.__mul__, fields, units))
    else:
        seconds = 0
    if not seconds:
        raise UserError(f"--time is {limit!r}: give minutes, H:MM:SS or D-HH, as in 4:00:00")
    return -(-seconds // 60)


def require_sbatch() -> None:
    if not shutil.which("sbatch"):
        raise UserError("there is no sbatch here: run this on the cluster, or leave out --slurm")


def usual_gpus(partition: str | None) -> int:
    """One, unless Slurm says that the partition has none."""
    try:
        listing = ask("sinfo", "--noheader", "--format=%P %G")
    except (OSError, UserError):  # a dry run needs no Slurm
        return 1
    lines = [line.split() for line in listing.splitlines()]
    wanted = partition.split(",") if partition else None
    found = [g for p, g in lines if (p.rstrip("*") in wanted if wanted else p.endswith("*"))]
    if partition and not found:
        names = ", ".join(dict.fromkeys(name.rstrip("*") for name, _ in lines))
        raise UserError(f"there is no partition {partition}: choose from {names}")
    return int(any("gpu" in resources for resources in found))


def requests(jobs: Sequence[Job], cluster: Cluster) -> list[Request]:
    """In the order of submission. A run that several notebooks plan goes with the first."""
    made: dict[Any, Request] = {}
    for job in jobs:
        try:
            ranks = cluster.nodes * (job.plan.parameters.gpus or max(cluster.gpus, 1))
            if ranks > 1 and any(spec.on_images for spec in job.plan.runs):
                job = job.but(gpus=str(ranks))  # so that its figures look for runs so divided
            specs = job.plan.runs + job.plan.frames
        except UserError as error:
            raise UserError(f"{job.name}: {error}") from None
        for spec in specs:
            planned = spec.source, spec.own, digest(spec.settings())
            made.setdefault(planned, Request(job, spec, cluster.nodes if spec.on_images else 1))
        made[job] = Request(job, None)
    if len(made) > MAX_JOBS:
        raise UserError(f"that is {len(made):,} jobs, over {MAX_JOBS:,}: name fewer notebooks")
    return list(made.values())


def jobs_of(wanted: Sequence[Request]) -> list[Job]:
    return [request.job for request in wanted if not request.spec]


def pilots(wanted: Sequence[Request]) -> list[Request]:
    """One of each kind of run, on one rank."""
    kinds: dict[Path, Request] = {}
    for job, spec, *_ in wanted:
        if spec:
            kinds.setdefault(pilot_folder(spec, Path()), Request(job, spec, pilot=True))
    return list(kinds.values())


def ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if answer.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(answer.stderr.split())}")
    return answer.stdout
