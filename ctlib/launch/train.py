"""``ctlib train``: one image run in a folder of its own, which the same command resumes."""

import signal
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ctlib.data.images import has_colour, open_source
from ctlib.devices import available
from ctlib.errors import UserError, memory_advice, warn
from ctlib.launch.reporting import Reporter, tensorboard
from ctlib.runs import models
from ctlib.runs.folder import RunFolder, Settings
from ctlib.runs.identity import Code, go_on
from ctlib.runs.logger import Logger
from ctlib.runs.ranks import RunRanks, joined
from ctlib.runs.spec import SETTINGS, RunSpec
from ctlib.runs.stopping import INTERRUPTS
from ctlib.runs.trainer import RunTrainer
from ctlib.settings import unknown_name
from ctlib.study import images
from ctlib.study.measuring import image_distance, open_extractor
from ctlib.study.methods import IMAGE_METHODS
from ctlib.study.parameters import Form, Parameters, between
from ctlib.training.loop import MEMORY_ADVICE

# These may differ each time. The others belong to the run.
FREE = {"dataset", "steps", "device", "grid_every", "evaluate_every", "micro_batch"}
FREE |= {"extractor", "resolution", "weights", "samples", "value_range"}
_USUAL = {"objective": "perceptual_ct", "grid_every": 250, "evaluate_every": 500}
_USUAL |= {"extractor": "resnet18", "resolution": None, "samples": 1000}
_TRYING = {"extractor": "pixels", "resolution": 16}  # which needs no download
_CHANGES: dict[str, Any] = {"smoke": _TRYING | {"samples": 100}, "quick": _TRYING}


def _at_paper(p: Parameters, _given: set[str]) -> dict[str, Any]:
    objective = "stylegan2_ct" if p.backbone == "stylegan2" else "adversarial_ct"
    return {"objective": objective} if p.preset == "paper" else {}


FORM = Form(
    {"preset", "init_from", *FREE, *SETTINGS} - {"gpus", "stacked", "stacks"},
    {name: given | _USUAL | _CHANGES.get(name, {}) for name, given in images.PHOTO_PRESETS.items()},
    images.ACCEPTS
    | {"init_from": str, "grid_every": between(1, 10**9), "evaluate_every": between(0, 10**9)},
    defaults=_at_paper,
)


def resolve(given: dict[str, Any]) -> Parameters:
    p = FORM.resolve(given)
    images.image_method(name := p.objective.replace("-", "_"))
    return p.but(objective=name)


def train(given: dict[str, Any], out: Path, say: Callable[[str], None]) -> int:
    """Train to the last step or to a signal, whose number is returned; or else 0."""
    for name in given.keys() - set(FORM.names):
        raise unknown_name("setting", name, sorted(FORM.names))
    if "label" in given:
        raise UserError("label chooses no class: train with --classes, and sample with --class")
    device = available(str(given.get("device", "auto")).strip().lower())
    with joined(device) as (ranks, device), ExitStack() as held, memory_advice(MEMORY_ADVICE):
        say = say if ranks.writes else lambda line: None
        folder = RunFolder(out)
        with ranks.writer_first():
            p, trainer = _open(given | {"device": device}, folder, ranks, held)
            if ranks.writes:
                code = Code.of(trainer.spec, trainer.data)
                go_on(out, code, trainer.step, trainer.spec.steps, say)
        spec, data = trainer.spec, trainer.data
        board = held.enter_context(tensorboard(out, trainer.step)) if ranks.writes else None
        reporter, finished = Reporter(trainer, board, say), trainer.step == spec.steps
        if not finished:
            held_images = f"{len(data.items):,} images of {data.name}"
            held_images += f" in {len(data.classes):,} classes" if data.classes else ""
            start = f"Resuming at step {trainer.step:,}" if trainer.step else "Training"
            where = device if ranks.count == 1 else f"{ranks.count} ranks"
            say(f"{start}: {spec.label} on {held_images}, on {where}.")

        def score(trainer: RunTrainer) -> dict[str, float]:
            distance = image_distance(trainer.restored_sample(p.samples), data, p)
            return {f"{p.extractor}/frechet_distance": distance}

        kept = set(FORM.names) - {"dataset", "device"} - (SETTINGS.keys() - spec.values().keys())
        options = p.model_dump(mode="json", include=kept, exclude_none=True)
        logger = Logger(trainer, folder, p.grid_every, p.evaluate_every, score, reporter.show)
        caught = logger.train(INTERRUPTS, reporter.bar, spec.label, **options)
    if finished:
        say(f"{out} has all {spec.steps:,} steps already. A larger --steps goes on.")
        return 0
    if trainer.step < spec.steps:
        say(f"Stopped and saved at step {trainer.step:,}. The same command goes on from there.")
        return caught[0] if caught else signal.SIGTERM  # another rank had it
    if not reporter.at_chance():
        say(f"Finished {spec.steps:,} steps. Look at training.png and training.gif in {out}.")
    elif ranks.writes:
        warn(
            f"all {spec.steps:,} steps are done, but the discriminator only guesses: look at "
            f"{out / 'grids'}, and if they are poor, train anew with half the rates"
        )
    return 0


