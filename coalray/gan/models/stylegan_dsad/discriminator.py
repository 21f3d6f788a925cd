"""The discriminator: the generator's mirror, with DSC in place of every spatial convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.config.settings import GeneratorSettings
from coalray.gan.models.stylegan_dsad.dsc import DSC
from coalray.gan.models.stylegan_dsad.growth import Growth
from coalray.gan.models.stylegan_dsad.layers import Conv, Linear, activate


def minibatch_stddev(x: Tensor) -> Tensor:
    """Append the batch's standard deviation as a channel, which gives a collapse away."""
    spread = (x.float().var(dim=0, correction=0) + 1e-8).sqrt().mean().to(x)
    return torch.cat([x, spread.expand(len(x), 1, *x.shape[2:])], dim=1)


class DiscriminatorBlock(nn.Module):
    """Halves the map. The last block, at 4x4, brings it down to one position."""

    def __init__(self, settings: GeneratorSettings, resolution: int) -> None:
        super().__init__()
        conv = DSC if settings.dsc else Conv
        width = settings.width(resolution)
        self.last = resolution == 4
        self.first = conv(width + self.last, width, 3)
        self.second = (
            conv(width, width, 4) if self.last else conv(width, settings.width(resolution // 2), 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = activate(self.first(minibatch_stddev(x) if self.last else x))
        x = activate(self.second(x))
        return x if self.last else F.avg_pool2d(x, 2)


class Discriminator(nn.Module):
    def __init__(self, settings: GeneratorSettings, channels: int) -> None:
        super().__init__()
        self.resolutions = settings.resolutions
        self.from_image = nn.ModuleList(
            Conv(channels, settings.width(resolution), 1) for resolution in self.resolutions
        )
        self.blocks = nn.ModuleList(
            DiscriminatorBlock(settings, resolution) for resolution in self.resolutions
        )
        self.score = Linear(settings.width(4), 1, gain=1)

    def forward(self, images: Tensor, growth: Growth) -> Tensor:
        """(B, channels, resolution, resolution) to (B,): higher is more real."""
        top = self.resolutions.index(growth.resolution)
        x = self.blocks[top](activate(self.from_image[top](images)))
        if growth.fade < 1:
            x = activate(self.from_image[top - 1](F.avg_pool2d(images, 2))).lerp(x, growth.fade)
        for index in reversed(range(top)):
            x = self.blocks[index](x)
        scores: Tensor = self.score(x.flatten(1))
        return scores[:, 0].float()
