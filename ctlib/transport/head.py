"""The layer that turns a discriminator into CT's feature encoder."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


class FeatureHead(nn.Linear):
    """Replaces a discriminator's last layer: a dense layer whose output has unit length.

    The encoder maximises the loss, and with no bound on its features it would win by scaling them
    up. On unit vectors the cost of a pair is ``2 - 2 cos``, between 0 and 4. The input ``(n, ...)``
    is flattened, so a feature map can go straight in. The output ``(n, features)`` is at least
    float32, also under autocast. ``spectral_norm`` applies as to ``nn.Linear``.

    Args:
        in_features: Numbers per sample that the rest of the discriminator puts out.
        features: Width of the output, 2 or more. The paper uses 256.

    Example:
        >>> import torch, ctlib
        >>> ctlib.FeatureHead(64 * 4 * 4)(torch.randn(8, 64, 4, 4)).shape
        torch.Size([8, 256])
    """

    def __init__(self, in_features: int, features: int = 256) -> None:
        if features < 2:
            raise ValueError(
                f"features is {features}, but a width of one cannot work: at unit length a single "
                "number is always +1 or -1 and passes no gradient, so use 2 or more, such as 256"
            )
        if in_features < 1:
            raise ValueError(f"in_features must be at least 1, not {in_features}")
        super().__init__(in_features, features)

    def forward(self, hidden: Tensor) -> Tensor:
        if hidden.ndim < 2 or hidden.shape[1:].numel() != self.in_features:
            raise ValueError(
                f"this head takes a batch with {self.in_features} numbers per sample, but its "
                f"input has shape {tuple(hidden.shape)}: set in_features to match"
            )
        features = super().forward(hidden.flatten(1))
        return normalize(features.to(torch.promote_types(features.dtype, torch.float32)))
