"""What the loop reads."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ctlib.settings import Declared

FINAL_RATE = 0.01
Steps = Annotated[int, Field(ge=0, le=10**8)]


class LoopSettings(Declared):
    """The length of a run, its schedule, and what is logged."""

    seed: int = Field(0, ge=0)
    """fixes everything that is random"""
    steps: int = Field(ge=1, le=10**8)
    """training steps in each run"""
    micro_batch: PositiveInt | None = None
    """the most images that a rank computes at one time"""
    steps_per_batch: PositiveInt = 1
    """generator steps on each batch of data"""
    decay_steps: Steps = 0
    """steps over which the rates fall; 0 holds them"""
    decay: Literal["cosine", "linear"] = "cosine"
    """how they fall: along a cosine to 1%, or in a line to 0"""
    epoch_decay: float = Field(1.0, gt=0, le=1)
    """factor on the rates after each epoch; 1 holds them"""
    freeze_step: NonNegativeInt | None = None
    """from this step on, only the generator learns"""
    half_life: Steps = 0
    """steps after which weights count half in the averaged generator; 0 for none"""
    log_every: PositiveInt = 100
    """steps per entry of the history"""
    snapshot_steps: tuple[int, ...] = ()
    """steps at which samples are kept"""
    snapshot_size: NonNegativeInt = 0
    """how many are kept each time"""
    deterministic: bool = False
    """on a GPU, use the slower kernels that give the same bits each time"""

    def rate_factor(self, step: int, epoch: int) -> float:
        """Scales every rate. It ignores ``steps``, so a longer run has the same beginning."""
        progress = min(step / self.decay_steps, 1.0) if self.decay_steps else 0.0
        cosine = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return (cosine if self.decay == "cosine" else 1 - progress) * self.epoch_decay**epoch
