"""Trained generators, from ``ctlib train`` or from a notebook's output folder."""

import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.data.listing import SAMPLED
from ctlib.errors import UserError, memory_advice
from ctlib.files import atomic_write, load_tensors, weights_digest
from ctlib.models import Backbone, Generator
from ctlib.runs.checkpoint import load_latest
from ctlib.runs.folder import RunFolder, save_png
from ctlib.runs.results import ResultsFolder, Run
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer
from ctlib.settings import unknown_name
from ctlib.training.sampling import generate

FORMAT = 1
NETWORK = ("backbone", "size", "width", "channels")  # the settings that shape a generator


@dataclass(frozen=True)
class Model:
    """A trained generator, as :func:`ctlib.load` returns it."""

    generator: Generator
    """The network, which maps noise of shape ``(n, generator.latent_dim)`` to standardised data."""
    settings: dict[str, Any]
    """Its run's settings, with ``steps`` as far as it has come."""
    _units: Dataset  # with no items, but their shape and type

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes, by number. A generator that has any also takes labels."""
        return self._units.classes

    def sample(self, count: int, seed: int = 0, label: str | int | None = None) -> NDArray[Any]:
        """Points in their file's units, or uint8 images of shape ``(count, channels, h, w)``.

        ``label`` is a class's name. Without it, sample ``i`` is of class ``i % len(classes)``.
        """
        if count < 1 or seed < 0:
            raise UserError(f"count is {count} and seed {seed}: give 1 or more, and 0 or more")
        return np.concatenate(list(self._batches(count, seed, self._number(label))))

    def _number(self, label: str | int | None) -> int | None:
        if label is None:
            return None
        if not self.classes:
            raise UserError("this run has no classes: ask for none, or train anew with --classes")
        for same in (str, lambda name: normalize("NFC", str(name)).strip().casefold()):
            if (names := [same(name) for name in self.classes]).count(same(label)) == 1:
                return names.index(same(label))
        raise unknown_name("class", str(label), self.classes)

    def _batches(
        self, count: int, seed: int, number: int | None, **options: float
    ) -> Iterator[NDArray[Any]]:
        shape, device = self._units.items.shape[1:], next(self.generator.parameters()).device
        try:
            for batch in generate(self.generator, shape, count, seed, device, number, **options):
                yield self._units.restore(batch)
        finally:
            self.generator.eval()


def load(
    folder: str | os.PathLike[str],
    run: int = 0,
    generator: Callable[[Backbone], Generator] | None = None,
) -> Model:
    """Open a trained generator, on the CPU. No code in the folder runs.

    Args:
        folder: A run's folder, such as the ``--out`` of ``ctlib train``, or a notebook's
            ``output_dir``.
        run: Which of a notebook's runs, as the column ``run`` of :func:`load_results` counts them.
        generator: If the run had a generator of your own, the function that makes it.
    """
    path = Path(folder).expanduser()
    trained = not (path / "results.json").exists()
    count = 1 if trained else len(ResultsFolder.open(path).results.runs)
    if not 0 <= run < count:
        raise UserError(f"{path} has no run {run}: it holds {count}, which count from 0")
    stored, file = (_from_training(path), "checkpoint.pt") if trained else _from_notebook(path, run)
    foreign = UserError(f"{path / file} is of another run: put its own back")
    try:
        spec, shape = RunSpec(stored["settings"]), tuple(stored["shape"])
        classes = tuple(map(str, stored.get("classes", ())))
        items = np.empty((0, *shape), np.uint8 if spec.on_images else np.float64)
        centre, scale = np.array(stored["centre"]), np.array(stored["scale"])
    except (KeyError, TypeError, UserError):
        raise foreign from None
    if generator and not spec.generator:
        raise UserError(f"{path} has the generator of {spec.backbone}: leave out generator=")
    networks = (spec.but(generator=generator) if generator else spec).networks(shape, len(classes))
    try:
        with torch.random.fork_rng([]):  # the caller's random numbers stay as they were
            network = networks.generator()
        network.load_state_dict({key: stored["weights"][key] for key in network.state_dict()})
    except (RuntimeError, LookupError, TypeError):
        if generator:
            raise UserError(f"{path} has other layers: give {spec.generator} as it was") from None
        raise foreign from None
    units = Dataset(spec.dataset, items, centre, scale, classes=classes)
    return Model(network.eval(), spec.values(), units)


def save(folder: ResultsFolder, index: int, run: Run) -> None:
    assert run.data
    described = {"settings": run.spec.values(), "shape": run.data.items.shape[1:]}
    stored = {"format": FORMAT, "weights": run.weights} | described | run.data.units()
    torch.save(stored, content := io.BytesIO())
    with folder.write(f"generator-{index}.pt") as file:
        file.write(content.getbuffer())


def write_samples(
    model: Model,
    out: Path,
    count: int,
    seed: int,
    truncation: float = 1.0,
    label: str | None = None,
) -> None:
    """A PNG for each image, or ``samples.npy`` for points. The same order may be given again."""
    options = {} if truncation == 1 else {"truncation": truncation}
    if options and (backbone := model.settings["backbone"]) != "stylegan2":
        raise UserError(f"only StyleGAN2 has truncation, not {backbone}: leave it out")
    mark, number = out / SAMPLED, model._number(label)
    order = repr((count, seed, truncation, number, weights_digest(model.generator))).encode()
    advice = memory_advice("sample on the CPU, with --device cpu")
    with RunFolder(out).locked("sampling"), advice:
        again = mark.is_file() and mark.read_bytes() == order
        if not again and any(not file.name.startswith(".") for file in out.iterdir()):
            raise UserError(f"{out} is not empty, and old files would mix in: change --out")
        with atomic_write(mark) as file:
            file.write(order)
        if model._units.items.ndim == 2:
            with atomic_write(out / "samples.npy") as file:
                np.save(file, model.sample(count, seed))
            return
        folders = [out / _as_file_name(name) for name in model.classes if number is None] or [out]
        for folder in folders[:count]:
            folder.mkdir(exist_ok=True)
        images = chain.from_iterable(model._batches(count, seed, number, **options))
        for i, image in enumerate(tqdm(images, "sampling", count, delay=1, leave=False)):
            save_png(image, folders[i % len(folders)] / f"{i:06d}.png", durable=False)


def start_from(folder: str, trainer: RunTrainer) -> None:
    """Give a new run the weights of another's generator, and of its other networks if they fit."""
    model, new = load(folder), trainer.objective.state_dict()
    earlier = (load_latest(RunFolder(Path(folder).expanduser()).checkpoint) or {}).get("networks")
    weights = (earlier or {}) | model.generator.state_dict(prefix="generator.")
    vectors = weights.pop("generator.class_vectors", None)
    unfit = {k for k in new if k not in weights or weights[k].shape != new[k].shape}
    if any(key.startswith("generator.") for key in unfit - {"generator.class_vectors"}):
        then = ", ".join(f"{name} {model.settings.get(name)}" for name in NETWORK)
        raise UserError(f"{folder} has another generator ({then}): leave those options out")
    anew = {key.partition(".")[0] for key in unfit} - {"generator"}
    for key in (key for key in new.keys() - unfit if key.partition(".")[0] not in anew):
        new[key].copy_(weights[key])
    for number, name in enumerate(trainer.data.classes):
        vector = new["generator.class_vectors"][number]
        if name in model.classes:
            vector[:] = vectors[model.classes.index(name)]
        else:  # the same seed gave this very vector to one of the earlier classes
            order = np.random.default_rng(list(name.encode(errors="replace"))).permutation
            vector[:] = vector[order(len(vector))]
    if trainer.average:
        trainer.average.load_state_dict(trainer.objective.generator.state_dict())


