"""What the two studies of Appendix E.3's 1-D mixture share."""

from typing import Any

from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.metrics.density import divergences
from ctlib.metrics.toy import sliced_wasserstein
from ctlib.suite.comparison import C, Comparison
from ctlib.training.spec import RunSpec

POINTS = 5000
SETTINGS = {
    "dataset": "mixture_1d",
    "points": POINTS,
    "backbone": "mlp",
    "navigator": "gaussian",
    "log_variance": -3.0,  # of ten starts and rates on seed 100, this gave the lowest W2
    "learning_rate": 1e-2,
    "navigator_rate": 2e-3,
    "beta1": 0.5,
}
PUBLISHED = {"dataset": "mixture_1d", "points": POINTS, "backbone": "line", "slope": 0.01}
PUBLISHED |= {"navigator": "embedding", "learning_rate": 1e-2, "navigator_rate": 1e-2}
PUBLISHED |= {"beta1": 0.9, "beta2": 0.999}


def settings(preset: str) -> dict[str, Any]:
    return PUBLISHED if preset == "paper" else SETTINGS


class LineStudy(Comparison[C]):
    measured_samples = kept_samples = POINTS

    def observed(self, spec: RunSpec) -> RunSpec:
        moments = {max(spec.steps * part // 20, 1) for part in range(1, 21)}
        snapshots = {"snapshot_steps": tuple(sorted(moments)), "snapshot_size": POINTS}
        return spec.model_copy(update=snapshots)

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        assert data.mixture is not None
        return {
            "w2_squared": sliced_wasserstein(data.items, samples, directions=1) ** 2,
            **divergences(data.items, samples)._asdict(),
            "left_share": float((samples < data.mixture.means.mean()).mean()),
        }
