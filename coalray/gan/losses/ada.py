"""ADA, adaptive discriminator augmentation (Karras et al., 2020).

Real and generated images pass through the same differentiable transforms, each applied with
probability p, which rises while the discriminator overfits. As long as each transform is sometimes
left out, the generator can match the augmented images only by matching the real ones.

Ours departs from the paper in three ways. It has seven transforms, not eighteen. Its overfitting
heuristic r_t compares real scores with fake ones, not with zero. And p moves at a pace that is set
in passes over the dataset, not in images, because a small dataset is memorised sooner.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.gan.losses.adversarial import DiscriminatorScores
from coalray.training.distributed import DistributedContext

_TARGET_R_T = 0.6
"""At this r_t, the real image has the higher score in four pairs out of five."""
_RAMP_EPOCHS = 1000
"""The number of passes over the examples in which p can go from 0 to 1."""

_TRANSFORMS = 7
# These are standard deviations. A shift is in half-widths and a rotation in radians. Zoom,
# contrast and saturation are the logarithms of factors.
_SHIFT, _ZOOM, _ROTATION = 0.125, 0.15, 0.3
_BRIGHTNESS, _CONTRAST, _SATURATION = 0.2, 0.3, 0.5


class ADA(nn.Module):
    strength: Tensor
    """The name under which checkpoints store p."""

    def __init__(self, max_p: float, examples: int, batch: int) -> None:
        super().__init__()
        self._max_p = max_p
        self._p_step = batch / (_RAMP_EPOCHS * examples)
        self.register_buffer("strength", torch.zeros(()))

    @property
    def p(self) -> Tensor:
        """The probability of each transform."""
        return self.strength

    def adapt(self, scores: DiscriminatorScores, distributed: DistributedContext) -> None:
        """Raise p if r_t is above its target, and lower it if r_t is below.

        The paper's r_t is the mean sign of the real scores, but WGAN-GP leaves their level free.
        So ours is the mean sign of real minus fake, over all pairs in the batch.
        """
        r_t = (scores.real[:, None] - scores.fake).detach().sign().mean()
        distributed.all_reduce_mean([r_t])
        self.p.add_(self._p_step * (r_t - _TARGET_R_T).sign())
        self.p.clamp_(0, self._max_p)

    def forward(self, images: Tensor, random: torch.Generator) -> Tensor:
        """Augment images in [-1, 1]. A mask in the fourth channel is moved but not recoloured."""
        shape, device = (len(images), _TRANSFORMS), images.device
        amounts = torch.randn(shape, generator=random, device=device)
        applied = torch.rand(shape, generator=random, device=device) < self.p
        x, y, zoom, rotation, brightness, contrast, saturation = (amounts * applied).T

        moved = _move(images, x, y, zoom, rotation)
        colours = _recolour(moved[:, :3], brightness, contrast, saturation)
        augmented = torch.cat([colours, moved[:, 3:]], dim=1)
        return augmented.contiguous(memory_format=torch.channels_last)


def _move(images: Tensor, x: Tensor, y: Tensor, zoom: Tensor, rotation: Tensor) -> Tensor:
    angle, scale = _ROTATION * rotation, (_ZOOM * zoom).exp()
    cos, sin = angle.cos() * scale, angle.sin() * scale
    matrix = torch.stack([cos, -sin, _SHIFT * x, sin, cos, _SHIFT * y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    # Interpolating would blur away the fine detail that the discriminators need to see.
    return F.grid_sample(
        images, grid, mode="nearest", padding_mode="reflection", align_corners=False
    )


def _recolour(colours: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    grey = colours.mean(dim=1, keepdim=True)
    colours = grey.lerp(colours, (_SATURATION * saturation).exp().view(-1, 1, 1, 1))
    colours = colours * (_CONTRAST * contrast).exp().view(-1, 1, 1, 1)
    return colours + _BRIGHTNESS * brightness.view(-1, 1, 1, 1)