def _as_file_name(text: str) -> str:
    """A class's name, with whatever would make it a path or hide it escaped as in a URL."""
    return re.sub(r'^\.|[/\\:*?"<>|%\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", text)


def _from_notebook(path: Path, run: int) -> tuple[dict[str, Any], str]:
    if not (file := path / f"generator-{run}.pt").is_file():
        raise UserError(f"{path} has no {file.name}: run its notebook again, which keeps one")
    if (stored := load_tensors(file)).get("format") != FORMAT:
        raise UserError(f"{file} has format {stored.get('format')}, not {FORMAT}: upgrade ctlib")
    return stored, file.name


def _from_training(path: Path) -> dict[str, Any]:
    """The averaged generator, if the run has one."""
    folder = RunFolder(path)
    if not (state := load_latest(folder.checkpoint)):
        raise UserError(
            f"{path} holds no checkpoint: give the --out of ctlib train, or a notebook's folder"
        )
    if not (settings := folder.settings()):
        raise UserError(f"{path} has lost its settings.json: give its ctlib train command again")
    weights = {key.removeprefix("generator."): value for key, value in state["networks"].items()}
    return {
        "settings": settings.spec.values() | {"steps": max(state["step"], 1)},
        "shape": settings.data["shape"][1:],
        "weights": state["average"] or weights,
    } | settings.units
