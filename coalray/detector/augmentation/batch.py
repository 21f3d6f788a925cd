"""Assembling a batch of augmented images and their targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coalray.data.perspective import Perspective
from coalray.detector.augmentation.affine import Affine, random_affine, warp
from coalray.detector.augmentation.arrays import to_device
from coalray.detector.augmentation.colour import colour_jitter
from coalray.detector.augmentation.labels import transform_boxes
from coalray.detector.augmentation.masks import transform_masks
from coalray.detector.augmentation.mosaic import Window, mosaic_windows
from coalray.detector.data.sampler import TrainingSample
from coalray.detector.targets import BACKGROUND, Targets


@dataclass(frozen=True, kw_only=True)
class BatchSpec:
    size: tuple[int, int]
    """The width and height of a training image."""
    plain_images: int
    """The number of images that show one photo each. They come first in the batch."""
    mosaics: int
    grid: tuple[int, int]
    """The columns and rows of a mosaic."""
    rotation_probability: float
    jitter: bool
    """Whether zoom, position and colour vary. Photos are flipped either way."""
    perspective: Perspective
    mask_size: int | None
    """The side of the targets' masks, if they have any."""
    device: torch.device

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
        perspective=spec.perspective,
    )
    gain, bias = colour_jitter(samples, spec.jitter, random, spec.device)

    width, height = spec.size
    images = torch.empty(spec.images, height, width, 3, device=spec.device).movedim(-1, 1)
    start = 0
    for (x0, y0, x1, y1), image_indices in layout:
        group = slice(start, start + len(image_indices))
        start = group.stop
        warped = warp(samples[group], affine.take(group), (x1 - x0, y1 - y0), spec.device)
        destination = images[image_indices.start : image_indices.stop]
        destination[:, :, y0:y1, x0:x1] = warped * gain[group] + bias[group]

    targets = _targets(samples, affine, windows, image_of_window, spec)
    return images.clamp_(0, 255), targets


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
    samples: Sequence[TrainingSample],
    affine: Affine,
    windows: NDArray[np.int64],
    image_of_window: NDArray[np.int64],
    spec: BatchSpec,
) -> Targets:
    """Gather the objects that the windows show, and give each a row of its image's targets."""
    window_sizes = windows[:, 2:] - windows[:, :2]
    boxes, labels = transform_boxes([sample.labels for sample in samples], affine, window_sizes)
    window, index = np.nonzero(labels != BACKGROUND)
    # From here on, each array has one entry for each object that is shown.
    boxes, labels, image = boxes[window, index], labels[window, index], image_of_window[window]
    row = np.zeros_like(image)
    for number in np.unique(image):
        row[image == number] = np.arange(np.sum(image == number))
    shape = spec.images, row.max(initial=0) + 1

    values = np.zeros((*shape, 5))  # One table takes only one copy to the device.
    values[image, row, :4] = (boxes + np.tile(windows[window, :2], 2)) / np.tile(spec.size, 2)
    values[image, row, 4] = labels
    table = to_device(values, spec.device)
    masks = None
    if spec.mask_size:
        side = spec.mask_size
        objects = [(samples[w].labels, i) for w, i in np.stack([window, index], 1).tolist()]
        from_centre = boxes - np.tile(window_sizes[window], 2) / 2
        masks = torch.zeros(*shape, side, side, device=spec.device)
        # Indexing by NumPy's arrays would make the host wait for the GPU.
        cells = to_device(np.stack([image, row]), spec.device).long()
        masks[cells[0], cells[1]] = transform_masks(
            objects, affine.take(window), from_centre, side, spec.device
        )
    return Targets(boxes=table[..., :4], labels=table[..., 4].long(), masks=masks)
