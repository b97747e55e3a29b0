"""Small networks for images with a digit in each channel, which share one digit network.

They learn strokes much sooner than a plain DCGAN. Dense layers join the channels, so which
digits appear together is still the generator's choice, and the encoder can still see it.
"""

from torch import Tensor, nn

from ctlib.models import dcgan
from ctlib.models.layers import scaled, spectral
from ctlib.models.mlp import Generator


class EachChannel(nn.Module):
    """Applies a network to ``(n, channels, ...)`` one channel at a time, and joins the outputs."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, values: Tensor) -> Tensor:
        outputs = self.network(values.flatten(0, 1))
        return outputs.reshape(len(values), -1, *outputs.shape[2:])


def generator(channels: int, size: int, width: float) -> Generator:
    digit = dcgan.small_generator(1, size, width)
    digit[-1] = nn.Tanh()  # a clipped pixel passes no gradient, and a GAN never wins it back
    latent = channels * digit.latent_dim
    mixing = nn.Linear(latent, latent, bias=False)
    nn.init.orthogonal_(mixing.weight)
    return Generator(latent, mixing, nn.Unflatten(1, (channels, -1)), EachChannel(digit))


def encoder(channels: int, _size: int, width: float, features: int, slope: float) -> nn.Sequential:
    own, joint = scaled(width, 128, 256)
    digit = nn.Sequential(*dcgan.small_trunk(1, slope, width))
    return spectral(
        nn.Unflatten(1, (channels, 1)),
        EachChannel(digit),
        nn.Linear(channels * own, joint),
        nn.LeakyReLU(slope),
        nn.Linear(joint, features),
    )
