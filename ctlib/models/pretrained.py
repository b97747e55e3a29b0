"""The frozen encoder of ``PerceptualCT``: three stages of a ResNet-18 trained on ImageNet."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from ctlib.encoder_file import load_weights

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # the mean and sd of its images


class ResNet18(nn.Module):
    """Turns colour images in [-1, 1] into maps of 64, 128 and 256 channels.

    Each batch norm is folded into its convolution. Untrained, it always has the same weights.
    """

    mean: Tensor
    sd: Tensor

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        mean, sd = torch.tensor(IMAGENET)[..., None, None]
        self.register_buffer("mean", 2 * mean - 1)
        self.register_buffer("sd", 2 * sd)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3)
            self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
            self.layer2 = nn.Sequential(_Block(64, 128), _Block(128, 128))
            self.layer3 = nn.Sequential(_Block(128, 256), _Block(256, 256))
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if pretrained:
            load_weights(self._load)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [max_pool2d(self.conv1((images - self.mean) / self.sd), 3, 2, 1).relu_()]
        for stage in (self.layer1, self.layer2, self.layer3):
            maps.append(stage(maps[-1]))
        return maps[1:]

    def _load(self, state: dict[str, Tensor]) -> None:
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d):
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                gain = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + 1e-5).sqrt()
                weight = state[f"{name}.weight"] * gain[:, None, None, None]
                bias = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * gain
                layer.load_state_dict({"weight": weight, "bias": bias})


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride))

    def forward(self, maps: Tensor) -> Tensor:
        return self.conv2(self.conv1(maps).relu_()).add_(self.downsample(maps)).relu_()
