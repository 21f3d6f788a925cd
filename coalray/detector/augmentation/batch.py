"""Assembling a batch of augmented images and their targets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coalray.detector.augmentation.affine import random_affine, sampling_matrices, warp
from coalray.detector.augmentation.arrays import stack_padded, to_device
from coalray.detector.augmentation.colour import colour_jitter
from coalray.detector.augmentation.labels import transform_boxes
from coalray.detector.augmentation.mosaic import Window, mosaic_windows
from coalray.detector.sampler import TrainingSample
from coalray.detector.targets import BACKGROUND, Targets


@dataclass(frozen=True, kw_only=True)
class BatchSpec:
    size: tuple[int, int]
    """The width and height of the network's input."""
    plain_images: int
    """The number of images that show one photo each. They come first in the batch."""
    mosaics: int
    grid: tuple[int, int]
    """The columns and rows of a mosaic."""
    rotation_probability: float
    jitter: bool
    """Whether zoom, position and colour vary. Photos are flipped either way."""

    @property
    def images(self) -> int:
        return self.plain_images + self.mosaics


def augment(
    draw: Callable[[int], list[TrainingSample]], spec: BatchSpec, random: np.random.Generator
) -> tuple[Tensor, Targets]:
    """Make a batch of images (B, 3, H, W), from 0 to 255, and their targets.

    `draw` is asked for one sample for each window. A plain image is a single window.
    """
    layout = _layout(spec, random)
    windows = np.array([window for window, image_indices in layout for _ in image_indices])
    image_of_window = np.concatenate([image_indices for _, image_indices in layout])
    window_sizes = windows[:, 2:] - windows[:, :2]

    samples = draw(len(windows))
    affine = random_affine(
        samples,
        window_sizes,
        random,
        rotation_probability=spec.rotation_probability,
        jitter=spec.jitter,
    )
    matrices = sampling_matrices(samples, affine, spec.size)
    gain, bias = colour_jitter(samples, spec.jitter, random)

    width, height = spec.size
    device = matrices.device
    images = torch.empty(spec.images, height, width, 3, device=device).movedim(-1, 1)
    start = 0
    for (x0, y0, x1, y1), image_indices in layout:
        group = slice(start, start + len(image_indices))
        start = group.stop
        warped = warp(samples[group], matrices[group], x1 - x0, y1 - y0)
        destination = images[image_indices.start : image_indices.stop]
        destination[:, :, y0:y1, x0:x1] = warped * gain[group] + bias[group]

    boxes, labels = transform_boxes([sample.labels for sample in samples], affine, window_sizes)
    window_origins = np.tile(windows[:, None, :2], 2)
    boxes = (boxes + window_origins) / np.tile(spec.size, 2)
    return images.clamp_(0, 255), _targets(boxes, labels, image_of_window, device)


def _layout(spec: BatchSpec, random: np.random.Generator) -> list[tuple[Window, range]]:
    """List each window with the images of the batch that have it.

    All of a batch's mosaics are cut alike, so that one call warps a window for all of them.
    """
    cells = mosaic_windows(spec.size, spec.grid, random)
    layout: list[tuple[Window, range]] = []
    if spec.plain_images:
        layout.append(((0, 0, *spec.size), range(spec.plain_images)))
    if spec.mosaics:
        layout.extend((cell, range(spec.plain_images, spec.images)) for cell in cells)
    return layout


def _targets(
    boxes: NDArray[np.float64],
    labels: NDArray[np.int64],
    image_of_window: NDArray[np.int64],
    device: torch.device,
) -> Targets:
    """Regroup the windows' boxes by image."""
    rows = np.dstack([boxes, labels])  # One table takes only one copy to the device.
    by_image = []
    for image in np.unique(image_of_window):
        in_image = (image_of_window == image)[:, None] & (labels != BACKGROUND)
        by_image.append(rows[in_image])
    table = to_device(stack_padded(by_image), device)
    return Targets(boxes=table[..., :4], labels=table[..., 4].long())
