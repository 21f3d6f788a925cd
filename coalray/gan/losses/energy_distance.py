"""The energy distance (Székely and Rizzo, 2013) between generated and real images.

It is taken on descriptors of layout, colour and features. Adversarial training oscillates in these
before it settles, so a short run can end with blue wood. The energy distance has no opponent and
does not oscillate. It is smallest when the two distributions agree, so it also penalises collapse.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LAYOUT_SIDE = 8
_CHROMA_WEIGHT = 3
"""A colour's distance from grey is multiplied by this, so that hue counts beside brightness."""
_MIN_REAL_DISTANCE = 0.01
"""The loss divides by the real images' mean distance, which is zero if they are all alike."""


def descriptors(images: Tensor, features: Sequence[Tensor] = ()) -> list[Tensor]:
    """Compute the coarse layout, the mean colour and each feature map's mean, each (B, length)."""
    colour = images[:, :3].mean(dim=(2, 3))
    chroma = _CHROMA_WEIGHT * (colour - colour.mean(dim=1, keepdim=True))
    return [
        F.adaptive_avg_pool2d(images, _LAYOUT_SIDE).flatten(1),
        torch.cat([colour, chroma], dim=1),
        *(maps.mean(dim=(2, 3)) for maps in features),
    ]


class EnergyDistance(nn.Module):
    """The distance to a queue of the latest real images, which are augmented as the fakes are."""

    def __init__(self, real: list[Tensor]) -> None:
        super().__init__()
        self._real_distances = [
            torch.pdist(rows).mean().clamp(min=_MIN_REAL_DISTANCE) for rows in real
        ]
        for index, rows in enumerate(real):
            self.register_buffer(f"real{index}", rows.contiguous())

    def remember(self, real: list[Tensor]) -> None:
        """Put the descriptors of real images into the queue, in place of the oldest."""
        for queue, rows in zip(self.buffers(), real, strict=True):
            queue.copy_(torch.cat([rows, queue])[: len(queue)])

    def forward(self, fake: list[Tensor]) -> Tensor:
        """Sum 2 E|f - r| - E|f - f'| - E|r - r'| over the descriptors, each over its E|r - r'|."""
        terms = []
        for rows, queue, among_real in zip(fake, self.buffers(), self._real_distances, strict=True):
            twice_between = 2 * torch.cdist(rows, queue).mean()
            among_fake = torch.pdist(rows).mean()
            terms.append((twice_between - among_fake) / among_real - 1)
        return torch.stack(terms).sum()
