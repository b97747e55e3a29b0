"""What a notebook's ``study`` cells call: parameters, recipes, runs and claims."""

from ctlib.study.claims import Claim, NotRun, Outcome, side_by_side
from ctlib.study.definition import Study
from ctlib.study.images import image_run
from ctlib.study.methods import Method
from ctlib.study.parameters import FROM_PRESET, Parameters, between
from ctlib.study.tables import span
from ctlib.study.toys import toy_run

__all__ = [
    "FROM_PRESET",
    "Claim",
    "Method",
    "NotRun",
    "Outcome",
    "Parameters",
    "Study",
    "between",
    "image_run",
    "side_by_side",
    "span",
    "toy_run",
]
