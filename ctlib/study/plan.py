"""What a study's parameters lead to: its runs, their data and their folders."""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ctlib import provenance
from ctlib.data.dataset import Dataset
from ctlib.data.images import Images
from ctlib.files import digest, plain_name
from ctlib.runs.folder import RunFolder
from ctlib.runs.identity import Code, Probes
from ctlib.runs.results import Provenance, Results
from ctlib.runs.spec import RunSpec
from ctlib.study import cache
from ctlib.study.definition import Study
from ctlib.study.parameters import Parameters


class Plan:
    """Making one reads no data. Several may share the data ``sets`` that they load."""

    def __init__(self, study: Study, p: Parameters, sets: dict[Any, Dataset] | None = None) -> None:
        self.study, self.parameters, self._sets = study, p, {} if sets is None else sets
        self.runs, self.frames = study.runs(p), study.frames(p)
        self._probes: Probes = {}
        self.saved_parameters = study.acting(p, self.runs)

    @cached_property
    def images(self) -> Images:
        assert self.study.images
        return self.study.images(self.parameters)

    def data(self, spec: RunSpec) -> Dataset:
        if spec.source not in self._sets:
            self._sets[spec.source] = spec.load_data()
        return self._sets[spec.source]

    def wanted(self, specs: Sequence[RunSpec], anew: bool = False) -> list[cache.Wanted]:
        """Each with its data and code. A method is probed once, unless ``anew`` asks again."""
        probes = {} if anew else self._probes
        return [cache.Wanted(s, self.data(s), Code.of(s, self.data(s), probes)) for s in specs]

    def results(self, hardware: str = "") -> Results:
        """With nothing measured yet."""
        study, p = self.study, self.parameters
        sets = [data.describe() for data in dict.fromkeys(map(self.data, self.runs))]
        sets = sets or [self.images.describe()]
        joined = {"name": ", ".join(dict.fromkeys(s["name"] for s in sets)), "sets": sets}
        runs = [(run.spec.label, run.path().name) for run in self.wanted(self.runs)]
        runs = runs or [("", self.images.stamp())]  # which `describe` only samples
        chosen = {"preset": p.preset} | study.form.changed(p)
        flags = [word for name, value in chosen.items() for word in ("-p", name, _typed(value))]
        return Results(
            experiment=study.name,
            parameters=self.saved_parameters,
            data=sets[0] if len(sets) == 1 else joined,
            identity=digest([study.name, self.saved_parameters | {"device": None}, sets, runs]),
            provenance=Provenance(
                commit=provenance.commit(),
                versions=provenance.versions(),
                hardware=hardware,
                command=shlex.join(["papermill", f"{study.notebook}.ipynb", "out.ipynb", *flags]),
            ),
        )

    def folders(self, say: Callable[[str], None], fresh: bool = False) -> list[RunFolder]:
        """Those of the runs, and then of the sliders' frames."""
        return cache.folders_of(self.wanted(self.runs + self.frames), say, fresh)

    def link(self, folders: list[RunFolder], output_dir: Path) -> None:
        """Show the runs' folders in ``progress/``, where the system allows links."""
        home = output_dir / "progress"
        home.mkdir(parents=True, exist_ok=True)
        for link in filter(Path.is_symlink, list(home.iterdir())):
            link.unlink()
        for index, (spec, folder) in enumerate(zip(self.runs + self.frames, folders, strict=True)):
            words = f"{index:03d} {spec.title} {plain_name(spec.dataset)} seed {spec.seed}"
            with suppress(OSError):
                name = re.sub(r"[^a-z0-9.]+", "-", words.lower())[:80]
                (home / name).symlink_to(folder.path.resolve(), target_is_directory=True)


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
