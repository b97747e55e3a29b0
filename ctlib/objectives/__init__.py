"""Training objectives, one to a file."""

from ctlib.objectives.adversarial_ct import AdversarialCT
from ctlib.objectives.base import Objective
from ctlib.objectives.corrected_ct import CorrectedCT
from ctlib.objectives.ct import CT
from ctlib.objectives.ct_mmd import CtMmd
from ctlib.objectives.debiased_ct import DebiasedCT, GanDebiasedCT
from ctlib.objectives.gan import GAN
from ctlib.objectives.gan_ct import GanCT
from ctlib.objectives.hinge import Hinge
from ctlib.objectives.mmd import MMD
from ctlib.objectives.mmd_ct import MmdCT
from ctlib.objectives.pacgan import PacGAN
from ctlib.objectives.perceptual import FeatureGAN, FixedCT, LearnedCT
from ctlib.objectives.presgan import PresGAN
from ctlib.objectives.sinkhorn import Sinkhorn
from ctlib.objectives.sliced_ct import SlicedCT
from ctlib.objectives.stylegan2 import StyleGAN2, StyleGAN2CT, StyleGAN2DebiasedCT
from ctlib.objectives.swg import SWG, SwgCT
from ctlib.objectives.veegan import VEEGAN
from ctlib.objectives.wasserstein import SlicedWasserstein, Wasserstein1d
from ctlib.objectives.wgan_gp import WGANGP

__all__: list[str] = []

OBJECTIVES: dict[str, type[Objective]] = {
    "ct": CT,
    "adversarial_ct": AdversarialCT,
    "gan_ct": GanCT,
    "sliced_ct": SlicedCT,
    "mmd_ct": MmdCT,
    "corrected_ct": CorrectedCT,
    "debiased_ct": DebiasedCT,
    "gan_debiased_ct": GanDebiasedCT,
    "perceptual_ct": LearnedCT,
    "fixed_ct": FixedCT,
    "feature_gan": FeatureGAN,
    "gan": GAN,
    "mmd": MMD,
    "wgan_gp": WGANGP,
    "swd": SlicedWasserstein,
    "wasserstein_1d": Wasserstein1d,
    "sinkhorn": Sinkhorn,
    "ct_mmd": CtMmd,
    "hinge": Hinge,
    "swg": SWG,
    "swg_ct": SwgCT,
    "pacgan": PacGAN,
    "veegan": VEEGAN,
    "presgan": PresGAN,
    "stylegan2": StyleGAN2,
    "stylegan2_ct": StyleGAN2CT,
    "stylegan2_debiased_ct": StyleGAN2DebiasedCT,
}
