"""The methods that the toy studies compare, and the settings that each is trained with."""

from typing import Any, NamedTuple

TUNED_STEPS = 1200
SHORT = {"backbone": "deep_mlp", "navigator": "gaussian", "beta1": 0.9}

# The navigator has to end about as sharp as the data's finest structure.
START_LOG_VARIANCE = {
    "8gaussians": -0.4,
    "25gaussians": -2.5,
    "swiss_roll": -4.0,
    "half_moons": -4.0,
}
OWN_DATA_LOG_VARIANCE = -2.5


class Method(NamedTuple):
    label: str
    objective: str
    short: dict[str, Any]
    """Our recipe. In ``COMPARED``, the best of those tried on eight Gaussians with seed 100."""
    published: dict[str, Any] = {}  # noqa: RUF012
    """Where the ``paper`` preset departs from a run's defaults."""

    @property
    def uses_rho(self) -> bool:
        return self.objective.endswith("ct")


def _game(generator: float, critic: float, **others: Any) -> dict[str, Any]:
    return {"learning_rate": generator, "encoder_rate": critic, "beta1": 0.5} | others


def _phi(start: float, rate: float = 1e-3) -> dict[str, Any]:
    return {"log_variance": start, "navigator_rate": rate}


_FAST = {"learning_rate": 1e-2}
_FIVE_CRITIC_STEPS, _ONE_IN_FIVE = {"critic_steps": 5}, {"encoder_interval": 5}
_AS_THEY_ARE = {"generator_first": True, "unit_features": False}
COMPARED = {
    "gan": Method("GAN", "gan", _game(2e-3, 1e-2), {"generator_first": True}),
    "wgan_gp": Method(
        "WGAN-GP", "wgan_gp", _game(5e-3, 5e-3) | _FIVE_CRITIC_STEPS, {"generator_interval": 5}
    ),
    "swd": Method("SWD", "swd", _FAST | {"directions": 64}),
    "mmd": Method("MMD", "mmd", _game(5e-3, 1e-2, penalty=0.01), {"penalty": 1.0}),
    "ct": Method("CT", "ct", _FAST | _phi(-0.4, 4e-3)),
    "adversarial_ct": Method(
        "AdvCT",
        "adversarial_ct",
        _game(5e-3, 2e-4, beta1=0.9) | _phi(-1.5) | _ONE_IN_FIVE,
        _AS_THEY_ARE | {"same_noise": True},
    ),
    "gan_ct": Method("CT in GAN", "gan_ct", _game(3e-3, 5e-3) | _phi(-1.5), _AS_THEY_ARE),
    "mmd_ct": Method(
        "CT in MMD", "mmd_ct", _game(5e-3, 1e-2, penalty=0.01) | _phi(-1.5), {"penalty": 1.0}
    ),
    "sliced_ct": Method(
        "CT on slices", "sliced_ct", _FAST | _phi(-2.0) | {"directions": 2}, {"directions": 16}
    ),
}

# fit_2d's quick recipe for 25 Gaussians, and each remedy on top of it.
_PLAIN = {"learning_rate": 5e-3} | _phi(START_LOG_VARIANCE["25gaussians"])
_FLOOR = _PLAIN | {"min_log_variance": -3.0}
REMEDIES = {
    "sharp": Method("no remedy", "ct", _PLAIN),
    "floor": Method("floor", "corrected_ct", _FLOOR),
    "high_rho": Method("rho = 0.8", "corrected_ct", _FLOOR),
    "debiased": Method("debiased", "corrected_ct", _FLOOR | {"debias": 0.25}),
    "entropy": Method("entropy", "corrected_ct", _FLOOR | {"entropy": True}),
    "combined": Method(
        "combined", "corrected_ct", _PLAIN | {"entropy": True, "min_log_variance": -3.4}
    ),
}
METHODS = (
    COMPARED
    | REMEDIES
    | {
        "wasserstein_1d": Method("Wasserstein", "wasserstein_1d", _FAST),
        "sinkhorn": Method("Sinkhorn", "sinkhorn", _FAST),
    }
)


def recipe(name: str, dataset: str, steps: int, published: bool) -> dict[str, Any]:
    """The fields of a run of one method."""
    method = METHODS[name]
    named = {"label": method.label, "objective": method.objective}
    if published and name not in REMEDIES:
        return named | method.published
    fields: dict[str, Any] = named | SHORT | method.short | {"decay_steps": steps}
    if name in ("ct", "sliced_ct") and dataset != "8gaussians":
        fields |= _phi(START_LOG_VARIANCE.get(dataset, OWN_DATA_LOG_VARIANCE))
    if name in COMPARED and method.uses_rho and steps > TUNED_STEPS:
        fields["navigator_rate"] *= TUNED_STEPS / steps  # so that it ends no sharper
    return fields
