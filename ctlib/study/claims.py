"""Claims, and the one rule that gives their verdicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from ctlib.runs.results import Finding, Verdict
from ctlib.study.tables import span

ENOUGH_SEEDS = 3
Outcome = tuple[Any, str]
"""Whether each seed passes a test, and the measurements as text."""


class NotRun(LookupError):
    """Raised by a claim's test that lacks its runs. Its argument, if any, is what was measured."""


@dataclass(frozen=True)
class Claim:
    """One statement about one method, with the test that decides it.

    Args:
        id: Its name in ``results.json``.
        statement: What is claimed.
        threshold: The test in words. Fix it before any run.
        source: The figures or tables that make the claim, separated by commas.
        test: Gets the table of runs, indexed by seed. Returns whether each seed passes, and the
            measurements as text.
        where: The values, or lists of values, that choose the rows which the test gets.
        ours: Whether the set-up is our own even at the ``paper`` preset.
        trained: If false, the test gets the notebook's metrics, and one result is enough.
    """

    id: str
    statement: str
    threshold: str
    source: str
    test: Callable[[Any], Outcome]
    where: Mapping[str, Any] = field(default_factory=dict)
    ours: bool = False
    trained: bool = True

    def finding(self, verdict: Verdict, evidence: str = "", published: bool = False) -> Finding:
        stated = {key: getattr(self, key) for key in ("id", "statement", "threshold", "source")}
        ours = self.ours or not published
        return Finding(**stated, reconstructed=ours, verdict=verdict, evidence=evidence)


def side_by_side(runs: pd.DataFrame, metric: str, by: str, values: Sequence[Any]) -> pd.DataFrame:
    """A column of ``metric`` for each of the ``values`` of ``by``, in the seeds that have all."""
    table = runs[runs[by].isin(values)].pivot(columns=by, values=metric)
    if (table := table.reindex(columns=list(values)).dropna()).empty:
        raise NotRun
    return table


def lowest(runs: pd.DataFrame, winner: str, rivals: Sequence[str]) -> Outcome:
    """Whether the method ``winner`` has a lower Frechet distance than all its ``rivals``."""
    found = side_by_side(runs, "frechet_distance", "method", [winner, *rivals])
    evidence = "; ".join(f"{name}: {span(found[name], '.4g')}" for name in found)
    return found[winner] < found[list(rivals)].min(axis=1), evidence


def judge(
    claim: Claim, runs: pd.DataFrame, metrics: Mapping[str, Any], skip_reason: str, published: bool
) -> Finding:
    """``skip_reason`` says why these runs are not those of the claim, if they are not."""
    found = partial(claim.finding, published=published)
    try:
        results, evidence = claim.test(_rows(runs, claim.where) if claim.trained else metrics)
    except NotRun as missing:
        return found("not run", "".join(missing.args))
    passes = pd.Series(results).groupby(level=0).all()  # a seed passes if all its runs do
    lean = f"{evidence}; {passes.sum()} of {len(passes)} seed{'s' * (len(passes) > 1)} passed"
    if skip_reason:
        return found("not run", f"{evidence}; {skip_reason}")
    if passes.any() != passes.all() or (claim.trained and len(passes) < ENOUGH_SEEDS):
        return found("inconclusive", lean)
    return found("reproduced" if passes.all() else "not reproduced", evidence)


def _rows(runs: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    for column, wanted in where.items() if len(runs) else ():
        runs = runs[runs[column].isin(wanted if isinstance(wanted, list | tuple) else [wanted])]
    if runs.empty:
        raise NotRun
    return runs.set_index("seed")
