"""Sending jobs to Slurm in arrays. The same command sends whatever is neither queued nor done."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ctlib.errors import UserError
from ctlib.files import OFFLINE, atomic_write, digest
from ctlib.launch import slurm_jobs
from ctlib.launch.jobs import Job, start_afresh
from ctlib.launch.slurm import Cluster, Request, ask, jobs_of
from ctlib.runs import profiling, status
from ctlib.runs.folder import RunFolder
from ctlib.runs.results import ResultsFolder

WARNING_SECONDS = 120  # before the time limit, for the step in hand and the checkpoint
MAX_ARRAY = 1000  # Slurm's own default
DONE = "done"
SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SBATCH_")  # how its variables begin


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
        self._folders: dict[Job, list[RunFolder]] = {}
        self._identities: dict[Job, str] = {}

    def send(
        self, wanted: Sequence[Request], say: Callable[[str], None], fresh: bool
    ) -> list[str | None]:
        """Each request's job, or ``DONE``; or None if Slurm's refusal came before its turn."""
        for job in jobs_of(wanted):
            self._identities[job] = job.plan.results().identity
            name = self._name(Request(job, None))
            if name not in self.queued and any(n.startswith(name.split()[0]) for n in self.queued):
                raise UserError(
                    f"jobs of other settings for {job.folder} are still in the queue: "
                    "wait for them, scancel them, or change --out"
                )
        if fresh:
            start_afresh(jobs_of(wanted), self.out, say)
        for job in jobs_of(wanted):
            self._folders[job] = job.plan.folders(say)
            job.plan.link(self._folders[job], job.folder)
        due = {self._name(r): r for r in wanted if not self._done(r)}
        studies = list(dict.fromkeys(request.job.notebook for request in wanted))

        def kind(r: Request) -> tuple[Any, ...]:
            """Runs of one kind share an array. Each notebook's figures wait for their own runs."""
            return studies.index(r.job.notebook), "" if r.spec else self._name(r), r.nodes, r.ranks

        unsent = sorted((r for name, r in due.items() if name not in self.queued), key=kind)
        for request in (r for r in unsent if r.spec and not r.pilot):
            status.note(self._folder(request).path, state="waiting", error=None)
        with tqdm(total=len(unsent), desc="submitting", leave=False, delay=1) as bar:
            for _, alike in groupby(unsent, kind):
                self._send_what_fits(list(alike), bar)
        return [self.queued.get(n, None if n in due else DONE) for n in map(self._name, wanted)]

    def _folder(self, request: Request) -> RunFolder:
        plan = request.job.plan
        assert request.spec
        return self._folders[request.job][[*plan.runs, *plan.frames].index(request.spec)]

    def _name(self, request: Request) -> str:
        job, spec = request.job, request.spec
        if spec and request.pilot:
            return f"pilot-{profiling.kind(spec)}-{digest(spec.dataset)}"
        if spec:
            return self._folder(request).path.name
        return f"figures-{digest(str(job.folder.resolve()))} {self._identities[job]}"

    def _done(self, request: Request) -> bool:
        """A pilot never is, and figures are drawn anew if any of their runs is trained."""
        job = request.job
        if request.spec:
            return not request.pilot and _finished(self._folder(request))
        drawn = (_finished(run) and job.drawn_since(run.checkpoint) for run in self._folders[job])
        if not (job.executed.exists() and all(drawn)):
            return False
        stored = ResultsFolder.open(job.folder).results
        return (stored.identity, stored.status) == (self._identities[job], "finished")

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
        from submitit import SlurmExecutor, helpers

        # An allocation that this runs in must not reach the jobs, but the site's settings must.
        # sbatch would let those win over what the user typed.
        typed = {"partition": self.cluster.partition, "account": self.cluster.account}
        names = (name for name, value in (typed | self.cluster.sbatch).items() if value)
        beaten = {f"SBATCH_{name.upper().replace('-', '_')}" for name in names}
        kept = {k: v for k, v in os.environ.items() if k.startswith(SITE) and k not in beaten}
        executor = SlurmExecutor(self.logs / part[0].job.study.name)
        executor.update_parameters(**self._options(part[0]), array_parallelism=len(part))
        with helpers.clean_env(["CUDA_VISIBLE_DEVICES"]), executor.batch():
            os.environ.update(kept)
            jobs = [executor.submit(*self._call(request)) for request in part]
        self.queued |= {self._name(r): job.job_id for r, job in zip(part, jobs, strict=True)}
        with atomic_write(self.file) as file:
            file.write(json.dumps({"format": 1, "jobs": self.queued}, indent=1).encode())

    def _call(self, request: Request) -> tuple[Any, ...]:
        job, device = request.job, request.job.plan.parameters.device
        if request.pilot:
            return slurm_jobs.pilot, request.spec, device, self.out
        if request.spec:
            return slurm_jobs.train, request.spec, self._folder(request), device
        return slurm_jobs.draw, replace(job, sets={})

    def _options(self, request: Request) -> dict[str, Any]:
        cluster, name = self.cluster, request.job.study.name
        needs = () if request.spec else (folder.path.name for folder in self._folders[request.job])
        after = [self.queued[run] for run in dict.fromkeys(needs) if run in self.queued]
        more = {"requeue": True, "kill-on-invalid-dep": "yes"} | cluster.sbatch
        takes_gpus = cluster.gpus and not any(key.startswith("gpus") for key in more)
        gres = str(more.pop("gres", "gpu" if takes_gpus else ""))
        gres += f":{request.ranks}" if re.fullmatch(r"gpu(:(?!\d+$)[^:,]+)?", gres) else ""
        return {
            "job_name": f"ctlib-{name}" + "-figures" * (not request.spec),
            "comment": self.tag,
            "partition": cluster.partition,
            "account": cluster.account,
            "time": cluster.minutes,
            "nodes": request.nodes,
            "ntasks_per_node": request.ranks,
            "cpus_per_task": cluster.cpus,
            "gres": gres or None,
            "mem": cluster.memory,
            "signal_delay_s": min(WARNING_SECONDS, cluster.minutes * 15),
            "dependency": ":".join(["afterok", *after]) if after else None,
            "stderr_to_stdout": True,
            "wckey": None,
            "additional_parameters": {key.replace("-", "_"): v for key, v in more.items()},
            "setup": [f"export {OFFLINE}=1 OMP_NUM_THREADS={cluster.cpus}"],
            "srun_args": ["--kill-on-bad-exit=1", f"--cpus-per-task={cluster.cpus}"],
        }


def _finished(folder: RunFolder) -> bool:
    return status.entry(folder.path)["state"] == "finished" and folder.checkpoint.exists()
