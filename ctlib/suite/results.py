"""A results folder: ``results.json``, figures, and the arrays behind them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from ctlib.errors import UserError
from ctlib.files import atomic_write
from ctlib.suite.claims import Claim
from ctlib.suite.runs import Run, RunSummary

PLAIN_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"
PlainName = Annotated[str, Field(pattern=PLAIN_NAME)]  # cannot lead out of a folder
Group = Literal["runs", "frames"]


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
    metrics: dict[str, Any] = {}
    runs: list[RunSummary] = []
    frames: list[RunSummary] = []
    claims: list[Claim] = []
    files: list[PlainName] = []
    provenance: Provenance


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
        """Create the folder. Results of other settings move to a subfolder, which is returned."""
        moved = None
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if (self.path / "results.json").exists():
                moved = self._set_aside(self.open(self.path).results)
            self.save()
        except OSError as error:
            raise UserError(
                f"output_dir {self.path} cannot be written ({error.strerror}): choose another"
            ) from error
        return moved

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

    def save_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        with self.write(f"{name}.npz") as file:
            np.savez_compressed(file, **arrays)

    def save_runs(self, group: Group, runs: list[Run], kept: int) -> None:
        arrays: dict[str, NDArray[Any]] = {}
        for i, run in enumerate(runs):
            arrays[f"{i}/samples"] = run.samples[:kept]
            arrays |= {f"{i}/history/{name}": values for name, values in run.history.items()}
            if group == "runs":
                arrays |= {f"{i}/snapshots/{at}": values for at, values in run.snapshots.items()}
        setattr(self.results, group, [run.summary for run in runs])
        self.save_arrays(group, arrays)

    def load_runs(self, group: Group = "runs") -> list[Run]:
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
                for i, summary in enumerate(getattr(self.results, group))
            ]

    def _set_aside(self, old: Results) -> Path | None:
        identity = {"experiment", "parameters", "data"}
        if not old.files or old.model_dump(include=identity) == self.results.model_dump(
            include=identity
        ):
            self.results.files = old.files
            return None
        homes = (self.path / f"earlier-{number}" for number in count(1))
        home = next(path for path in homes if not path.exists())
        home.mkdir()
        for name in [*old.files, "results.json"]:
            if (self.path / name).exists():
                (self.path / name).rename(home / name)
        return home
