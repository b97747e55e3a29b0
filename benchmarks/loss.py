"""Time and memory of one forward and backward pass: ctlib, Algorithm 1 and geomloss's Sinkhorn.

Each case is timed in a process of its own, with the methods taking turns so that they meet the
same machine. Each peak of memory is measured in another fresh process, and for the two
largest cases that single pass is also the timing. Needs Linux or macOS.

The debiased loss is timed beside them, and batches of sets beside a Python loop over the sets.
"""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch
import typer
from torch import Tensor, nn

import ctlib
from ctlib import provenance
from ctlib.objectives.distances import samples_loss


class Case(NamedTuple):
    points: int
    dim: int
    hidden: int  # 0 for the Gaussian navigator
    trained: bool = False
    sets: int = 0

    @property
    def methods(self) -> list[str]:
        """Algorithm 1 would need over 30 GB at 5,000 points, and Sinkhorn as much at 50,000."""
        if self.sets:
            return ["ctlib", "loop"]
        limits = {"ctlib": self.points, "debiased": 5000, "algorithm_1": 2000, "sinkhorn": 5000}
        return [method for method, most in limits.items() if self.points <= most]

    @property
    def flops(self) -> int:
        """Of Algorithm 1's matrix products, or of the one that replaces a Gaussian navigator."""
        second = self.hidden // 2
        products = self.dim * self.hidden + (self.hidden + 1) * second if second else self.dim
        return 3 * 2 * products * self.points**2 * max(self.sets, 1)


CASES = {
    "toy": Case(100, 2, 100),
    "toy-500": Case(500, 2, 100),
    "image": Case(256, 256, 512),
    "image-gaussian": Case(256, 256, 0),
    "toy-5000": Case(5000, 2, 100),
    "gaussian-50000": Case(50_000, 2, 0),
    "features": Case(256, 10, 100),
    "features-trained": Case(256, 10, 100, trained=True),
    "sets": Case(32, 16, 0, sets=256),
    "sets-mlp": Case(32, 16, 100, sets=256),
}


def algorithm_1(real: Tensor, fake: Tensor, navigator: nn.Module, rho: float = 0.5) -> Tensor:
    """The paper's formula, except that the differences are taken once and not twice."""
    squared = (real[:, None] - fake).square()
    cost, closeness = squared.sum(dim=-1), -navigator(squared)[..., 0]
    forward = (cost * closeness.softmax(dim=1)).sum(dim=1).mean()
    backward = (cost * closeness.softmax(dim=0)).sum(dim=0).mean()
    return rho * forward + (1 - rho) * backward


def loop(real: Tensor, fake: Tensor, navigator: nn.Module) -> Tensor:
    return torch.stack([ctlib.ct_loss(x, y, navigator) for x, y in zip(real, fake, strict=True)])


LOSSES = {
    "ctlib": ctlib.ct_loss,
    "debiased": ctlib.debiased_ct_loss,
    "algorithm_1": algorithm_1,
    "loop": loop,
}


def prepare(case: Case, method: str, device: str) -> Callable[[], Tensor]:
    """A function that does one pass, and returns the generated points' gradient."""
    torch.manual_seed(0)
    shape = (case.sets, case.points) if case.sets else (case.points,)
    real, fake = (torch.randn(2, *shape, case.dim) / case.dim**0.5).to(device)
    fake.requires_grad_()
    navigator = (
        ctlib.MLPNavigator(case.dim, case.hidden) if case.hidden else ctlib.GaussianNavigator()
    )
    navigator.to(device)
    if case.trained:
        optimizer = torch.optim.Adam(navigator.parameters(), lr=1e-2)
        for _ in range(100):
            optimizer.zero_grad()
            ctlib.ct_loss(real[:64], fake[:64].detach(), navigator).backward()
            optimizer.step()
    sinkhorn = samples_loss(p=2, blur=0.05) if method == "sinkhorn" else None

    def run() -> Tensor:
        navigator.zero_grad()
        fake.grad = None
        (
            sinkhorn(real, fake) if sinkhorn else LOSSES[method](real, fake, navigator)
        ).sum().backward()
        return fake.grad

    return run