def _open(
    given: dict[str, Any], folder: RunFolder, ranks: RunRanks, held: ExitStack
) -> tuple[Parameters, RunTrainer]:
    """The run as far as it has come. The rank that writes adds the folder's lock to ``held``."""
    seen = folder.settings(), folder.steps_done()
    p, spec = _plan(given, folder, *seen)  # a mistake is named before anything is written
    data = spec.load_data()
    if ranks.writes:
        held.enter_context(folder.locked())
    stored, done = folder.settings(), folder.steps_done()
    if (stored, done) != seen:  # another process was quicker
        p, spec = _plan(given, folder, stored, done)
        data = spec.load_data()
    if stored and done and stored.data["fingerprint"] not in data.fingerprints:
        then, now = stored.data["shape"][0], len(data.items)
        differs = f"{then:,} images, not {now:,}" if then != now else "as many, but not the same"
        raise UserError(
            f"{folder.path} was trained on other data ({stored.data['name']}: {differs}): "
            "give those, or train into another folder"
        )
    if ranks.writes and not done:  # it would hold nothing but the settings of a failed start
        folder.checkpoint.unlink(missing_ok=True)
    spec = spec.but(gpus=ranks.count, micro_batch=p.micro_batch or images.usual_micro_batch(spec))
    trainer = RunTrainer(spec, data, folder.checkpoint, p.device, ranks)
    if p.init_from and not trainer.step:
        models.start_from(p.init_from, trainer)
    if ranks.writes and p.evaluate_every:
        open_extractor(p)  # a missing package is named now, and not hours in
    return p, trainer


def _plan(
    given: dict[str, Any], folder: RunFolder, stored: Settings | None, done: int
) -> tuple[Parameters, RunSpec]:
    """What is not given comes from the folder if it holds a run, and else from the preset."""
    if stored is None:  # if only its settings are lost, the checkpoint checks these
        if (folder.path / "results.json").exists():
            raise UserError(f"{folder.path} holds a notebook's results: choose another --out")
        return _new_run(given)
    renewed = {"resolution": None, "weights": None} if "extractor" in given else {}
    p = resolve(stored.options | renewed | given)
    now, then = p.model_dump(mode="json"), stored.spec.values()
    then |= {key: value for key, value in stored.options.items() if value is not None}
    if changed := [key for key in given if key not in FREE and now[key] != then.get(key)]:
        if not done:
            return _new_run(given)
        differences = ", ".join(f"{key} {then.get(key)}, not {now[key]}" for key in changed)
        raise UserError(
            f"{folder.path} was trained with {differences}: "
            "leave that out to go on, or train into another folder"
        )
    steps = p.steps or stored.spec.steps
    return p, stored.spec.but(dataset=p.dataset, value_range=p.value_range, steps=steps)


def _new_run(given: dict[str, Any]) -> tuple[Parameters, RunSpec]:
    if "init_from" in given:
        earlier = models.load(given["init_from"]).settings
        given = {name: earlier[name] for name in models.NETWORK if name in earlier} | given
    p = resolve({"preset": "cpu"} | given)
    name, method = p.objective, IMAGE_METHODS[p.objective]
    if p.backbone == "stylegan2" and name in ("dcgan", "adversarial_ct", "gan_debiased_ct"):
        raise UserError(
            f"{name} lacks the penalties that StyleGAN2's networks need: give --objective "
            "stylegan2, stylegan2_ct or stylegan2_debiased_ct"
        )
    if "pretrained" in method.declared and p.preset == "cpu" and "steps" not in given:
        p = p.but(steps=p.steps // 2)  # each takes longer in the frozen encoder
    spec = images.image_run(p, method, seed=p.seed)
    for key in sorted(given.keys() & SETTINGS.keys() - spec.values().keys()):
        readers = [other for other, each in IMAGE_METHODS.items() if key in each.declared]
        readers += ["perceptual_ct"] * (key == "classes")
        fix = f", or give --objective {readers[0]}" if readers and name not in readers else ""
        raise UserError(f"{key} means nothing to {name}: leave it out{fix}")
    if p.backbone not in (None, spec.backbone):
        raise UserError(f"{name} has its own networks, not {p.backbone}: leave out --backbone")
    if "channels" in given or has_colour(open_source(p.dataset, p.value_range)[1]):
        return p, spec
    return p.but(channels=1), spec.but(channels=1)
