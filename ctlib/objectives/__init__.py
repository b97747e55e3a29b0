"""Training objectives, one to a file."""

from ctlib.objectives.adversarial_ct import AdversarialCT
from ctlib.objectives.base import Objective
from ctlib.objectives.ct import CT

__all__: list[str] = []

OBJECTIVES: dict[str, type[Objective]] = {"ct": CT, "adversarial_ct": AdversarialCT}
