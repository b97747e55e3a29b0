"""``ctlib train``: one image run in a folder of its own, which the same command resumes."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator
from tqdm import tqdm

from ctlib.data.images import natural_shape, open_source
from ctlib.errors import UserError, memory_advice, warn
from ctlib.objectives.kernels import KernelName
from ctlib.suite.image_methods import IMAGE_METHODS, method_name
from ctlib.suite.image_study import CT_TUNING, NaturalParameters
from ctlib.suite.measuring import spread
from ctlib.suite.parameters import Preset, unknown_name
from ctlib.training.folder import RunFolder, Settings
from ctlib.training.loop import Trainer
from ctlib.training.spec import RunSpec

GRID_COLUMNS = 8
# These may differ each time, since the weights do not depend on them.
FREE = {"dataset", "steps", "device", "grid_every", "evaluate_every"}
FREE |= {"extractor", "resolution", "weights", "samples"}
NOTEBOOKS_ONLY = {"repeats", "output_dir", "methods", "jobs"}
COLLAPSED = 0.2  # of the data's spread


class TrainParameters(NaturalParameters):
    objective: str = "ct"
    kernel: KernelName | None = None
    grid_every: int = Field(500, ge=1)
    evaluate_every: int = Field(2000, ge=0)

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        own = {
            "extractor": "pixels",
            "resolution": 16,
            "samples": 100 if preset == "smoke" else 1000,
        }
        return super().preset_values(preset, dataset) | own

    @field_validator("objective")
    @classmethod
    def _known(cls, objective: str) -> str:
        if method_name(objective) not in IMAGE_METHODS:
            raise ValueError(f"it should be one of {', '.join(IMAGE_METHODS)}")
        return method_name(objective)


def train(given: dict[str, Any], out: Path, say: Callable[[str], None]) -> int:
    """Train to the last step or to a signal, whose number is returned; or else 0."""
    for name in given.keys() - (known := TrainParameters.model_fields.keys() - NOTEBOOKS_ONLY):
        raise unknown_name("setting", name, sorted(known))
    folder = RunFolder(out)
    seen = folder.settings()
    p, spec = _plan(given, folder, seen)  # a mistake is named before anything is written
    with folder.locked(), memory_advice("lower batch_size, width or size"):
        if (stored := folder.settings()) != seen:  # another process was quicker
            p, spec = _plan(given, folder, stored)
        data = spec.load_data()
        if stored and stored.data["fingerprint"] != data.fingerprint:
            raise UserError(
                f"{out} was trained on other data ({stored.data['name']}, "
                f"{stored.data['shape'][0]:,} images): give those, or train into another folder"
            )
        if p.evaluate_every:
            p.open_extractor()  # a missing package is named now, and not hours in
        trainer = Trainer(spec, data, folder.checkpoint, p.device)
        options = p.model_dump(mode="json", exclude=NOTEBOOKS_ONLY | {"dataset", "device"})
        portable = spec.model_copy(update={"dataset": data.name})
        folder.save_settings(Settings(options=options, spec=portable, data=data.describe()))
        if trainer.step == spec.steps:
            say(f"{out} has all {spec.steps:,} steps already. A larger --steps goes on.")
            return 0
        start = f"Resuming at step {trainer.step:,}" if trainer.step else "Training"
        say(f"{start}: {spec.label} on {len(data.items):,} images of {data.name}, on {p.device}.")
        folder.cut_log(trainer.step)
        with _board(out, trainer.step) as board, _stop_on_signals(trainer) as caught:
            report = partial(_report, p, trainer, folder, board)
            trainer.train(partial(tqdm, mininterval=1, unit="step"), spec.label, report)
    if trainer.step < spec.steps:
        say(f"Stopped and saved at step {trainer.step:,}. The same command goes on from there.")
        return caught[0]
    say(f"Finished {spec.steps:,} steps. The sample grids, metrics and checkpoint are in {out}.")
    return 0


def _plan(
    given: dict[str, Any], folder: RunFolder, stored: Settings | None
) -> tuple[TrainParameters, RunSpec]:
    """What is not given comes from the folder if it holds a run, and else from the preset."""
    if stored is None:
        if folder.checkpoint.exists() or folder.log.exists():
            raise UserError(f"{folder.path} holds another program's run: choose another --out")
        p = TrainParameters.resolve({"preset": "cpu"} | given)
        for key in given.keys() & CT_TUNING if not IMAGE_METHODS[p.objective].uses_ct else ():
            raise UserError(f"{key} is for CT, and the objective is {p.objective}: leave it out")
        _, channels = natural_shape(open_source(p.dataset, p.value_range)[1])
        p = p if "channels" in given else p.model_copy(update={"channels": channels})
        return p, p.spec(p.objective, p.seed)
    renewed = {"resolution": None, "weights": None} if "extractor" in given else {}
    p = TrainParameters.resolve(stored.options | renewed | given)
    now, then = p.model_dump(mode="json"), stored.spec.model_dump(mode="json")
    then |= {key: value for key, value in stored.options.items() if value is not None}
    if changed := [key for key in given if key not in FREE and now[key] != then.get(key)]:
        differences = ", ".join(f"{key} {then.get(key)}, not {now[key]}" for key in changed)
        raise UserError(
            f"{folder.path} was trained with {differences}: "
            "leave that out to go on, or train into another folder"
        )
    return p, stored.spec.model_copy(
        update={"dataset": p.dataset, "steps": p.steps or stored.spec.steps}
    )


def _report(p: TrainParameters, trainer: Trainer, folder: RunFolder, board: Any) -> None:
    step, entry = trainer.step, dict(trainer.history[-1])
    before = trainer.history[-2]["step"] if len(trainer.history) > 1 else 0

    def due(every: int) -> bool:
        return bool(every) and (step // every > before // every or step == trainer.spec.steps)

    if due(p.grid_every):
        grid = trainer.restored_sample(GRID_COLUMNS**2)
        folder.save_grid(step, grid, GRID_COLUMNS)
        if step >= 500 and spread(grid, trainer.data.sample(len(grid))) < COLLAPSED:
            warn(f"at step {step:,} the samples are nearly one picture: try a lower encoder_rate")
    if due(p.evaluate_every) and not trainer.stopping:
        metrics = p.measure(trainer.restored_sample(p.samples), trainer.data)
        entry |= {f"{p.extractor}/{k}": v for k, v in metrics.items() if not isinstance(v, list)}
    folder.append_log(entry | {"seconds": round(trainer.seconds, 1)})
    for name in entry.keys() - {"step"} if board else ():
        board.add_scalar(name, entry[name], step)


@contextmanager
def _board(out: Path, step: int) -> Iterator[Any]:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        yield None
        return
    with SummaryWriter(out / "tensorboard", purge_step=step + 1) as writer:
        yield writer


@contextmanager
def _stop_on_signals(trainer: Trainer) -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM end the step first. A second Ctrl-C does not wait for that."""
    caught: list[int] = []

    def stop(number: int, _frame: Any) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)
        trainer.stopping = True

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
