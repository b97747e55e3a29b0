"""The methods that the studies compare. Their settings are in ``methods.toml``."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

IN_FROZEN_ENCODER = ("perceptual_ct", "fixed_ct", "feature_gan")


@dataclass(frozen=True)
class Method:
    """An objective and its settings.

    Args:
        label: What figures and tables call it.
        objective: Its name in ``ctlib.objectives.OBJECTIVES``.
        short: Our recipe, for few steps.
        published: What the ``paper`` preset trains. Without it, that trains our recipe.
    """

    label: str
    objective: str
    short: Mapping[str, Any] = field(default_factory=dict)
    published: Mapping[str, Any] | None = None
    digits: Mapping[str, Any] = field(default_factory=dict)
    slows_navigator: bool = False
    sharp_as_data: bool = False

    @property
    def uses_ct(self) -> bool:
        return "ct" in self.objective.split("_")

    @property
    def in_frozen_encoder(self) -> bool:
        return self.objective in IN_FROZEN_ENCODER

    @property
    def is_stylegan2(self) -> bool:
        return self.objective.startswith("stylegan2")


def _read(entries: dict[str, dict[str, Any]]) -> dict[str, Method]:
    methods = {}
    for name, entry in entries.items():
        like = entries.get(entry.get("like", name), {})
        recipes = {key: like.get(key, {}) | entry.get(key, {}) for key in ("short", "published")}
        methods[name] = Method(**{k: v for k, v in entry.items() if k != "like"} | recipes)
    return methods


SETTINGS = tomllib.loads((files("ctlib.study") / "methods.toml").read_text("utf-8"))
TOY_METHODS, IMAGE_METHODS = _read(SETTINGS["toy"]), _read(SETTINGS["image"])
