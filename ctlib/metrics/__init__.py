"""Measures of how well samples match a distribution."""

from ctlib.metrics.curves import PRCurve, pr_curve_classifier, pr_curve_discrete, pr_curve_kmeans
from ctlib.metrics.distances import frechet_distance, inception_score, kid
from ctlib.metrics.features import image_features
from ctlib.metrics.neighbours import KNNScores, knn_scores
from ctlib.metrics.stacked import StackedScore, stacked_mnist_score
from ctlib.metrics.toy import ModeMetrics, mode_metrics, sliced_wasserstein

__all__ = [
    "KNNScores",
    "ModeMetrics",
    "PRCurve",
    "StackedScore",
    "frechet_distance",
    "image_features",
    "inception_score",
    "kid",
    "knn_scores",
    "mode_metrics",
    "pr_curve_classifier",
    "pr_curve_discrete",
    "pr_curve_kmeans",
    "sliced_wasserstein",
    "stacked_mnist_score",
]
