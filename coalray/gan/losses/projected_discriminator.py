"""A second discriminator, which looks through a frozen pretrained network.

A discriminator on pixels must learn from nothing what texture is, and on a few dozen examples it
gets there last. This one starts with that knowledge, so only its small heads are trained.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from coalray.training.distributed import DistributedContext
from coalray.training.pretrained import Weights, feature_network

_STRIDES = (4, 8, 16)
_LEAST_SIDE, _MOST_SIDE = 64, 256
_WIDTH = 64
_BACKDROP = -0.7


class ProjectedDiscriminator:
    def __init__(
        self, name: str, weights: Weights | None, real: Tensor, distributed: DistributedContext
    ) -> None:
        """real: some training images, by whose statistics the features are standardised."""
        self._dtype = torch.bfloat16 if distributed.has_bfloat16 else torch.float32
        self._network = feature_network(name, weights, _STRIDES).eval().requires_grad_(False)
        self._network.to(distributed.device, self._dtype, memory_format=torch.channels_last)
        self._mean, self._std = (
            torch.tensor(self._network.pretrained_cfg[key], device=distributed.device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        self._side = min(max(real.shape[-1], _LEAST_SIDE), _MOST_SIDE)
        self._statistics = []
        for maps in self._raw(real):
            spread, level = torch.std_mean(maps, dim=(0, 2, 3), keepdim=True)
            # The floor keeps a channel that is silent on these images from being blown up.
            self._statistics.append((level, spread + 0.3 * maps.std()))
        widths = self._network.feature_info.channels()
        self.heads = nn.ModuleList(map(_head, widths)).to(distributed.device)

    def features(self, images: Tensor) -> list[Tensor]:
        pairs = zip(self._raw(images), self._statistics, strict=True)
        return [(maps - level) / spread for maps, (level, spread) in pairs]

    def discriminator_loss(
        self, real: list[Tensor], fake: list[Tensor]
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The hinge loss on every patch of every map, and each real and fake image's score."""
        losses, by_image = [], []
        for head, ours, theirs in zip(self.heads, real, fake, strict=True):
            scores = head(torch.cat([ours, theirs.detach()]))
            real_scores, fake_scores = scores.chunk(2)
            losses.append(F.relu(1 - real_scores).mean() + F.relu(1 + fake_scores).mean())
            by_image.append(scores.mean(dim=(1, 2, 3)))
        real_scores, fake_scores = torch.stack(by_image).sum(dim=0).chunk(2)
        return torch.stack(losses).sum(), (real_scores, fake_scores)

    def generator_loss(self, fake: list[Tensor]) -> Tensor:
        scores = [head(maps).mean() for head, maps in zip(self.heads, fake, strict=True)]
        return -torch.stack(scores).sum()

    def _raw(self, images: Tensor) -> list[Tensor]:
        if images.shape[1] == 4:  # shown on a dark belt, so that the outline is judged too
            images = (images[:, :3] - _BACKDROP) * (images[:, 3:] + 1) / 2 + _BACKDROP
        images = ((images + 1) / 2 - self._mean) / self._std
        images = F.interpolate(images, size=self._side, mode="bilinear")
        images = images.to(self._dtype, memory_format=torch.channels_last)
        return [maps.float() for maps in self._network(images)]


def _head(channels: int) -> nn.Sequential:
    return nn.Sequential(
        spectral_norm(nn.Conv2d(channels, _WIDTH, 1)),
        nn.LeakyReLU(0.2),
        spectral_norm(nn.Conv2d(_WIDTH, _WIDTH, 3, stride=2, padding=1)),
        nn.LeakyReLU(0.2),
        spectral_norm(nn.Conv2d(_WIDTH, 1, 1)),
    )
