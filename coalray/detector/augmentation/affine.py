"""Random affine transforms that show a photo's object in a window, and their effect on pixels.

A window is a whole training image or one cell of a mosaic. Every array here has one row for each
of N windows, and lengths are in the pixels of the network's input.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from coalray.data.perspective import Perspective
from coalray.detector.augmentation.arrays import to_device
from coalray.detector.data.image_cache import BORDER
from coalray.detector.data.sampler import TrainingSample

_MAX_ZOOM = 1.35
_MAX_STRETCH = 1.1
_MAX_SHIFT = 0.06
"""The last random shift is at most this fraction of the window."""
_MIN_SHRINK_TO_FIT = 0.75
"""An object that is too large for its window is scaled down, but not below this factor."""
_EDGE_MARGIN = 0.4
"""A window's centre stays this fraction of the window from the photo's edges, where it can."""
_MAX_OBLIQUE_ANGLE = np.radians(15)
"""A camera that looks along the belt shows things upright, give or take this much."""
_CROP_MARGIN = 4
"""Interpolation and rounding need so many more pixels than a window covers."""


class Affine(NamedTuple):
    """Moves a photo's point p to `matrices @ (p - centres)`, counted from the window's centre."""

    matrices: NDArray[np.float64]
    """(N, 2, 2): rotation, flips and zoom."""
    centres: NDArray[np.float64]
    """(N, 2): the point of the photo that appears at the window's centre."""

    def take(self, rows: slice | NDArray[np.intp]) -> "Affine":
        return Affine(self.matrices[rows], self.centres[rows])


def random_affine(
    samples: Sequence[TrainingSample],
    window_sizes: NDArray[np.int64],
    random: np.random.Generator,
    *,
    rotation_probability: float,
    jitter: bool,
    perspective: Perspective,
) -> Affine:
    """Draw a transform for each sample that keeps its focus in the window."""
    count = len(samples)
    scales = _random_scales(count, jitter, random)
    # A flip along an axis on which size depends would show what the camera never can.
    scales = np.where(np.array(perspective) != 0, np.abs(scales), scales)
    angles = _random_angles(samples, rotation_probability, perspective.is_oblique, random)
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    matrices = rotations * scales[:, None]

    # Shrink the photo if the focus would not fit in the window.
    focus = np.array([sample.focus for sample in samples])
    focus_sizes = _multiply(np.abs(matrices), focus[:, 2:] - focus[:, :2])
    fit = (window_sizes / (focus_sizes + 1)).min(axis=1, keepdims=True)
    shrink = fit.clip(_MIN_SHRINK_TO_FIT, 1)
    matrices = matrices * shrink[..., None]
    inverses = np.linalg.inv(matrices)

    # Put the focus anywhere in the window.
    slack = np.abs(window_sizes - focus_sizes * shrink) / 2
    offsets = _multiply(inverses, slack * random.uniform(-1, 1, (count, 2)))
    centres = (focus[:, :2] + focus[:, 2:]) / 2 + offsets

    # Keep most of the window on the photo.
    filled = np.array([sample.labels.filled for sample in samples])
    margins = np.minimum(_EDGE_MARGIN * _multiply(np.abs(inverses), window_sizes), filled / 2)
    centres = centres.clip(margins, filled - margins)

    if jitter:
        centres = centres + _MAX_SHIFT * random.uniform(-1, 1, (count, 2)) * window_sizes
    else:
        # Only a window that is smaller than the photo still moves to its object.
        centres = np.where(window_sizes >= filled - 1, filled / 2, centres)
    return Affine(matrices, centres)


def _random_scales(count: int, jitter: bool, random: np.random.Generator) -> NDArray[np.float64]:
    """Draw (N, 2) factors for x and y. A negative factor is a flip."""
    zoom = _MAX_ZOOM ** random.uniform(-1, 1, (count, 1))
    stretch = _MAX_STRETCH ** random.uniform(-1, 1, (count, 2))
    flips = np.sign(random.uniform(-1, 1, (count, 2)))
    return zoom * stretch * flips if jitter else flips


def _random_angles(
    samples: Sequence[TrainingSample],
    probability: float,
    upright: bool,
    random: np.random.Generator,
) -> NDArray[np.float64]:
    count = len(samples)
    any_angle = np.pi * random.uniform(-1, 1, count)
    quarter_turn = np.where(random.random(count) < 0.5, np.pi / 2, 0)
    if upright:
        any_angle, quarter_turn = any_angle * _MAX_OBLIQUE_ANGLE / np.pi, np.zeros(count)
    # A box does not say how its object lies in it, so it stays tight only under quarter turns.
    outlined = [sample.labels.outlined for sample in samples]
    angles = np.where(outlined, any_angle, quarter_turn)
    return np.where(random.random(count) < probability, angles, 0)


def _multiply(matrices: NDArray[np.float64], vectors: NDArray[np.number]) -> NDArray[np.float64]:
    return np.asarray(matrices @ vectors[..., None])[..., 0]


def warp(
    samples: Sequence[TrainingSample], affine: Affine, size: tuple[int, int], device: torch.device
) -> Tensor:
    """Resample the images into windows of one width and height, as (N, 3, height, width).

    Only the part of each image that its window reaches is read, so a large photo costs no more.
    """
    oversampling = np.array([sample.labels.oversampling for sample in samples])
    # These take a window's pixel, counted from its centre, to the cached image's pixels.
    matrices = np.linalg.inv(affine.matrices) * oversampling[..., None]
    centres = affine.centres * oversampling + BORDER

    cached_size = np.array(samples[0].pixels.shape[1::-1])
    reach = (np.abs(matrices) @ size).max(axis=0)
    crop_size = np.minimum(np.ceil(reach).astype(int) + _CROP_MARGIN, cached_size)
    origins = (centres - crop_size / 2).round().astype(int).clip(0, cached_size - crop_size)
    crops = [
        sample.pixels[y : y + crop_size[1], x : x + crop_size[0]]
        for sample, (x, y) in zip(samples, origins, strict=True)
    ]
    images = torch.stack(crops).to(device, non_blocking=True).float().movedim(-1, 1)

    # In `grid_sample`'s coordinates a crop spans -1 to 1.
    to_crop = np.dstack([matrices, centres - origins - crop_size / 2]) * 2 / crop_size[:, None]
    per_x, per_y, at_centre = to_device(to_crop, device)[..., None, None].unbind(2)
    width, height = size
    x = torch.arange(width, device=device) - (width - 1) / 2
    y = torch.arange(height, device=device) - (height - 1) / 2
    grid = (per_x * x + at_centre) + per_y * y[:, None]  # (N, 2, height, width)
    return F.grid_sample(images, grid.movedim(1, -1), padding_mode="border", align_corners=False)
