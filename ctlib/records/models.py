"""Trained generators, from ``ctlib train`` or from a notebook's output folder."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.data.listing import SAMPLED
from ctlib.errors import UserError, memory_advice
from ctlib.files import atomic_write, load_tensors, weights_digest
from ctlib.models.mlp import Generator
from ctlib.records.results import ResultsFolder, Run
from ctlib.training.checkpoint import load_latest
from ctlib.training.folder import RunFolder, save_png
from ctlib.training.sampling import generate
from ctlib.training.spec import RunSpec

FORMAT = 1


@dataclass(frozen=True)
class Model:
    """A trained generator, as :func:`ctlib.load` returns it."""

    generator: Generator
    """The network, which maps noise of shape ``(n, generator.latent_dim)`` to standardised data."""
    settings: dict[str, Any]
    """Its run's settings, with ``steps`` as far as it has come."""
    _units: Dataset  # with no items, but their shape and type

    def sample(self, count: int, seed: int = 0) -> NDArray[Any]:
        """Points in their file's units, or uint8 images of shape ``(count, channels, h, w)``."""
        if count < 1 or seed < 0:
            raise UserError(f"count is {count} and seed {seed}: give 1 or more, and 0 or more")
        return np.concatenate(list(self._batches(count, seed)))

    def _batches(self, count: int, seed: int, **options: float) -> Iterator[NDArray[Any]]:
        shape, device = self._units.items.shape[1:], next(self.generator.parameters()).device
        try:
            for batch in generate(self.generator, shape, count, seed, device, **options):
                yield self._units.restore(batch)
        finally:
            self.generator.eval()


def load(folder: str | os.PathLike[str], run: int = 0) -> Model:
    """Open a trained generator, on the CPU. No code in the folder runs.

    Args:
        folder: A run's folder, such as the ``--out`` of ``ctlib train``, or a notebook's
            ``output_dir``.
        run: Which of a notebook's runs, as the column ``run`` of :func:`load_results` counts them.
    """
    path = Path(folder).expanduser()
    trained = not (path / "results.json").exists()
    count = 1 if trained else len(ResultsFolder.open(path).results.runs)
    if not 0 <= run < count:
        raise UserError(f"{path} has no run {run}: it holds {count}, which count from 0")
    stored, file = (_from_training(path), "checkpoint.pt") if trained else _from_notebook(path, run)
    try:
        spec, shape = RunSpec(stored["settings"]), tuple(stored["shape"])
        with torch.random.fork_rng([]):  # the caller's random numbers stay as they were
            generator = spec.networks(shape).generator()
        generator.load_state_dict({key: stored["weights"][key] for key in generator.state_dict()})
        items = np.empty((0, *shape), np.uint8 if spec.on_images else np.float64)
        units = Dataset(spec.dataset, items, np.array(stored["centre"]), np.array(stored["scale"]))
    except (RuntimeError, KeyError, TypeError, UserError):
        raise UserError(f"{path / file} is of another run: put its own back") from None
    return Model(generator.eval(), spec.values(), units)


def save(folder: ResultsFolder, index: int, run: Run) -> None:
    assert run.data
    described = {"settings": run.spec.values(), "shape": run.data.items.shape[1:]}
    stored = {"format": FORMAT, "weights": run.weights} | described | run.data.units()
    torch.save(stored, content := io.BytesIO())
    with folder.write(f"generator-{index}.pt") as file:
        file.write(content.getbuffer())


def write_samples(model: Model, out: Path, count: int, seed: int, truncation: float = 1.0) -> None:
    """A PNG for each image, or ``samples.npy`` for points. The same order may be given again."""
    options = {} if truncation == 1 else {"truncation": truncation}
    if options and (backbone := model.settings["backbone"]) != "stylegan2":
        raise UserError(f"only StyleGAN2 has truncation, not {backbone}: leave it out")
    mark = out / SAMPLED
    order = repr((count, seed, truncation, weights_digest(model.generator))).encode()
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
        images = (image for batch in model._batches(count, seed, **options) for image in batch)
        for i, image in enumerate(tqdm(images, "sampling", count, delay=1, leave=False)):
            save_png(image, out / f"{i:06d}.png", durable=False)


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
