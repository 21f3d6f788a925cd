"""Progressive growing: which resolution a step trains at, and how far its block has faded in."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from coalray.config.settings import GeneratorSettings


class Growth(NamedTuple):
    resolution: int
    fade: float = 1.0
    """The weight of the newest block, against the coarser image that it replaces."""


def growth_at(step: int, settings: GeneratorSettings) -> Growth:
    """Equal phases of hold, fade in, hold, ... fade in; then the final resolution to the end."""
    doublings = (settings.resolution // settings.start_resolution).bit_length() - 1
    phase = (step + 1) / (settings.steps * settings.growth_share) * 2 * doublings
    if phase >= 2 * doublings:
        return Growth(settings.resolution)
    resolution = settings.start_resolution << (int(phase) + 1) // 2
    return Growth(resolution, phase % 1 if int(phase) % 2 else 1.0)


def upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear").to(x)  # CUDA's autocast widens it


def as_grown(images: Tensor, growth: Growth) -> Tensor:
    """Real images with only the detail that the generator can give at this point."""
    images = F.avg_pool2d(images, images.shape[-1] // growth.resolution)
    if growth.fade < 1:
        images = upsample(F.avg_pool2d(images, 2)).lerp(images, growth.fade)
    return images
