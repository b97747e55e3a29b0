"""Measures of how well samples match a distribution."""

from ctlib.metrics.toy import ModeMetrics, mode_metrics, sliced_wasserstein

__all__ = ["ModeMetrics", "mode_metrics", "sliced_wasserstein"]
