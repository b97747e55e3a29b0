"""Declaring settings, and naming a bad one in one line."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ctlib.errors import UserError

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]


class Declared(BaseModel):
    """Settings, each with its type, its range and a line of help.

    Stored runs leave out what is at its default, so no default may ever change.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def unread(self) -> set[str]:
        """Those that have no effect, given the values of the others."""
        return set()


def checked(model: Any, values: Mapping[str, Any]) -> Any:
    try:
        return model(**values)
    except ValidationError as error:
        raise UserError("; ".join(map(_explain, error.errors()))) from None


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    close = difflib.get_close_matches(name.lower(), known := list(known), n=1)
    fix = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
    return UserError(f"there is no {kind} called {name}: {fix}")


def _explain(error: Any) -> str:
    if error["type"] == "missing":
        return f"{error['loc'][0]} is not set: give it a value, or add it to the presets"
    reason = error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    return f"{error['loc'][0]} is {error['input']!r}: {reason}" if error["loc"] else reason
