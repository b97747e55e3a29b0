"""Sending jobs to Slurm in arrays. The same command sends whatever is neither queued nor done."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ctlib.errors import UserError
from ctlib.files import OFFLINE, atomic_write, digest
from ctlib.launch import slurm_jobs
from ctlib.launch.slurm import Cluster, Request, ask
from ctlib.records import progress
from ctlib.records.results import ResultsFolder
from ctlib.study import watching

WARNING_SECONDS = 120  # before the time limit, for the step in hand and the checkpoint
MAX_ARRAY = 1000  # Slurm's own default
DONE = "done"


class Submission:
    """The jobs of one ``--out``. ``slurm/submitted.json`` remembers their ids."""

    def __init__(self, cluster: Cluster, out: Path) -> None:
        self.cluster, self.out, self.logs = cluster, out.resolve(), out.resolve() / "slurm"
        if odd := [mark for mark in str(self.out) if mark in "%\\" or not mark.isprintable()]:
            raise UserError(
                f"Slurm would misread the {odd[0]!r} in {str(self.out)!r}: choose another --out"
            )
        self.tag, self.file = f"ctlib-{digest(str(self.out))}", self.logs / "submitted.json"
        known = json.loads(self.file.read_bytes())["jobs"] if self.file.exists() else {}
        listing = ask("squeue", "--me", "--array", "--noheader", "--format=%i %k").splitlines()
        self.queued = {name: id_ for name, id_ in known.items() if f"{id_} {self.tag}" in listing}
        self.sent, self.refusal = 0, ""

    def send(self, wanted: Sequence[Request]) -> list[str | None]:
        """Each request's job, or ``DONE``; or None if Slurm's refusal came before its turn."""
        self._announce(wanted)
        redone = {r.training.key for r in wanted if r.training and not _done(r, set())}
        due = [r for r in wanted if _name(r) not in self.queued and not _done(r, redone)]
        studies = list(dict.fromkeys(request.planned.job.study.name for request in wanted))

        def kind(r: Request) -> tuple[Any, ...]:
            """Runs of one kind share an array. Each notebook's figures wait for their own runs."""
            figures = "" if r.training else _name(r)
            return studies.index(r.planned.job.study.name), figures, r.nodes, r.ranks

        with tqdm(total=len(due), desc="submitting", leave=False, delay=1) as bar:
            for _, alike in groupby(sorted(due, key=kind), kind):
                self._send_what_fits(list(alike), bar)
        left = {_name(request) for request in due}
        return [self.queued.get(n, None if n in left else DONE) for n in map(_name, wanted)]

    def _announce(self, wanted: Sequence[Request]) -> None:
        figures = [request for request in wanted if not request.training]
        for request in figures:
            folder = _name(request).partition(" ")[0]
            if _name(request) not in self.queued and any(n.startswith(folder) for n in self.queued):
                raise UserError(
                    f"jobs of other settings for {request.planned.job.folder} are still in the "
                    "queue: wait for them, scancel them, or change --out"
                )
        # A run that several notebooks share reports to the first one's folder.
        shared = {r.training.key: r.training.progress for r in wanted if r.training}
        for planned in (request.planned for request in figures):
            runs = [(shared[own.key], own.spec) for own in planned.trainings]
            watching.announce(planned.job.folder.resolve(), runs)

    def _send_what_fits(self, alike: list[Request], bar: tqdm) -> None:
        """Every task of an array counts toward a site's limit, so a refused one is halved."""
        from submitit.core.utils import FailedJobError

        size = MAX_ARRAY
        while alike and not self.refusal:
            part = alike[:size]
            try:
                self._send_array(part)
            except FailedJobError as error:
                size = len(part) // 2
                self.refusal = "" if size else " ".join(str(error).split())
            else:
                alike, self.sent = alike[size:], self.sent + len(part)
                bar.update(len(part))

    def _send_array(self, part: list[Request]) -> None:
        from submitit import SlurmExecutor

        executor = SlurmExecutor(self.logs / part[0].planned.job.study.name)
        executor.update_parameters(**self._options(part[0]), array_parallelism=len(part))
        with executor.batch():
            jobs = [executor.submit(*self._call(request)) for request in part]
        self.queued |= {_name(r): job.job_id for r, job in zip(part, jobs, strict=True)}
        with atomic_write(self.file) as file:
            file.write(json.dumps({"format": 1, "jobs": self.queued}, indent=1).encode())

    def _call(self, request: Request) -> tuple[Any, ...]:
        if request.pilot:
            return slurm_jobs.fly, request.training, self.out
        if request.training:
            return slurm_jobs.train, request.training
        return slurm_jobs.draw, request.planned.job

    def _options(self, request: Request) -> dict[str, Any]:
        cluster, name = self.cluster, request.planned.job.study.name
        after = [self.queued[key] for key in request.needs if key in self.queued]
        return {
            "job_name": f"ctlib-{name}" + "-figures" * (not request.training),
            "comment": self.tag,
            "partition": cluster.partition,
            "account": cluster.account,
            "time": cluster.minutes,
            "nodes": request.nodes,
            "ntasks_per_node": request.ranks,
            "cpus_per_task": cluster.cpus,
            "gres": f"gpu:{request.ranks}" if cluster.gpus else None,
            "mem": cluster.memory,
            "signal_delay_s": min(WARNING_SECONDS, cluster.minutes * 15),
            "dependency": ":".join(["afterok", *after]) if after else None,
            "stderr_to_stdout": True,
            "wckey": None,
            "additional_parameters": {"requeue": True, "kill-on-invalid-dep": "yes"},
            "setup": [f"export {OFFLINE}=1 OMP_NUM_THREADS={cluster.cpus}"],
            "srun_args": ["--kill-on-bad-exit=1", f"--cpus-per-task={cluster.cpus}"],
        }


def _name(request: Request) -> str:
    if request.training:
        return "pilot-" * request.pilot + request.training.key
    settings = digest(request.planned.parameters.model_dump(mode="json"))
    return f"figures-{digest(str(request.planned.job.folder.resolve()))} {settings}"


def _done(request: Request, redone: set[str]) -> bool:
    """A pilot is always flown anew, and figures are drawn anew if any of their runs is trained."""
    if request.training:
        return not request.pilot and progress.finished(request.training.progress)
    job = request.planned.job
    if redone & set(request.needs) or not (job.folder / f"{job.study.name}.ipynb").exists():
        return False
    stored = ResultsFolder.open(job.folder).results
    asked = job.study.form.public(request.planned.parameters)
    same = all(stored.parameters.get(key) == asked[key] for key in asked.keys() - {"device"})
    return same and stored.status == "finished"
