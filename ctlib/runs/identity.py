"""Whether two runs are the same: in their settings, their data's content and what the code does."""

import ast
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ctlib.data.dataset import Dataset
from ctlib.data.source import file_stamp
from ctlib.encoder_file import LOCAL_COPY, weights_file
from ctlib.errors import UserError
from ctlib.files import atomic_write, digest
from ctlib.models import pretrained
from ctlib.runs.probe import Probe, agree, miniature, probe
from ctlib.runs.source import source_of
from ctlib.runs.spec import DataSettings, RunSpec
from ctlib.training import loop

Probes = dict[tuple[RunSpec, tuple[int, ...], int], Probe]
OTHER_ENCODER = f"with other weights in the frozen encoder, which {LOCAL_COPY} chooses"


class Code(BaseModel):
    """``code.json``: what trains a run."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: Literal[1] = 1
    loop: int  # its version
    encoder: str  # a digest of the frozen encoder's weights, if the method reads any
    source: str  # of a method that is not ctlib's
    probe: Probe

    @classmethod
    def of(cls, spec: RunSpec, data: Dataset, probes: Probes | None = None) -> "Code":
        """Runs that share ``probes`` try each method once, whatever their seeds and lengths."""
        probes = {} if probes is None else probes
        key = miniature(spec), tuple(data.items.shape[1:]), min(len(data.classes), 2)
        if key not in probes:
            probes[key] = probe(*key)
        encoder = _encoder() if getattr(spec, "pretrained", False) else ""
        source = "".join(map(source_of, spec.own))
        return cls(loop=loop.VERSION, encoder=encoder, source=source, probe=probes[key])

    @classmethod
    def read(cls, folder: Path) -> "Code | None":
        """None for a run of an earlier release, which kept none."""
        with suppress(OSError, ValidationError):
            return cls.model_validate_json((folder / "code.json").read_bytes())
        return None

    def write(self, folder: Path) -> None:
        with atomic_write(folder / "code.json") as file:
            file.write(self.model_dump_json(indent=1).encode() + b"\n")

    @property
    def name(self) -> str:
        """For tables. Its numbers are so coarse that machines seldom round them apart."""
        coarse = [f"{values[0]:.1e}" for values in self.probe.values()]
        return digest([self.loop, self.encoder, self.source, coarse])[:10]

    def difference(self, then: "Code | None") -> str:
        """How a run was trained, in words, if that is not as this code would."""
        if then is None:
            return "by an earlier release, which kept no record of what its code did"
        if then.encoder != self.encoder:
            return OTHER_ENCODER
        if _tree(then.source) != _tree(self.source):
            return "before an edit to the method"
        if then.loop != self.loop:
            return "by another version of the training loop"
        return "" if agree(then.probe, self.probe) else "by code with another loss or gradient"


def settings_digest(spec: RunSpec, fingerprint: str) -> str:
    settings = {k: v for k, v in spec.settings().items() if k not in DataSettings.model_fields}
    return digest([settings, fingerprint])


def go_on(folder: Path, code: Code, done: int, due: int, say: Callable[[str], None]) -> None:
    """A folder that the user has named goes on with today's code, but only in its own encoder."""
    how = code.difference(Code.read(folder)) if done else ""
    if how == OTHER_ENCODER:
        raise UserError(f"{folder} was trained {how}: give those, or train into another folder")
    if how:
        rest = " It goes on with today's code." * (done < due)
        say(f"{folder} was trained to step {done:,} {how}.{rest}")
    if done < due and (how or not done):
        code.write(folder)


def _tree(source: str) -> str:
    """Versions of Python print the same statements differently."""
    with suppress(SyntaxError, ValueError):
        return ast.dump(ast.parse(source))
    return source


def _encoder() -> str:
    if not (file := weights_file()).is_file():
        pretrained.ResNet18()  # it names the cause and the fix
    return _weights_digest(file, file_stamp([file]))


@cache
def _weights_digest(file: Path, _stamp: str) -> str:
    """Of the tensors, so that a copy with another header is the same."""
    from safetensors import deserialize

    pretrained.ResNet18()
    found = hashlib.sha256()
    for name, tensor in sorted(deserialize(file.read_bytes())):
        found.update(name.encode() + tensor["data"])
    return found.hexdigest()[:16]
