"""The process that runs one notebook through papermill, until its standard input closes."""

import json
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import papermill
import psutil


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
    named = json.loads(Path(paths[0]).read_bytes())["metadata"].get("kernelspec", {})
    kernel = named.get("name", "python3")  # jupytext leaves it out
    literal = (path.replace("{", "{{").replace("}", "}}") for path in paths)  # they are templates
    papermill.execute_notebook(
        *literal,
        parameters,
        kernel_name=kernel,
        language="python",
        log_output=True,
        progress_bar=False,
    )
