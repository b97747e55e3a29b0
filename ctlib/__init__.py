"""Conditional transport (Zheng and Zhou, NeurIPS 2021) in PyTorch."""

from ctlib import analytic, data, metrics, models
from ctlib.transport.costs import CTCosts, CTPlans, ct_costs, ct_loss, ct_plans
from ctlib.transport.debiased import debiased_ct_loss
from ctlib.transport.head import FeatureHead
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator

__all__ = [
    "CTCosts",
    "CTPlans",
    "FeatureHead",
    "GaussianNavigator",
    "MLPNavigator",
    "analytic",
    "ct_costs",
    "ct_loss",
    "ct_plans",
    "data",
    "debiased_ct_loss",
    "metrics",
    "models",
]
