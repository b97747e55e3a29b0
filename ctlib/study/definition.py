"""An experiment without its figures: presets, a plan of runs, and how a run is measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.data.images import Images
from ctlib.data.named import EMBEDDED
from ctlib.errors import UserError
from ctlib.runs.spec import DEFAULTS, DIVISION, SETTINGS, RunSpec
from ctlib.settings import unknown_name
from ctlib.study.images import usual_micro_batch
from ctlib.study.parameters import DECLARED, Defaults, Form, Parameters

MEASURING = {"samples", "extractor", "resolution"}
# These say which seeds are run, where, and on which files. A claim is judged whatever they are.
INCIDENTAL = {"seed", "repeats", "methods", "sweep", "device", "precision", "weights", "generators"}
INCIDENTAL |= {"dataset", "columns", "channels", "crop", "value_range", *DIVISION}
EVERYWHERE = {"preset", "repeats", "samples", "device", "jobs", "output_dir", "freeze_epoch"}


@dataclass(frozen=True, eq=False)
class Study:
    """What a notebook trains, and how it measures each run.

    Args:
        notebook: The notebook's path without its suffix. The last part names its results.
        presets: The parameters' values in each preset, and under ``"all"`` in every one. A value
            may be a function of the data set's name. Without ``"gpu"``, that preset is ``"cpu"``.
        plan: Gives the runs of one seed from the parameters.
        measure: Gives a run's metrics from its samples, its data and the parameters.
        methods: What the parameter ``methods`` may list.
        aliases: Other names for those.
        accepts: The type of each parameter that is the notebook's own, or is narrower here.
        choosing: Parameters that only pick some of the planned runs, so that records which differ
            in them are judged together.
        reproduces: The papers' figures and tables that it reproduces, each with what it shows.
        minutes: The rough cost on one core of each preset that is meant for a CPU.
        traced: Whether snapshots are measured too.
        kept: How many of a run's samples the results keep, or a function of the run that says so.
        kept_snapshots: How many they keep of each snapshot.
        keeps_every_seed: If false, they keep the first seed's alone.
        sliders: The values of each parameter that a slider retrains with.
        paper_datasets: Further data sets, for ``ctlib reproduce all --preset paper``.
        images: Gives the data of a study whose plan is empty.
        micro_batch: Gives the most images of a run that a GPU computes at one time.
        defaults: Gives values that replace the preset's, from the parameters and the names of those
            that the user set. The user's own values still win.
    """

    notebook: str
    presets: Mapping[str, Mapping[str, Any]]
    plan: Callable[[Parameters], Sequence[RunSpec]] = lambda _p: []
    measure: Callable[[NDArray[Any], Dataset, Parameters], dict[str, Any]] = lambda *_: {}
    methods: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    accepts: Mapping[str, Any] = field(default_factory=dict)
    choosing: Sequence[str] = ()
    reproduces: Mapping[str, str] = field(default_factory=dict)
    minutes: Mapping[str, float] = field(default_factory=dict)
    traced: bool = False
    kept: int | Callable[[RunSpec], int] = 1000
    kept_snapshots: int = 0
    keeps_every_seed: bool = False
    sliders: Mapping[str, Sequence[float]] = field(default_factory=dict)
    paper_datasets: Sequence[str] = ()
    images: Callable[[Parameters], Images] | None = None
    micro_batch: Callable[[RunSpec], int | None] = usual_micro_batch
    first_cell: Mapping[str, Any] = field(default_factory=dict, repr=False)  # filled in on loading
    defaults: Defaults = lambda _p, _given: {}

    @property
    def name(self) -> str:
        return self.notebook.rpartition("/")[2]

    @cached_property
    def form(self) -> Form:
        """Beside its first cell, a notebook takes what it or its runs can read."""
        for name in self.first_cell.keys() - {*DECLARED, *self.accepts, "overrides"}:
            raise unknown_name("parameter", name, [*self.accepts, *DECLARED])
        names = {*self.first_cell, *self.accepts, *EVERYWHERE, *SETTINGS} - {"overrides"}
        names = names.union(*self.presets.values())
        names |= {"weights", "resolution"} if "extractor" in names else set()
        names |= {"methods"} if self.methods else set()
        names |= {"sweep"} if self.sliders else set()
        return Form(names, self.presets, self.accepts, self.methods, self.aliases, self.defaults)

    def resolve(self, **given: Any) -> Parameters:
        """The parameters, as if these values were typed into the notebook's first cell."""
        return self.form.resolve({**self.first_cell, **given})

    def runs(self, p: Parameters) -> list[RunSpec]:
        """Seed by seed, so that a study that is cut short holds whole seeds."""

        def division(spec: RunSpec) -> dict[str, Any]:
            return {"gpus": p.gpus or 1, "micro_batch": p.micro_batch or self.micro_batch(spec)}

        planned = dict.fromkeys(self.plan(p))
        specs = [spec.but(division(spec), seed=seed) for seed in p.seeds for spec in planned]
        if not specs and not self.images:
            raise UserError("these parameters leave nothing to train: choose other methods")
        return specs

    def frames(self, p: Parameters) -> list[RunSpec]:
        """With ``sweep``, a run for each position of the sliders."""
        swept = product(*self.sliders.values()) if p.sweep else ()
        return [self.runs(p.but(**dict(zip(self.sliders, at, strict=True))))[0] for at in swept]

    def acting(self, p: Parameters, specs: Sequence[RunSpec]) -> dict[str, Any]:
        """The parameters to save. One that no run has is None, or is refused if it was given."""
        values, changed = self.form.public(p), self.form.changed(p)
        held, typed = [spec.values() for spec in specs], p.model_dump(mode="json")
        if p.freeze_epoch is not None and not any(s.freeze_step is not None for s in specs):
            raise UserError("freeze_epoch means nothing to these runs: leave it unset")
        declared = {*self.first_cell}.union(*self.presets.values())
        for name in sorted(values.keys() & SETTINGS.keys() - (set() if specs else declared)):
            found = [run[name] for run in held if name in run]
            if typed[name] in found or (name == "steps" and name in changed and found):  # or a part
                continue
            if name in changed and (name in declared or typed[name] != DEFAULTS.get(name)):
                titles = ", ".join(dict.fromkeys(spec.title for spec in specs)) or "this notebook"
                cause = (
                    f"is set by the plan, to {found[0]}" if found else f"means nothing to {titles}"
                )
                raise UserError(f"{name} {cause}: leave it unset")
            del values[name]
        return {
            k: None for k in self.first_cell if k not in ("output_dir", "jobs", "overrides")
        } | values

    def skip_reason(self, p: Parameters) -> str:
        """Why the claims are not about runs with these parameters, if they are not."""
        free = INCIDENTAL | MEASURING | set(self.choosing)
        if other := [f"{k} {v}" for k, v in self.form.changed(p).items() if k not in free]:
            return f"with {', '.join(other)}, which is not the preset's"
        if p.preset == "smoke":
            return "at smoke, which is too short to learn"
        return "on embedded images, which only stand in" if p.dataset in EMBEDDED else ""

    def as_published(self, p: Parameters) -> bool:
        """Not with other features, nor with a batch that batch norm meets in other parts."""
        if p.preset != "paper" or MEASURING & self.form.changed(p).keys():
            return False
        divided, whole = (self.runs(q) for q in (p, p.but(gpus=None, micro_batch=None)))
        return [spec.settings() for spec in divided] == [spec.settings() for spec in whole]
