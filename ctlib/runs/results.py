"""A results folder: ``results.json``, figures, and the arrays behind them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError, model_validator

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.files import atomic_write
from ctlib.runs.renamed import EXPERIMENTS, renamed
from ctlib.runs.spec import RunSpec, StoredSpec

PLAIN_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"
PlainName = Annotated[str, Field(pattern=PLAIN_NAME)]  # cannot lead out of a folder
Group = Literal["runs", "frames"]
Preset = Literal["smoke", "quick", "cpu", "gpu", "paper"]
PRESETS: tuple[Preset, ...] = get_args(Preset)
Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not run"]


class Finding(BaseModel):
    """A claim with its verdict."""

    id: str
    statement: str
    source: str
    reconstructed: bool = False
    threshold: str
    verdict: Verdict = "not run"
    evidence: str = ""


class RunSummary(BaseModel):
    spec: StoredSpec
    status: Literal["finished", "diverged"]
    steps_done: int
    metrics: dict[str, Any]
    seconds: float
    commit: str
    hardware: str
    code: str = ""
    fingerprint: str = ""  # of its data


class Provenance(BaseModel):
    commit: str
    versions: dict[str, str]
    hardware: str
    seconds: float = 0.0
    command: str


class Results(BaseModel):
    """``results.json``. pydantic writes non-finite values as null."""

    format: Literal[1] = 1
    experiment: PlainName
    status: Literal["running", "finished", "diverged"] = "running"
    parameters: dict[str, Any]
    data: dict[str, Any]
    identity: str = ""  # of the parameters, the data and every run
    edited: bool = False  # whether the notebook trained otherwise than the book's copy does
    metrics: dict[str, Any] = {}
    runs: list[RunSummary] = []
    frames: list[RunSummary] = []
    claims: list[Finding] = []
    files: list[PlainName] = []
    provenance: Provenance

    @model_validator(mode="after")
    def _with_todays_names(self) -> Self:
        if self.experiment in EXPERIMENTS and (then := self.parameters.get("methods")):
            now = self.parameters["methods"] = renamed(str(then))
            command = self.provenance.command
            self.provenance.command = command.replace(f"methods {then}", f"methods {now}")
        return self


@dataclass(frozen=True)
class Run:
    """A run and the arrays to draw it from. Samples are in the data's own units."""

    summary: RunSummary
    samples: NDArray[Any]
    history: dict[str, NDArray[np.float64]]
    snapshots: dict[int, NDArray[Any]]
    data: Dataset | None = None  # a stored run has only its data's name
    problem: str = ""
    weights: dict[str, Any] | None = None  # the generator's

    @property
    def spec(self) -> RunSpec:
        return self.summary.spec

    @property
    def metrics(self) -> dict[str, Any]:
        return self.summary.metrics


class ResultsFolder:
    """Keeps ``results.json`` true to the files beside it."""

    def __init__(self, path: Path, results: Results) -> None:
        self.path, self.results = path, results

    @classmethod
    def open(cls, path: Path) -> "ResultsFolder":
        file = path / "results.json"
        if not file.is_file():
            raise UserError(f"{path} has no results.json: give a notebook's output_dir")
        try:
            return cls(path, Results.model_validate_json(file.read_bytes()))
        except ValidationError as error:
            first = error.errors()[0]
            if first["loc"] == ("format",):
                raise UserError(f"{file} has format {first['input']}: upgrade ctlib") from None
            cause = " ".join([*map(str, first["loc"]), first["msg"].lower()])
            raise UserError(f"{file} is not ctlib's ({cause}): use another folder") from None

    def begin(self) -> Path | None:
        """Go on from results of these settings. Others move to a subfolder, which is returned."""
        old, moved = self._stored(), None
        if not old and (self.path / "checkpoint.pt").exists():
            raise UserError(f"{self.path} holds a training run: choose another output_dir")
        if old and old.identity == self.results.identity:
            self.results = old
        elif old and old.files:
            homes = (self.path / f"earlier-{number}" for number in count(1))
            moved = next(path for path in homes if not path.exists())
            moved.mkdir()
            for name in [*old.files, "results.json"]:
                if (self.path / name).exists():
                    (self.path / name).rename(moved / name)
        self.save()
        return moved

    def holds_runs(self) -> bool:
        old = self._stored()
        return bool(old and old.runs and old.identity == self.results.identity)

    def save(self) -> None:
        with atomic_write(self.path / "results.json") as file:
            file.write(self.results.model_dump_json(indent=1).encode() + b"\n")

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        with atomic_write(self.path / name) as file:
            yield file
        if name not in self.results.files:
            self.results.files.append(name)
        self.save()

    def picture(self, name: str) -> Path | None:
        """A figure's file. A notebook writes PNG, and a record may hold that or WebP."""
        found = [file for file in (f"{name}.webp", f"{name}.png") if file in self.results.files]
        return self.path / found[0] if found else None

    def save_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        with self.write(f"{name}.npz") as file:
            np.savez_compressed(file, **arrays)

    def save_runs(self, group: Group, runs: list[Run]) -> None:
        arrays: dict[str, NDArray[Any]] = {}
        for i, run in enumerate(runs):
            arrays[f"{i}/samples"] = run.samples
            arrays |= {f"{i}/history/{name}": values for name, values in run.history.items()}
            if group == "runs":
                arrays |= {f"{i}/snapshots/{at}": values for at, values in run.snapshots.items()}
        setattr(self.results, group, [run.summary for run in runs])
        self.save_arrays(group, arrays)

    def load_runs(self, group: Group = "runs") -> list[Run]:
        if not (summaries := getattr(self.results, group)):
            return []
        with np.load(self.path / f"{group}.npz", allow_pickle=False) as arrays:

            def under(prefix: str) -> dict[str, NDArray[Any]]:
                return {k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)}

            return [
                Run(
                    summary,
                    arrays[f"{i}/samples"],
                    under(f"{i}/history/"),
                    {int(at): values for at, values in under(f"{i}/snapshots/").items()},
                )
                for i, summary in enumerate(summaries)
            ]

    def _stored(self) -> Results | None:
        return self.open(self.path).results if (self.path / "results.json").exists() else None
