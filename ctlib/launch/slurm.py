"""What to ask of Slurm: a job for each training run, then one that draws the figures."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctlib.errors import UserError
from ctlib.launch.preflight import Planned, Training
from ctlib.study import watching

MAX_JOBS = 5000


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

    def __post_init__(self) -> None:
        for name in ("partition", "account", "memory"):
            value = getattr(self, name)
            if value is not None and not re.fullmatch(r"[\w.,@+-]+", value):
                raise UserError(
                    f"--{name} is {value!r}: give it as sbatch takes it, with no spaces"
                )


class Request(NamedTuple):
    """One job. One without ``training`` draws the figures, after the runs that ``needs`` lists."""

    planned: Planned
    training: Training | None
    nodes: int = 1
    ranks: int = 1  # on each node
    needs: tuple[str, ...] = ()
    pilot: bool = False

    @property
    def title(self) -> str:
        if not self.training:
            return "figures"
        return watching.title(self.training.spec)


def minutes_of(limit: str) -> int:
    """A time limit as sbatch reads it, or in hours or days, as in ``4h``."""
    text = limit.strip().lower()
    if found := re.fullmatch(r"(\d{1,6}) ?([mhd])", text):
        seconds = int(found[1]) * {"m": 60, "h": 3600, "d": 86400}[found[2]]
    elif found := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}(?::\d{1,2}){0,2})", text):
        fields = [int(field) for field in found[2].split(":")]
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
    own = [g for p, g in lines if (p.rstrip("*") in wanted if wanted else p.endswith("*"))]
    if partition and not own:
        names = ", ".join(dict.fromkeys(name.rstrip("*") for name, _ in lines))
        raise UserError(f"there is no partition {partition}: choose from {names}")
    return int(any("gpu" in resources for resources in own))


def requests(plans: Sequence[Planned], cluster: Cluster) -> list[Request]:
    """In the order of submission. Toy runs gain nothing from a second rank."""
    made: list[Request] = []
    seen: set[str] = set()
    for planned in plans:
        for training in planned.trainings:
            if training.key not in seen:
                seen.add(training.key)
                ranks = training.ranks or max(cluster.gpus, 1)
                shape = (cluster.nodes, ranks) if training.spec.on_images else (1, 1)
                made.append(Request(planned, training, *shape))
        needs = tuple(dict.fromkeys(training.key for training in planned.trainings))
        made.append(Request(planned, None, needs=needs))
    if len(made) > MAX_JOBS:
        raise UserError(f"that is {len(made):,} jobs, over {MAX_JOBS:,}: name fewer notebooks")
    return made


def pilots(wanted: Sequence[Request]) -> list[Request]:
    """One of each kind of run, on one rank."""
    kinds: dict[str, Request] = {}
    for planned, training, *_ in wanted:
        if training:
            kinds.setdefault(training.kind, Request(planned, training, pilot=True))
    return list(kinds.values())


def ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if answer.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(answer.stderr.split())}")
    return answer.stdout
