"""Progressive growing (Karras et al., 2018): networks start small and fade in finer blocks."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from coalray.config.generator import GeneratorSettings

MAX_ELONGATION = 4
"""At this elongation, the coarsest map of 16 cells is one cell high."""


class Growth(NamedTuple):
    """How far the networks have grown."""

    resolution: int
    fade: float = 1.0
    """The weight of the newest block's image in its blend with the coarser image before it."""


def progressive_growth(step: int, steps: float, settings: GeneratorSettings) -> Growth:
    """Return the growth at a step of a schedule that has so many steps.

    Each doubling takes two phases of equal length. The first holds the resolution, and the second
    fades in the next block. The steps after `growth_share` train at the final resolution.
    """
    doublings = (settings.resolution // settings.start_resolution).bit_length() - 1
    phase = (step + 1) / (steps * settings.growth_share) * 2 * doublings
    if phase >= 2 * doublings:
        return Growth(settings.resolution)
    finished_doublings, is_fading = divmod(int(phase), 2)
    resolution = settings.start_resolution * 2**finished_doublings
    if is_fading:
        return Growth(2 * resolution, fade=phase % 1)
    return Growth(resolution)


def side_of(images: Tensor) -> int:
    """Return the side of the square that has as many pixels as each of these images."""
    return math.isqrt(images.shape[-2] * images.shape[-1])


def elongation_of(images: Tensor) -> int:
    """Return how many times as wide as that square the images are."""
    return images.shape[-1] // side_of(images)


def upsample(x: Tensor) -> Tensor:
    # CUDA's autocast interpolates in float32, so the result is cast back.
    return F.interpolate(x, scale_factor=2, mode="bilinear").to(x)


def downsample(x: Tensor) -> Tensor:
    """Average each 2x2 cells of a channels-last map."""
    if x.is_cpu:
        return F.avg_pool2d(x, 2)
    # On a GPU the gradient of `avg_pool2d` would take a tenth of a whole step.
    cells = x.movedim(1, -1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return (cells.sum(dim=(2, 4), dtype=x.dtype) / 4).movedim(-1, 1)


def as_grown(images: Tensor, growth: Growth) -> Tensor:
    """Reduce real images to the detail that a generator of this growth can give."""
    images = F.avg_pool2d(images, side_of(images) // growth.resolution)
    if growth.fade < 1:
        images = upsample(F.avg_pool2d(images, 2)).lerp(images, growth.fade)
    return images
