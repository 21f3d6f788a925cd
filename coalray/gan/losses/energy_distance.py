"""The energy distance between generated and real images, in layout, colour and features.

Adversarial training circles around these before it settles, and a short run ends mid-circle, with
blue wood. The energy distance has no opponent to circle with. It is smallest when the two
distributions agree, so it also punishes a collapse.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LAYOUT_SIDE = 8
_CHROMA_WEIGHT = 3


def describe(images: Tensor, features: Sequence[Tensor] = ()) -> list[Tensor]:
    """Each (B, length): the coarse layout, the mean colour, and each feature map's mean."""
    colour = images[:, :3].mean(dim=(2, 3))
    chroma = _CHROMA_WEIGHT * (colour - colour.mean(dim=1, keepdim=True))
    return [
        F.adaptive_avg_pool2d(images, _LAYOUT_SIDE).flatten(1),
        torch.cat([colour, chroma], dim=1),
        *(maps.mean(dim=(2, 3)) for maps in features),
    ]


class EnergyDistance(nn.Module):
    """Against the latest real images, which have had the same augmentation as the generated."""

    def __init__(self, real: list[Tensor]) -> None:
        super().__init__()
        self._spreads = [torch.pdist(rows).mean().clamp(min=0.01) for rows in real]
        for index, rows in enumerate(real):
            self.register_buffer(f"real{index}", rows.contiguous())

    def remember(self, real: list[Tensor]) -> None:
        for held, rows in zip(self.buffers(), real, strict=True):
            held.copy_(torch.cat([rows, held])[: len(held)])

    def forward(self, fake: list[Tensor]) -> Tensor:
        """2 E|f - r| - E|f - f'| - E|r - r'|, each description in units of its last term."""
        terms = [
            (2 * torch.cdist(ours, real).mean() - torch.pdist(ours).mean()) / spread - 1
            for ours, real, spread in zip(fake, self.buffers(), self._spreads, strict=True)
        ]
        return torch.stack(terms).sum()
