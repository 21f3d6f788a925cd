"""Colour jitter: random brightness, contrast and tint."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from coalray.detector.augmentation.arrays import to_device
from coalray.detector.data.sampler import TrainingSample

_MAX_BRIGHTNESS = 1.35
_MAX_CONTRAST = 1.15
_MAX_TINT = 1.05


def colour_jitter(
    samples: Sequence[TrainingSample],
    enabled: bool,
    random: np.random.Generator,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Draw a gain and a bias (N, 3, 1, 1), by which a pixel becomes `pixel * gain + bias`."""
    shape = len(samples), 5, 1, 1  # brightness, contrast, and a tint for each of three channels
    exponents = random.uniform(-1, 1, shape) if enabled else np.zeros(shape)
    brightness = _MAX_BRIGHTNESS ** exponents[:, :1]
    contrast = _MAX_CONTRAST ** exponents[:, 1:2]
    tint = _MAX_TINT ** exponents[:, 2:]

    # Contrast scales each pixel's distance from the mean colour, which the image's border holds.
    mean_colours = torch.stack([sample.pixels[0, 0] for sample in samples])
    mean_colours = mean_colours.to(device, non_blocking=True)
    weights = brightness * tint * np.stack([contrast, 1 - contrast])
    gain, mean_weight = to_device(weights, device)
    return gain, mean_weight * mean_colours[..., None, None]
