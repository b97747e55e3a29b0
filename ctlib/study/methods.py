"""The methods that the studies compare. Their settings are in ``methods.toml``."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from ctlib.errors import UserError
from ctlib.runs.spec import SETTINGS as OF_RUNS
from ctlib.runs.spec import RunSpec


@dataclass(frozen=True)
class Method:
    """An objective and its settings.

    Args:
        label: What figures and tables call it.
        objective: A function of ``real`` and ``fake`` that gives the generator's loss, a subclass
            of :class:`Objective`, or the name of one of ours.
        short: Our recipe, for few steps.
        published: What the ``paper`` preset trains. Without it, that trains our recipe.
    """

    label: str
    objective: str | Callable[..., Any]
    short: Mapping[str, Any] = field(default_factory=dict)
    published: Mapping[str, Any] | None = None
    digits: Mapping[str, Any] = field(default_factory=dict)
    slows_navigator: bool = False
    sharp_as_data: bool = False

    def __post_init__(self) -> None:
        read = {*RunSpec.model_fields, *self.declared}
        for name in {*self.short, *(self.published or ()), *self.digits} - read:
            raise UserError(f"{name} means nothing to {self.label}: leave it out, or declare it")

    @property
    def declared(self) -> Mapping[str, Any]:
        return RunSpec(objective=self.objective, dataset="", steps=1).kind.Settings.model_fields

    def parameters(self, p: Any) -> dict[str, Any]:
        """The settings among a notebook's parameters, with any that only this method declares."""
        return p.settings | p.model_dump(include=self.declared.keys() - OF_RUNS, exclude_none=True)


def _read(entries: dict[str, dict[str, Any]]) -> dict[str, Method]:
    methods = {}
    for name, entry in entries.items():
        like = entries.get(entry.get("like", name), {})
        keys = {"short", "published"} & {*like, *entry}
        recipes = {key: like.get(key, {}) | entry.get(key, {}) for key in keys}
        own = {k: v for k, v in entry.items() if k != "like"}
        methods[name] = Method(**dict[str, Any](objective=name) | own | recipes)
    return methods


SETTINGS = tomllib.loads((files("ctlib.study") / "methods.toml").read_text("utf-8"))
TOY_METHODS, IMAGE_METHODS = _read(SETTINGS["toy"]), _read(SETTINGS["image"])
