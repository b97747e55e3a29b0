"""Ending a run on a signal, after the step that it is in."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ctlib.errors import UserError

INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


class Stopped(UserError):
    """A run saved and ended before its last step."""

    signals: Sequence[int] = ()  # those that this process caught


@contextmanager
def on_signals(numbers: Iterable[int], stop: Callable[[], None]) -> Iterator[list[int]]:
    """Calls ``stop`` for each signal, and lists them. A second Ctrl-C does not wait for it."""
    caught: list[int] = []

    def handle(number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)
        stop()

    reachable = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in numbers if reachable}
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
