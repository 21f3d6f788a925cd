"""A projected discriminator (Sauer et al., 2021): small heads on a frozen, pretrained network.

A discriminator of pixels must learn what texture is from nothing, which is slow on a few dozen
examples. A pretrained network knows that already.

Ours departs from the paper in three ways. It works beside the discriminator of pixels and does not
replace it. It standardises each channel in place of the paper's random mixing across channels and
scales. And it has three heads of three layers each, where the paper has four deeper ones.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from coalray.gan.losses.adversarial import DiscriminatorScores
from coalray.gan.models.growth import elongation_of, side_of
from coalray.training.timm_models import Weights, feature_network

_STRIDES = (4, 8, 16)
_MIN_SIDE, _MAX_SIDE = 64, 256
_HEAD_WIDTH = 64
_BACKDROP = -0.7
"""The dark grey behind an object that has a mask, on the scale from -1 to 1."""
_STD_FLOOR = 0.3
"""This fraction of a whole map's standard deviation is added to that of each of its channels."""


class ProjectedDiscriminator:
    """Only `heads` is trained and stored. The rest follows from the constructor's arguments."""

    def __init__(self, name: str, weights: Weights | None, real: Tensor, bfloat16: bool) -> None:
        """Build heads on the timm model `name`, and standardise its features on `real` images.

        `bfloat16` applies to the frozen network alone.
        """
        device = real.device
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32
        self._network = feature_network(name, weights, _STRIDES).eval().requires_grad_(False)
        self._network.to(device, self._dtype, memory_format=torch.channels_last)
        config = self._network.pretrained_cfg
        self._input_mean = torch.tensor(config["mean"], device=device).view(3, 1, 1)
        self._input_std = torch.tensor(config["std"], device=device).view(3, 1, 1)
        side, elongation = min(max(side_of(real), _MIN_SIDE), _MAX_SIDE), elongation_of(real)
        self._size = side // elongation, side * elongation
        self._statistics = []
        for maps in self._raw_features(real):
            std, mean = torch.std_mean(maps, dim=(0, 2, 3), keepdim=True)
            # Without the floor, a channel that is silent on these images would be blown up.
            self._statistics.append((mean, std + _STD_FLOOR * maps.std()))
        widths = self._network.feature_info.channels()
        self.heads = nn.ModuleList(_head(width) for width in widths).to(device)

    def features(self, images: Tensor) -> list[Tensor]:
        """Compute a standardised map at each stride."""
        pairs = zip(self._raw_features(images), self._statistics, strict=True)
        return [(maps - mean) / std for maps, (mean, std) in pairs]

    def discriminator_loss(
        self, real: list[Tensor], fake: list[Tensor]
    ) -> tuple[Tensor, DiscriminatorScores]:
        """Compute the hinge loss over every patch of every map, and a score for each image."""
        losses, image_scores = [], []
        for head, real_maps, fake_maps in zip(self.heads, real, fake, strict=True):
            patch_scores = head(torch.cat([real_maps, fake_maps.detach()]))
            real_patches, fake_patches = patch_scores.chunk(2)
            losses.append(F.relu(1 - real_patches).mean() + F.relu(1 + fake_patches).mean())
            image_scores.append(patch_scores.mean(dim=(1, 2, 3)))
        real_scores, fake_scores = torch.stack(image_scores).sum(dim=0).chunk(2)
        return torch.stack(losses).sum(), DiscriminatorScores(real_scores, fake_scores)

    def generator_loss(self, fake: list[Tensor]) -> Tensor:
        scores = [head(maps).mean() for head, maps in zip(self.heads, fake, strict=True)]
        return -torch.stack(scores).sum()

    def _raw_features(self, images: Tensor) -> list[Tensor]:
        if images.shape[1] == 4:
            # The object is laid on a dark backdrop, so that the network sees its outline too.
            images = (images[:, :3] - _BACKDROP) * (images[:, 3:] + 1) / 2 + _BACKDROP
        images = ((images + 1) / 2 - self._input_mean) / self._input_std
        images = F.interpolate(images, size=self._size, mode="bilinear")
        images = images.to(self._dtype, memory_format=torch.channels_last)
        return [maps.float() for maps in self._network(images)]


def _head(channels: int) -> nn.Sequential:
    return nn.Sequential(
        spectral_norm(nn.Conv2d(channels, _HEAD_WIDTH, 1)),
        nn.LeakyReLU(0.2),
        spectral_norm(nn.Conv2d(_HEAD_WIDTH, _HEAD_WIDTH, 3, stride=2, padding=1)),
        nn.LeakyReLU(0.2),
        spectral_norm(nn.Conv2d(_HEAD_WIDTH, 1, 1)),
    )
