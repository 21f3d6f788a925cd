"""Adaptive augmentation of all that the discriminators see, against their learning it by heart.

Real and generated images pass through the same differentiable changes. As long as each change is
sometimes left out, the generator can match the changed images only by matching the unchanged ones.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.training.distributed import DistributedContext

_TARGET_LEAD = 0.6
_RAMP_EPOCHS = 1000
"""Passes over the examples in which the strength can go from 0 to 1. Few are learnt sooner."""
_SHIFT, _ZOOM, _TURN = 0.125, 0.15, 0.3
_BRIGHTNESS, _CONTRAST, _SATURATION = 0.2, 0.3, 0.5


class ADA(nn.Module):
    strength: Tensor
    """The chance of each change."""

    def __init__(self, cap: float, examples: int, batch: int) -> None:
        super().__init__()
        self._cap, self._pace = cap, batch / (_RAMP_EPOCHS * examples)
        self.register_buffer("strength", torch.zeros(()))

    def adapt(
        self, real_scores: Tensor, fake_scores: Tensor, distributed: DistributedContext
    ) -> None:
        """Grow stronger while the discriminator ranks over four pairs in five rightly.

        Ranks stand in for the usual sign of the real scores, whose level WGAN-GP leaves free.
        """
        lead = (real_scores[:, None] - fake_scores).detach().sign().mean()
        distributed.all_reduce_mean([lead])
        self.strength.add_(self._pace * (lead - _TARGET_LEAD).sign()).clamp_(0, self._cap)

    def forward(self, images: Tensor, random: torch.Generator) -> Tensor:
        """Images in [-1, 1]. A mask in the fourth channel moves along, and is not recoloured."""
        size, device = (len(images), 7), images.device
        amounts = torch.randn(size, generator=random, device=device)
        amounts = amounts * (torch.rand(size, generator=random, device=device) < self.strength)
        x, y, zoom, turn, brightness, contrast, saturation = amounts.T

        cos, sin = (f(_TURN * turn) * (_ZOOM * zoom).exp() for f in (torch.cos, torch.sin))
        matrix = torch.stack([cos, -sin, _SHIFT * x, sin, cos, _SHIFT * y], dim=1).view(-1, 2, 3)
        grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
        # Nearest, since blur would hide from the discriminators the very detail that they judge.
        moved = F.grid_sample(images, grid, "nearest", "reflection", align_corners=False)

        colours, grey = moved[:, :3], moved[:, :3].mean(dim=1, keepdim=True)
        colours = grey.lerp(colours, (_SATURATION * saturation).exp().view(-1, 1, 1, 1))
        colours = colours * (_CONTRAST * contrast).exp().view(-1, 1, 1, 1)
        colours = colours + _BRIGHTNESS * brightness.view(-1, 1, 1, 1)
        changed = torch.cat([colours, moved[:, 3:]], dim=1)
        return changed.contiguous(memory_format=torch.channels_last)
