"""Running one notebook through papermill, in a process that loads no torch."""

import logging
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


def execute(notebook: Path, out: Path, parameters: dict[str, Any]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    literal = (str(p).replace("{", "{{").replace("}", "}}") for p in (notebook, out))  # templates
    papermill.execute_notebook(
        *literal,
        parameters,
        kernel_name="python3",
        kernel_manager_class=_OwnPython,
        language="python",
        log_output=True,
        progress_bar=False,
    )


def stop_kernel() -> None:
    """A kernel that is training answers SIGTERM by saving. Any other just ends."""
    told: set[psutil.Process] = set()
    while True:  # the kernel may not have started yet
        for process in set(psutil.Process().children()) - told:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
            told.add(process)
        time.sleep(0.2)
