"""What a notebook's ``study`` cells call: methods, parameters, runs, measures and claims."""

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.images import Images, natural_shape, open_source
from ctlib.data.toy import MIXTURES, TOYS_2D, toy_mixture
from ctlib.devices import autocast, has_bfloat16
from ctlib.errors import UserError, missing_extra
from ctlib.files import plain_name
from ctlib.metrics.curves import PRCurve, pr_curve_discrete
from ctlib.metrics.digit_classifier import NOT_A_DIGIT, read_digits
from ctlib.metrics.digits import digit_metrics, nearest_images, nearest_ratio
from ctlib.metrics.toy import FOUND_SHARE, NEAR, mode_metrics, sliced_wasserstein
from ctlib.models import Backbone, Generator, rows
from ctlib.objectives.base import Batch, Objective
from ctlib.objectives.ct import CorrectedCT, DebiasedCT, NavigatorObjective
from ctlib.objectives.feature_ct import AdversarialCT, EncoderObjective, GanDebiasedCT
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
