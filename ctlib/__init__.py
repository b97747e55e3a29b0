"""Conditional transport (Zheng and Zhou, NeurIPS 2021) in PyTorch."""

from ctlib import analytic, data, metrics
from ctlib.transport.costs import CTCosts, ct_costs, ct_loss
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator

__all__ = [
    "CTCosts",
    "GaussianNavigator",
    "MLPNavigator",
    "analytic",
    "ct_costs",
    "ct_loss",
    "data",
    "metrics",
]
