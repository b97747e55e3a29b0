"""The methods, by family. Each is a loss and the settings that it reads."""

from ctlib.objectives import ct, distances, feature_ct, gan, perceptual, presgan, stylegan2, veegan
from ctlib.objectives.base import Objective

OBJECTIVES: dict[str, type[Objective]] = {
    "ct": ct.CT,
    "sliced_ct": ct.SlicedCT,
    "corrected_ct": ct.CorrectedCT,
    "debiased_ct": ct.DebiasedCT,
    "adversarial_ct": feature_ct.AdversarialCT,
    "ct_mmd": feature_ct.CtMmd,
    "gan_ct": feature_ct.GanCT,
    "mmd_ct": feature_ct.MmdCT,
    "swg_ct": feature_ct.SwgCT,
    "gan_debiased_ct": feature_ct.GanDebiasedCT,
    "perceptual_ct": perceptual.LearnedCT,
    "fixed_ct": perceptual.FixedCT,
    "feature_gan": perceptual.FeatureGAN,
    "gan": gan.ConditionalGAN,
    "hinge": gan.Hinge,
    "wgan_gp": gan.WGANGP,
    "pacgan": gan.PacGAN,
    "veegan": veegan.VEEGAN,
    "presgan": presgan.PresGAN,
    "wasserstein_1d": distances.Wasserstein1d,
    "swd": distances.SlicedWasserstein,
    "sinkhorn": distances.Sinkhorn,
    "swg": distances.SWG,
    "mmd": distances.MMD,
    "stylegan2": stylegan2.StyleGAN2,
    "stylegan2_ct": stylegan2.StyleGAN2CT,
    "stylegan2_debiased_ct": stylegan2.StyleGAN2DebiasedCT,
}
