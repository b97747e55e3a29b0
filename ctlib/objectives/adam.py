"""Torch's fused Adam, less the bookkeeping that takes longer than a toy network's update."""

from typing import Any

import torch


class Adam(torch.optim.Adam):
    """The same kernel and the same stored state. It takes no options but rates and betas."""

    def __init__(self, groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        super().__init__(groups, betas=betas, fused=True)

    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (learning := [p for p in group["params"] if p.grad is not None]):
                continue
            states = [self.state[p] or self._start(p) for p in learning]
            counts, means, squares = (
                [state[key] for state in states] for key in ("step", "exp_avg", "exp_avg_sq")
            )
            torch._foreach_add_(counts, 1)
            if not learning[0].is_meta:  # the kernel needs values
                gradients, (beta1, beta2) = [p.grad for p in learning], group["betas"]
                options = {key: group[key] for key in ("lr", "weight_decay", "eps")}
                with torch.no_grad():
                    torch._fused_adam_(
                        *(learning, gradients, means, squares, [], counts),
                        **options | {"beta1": beta1, "beta2": beta2},
                        amsgrad=False,
                        maximize=False,
                    )

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def _start(self, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
        self.state[parameter].update(
            step=parameter.new_zeros((), dtype=torch.float32),
            exp_avg=torch.zeros_like(parameter),
            exp_avg_sq=torch.zeros_like(parameter),
        )
        return self.state[parameter]
