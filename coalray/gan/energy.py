"""The energy distance between generated and real images, in coarse layout and in colour.

Adversarial training circles around these before it settles, and a short run ends mid-circle, with
blue wood. The energy distance has no opponent to circle with. It is smallest when the two
distributions agree, so it also punishes a collapse.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_LAYOUT_SIDE = 8
_CHROMA_WEIGHT = 3


def _describe(images: Tensor) -> tuple[Tensor, Tensor]:
    colour = images[:, :3].mean(dim=(2, 3))
    chroma = _CHROMA_WEIGHT * (colour - colour.mean(dim=1, keepdim=True))
    return F.adaptive_avg_pool2d(images, _LAYOUT_SIDE).flatten(1), torch.cat([colour, chroma], 1)


class EnergyDistance:
    def __init__(self, real: Tensor) -> None:
        small = F.adaptive_avg_pool2d(real, _LAYOUT_SIDE)
        self._real = _describe(torch.cat([small, small.flip(2), small.flip(3), small.flip(2, 3)]))
        self._spreads = [torch.pdist(rows).mean().clamp(min=0.01) for rows in self._real]

    def __call__(self, fake: Tensor) -> Tensor:
        """2 E|f - r| - E|f - f'| - E|r - r'|, in units of the last term."""
        terms = [
            (2 * torch.cdist(ours, real).mean() - torch.pdist(ours).mean()) / spread - 1
            for ours, real, spread in zip(_describe(fake), self._real, self._spreads, strict=True)
        ]
        return torch.stack(terms).sum()
