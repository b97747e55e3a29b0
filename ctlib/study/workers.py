"""Training a notebook's run on several ranks of this machine. Each rank runs this module."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import torch
from pydantic import BaseModel
from tqdm import tqdm

from ctlib.errors import UserError
from ctlib.study import run_cache
from ctlib.training.loop import Diverged
from ctlib.training.ranks import RankLost, check_ranks, joined
from ctlib.training.spec import RunSpec
from ctlib.training.stopping import INTERRUPTS, Stopped, on_signals

GRACE_SECONDS = 30  # for the other ranks to save, once one has failed
# By exit status. Any other status is a crash.
ERRORS: dict[int, type[UserError]] = {70: Diverged, 71: Stopped, 72: RankLost, 73: UserError}


class Order(BaseModel):
    spec: RunSpec
    device: str
    micro_batch: int | None
    progress: Path | None = None


def train(order: Order, count: int, home: Path, bar: tqdm) -> None:
    """Returns once the run is finished in the cache. No rank outlives this call, or its process."""
    check_ranks(order.device, count)
    threads = str(max(torch.get_num_threads() // count, 1))
    shared = {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "OMP_NUM_THREADS": threads}
    children: list[subprocess.Popen[bytes]] = []

    def stop() -> None:
        for child in children:
            assert child.stdin
            child.stdin.close()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home))).resolve()
        (folder / "order.json").write_text(order.model_dump_json(), encoding="utf-8")
        logs = [home / f"rank-{index}.log" for index in range(count)]
        for index, log in enumerate(logs):
            child = subprocess.Popen(
                [sys.executable, "-m", __name__, str(folder)],
                env=os.environ | shared | {"RANK": str(index), "LOCAL_RANK": str(index)},
                stdin=subprocess.PIPE,
                stdout=stack.enter_context(log.open("wb")),
                stderr=subprocess.STDOUT,
            )
            children.append(stack.enter_context(child))
            stack.callback(stop)  # before any wait for a rank, or the others would train on
        with on_signals([signal.SIGTERM], stop):
            statuses = _watch(children, stop, partial(_show, folder / "step", bar))
    _raise_first_cause(statuses, logs)


def _watch(
    children: list["subprocess.Popen[bytes]"], stop: Callable[[], None], show: Callable[[], None]
) -> list[int | None]:
    """The exit statuses. A rank that had to be killed has none."""
    deadline = float("inf")
    while None in (statuses := [child.poll() for child in children]):
        if any(statuses):
            stop()
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        if time.monotonic() > deadline:
            for child in children:
                child.kill()
            break
        show()
        time.sleep(0.1)
    return statuses


def _show(file: Path, bar: tqdm) -> None:
    with suppress(OSError, ValueError):  # it is not written yet
        bar.update(int(file.read_text()) - bar.n)


def _raise_first_cause(statuses: list[int | None], logs: list[Path]) -> None:
    failed = [(status, index) for index, status in enumerate(statuses) if status]
    if not failed:
        return
    order = {UserError: 1, Diverged: 1, Stopped: 2, RankLost: 3}
    # SIGTERM is how the others end once one has failed. Any other crash is the cause.
    blame = {status: order[kind] for status, kind in ERRORS.items()} | {-signal.SIGTERM: 4}
    status, index = min(failed, key=lambda f: blame.get(f[0], 0))
    *_, last = ["", *logs[index].read_text("utf-8", "replace").strip().splitlines()]
    if status in ERRORS:
        raise ERRORS[status](last)
    cause = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"failed ({last})"
    raise UserError(f"rank {index} {cause}: see {logs[index]}; the same command goes on")


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # it returns when the parent closes the pipe, or dies
    os.kill(os.getpid(), signal.SIGTERM)


def _main(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a batch script may have it ignored
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    order = Order.model_validate_json((folder / "order.json").read_bytes())

    class Progress(tqdm):
        def display(self, *_args: object, **_keywords: object) -> None:
            with suppress(OSError):
                (folder / "step").write_text(str(self.n))

    try:
        with (
            joined(order.device, folder / "meeting") as (ranks, device),
            run_cache.opened(
                order.spec, order.spec.load_data, device, order.micro_batch, ranks
            ) as trainer,
        ):
            run_cache.finish(
                trainer, INTERRUPTS, partial(Progress, disable=False), "", order.progress
            )
    except UserError as error:
        print(f"\n{error}", flush=True)
        # At once, since a later signal or a warning at exit would hide the cause.
        os._exit(next(status for status, kind in ERRORS.items() if isinstance(error, kind)))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
