"""``toy_experiments/fit_2d``: one generator on any 2-D data set."""

from typing import Any, ClassVar, Literal, Self

from numpy.typing import NDArray
from pydantic import Field, model_validator

from ctlib.data.dataset import Dataset
from ctlib.data.toy import MIXTURES, TOYS_2D, toy_mixture
from ctlib.metrics.toy import NEAR, mode_metrics, sliced_wasserstein
from ctlib.suite.claims import Claim, span
from ctlib.suite.methods import OWN_DATA_LOG_VARIANCE, START_LOG_VARIANCE
from ctlib.suite.parameters import LogVariance, NetworkParameters, Preset
from ctlib.suite.runs import Run
from ctlib.suite.study import Study, snapshot_steps

MIN_NEAR_SHARE = 0.9
MAX_COUPLED_BATCH = 2000  # batch norm cannot be tiled, and this is about 8 GB
MAX_COMPARED = 5000

FITS = Claim(
    id="ct-fits-mixture",
    statement="CT fits a Gaussian mixture without missing a mode",
    source="Appendix E.1",
    reconstructed=True,
    threshold=f"at rho = 0.5, all modes and {MIN_NEAR_SHARE:.0%} of samples within {NEAR} of one",
)


class Fit2dParameters(NetworkParameters):
    dataset: str = Field("8gaussians", min_length=1)
    columns: str | None = None
    batch_size: int = Field(100, ge=1, le=5000)
    backbone: Literal["mlp", "deep_mlp"] = "deep_mlp"
    entropy: bool = False
    debias: float = Field(0.0, ge=0, le=1)
    min_log_variance: LogVariance | None = None

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        start = START_LOG_VARIANCE.get(str(dataset or "8gaussians"), OWN_DATA_LOG_VARIANCE)
        if preset == "paper":
            networks = {"backbone": "mlp", "navigator": "mlp", "log_variance": start}
            rates = {"learning_rate": 2e-4, "navigator_rate": 4e-5, "beta1": 0.5}
            return networks | rates | {"steps": 100_000}
        steps = {"smoke": 200, "quick": 4000}.get(preset, 20_000)
        values = {"steps": steps, "decay_steps": steps, "log_variance": start}
        values |= {"learning_rate": 5e-3, "navigator_rate": 1e-3, "beta1": 0.9}
        if preset in ("cpu", "gpu"):
            values |= {"repeats": 3, "batch_size": 250, "navigator_rate": 2e-4}
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.dataset in MIXTURES and self.dataset not in TOYS_2D:
            raise ValueError(
                f"dataset {self.dataset} is not 2-D: use {', '.join(TOYS_2D)} or a file"
            )
        if self.columns and self.dataset in TOYS_2D:
            raise ValueError(f"columns is for files, and dataset is {self.dataset}: unset it")
        coupled = self.navigator == "mlp" and self.navigator_batch_norm
        if coupled and self.batch_size > MAX_COUPLED_BATCH:
            raise ValueError(
                f"batch_size is {self.batch_size}: use {MAX_COUPLED_BATCH} at most, "
                "or turn navigator_batch_norm off"
            )
        if self.navigator == "mlp" and (self.entropy or self.min_log_variance is not None):
            raise ValueError(
                "entropy and min_log_variance need a temperature: set navigator gaussian"
            )
        if self.backbone == "mlp" and self.batch_size < 2:
            raise ValueError("batch_size is 1: the mlp backbone has batch norm, so use 2 or more")
        return self

    @property
    def corrected(self) -> bool:
        """Whether the loss has one of our own remedies, and so is not the paper's."""
        return bool(self.entropy or self.debias or self.min_log_variance is not None)


class Fit2d(Study[Fit2dParameters]):
    notebook = "toy_experiments/fit_2d"
    parameters = Fit2dParameters
    minutes: ClassVar = {"quick": 0.4, "cpu": 6, "paper": 15}
    sliders: ClassVar = {"rho": (0, 0.1, 0.25, 0.5, 0.75, 1), "batch_size": (4, 16, 100, 256)}
    measured_samples = 5000
    kept_samples = 1000

    def settings(self, parameters: Fit2dParameters) -> dict[str, Any]:
        return {
            "objective": "corrected_ct" if parameters.corrected else "ct",
            "log_every": min(max(parameters.steps // 40, 1), 500),
            "snapshot_steps": snapshot_steps(parameters.steps),
            "snapshot_size": 500,
        }

    def measure(self, samples: NDArray[Any], data: Dataset) -> dict[str, Any]:
        metrics = {}
        if data.mixture:
            metrics = mode_metrics(samples, data.mixture)._asdict()
        real = data.standardise(data.sample(MAX_COMPARED))
        return metrics | {"sliced_wasserstein": sliced_wasserstein(real, data.standardise(samples))}


def judge(parameters: Fit2dParameters, runs: list[Run]) -> list[Claim]:
    if parameters.dataset not in MIXTURES:
        return []
    modes = len(toy_mixture(parameters.dataset).means)
    found = [run.metrics["modes_found"] for run in runs]
    near = [run.metrics["near_share"] for run in runs]
    passes = [f == modes and n >= MIN_NEAR_SHARE for f, n in zip(found, near, strict=True)]
    evidence = (
        f"{span(found)} of {modes} modes and {span(near, '.1%')}, at rho = {parameters.rho:g}"
    )
    preset_steps = parameters.preset_values(parameters.preset, parameters.dataset)["steps"]
    short = parameters.preset == "smoke" or (parameters.steps < preset_steps and not all(passes))
    claim = FITS.model_copy(
        update={"reconstructed": parameters.preset != "paper" or parameters.corrected}
    )
    return [claim.judge(passes if parameters.rho == 0.5 else [], evidence, short)]
