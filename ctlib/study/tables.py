"""Summing up a table of runs over the seeds."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd


def span(values: Iterable[float | None], style: str = ".3g") -> str:
    """The range of a figure over seeds, as text."""
    known = pd.Series(list(values), dtype=float).dropna()
    ends = [format(end, style) for end in (known.min(), known.max())]
    return " to ".join(dict.fromkeys(ends)) if len(known) else "\N{EN DASH}"


def spans(runs: pd.DataFrame, styles: Mapping[str, str], by: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each method and each value of ``by``, with each metric's range in its style."""
    groups = runs.groupby([*by, "method"], sort=False, dropna=False)
    ranges = {name: partial(span, style=style) for name, style in styles.items() if name in runs}
    seeds = {"seeds": groups.size()} if groups.size().nunique() > 1 else {}  # captions name them
    return groups.agg(ranges).assign(**seeds).reset_index(list(by)).reset_index()


def mean_metrics(runs: pd.DataFrame) -> dict[str, Any]:
    found = list(runs.metrics)
    return {
        name: np.mean([metrics[name] for metrics in found], axis=0).tolist() for name in found[0]
    }


def means(runs: pd.DataFrame, by: Sequence[str] = ()) -> dict[str, Any]:
    """The ``metrics`` of ``results.json``, under names such as ``8gaussians/GAN``."""
    groups = runs.groupby([*by, "method"], sort=False)
    return {"/".join(map(str, key)): mean_metrics(group) for key, group in groups}


def traces(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each snapshot of each run, with its ``step`` and its metrics."""
    parts = []
    for run in runs.itertuples():
        found = {k[6:]: values for k, values in run.history.items() if k.startswith("trace/")}
        settings = {key: getattr(run, key) for key in ("method", "dataset", "batch_size", "seed")}
        parts.append(pd.DataFrame(settings | found))
    return pd.concat(parts, ignore_index=True)


def first_seed(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs.seed == runs.seed.min()]


def with_samples(runs: pd.DataFrame) -> pd.DataFrame:
    """The first seed that has kept its samples. A record without pictures has none."""
    return first_seed(runs[runs.samples.map(len) > 0])


def samples_by_method(runs: pd.DataFrame) -> dict[str, Any]:
    return dict(zip(runs.method, runs.samples, strict=True))
