"""Claims of a paper, each with a verdict computed from a run."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Claim(BaseModel):
    """A statement and the threshold that decides it, which is fixed before any run."""

    model_config = ConfigDict(frozen=True)

    id: str
    statement: str
    source: str
    reconstructed: bool = False
    threshold: str
    verdict: Literal["reproduced", "not reproduced", "inconclusive", "not run"] = "not run"
    evidence: str = ""

    def judge(self, passes: Sequence[bool], evidence: str, too_short: bool = False) -> "Claim":
        """The claim with its verdict, given whether each seed met the threshold."""
        if not passes:
            verdict = "not run"
        elif too_short or any(passes) != all(passes):
            verdict = "inconclusive"
        else:
            verdict = "reproduced" if all(passes) else "not reproduced"
        return self.model_copy(update={"verdict": verdict, "evidence": evidence})


def span(values: Iterable[float | None], style: str = ".3g") -> str:
    """The range of a figure over seeds, as text."""
    known = [value for value in values if value is not None and not math.isnan(value)]
    ends = [format(end(known), style) for end in (min, max)] if known else ["undefined"]
    return " to ".join(dict.fromkeys(ends))
