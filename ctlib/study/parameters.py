"""Parameters: presets fill in what is unset, and every value is checked."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Number
from pathlib import PurePath
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Optional

from pydantic import ConfigDict, Field, create_model

from ctlib.data.digits import DIGIT_SETS
from ctlib.data.toy import TOYS_2D
from ctlib.errors import UserError
from ctlib.files import plain_name
from ctlib.metrics.curves import MIN_SAMPLES
from ctlib.metrics.features import FeatureName, checked_resolution
from ctlib.runs.renamed import refuse_former
from ctlib.runs.results import PRESETS, Preset
from ctlib.runs.spec import DIVISION, SETTINGS
from ctlib.settings import Declared, checked, unknown_name

FROM_PRESET: Any = None
"""In a notebook's first cell: the preset, or else the method's recipe, supplies this value."""

PATHS = ("dataset", "weights", "generators")
VERBATIM = (*PATHS, "output_dir", "columns", "label", "init_from")  # text that is kept as typed
LISTS = ("value_range", "temperature", "snapshot_steps")


class Parameters(Declared):
    """A notebook's checked parameters: those below, a run's settings, and the notebook's own.

    One that nothing has set is None.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    preset: Preset = "quick"
    """smoke, quick, cpu, gpu or paper"""
    seed: int = Field(0, ge=0, lt=2**32)
    """the first random seed"""
    repeats: int = Field(1, ge=1, le=100)
    """how many seeds to run, counting up from seed"""
    methods: str | None = None
    """which to train, separated by commas"""
    freeze_epoch: float | None = Field(None, ge=0, le=1e8)
    """epoch from which critics, navigators and encoders stop learning on points"""
    sweep: bool = False
    """also train and store every slider position, for the book"""
    samples: int = Field(5000, ge=MIN_SAMPLES, le=100_000)
    """how many samples to measure on"""
    extractor: FeatureName | None = None
    """the features to measure on: inception, dinov2, resnet18, digits or pixels"""
    resolution: int | None = None
    """pixels that dinov2 sees (a multiple of 14), or the most that pixels keeps"""
    weights: str | None = Field(None, min_length=1)
    """a local copy of the extractor's weights"""
    generators: str | None = Field(None, min_length=1)
    """your own samples, as paths separated by commas"""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps"""
    jobs: int = Field(1, ge=1, le=256)
    """training runs at one time, each in a process of its own"""
    output_dir: str | None = Field(None, min_length=1)
    """folder for figures and results.json; by default a new one in runs/"""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.repeats)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that are set and are a run's, less what the study itself gives to each run."""
        return self.model_dump(include=SETTINGS.keys() - {"seed"} - DIVISION, exclude_none=True)

    @property
    def sources(self) -> list[str]:
        return [path.strip() for path in (self.generators or "").split(",") if path.strip()]

    def chosen(self, offered: Sequence[str]) -> list[str]:
        """The methods to train: those that ``methods`` lists, or else all."""
        return self.methods.split(",") if self.methods else list(offered)

    def but(self, **values: Any) -> "Parameters":
        return self.model_copy(update=values)


DECLARED = SETTINGS | Parameters.model_fields
Defaults = Callable[[Parameters, set[str]], dict[str, Any]]


def between(low: float, high: float) -> Any:
    """For a study's ``accepts``: a number in this range, which is whole if both ends are."""
    kind = int if isinstance(low, int) and isinstance(high, int) else float
    return Annotated[kind, Field(ge=low, le=high)]


