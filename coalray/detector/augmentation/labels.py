"""What an affine transform and a window's edges do to a photo's labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coalray.detector.augmentation.affine import Affine
from coalray.detector.augmentation.arrays import stack_padded
from coalray.detector.data.image_labels import ImageLabels
from coalray.detector.targets import BACKGROUND, IGNORED

_MIN_VISIBLE_FRACTION = 0.35
"""An object with less of its box's area in the window becomes an ignored region."""
_MIN_VISIBLE_SIDE = 2
"""An object that is cropped to fewer pixels than this, and to under half its side, is dropped."""


def transform_boxes(
    images: Sequence[ImageLabels], affine: Affine, window_sizes: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the boxes (N, M, 4) and labels (N, M) that each of N windows shows of its photo.

    Boxes are in the window's own pixels. Padding and objects out of view are `BACKGROUND`.
    """
    outlines = stack_padded([image.outlines for image in images])
    labels = stack_padded([image.classes for image in images]).astype(np.int64)
    from_centre = outlines.mT - affine.centres[:, None, :, None]
    points = affine.matrices[:, None] @ from_centre + window_sizes[:, None, :, None] / 2

    boxes = _visible_boxes(points, window_sizes)
    visible_sides = (boxes[..., 2:] - boxes[..., :2]).clip(min=0)
    whole_sides = np.ptp(points, axis=3)
    mostly_hidden = visible_sides.prod(axis=2) < _MIN_VISIBLE_FRACTION * whole_sides.prod(axis=2)
    out_of_view = (visible_sides < np.minimum(_MIN_VISIBLE_SIDE, whole_sides / 2)).any(axis=2)
    dropped = out_of_view | (labels == BACKGROUND)
    labels[mostly_hidden] = IGNORED
    labels[dropped] = BACKGROUND
    return boxes, labels


def _visible_boxes(
    points: NDArray[np.float64], window_sizes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Bound the part of each outline that its window shows. The points are (N, M, 2, K)."""
    limits = window_sizes[:, None, :, None]
    in_range = (points >= 0) & (points <= limits)
    # A long object can cross the window with none of its points in it. Then they all count.
    starts_before = points.min(axis=3, keepdims=True) < 0
    ends_after = points.max(axis=3, keepdims=True) > limits
    in_range |= starts_before & ends_after & ~in_range.any(axis=3, keepdims=True)
    # A point's x counts if its y is in the window's range, and the other way round.
    counted = np.flip(in_range, axis=2)
    top_left = np.where(counted, points, np.inf).min(axis=3).clip(0, window_sizes[:, None])
    bottom_right = np.where(counted, points, -np.inf).max(axis=3).clip(0, window_sizes[:, None])
    return np.dstack([top_left, bottom_right])
