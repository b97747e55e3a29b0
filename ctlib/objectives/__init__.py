"""Training objectives, one to a file."""

from ctlib.objectives.adversarial_ct import AdversarialCT
from ctlib.objectives.base import Objective
from ctlib.objectives.ct import CT
from ctlib.objectives.gan import GAN
from ctlib.objectives.sinkhorn import Sinkhorn
from ctlib.objectives.wasserstein import SlicedWasserstein, Wasserstein1d
from ctlib.objectives.wgan_gp import WGANGP

__all__: list[str] = []

OBJECTIVES: dict[str, type[Objective]] = {
    "ct": CT,
    "adversarial_ct": AdversarialCT,
    "gan": GAN,
    "wgan_gp": WGANGP,
    "swd": SlicedWasserstein,
    "wasserstein_1d": Wasserstein1d,
    "sinkhorn": Sinkhorn,
}
