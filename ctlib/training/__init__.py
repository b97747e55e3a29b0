"""The one training loop: an objective, batches and loop settings go in."""

from ctlib.training.batches import Batches
from ctlib.training.loop import Trainer
from ctlib.training.settings import LoopSettings

__all__ = ["Batches", "LoopSettings", "Trainer"]
