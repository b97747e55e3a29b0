"""The part of an experiment that needs no notebook."""

from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.data.images import Images
from ctlib.suite.parameters import BasicParameters, Preset
from ctlib.suite.runs import Measure, Run
from ctlib.training.spec import RunSpec

P = TypeVar("P", bound=BasicParameters)


class Study(Generic[P]):
    """Turns parameters into a plan of runs, and samples into metrics."""

    notebook: ClassVar[str]
    parameters: type[P]
    minutes: ClassVar[dict[Preset, float]]  # rough cost on one core, for planning
    sliders: ClassVar[dict[str, tuple[float, ...]]] = {}
    narrowing: ClassVar[tuple[str, ...]] = ("methods", "dataset")  # set, they leave out runs
    measured_samples: ClassVar[int]
    kept_samples: ClassVar[int]  # what figures draw, and so what results store

    @property
    def name(self) -> str:
        return self.notebook.rpartition("/")[2]

    def plan(self, parameters: P) -> list[RunSpec]:
        """One run per seed."""
        shared = parameters.model_dump(include=set(RunSpec.model_fields) - {"seed"})
        settings = shared | self.settings(parameters)
        return [RunSpec(**settings, seed=seed) for seed in parameters.seeds]

    def settings(self, parameters: P) -> dict[str, Any]:
        """The fields of a run that are not parameters of the same name."""
        raise NotImplementedError

    def untrained_images(self, parameters: P) -> Images:
        """The data of a study whose plan is empty."""
        raise NotImplementedError

    def measurement(self, parameters: P) -> tuple[Measure, int]:
        """What gives a run's metrics, and from how many samples."""
        return self.measure, self.measured_samples

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        raise NotImplementedError

    def summarise(self, run: Run, data: Dataset) -> Run:
        """The run as its notebook gets it."""
        return run

    def stored(self, runs: list[Run]) -> list[Run]:
        """The runs as its results keep them."""
        return runs


def snapshot_steps(steps: int) -> tuple[int, ...]:
    """Four moments of a run, closer together early on, when the picture changes fastest."""
    return tuple(sorted({max(steps // part, 1) for part in (40, 10, 4, 1)}))
