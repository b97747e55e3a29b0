"""The power of debiased CT, the energy distance and the MMD in a permutation test.

Run ``python benchmarks/two_samples.py``. It writes ``two_samples.json`` beside it.
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from tqdm import trange

import ctlib
from ctlib import provenance
from ctlib.metrics.features import Extractor

COUNT, TRIALS, DEALS, LEVEL = 100, 600, 39, 0.05


def energy(x: Tensor, y: Tensor) -> Tensor:
    return _discrepancy(lambda a, b: -torch.cdist(a, b), x, y)


def mmd(x: Tensor, y: Tensor) -> Tensor:
    width = torch.pdist(torch.cat([x[0], y[0]])).median()  # the same in every deal
    return _discrepancy(lambda a, b: torch.exp(-(torch.cdist(a, b) / width).square() / 2), x, y)


def _discrepancy(kernel: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    xx, yy, xy = (kernel(a, b).mean(dim=(1, 2)) for a, b in ((x, x), (y, y), (x, y)))
    return xx + yy - 2 * xy


STATISTICS = {
    "debiased CT": lambda x, y: ctlib.debiased_ct_loss(x, y, debias=0.5),
    "energy distance": energy,
    "MMD": mmd,
}


def shifted(rows: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Each kind of difference, from rows in a random order."""
    mean, sd, own = rows.mean(dim=0), rows.std(dim=0), rows[:COUNT]
    missing = torch.randperm(10)[:2]
    direction = torch.randn(rows.shape[1]).sign()
    return {
        "none": own,
        "two classes of ten are missing": rows[~torch.isin(labels, missing)][:COUNT],
        "every feature moves by a tenth of its deviation": own + 0.1 * sd * direction,
        "the spread is a tenth smaller": mean + 0.9 * (own - mean),
        "noise of 0.3 deviations is added": own + 0.3 * sd * torch.randn_like(own),
        "a tenth of the rows are one row": own[[0] * 10 + [*range(10, COUNT)]],
    }


def rejections(features: Tensor, labels: Tensor) -> dict[str, list[bool]]:
    order = torch.randperm(len(features))
    x, rest, found = features[order[:COUNT]], order[COUNT:], {}
    for name, y in shifted(features[rest], labels[rest]).items():
        deals = torch.rand(1 + DEALS, 2 * COUNT).argsort(dim=1)
        deals[0] = torch.arange(2 * COUNT)
        sets = torch.cat([x, y])[deals].split(COUNT, dim=1)
        scores = (statistic(*sets) for statistic in STATISTICS.values())
        found[name] = [int((own >= own[0]).sum()) <= LEVEL * (1 + DEALS) for own in scores]
    return found


if __name__ == "__main__":
    torch.manual_seed(0)
    digits = ctlib.data.load_images("mnist5k", 32)
    features = torch.tensor(Extractor("resnet18", None, None, "cpu")(digits))
    trials = [rejections(features, torch.tensor(digits.labels)) for _ in trange(TRIALS)]
    power = {}
    for name in trials[0]:
        shares = torch.tensor([trial[name] for trial in trials]).double().mean(dim=0)
        power[name] = dict(zip(STATISTICS, shares.tolist(), strict=True))
    report = {"commit": provenance.commit(), "count": COUNT, "trials": TRIALS, "deals": DEALS}
    text = json.dumps(report | {"power": power}, indent=1)
    Path(__file__).with_suffix(".json").write_text(text + "\n")
