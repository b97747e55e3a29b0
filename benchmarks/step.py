"""The time of one step of each toy method at the published settings, on one thread.

CT and AdvCT are also timed as Algorithm 1 in a plain loop, from the same weights. Their steps get
cheaper as the navigator sharpens, so they are timed when new and again after some training.
"""

import copy
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from tqdm import tqdm

from ctlib import provenance
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer
from ctlib.study.methods import TOY_METHODS
from ctlib.study.toys import recipe
from ctlib.training.randomness import Stream, seeded

PUBLISHED = {
    TOY_METHODS[name].label: recipe(name, "8gaussians", 200_000, published=True)
    for name in ("gan", "wgan_gp", "swd", "ct", "adversarial_ct")
}
TRAINING = {"CT": 12_000, "AdvCT": 3_000}  # steps, of the 200,000 that a run takes
ROUND = 5  # steps that are timed together: WGAN-GP's generator takes one in five

Step = Callable[[], Any]


class Products(TorchDispatchMode):
    """Counts the arithmetic of matrix products."""

    flops = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm):
            self.flops += 2 * args[-2].numel() * args[-1].shape[1]
        return op(*args, **kwargs or {})


def library_step(trainer: RunTrainer) -> None:
    with seeded(trainer.device, trainer.spec.seed, Stream.STEP, trainer.step):
        trainer._step(defaultdict(list))


def algorithm_1(real: Tensor, fake: Tensor, navigator: nn.Module) -> Tensor:
    squared = (real[:, None] - fake).square()
    cost, closeness = squared.sum(dim=-1), -navigator(squared)[..., 0]
    forward = (cost * closeness.softmax(dim=1)).sum(dim=1).mean()
    backward = (cost * closeness.softmax(dim=0)).sum(dim=0).mean()
    return (forward + backward) / 2


def plain_loop(trainer: RunTrainer) -> Step:
    """The same step in plain torch, on copies of the networks. It returns the generator's loss."""
    spec, networks = trainer.spec, trainer.objective
    generator, navigator = copy.deepcopy(networks.generator), copy.deepcopy(networks.navigator)
    encoder = copy.deepcopy(getattr(networks, "encoder", nn.Identity()))
    descending, ascending = (
        [p for p in n.parameters() if p.requires_grad] for n in (navigator, encoder)
    )
    adam = partial(torch.optim.Adam, lr=spec.learning_rate, betas=(spec.beta1, spec.beta2))
    descent = adam(
        [{"params": generator.parameters()}, {"params": descending, "lr": spec.navigator_rate}]
    )
    ascent = adam(ascending, maximize=True) if ascending else None
    points = trainer.data.batch(torch.randperm(len(trainer.data.items)).numpy())
    batches = cycle(points.split(spec.batch_size))

    def step(real: Tensor | None = None) -> Tensor:
        real = next(batches) if real is None else real
        noise = torch.randn(len(real), generator.latent_dim)
        loss = algorithm_1(encoder(real), encoder(generator(noise)), navigator)
        descent.zero_grad()
        loss.backward(inputs=[*generator.parameters(), *descending])
        descent.step()
        if ascent:
            ascent.zero_grad()
            gain = algorithm_1(encoder(real), encoder(generator(noise).detach()), navigator)
            gain.backward(inputs=ascending)
            ascent.step()
        return loss

    return step


def measure(trainer: RunTrainer, rounds: int) -> dict[str, Any]:
    """Median CPU seconds per step, with the loops and a large product taking turns."""
    work: dict[str, Step] = {"ctlib": partial(library_step, trainer)}
    if hasattr(trainer.objective, "navigator"):
        work["algorithm_1"] = plain_loop(trainer)
    step = trainer.step
    with Products() as counted:
        for _ in range(ROUND):
            work.get("algorithm_1", work["ctlib"])()
    matrix = torch.randn(512, 512)
    work["product"] = lambda: matrix @ matrix
    times = defaultdict(list)
    for _ in range(rounds):
        for name, run in work.items():
            run()  # a training loop meets warm caches
            started = time.process_time()
            for _ in range(ROUND):
                run()
            times[name].append((time.process_time() - started) / ROUND)
    seconds = {name: statistics.median(values) for name, values in times.items()}
    rate = 2 * len(matrix) ** 3 / seconds.pop("product")
    return {"step": step, "seconds": seconds, "flops": counted.flops / ROUND, "machine_flops": rate}


def stages(method: str, folder: Path, training: int, rounds: int) -> dict[str, dict[str, Any]]:
    spec = RunSpec(PUBLISHED[method], dataset="8gaussians", steps=training or 1, log_every=1000)
    trainer = RunTrainer(spec, spec.load_data(), folder / f"{method}.pt")
    found = {"new": measure(trainer, rounds)}
    if training:
        trainer.train(partial(tqdm, disable=True))
        found["trained"] = measure(trainer, rounds)
    if len(list(trainer.objective.children())) > 1:
        trainer.objective.freeze(True)
        found["frozen"] = measure(trainer, rounds)
    return found


def main(
    methods: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(PUBLISHED)}.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Timings of each loop.")] = 15,
    training: Annotated[float, typer.Option(min=0, help="Scales the steps of training.")] = 1.0,
    out: Annotated[Path | None, typer.Option(help="Also write the figures here, as JSON.")] = None,
) -> None:
    """Time a published step of each toy method, beside Algorithm 1 in a plain loop."""
    if unknown := set(methods or ()) - set(PUBLISHED):
        raise typer.BadParameter(f"no method is called {min(unknown)}: use {', '.join(PUBLISHED)}")
    torch.set_num_threads(1)
    made_by = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
    report, rows = {"format": 1, **made_by, "versions": provenance.versions()}, []
    with tempfile.TemporaryDirectory() as folder:
        for method in methods or PUBLISHED:
            steps = round(TRAINING.get(method, 0) * training)
            for stage, row in stages(method, Path(folder), steps, rounds).items():
                rows.append({"method": method, "stage": stage, **row})
                times = (f"{name} {taken * 1e3:.1f} ms" for name, taken in row["seconds"].items())
                print(f"{method:9}{stage:9}{', '.join(times)}", flush=True)
    if out:
        out.write_text(json.dumps(report | {"steps": rows}, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
