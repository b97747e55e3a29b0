"""The process that runs one notebook through papermill, until its standard input closes."""

import json
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager


class _OwnPython(AsyncKernelManager):
    """With no folder of kernels to search, ``python3`` is this interpreter."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def _stop_with_parent() -> None:
    """A kernel that is training answers SIGTERM by saving. Any other just ends."""
    os.read(sys.stdin.fileno(), 1)
    told: set[psutil.Process] = set()
    while True:  # the kernel may not have started yet
        for process in set(psutil.Process().children(recursive=True)) - told:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
            told.add(process)
        time.sleep(0.2)


if __name__ == "__main__":
    *paths, parameters = json.loads(Path(sys.argv[1]).read_bytes())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    logging.raiseExceptions = False  # once the parent is dead, nobody reads the log
    literal = (path.replace("{", "{{").replace("}", "}}") for path in paths)  # they are templates
    papermill.execute_notebook(
        *literal,
        parameters,
        kernel_name="python3",
        kernel_manager_class=_OwnPython,
        language="python",
        log_output=True,
        progress_bar=False,
    )
