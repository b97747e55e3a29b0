"""What a notebook's ``study`` cells call: methods, parameters, runs, measures and claims."""

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.objectives.base import Objective
from ctlib.objectives.ct import DebiasedCT, NavigatorObjective
from ctlib.objectives.feature_ct import EncoderObjective
from ctlib.objectives.gan import CriticObjective
from ctlib.study.claims import Claim, NotRun, Outcome, lowest, side_by_side
from ctlib.study.definition import Study
from ctlib.study.images import (
    ACCEPTS,
    ALIASES,
    PAPER_STEPS,
    image_run,
    photo_presets,
    usual_micro_batch,
)
from ctlib.study.measuring import flat_scores, image_metrics, photo_metrics, shared_extractor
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
from ctlib.training.spec import RunSpec

__all__ = ["ACCEPTS", "ALIASES", "FROM_PRESET", "IMAGE_METHODS", "PAPER_STEPS", "SETTINGS"]
__all__ += ["TOY_METHODS", "Claim", "CriticObjective", "Dataset", "DebiasedCT", "EncoderObjective"]
__all__ += ["Method", "NavigatorObjective", "NotRun", "Objective", "Outcome", "Parameters"]
__all__ += ["RunSpec", "Study", "UserError", "between", "flat_scores", "frozen_at", "image_metrics"]
__all__ += ["image_run", "line_metrics", "line_run", "lowest", "photo_metrics", "photo_presets"]
__all__ += ["planar_sets", "plane_metrics", "recipe", "shared_extractor", "side_by_side"]
__all__ += ["moments_of", "span", "start_log_variance", "toy_run", "usual_micro_batch"]
