"""Calling functions in processes of their own, which save and stop when this one does.

Each process runs this module, alone or as a rank of ``torch.distributed.run``. Its standard input
is a pipe that only this process holds open, so it also learns when this one is killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
from joblib import cpu_count

from ctlib.errors import UserError
from ctlib.runs.stopping import INTERRUPTS, Stopped, on_signals

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[], Any]


def _terminate() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


class Launcher:
    def __init__(self, at_once: int, gpus: Sequence[str]) -> None:
        self._users, self._choosing = Counter(dict.fromkeys(gpus, 0)), threading.Lock()
        reader, writer = os.pipe()
        self.at_once, self._reader, self._writer = at_once, open(reader, "rb"), open(writer, "wb")  # noqa: PTH123, SIM115

    @property
    def stopped(self) -> bool:
        return self._writer.closed

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], tick: Work
    ) -> list[Result]:
        """Each task in a thread, from which it may :meth:`call`. ``tick`` runs as they do."""
        stop = self._writer.close
        with self._reader, on_signals(INTERRUPTS, stop), ThreadPoolExecutor(self.at_once) as pool:
            try:
                futures = [pool.submit(task, item) for item in items]
                while wait(futures, timeout=1).not_done:
                    tick()
            finally:
                stop()  # before the pool waits for them
        return [future.result() for future in futures]

    def call(
        self, work: Work, log: Path, gpus: int, ranks: int = 1, stop: Work = _terminate
    ) -> None:
        """Raises the first error of ``work``. ``stop`` is what tells it to save and end.

        It sees the least busy GPUs first, and is taken to use that many ``gpus``.
        """
        if self.stopped:
            raise Stopped("stopped before it began: give the same command again")
        command, environment = [sys.executable, "-m", __name__], dict(os.environ)
        if ranks > 1:
            group = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
            command[1:1] = ["-m", "torch.distributed.run", *group]
        if (sharing := self.at_once * ranks) > 1:
            environment.setdefault("OMP_NUM_THREADS", str(max(cpu_count() // sharing, 1)))
        with self._choosing:
            order = sorted(self._users, key=self._users.__getitem__)
            self._users.update(taken := order[:gpus])
        environment |= {"CUDA_VISIBLE_DEVICES": ",".join(order)} if taken else {}
        with tempfile.TemporaryDirectory() as folder, log.open("wb") as output:
            Path(folder, "order").write_bytes(cloudpickle.dumps((work, stop)))
            done = subprocess.run(
                [*command, folder],
                stdin=self._reader,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # or a terminal's Ctrl-C would end it unsaved
            )
            errors = [
                pickle.loads(file.read_bytes()) for file in sorted(Path(folder).glob("error-*"))
            ]
        with self._choosing:
            self._users.subtract(taken)
        for error in errors:
            if not isinstance(error, Stopped) or self.stopped:
                raise type(error)(f"{error} (see {log})")
        if done.returncode and self.stopped:
            raise Stopped("stopped: the same command goes on from the last checkpoint")
        if done.returncode:
            raise UserError(f"a process was killed or crashed: see {log}, and run this again")


def _main(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a batch script may have it ignored
    try:
        work, stop = pickle.loads((folder / "order").read_bytes())
        threading.Thread(target=lambda: os.read(0, 1) or stop(), daemon=True).start()
        work()
    except Exception as error:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # another rank's end must not hide the cause
        traceback.print_exc()
        told = error if isinstance(error, UserError) else UserError(repr(error))
        (folder / f"error-{time.time_ns()}-{os.getpid()}").write_bytes(pickle.dumps(told))
        sys.stdout.flush()
        os._exit(1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
