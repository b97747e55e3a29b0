"""What a notebook's ``study`` cells call: methods, parameters, runs, measures and claims."""

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.images import Images, natural_shape, open_source
from ctlib.data.toy import MIXTURES, TOYS_2D, toy_mixture
from ctlib.errors import UserError
from ctlib.files import plain_name
from ctlib.metrics.curves import PRCurve, pr_curve_discrete
from ctlib.metrics.digit_classifier import NOT_A_DIGIT, read_digits
from ctlib.metrics.digits import digit_metrics, nearest_images, nearest_ratio
from ctlib.metrics.toy import FOUND_SHARE, NEAR, mode_metrics, sliced_wasserstein
from ctlib.objectives.base import Objective
from ctlib.objectives.ct import CorrectedCT, DebiasedCT, NavigatorObjective
from ctlib.objectives.feature_ct import EncoderObjective, GanDebiasedCT
from ctlib.objectives.gan import CriticObjective
from ctlib.runs.spec import RunSpec
from ctlib.study.claims import Claim, NotRun, Outcome, lowest, side_by_side
from ctlib.study.definition import Study
from ctlib.study.images import (
    ACCEPTS,
    PAPER_STEPS,
    image_run,
    photo_presets,
    usual_micro_batch,
)
from ctlib.study.measuring import (
    distance_floor,
    flat_scores,
    image_metrics,
    photo_metrics,
    shared_extractor,
)
from ctlib.study.methods import IMAGE_METHODS, SETTINGS, TOY_METHODS, Method
from ctlib.study.parameters import FROM_PRESET, Parameters, between
from ctlib.study.tables import span
from ctlib.study.toys import (
    frozen_at,
    line_metrics,
    line_run,
    moments_of,
    planar_sets,
    plane_metrics,
    recipe,
    start_log_variance,
    toy_run,
)

__all__ = ["ACCEPTS", "FOUND_SHARE", "FROM_PRESET", "IMAGE_METHODS", "MIXTURES", "NEAR"]
__all__ += ["NOT_A_DIGIT", "PAPER_STEPS", "SETTINGS", "TOYS_2D", "TOY_METHODS", "Claim"]
__all__ += ["CriticObjective", "Dataset", "DebiasedCT", "EncoderObjective", "Images", "Method"]
__all__ += ["NavigatorObjective", "NotRun", "Objective", "Outcome", "PRCurve", "Parameters"]
__all__ += ["RunSpec", "Study", "UserError", "between", "digit_metrics", "flat_scores", "frozen_at"]
__all__ += ["image_metrics", "image_run", "line_metrics", "line_run", "load_digits", "lowest"]
__all__ += ["mode_metrics", "moments_of", "natural_shape", "nearest_images", "nearest_ratio"]
__all__ += ["open_source", "photo_metrics", "photo_presets", "plain_name", "planar_sets"]
__all__ += ["plane_metrics", "pr_curve_discrete", "read_digits", "recipe", "shared_extractor"]
__all__ += ["side_by_side", "sliced_wasserstein", "span", "start_log_variance", "toy_mixture"]
__all__ += ["CorrectedCT", "GanDebiasedCT", "distance_floor", "toy_run", "usual_micro_batch"]
