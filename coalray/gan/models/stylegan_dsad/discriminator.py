"""The discriminator, which mirrors the generator and has a DSC for every spatial convolution."""

import torch
from torch import Tensor, nn

from coalray.config.generator import GeneratorSettings
from coalray.gan.models.growth import Growth, downsample
from coalray.gan.models.interface import Discriminator
from coalray.gan.models.layers import Conv, Linear, activate, full_precision
from coalray.gan.models.stylegan_dsad.dsc import DSC


def minibatch_stddev(x: Tensor) -> Tensor:
    """Append the batch's standard deviation as a channel (Karras et al., 2018).

    This lets the discriminator see a mode collapse, which no single image shows.
    """
    stddev = (x.var(dim=0, correction=0) + 1e-8).sqrt().mean()
    return torch.cat([x, stddev.expand(len(x), 1, *x.shape[2:])], dim=1)


class DiscriminatorBlock(nn.Module):
    """Two convolutions that halve the map. The last block takes 4x4 down to one position."""

    def __init__(self, settings: GeneratorSettings, resolution: int) -> None:
        super().__init__()
        conv = DSC if settings.dsc else Conv
        width = settings.width(resolution)
        self.last = resolution == 4
        if self.last:
            self.first = conv(width + 1, width, 3)  # `minibatch_stddev` adds a channel.
            self.second = conv(width, width, 4)
        else:
            self.first = conv(width, width, 3)
            self.second = conv(width, settings.width(resolution // 2), 3)

    def forward(self, x: Tensor) -> Tensor:
        if self.last:
            # The losses are small differences between scores, which bfloat16 would round away.
            with full_precision(x.device):
                x = activate(self.first(minibatch_stddev(x.float())))
                # The kernel spans the whole map, so it does not matter how the 16 cells lie.
                return activate(self.second(x.reshape(*x.shape[:2], 4, 4)))
        x = activate(self.first(x))
        return downsample(activate(self.second(x)))


class StyleDiscriminator(Discriminator):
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

    def forward(self, images: Tensor, labels: Tensor, growth: Growth) -> Tensor:
        finest = self.resolutions.index(growth.resolution)
        x = self.blocks[finest](activate(self.from_image[finest](images)))
        if growth.fade < 1:
            coarser = activate(self.from_image[finest - 1](downsample(images)))
            x = coarser.lerp(x, growth.fade)
        for index in reversed(range(finest)):
            x = self.blocks[index](x)
        with full_precision(x.device):
            scores: Tensor = self.score(x.flatten(1))
        return scores[:, 0]