def seconds(work: Callable[[], Any], device: str) -> float:
    """On one thread this is CPU time, which other processes do not add to."""
    clock = (
        time.process_time if (device, torch.get_num_threads()) == ("cpu", 1) else time.perf_counter
    )
    started = clock()
    work()
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)
    return clock() - started


def time_case(case: Case, device: str, budget: float) -> dict[str, Any]:
    """Median seconds of each method, and the machine's matrix-product rate in between."""
    plain = "loop" if case.sets else "algorithm_1"
    methods = case.methods if plain in case.methods else []  # the others take minutes
    work = {method: prepare(case, method, device) for method in methods}
    matrix = torch.randn(1024, 1024, device=device)
    work["product"] = lambda: matrix @ matrix
    result: dict[str, Any] = {}
    if plain in work:
        got, want = work["ctlib"](), work[plain]()
        result["gradient_gap"] = ((got - want).norm() / want.norm()).item()
    times: dict[str, list[float]] = {name: [] for name in work}
    end = time.perf_counter() + budget
    while time.perf_counter() < end:
        for name, run in work.items():
            # A training loop calls one loss over and over, so a quick one is timed warm.
            first = seconds(run, device)
            times[name].append(first if first > 1 else seconds(run, device))
    medians = {name: statistics.median(values) for name, values in times.items()}
    rate = 2 * len(matrix) ** 3 / medians.pop("product")
    return result | {"seconds": medians, "rounds": len(times["product"]), "machine_flops": rate}


def one_pass(case: Case, method: str, device: str) -> tuple[float, dict[str, int]]:
    """Its seconds; the whole process's peak memory, and how much of that the pass added."""

    def peak() -> int:
        if device.startswith("cuda"):
            return torch.cuda.max_memory_allocated(device)
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    prepare(
        Case(8, case.dim, case.hidden, sets=min(case.sets, 2)), method, device
    )()  # loads the libraries' code
    run, before = prepare(case, method, device), peak()
    return seconds(run, device), {"process": peak(), "added": peak() - before}


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CASES)}.")] = None,
    device: str = "cpu",
    threads: Annotated[int, typer.Option(min=1)] = torch.get_num_threads(),
    budget: Annotated[float, typer.Option(min=0.01, help="Seconds of timing per case.")] = 8.0,
    out: Annotated[Path | None, typer.Option(help="Also write the figures here, as JSON.")] = None,
) -> None:
    """Measure the CT loss beside Algorithm 1 and the Sinkhorn divergence."""
    if unknown := set(cases or ()) - set(CASES):
        raise typer.BadParameter(f"no case is called {min(unknown)}: use {', '.join(CASES)}")
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise typer.BadParameter(f"device is {device}: use cpu, or cuda where there is a card")
    torch.set_num_threads(threads)
    rows = {}
    fresh = {"mp_context": get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(
        1, initializer=torch.set_num_threads, initargs=(threads,), **fresh
    ) as pool:
        for name in cases or CASES:
            case = CASES[name]
            row = pool.submit(time_case, case, device, budget).result()
            row["bytes"] = {}
            for method in case.methods:
                taken, row["bytes"][method] = pool.submit(one_pass, case, method, device).result()
                row["seconds"].setdefault(method, taken)
            rows[name] = case._asdict() | {"flops": case.flops} | row
            for method, taken in row["seconds"].items():
                added, process = (row["bytes"][method][key] / 1e6 for key in ("added", "process"))
                share = f"{case.flops / taken / row['machine_flops']:6.0%} of the product rate"
                share = "" if method in ("sinkhorn", "debiased") else share
                print(
                    f"{name:17}{method:12}{taken * 1e3:10.1f} ms {added:7.0f} MB added "
                    f"{process:7.0f} MB in all {share}",
                    flush=True,
                )
    if out:
        made_by = {"commit": provenance.commit(), "hardware": provenance.hardware(device)}
        report = {"format": 1, **made_by, "versions": provenance.versions(), "cases": rows}
        out.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
