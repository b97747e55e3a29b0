"""Whether a notebook of the book still trains what its claims are about."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctlib.files import digest
from ctlib.provenance import SOURCE_ROOT
from ctlib.runs.source import source_of
from ctlib.study import catalogue
from ctlib.study.definition import Study


def is_edited(study: Study, given: Mapping[str, Any]) -> bool:
    """Whether it plans a run that the book's copy does not, from the same parameters."""
    path = catalogue.book_notebooks().get(study.name)
    if not path or study.notebook != f"{path.parent.name}/{path.stem}":
        return False  # a user's own notebook makes its own claims
    planned = _recipes(study, given)
    with suppress(Exception):  # the book's copy may not know a parameter or a method
        return not planned <= _recipes(catalogue.read(path, committed(path)).study, given)
    return True


def committed(path: Path) -> bytes:
    """In a checkout, users edit the book's own files. A wheel has copies that nobody edits."""
    if (SOURCE_ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(path.parent), "show", f"HEAD:./{path.name}"]
            return subprocess.check_output(command, stderr=subprocess.DEVNULL)
    return path.read_bytes()


def _recipes(study: Study, given: Mapping[str, Any]) -> set[str]:
    specs = study.plan(study.form.resolve(given))
    return {digest([spec.settings(), *map(source_of, spec.own)]) for spec in specs}