@dataclass(frozen=True)
class Form:
    """The parameters that a notebook or a command takes. The fields are those of a ``Study``."""

    names: Collection[str]
    presets: Mapping[str, Mapping[str, Any]]
    accepts: Mapping[str, Any] = field(default_factory=dict)
    methods: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    defaults: Defaults = lambda _p, _given: {}

    @cached_property
    def _model(self) -> type[Parameters]:
        kinds = {
            name: Annotated[declared.annotation, *declared.metadata, None]
            for name, declared in SETTINGS.items()
            if name != "seed"
        }
        fields: dict[str, Any] = {
            name: (Optional[kind], None)  # noqa: UP045
            for name, kind in (kinds | dict(self.accepts)).items()
        }
        return create_model("Parameters", __base__=Parameters, **fields)

    def resolve(self, typed: Mapping[str, Any]) -> Parameters:
        """Check ``typed``, in which None means unset, and complete it from its preset."""
        model, given = self._model, dict(typed)
        given |= _pairs(given.pop("overrides", None) or {})
        for name in sorted(given.keys() - set(self.names)):
            raise unknown_name("parameter", name, sorted(self.names))
        values = {name: _tidy(name, value) for name, value in given.items() if value is not None}
        for name, value in values.items():
            if isinstance(value, bool) and "bool" not in str(model.model_fields[name].annotation):
                raise UserError(f"{name} is {value!r}: it should not be a truth value")
            if name in (*PATHS, "output_dir") and isinstance(value, int | float):
                raise UserError(  # papermill reads 007 as 7
                    f"{name} is the number {value}: give it in quotes, or to papermill with -r"
                )
            if name == "dataset" and value == "":
                raise UserError("dataset is empty: give a name or a path, or leave it unset")
        usual = self._usual(values.get("preset", "quick"), values.get("dataset"))
        if values.get("extractor", usual.get("extractor")) != usual.get("extractor"):
            usual.pop("resolution", None)  # it is for the preset's own extractor
        if "methods" in values:
            values["methods"] = self._methods(values["methods"])
        usual |= self.defaults(checked(model, usual | values), set(values))
        p = checked(model, usual | values)
        if p.extractor:
            checked_resolution(p.extractor, p.resolution)
        return p

    def set_in(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """A notebook's variables with a parameter's name, but no array, table or function."""
        plain = (Number, str, PurePath, NoneType)
        return {
            name: value
            for name, value in variables.items()
            if name == "overrides"
            or (name in self.names and isinstance(value, plain))
            or (name in (*LISTS, "methods") and isinstance(value, list | tuple))
        }

    def public(self, p: Parameters) -> dict[str, Any]:
        """Those that are set and can change a result, with each path cut down to its name."""
        names = set(self.names) - {"output_dir", "jobs"}
        values = p.model_dump(mode="json", include=names, exclude_none=True)
        for key in values.keys() & PATHS:
            paths = p.sources if key == "generators" else [values[key]]
            values[key] = ",".join(map(plain_name, paths))
        return values

    def changed(self, p: Parameters) -> dict[str, Any]:
        """The public values that are not the preset's."""
        usual = self._model(**self._usual(p.preset, None), preset=p.preset)
        on_its_data = self._model(**self._usual(p.preset, p.dataset), preset=p.preset)
        following = self.defaults(p, set(p.model_dump(exclude_none=True)))
        values = on_its_data.model_dump() | following | {"dataset": usual.dataset}
        expected = self.public(self._model(**values))
        return {name: v for name, v in self.public(p).items() if v != expected.get(name)}

    def _usual(self, preset: str, dataset: str | None) -> dict[str, Any]:
        if preset not in PRESETS:
            raise UserError(f"preset is {preset!r}: choose from {', '.join(PRESETS)}")
        stands_in = "cpu" if preset == "gpu" and "gpu" not in self.presets else preset
        values = {**self.presets.get("all", {}), **self.presets.get(stands_in, {})}
        dataset = str(dataset or values.get("dataset"))
        return {name: v(dataset) if callable(v) else v for name, v in values.items()}

    def _methods(self, typed: Any) -> str:
        words = re.findall(r"\w+", str(typed).replace("-", "_").lower())
        names = {self.aliases.get(word, word) for word in words}
        for name in sorted(names):
            refuse_former(name, self.methods)
        if not names or names - set(self.methods):
            offered = ", ".join(self.methods)
            raise UserError(f"methods is {typed!r}: it should list some of {offered}")
        return ",".join(name for name in self.methods if name in names)


def _pairs(overrides: Any) -> dict[str, Any]:
    """``overrides`` gives several parameters in one text. A value may hold commas."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    before, *words = re.split(r"(?:^|[,;])\s*(\w+)\s*[:=]\s*", str(overrides).strip(" ,;"))
    if before:
        raise UserError(f"overrides has {before!r}: write it as 'slope: 0.2, beta2: 0'")
    return dict(zip(words[::2], map(str.strip, words[1::2]), strict=True))


def _tidy(name: str, value: Any) -> Any:
    """Paths become text, typed numbers become numbers, and names lose their letter case."""
    if isinstance(value, PurePath):
        return str(value)
    if not isinstance(value, str):
        return value
    lower = value.strip().lower()
    if name in VERBATIM:
        return lower if name == "dataset" and lower in TOYS_2D + DIGIT_SETS else value
    for number in (int, float):
        with suppress(ValueError):
            return number(lower)
    return re.findall(r"[^\s,()\[\]]+", value) if name in LISTS else lower
