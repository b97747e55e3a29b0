"""Conditional transport (Zheng and Zhou, NeurIPS 2021) in PyTorch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctlib import analytic, data, metrics, models
    from ctlib.models.perceptual import PerceptualCT
    from ctlib.runs.models import load
    from ctlib.runs.table import load_results
    from ctlib.transport.costs import CTCosts, CTPlans, ct_costs, ct_loss, ct_plans
    from ctlib.transport.debiased import debiased_ct_loss
    from ctlib.transport.head import FeatureHead
    from ctlib.transport.navigators import GaussianNavigator, MLPNavigator

# By default torch's idle threads spin, which makes a step ten times slower beside a busy process.
# OpenMP reads this when torch is first imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__all__ = [
    "CTCosts",
    "CTPlans",
    "FeatureHead",
    "GaussianNavigator",
    "MLPNavigator",
    "PerceptualCT",
    "analytic",
    "ct_costs",
    "ct_loss",
    "ct_plans",
    "data",
    "debiased_ct_loss",
    "load",
    "load_results",
    "metrics",
    "models",
]
# Each name is imported when it is first used, so that `ctlib status` need not wait for torch.
_HOMES = {
    "models.perceptual": ["PerceptualCT"],
    "runs.models": ["load"],
    "runs.table": ["load_results"],
    "transport.costs": ["CTCosts", "CTPlans", "ct_costs", "ct_loss", "ct_plans"],
    "transport.debiased": ["debiased_ct_loss"],
    "transport.head": ["FeatureHead"],
    "transport.navigators": ["GaussianNavigator", "MLPNavigator"],
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ctlib' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), None)
    module = import_module(f"ctlib.{home or name}")
    return globals().setdefault(name, getattr(module, name) if home else module)


def __dir__() -> list[str]:
    return __all__
