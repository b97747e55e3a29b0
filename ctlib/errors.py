"""The error for problems that the user can fix, and the warning for what they should know."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """One line that names a cause and its fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, which would bury the line.
        return [f"Error: {self}"]


class Caution(UserWarning):
    """One line about a result that stands, but could mislead."""


def warn(line: str) -> None:
    warnings.warn(line, Caution, stacklevel=3)


def missing_extra(purpose: str, *packages: str) -> UserError:
    return UserError(f"{purpose} needs {packages[0]}: pip install {' '.join(packages)}")


@contextmanager
def memory_advice(fix: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's allocator has an error of its own, and it says the same.
        words = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
        if isinstance(error, MemoryError) or any(w in str(error).lower() for w in words):
            raise UserError(f"out of memory: {fix}") from error
        raise
