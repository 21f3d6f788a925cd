"""A photo's labels as arrays, in a form that can be rotated and cropped.

Every object becomes a fixed number of points on its outline. Transforming the points gives the
object's tight box at any angle, which the four corners of its box could not.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coalray.data import boxes
from coalray.data.masks import fill
from coalray.data.sample import Instance, Sample
from coalray.detector.targets import BACKGROUND, IGNORED

OUTLINE_POINTS = 48
_EXTREME_POINTS = 16
"""This many of an outline's points are its outermost corners, in evenly spaced directions."""
_MASK_SIDE = 64


class ImageLabels(NamedTuple):
    outlines: NDArray[np.float64]
    """(M, OUTLINE_POINTS, 2): x and y in the pixels of the network's input."""
    classes: NDArray[np.int64]
    """(M,): a class numbered from 1, or `IGNORED`."""
    filled: NDArray[np.float64]
    """The width and height that the photo takes up in the network's input."""
    oversampling: NDArray[np.float64]
    """How many of the cached image's pixels lie across one of the input's, in x and in y."""
    outlined: bool
    """Whether every object has a polygon, so that its box is known at any angle."""
    masks: NDArray[np.uint8]
    """(M, side, side): each object's mask from 0 to 255, over its box, if masks were asked for."""

    @property
    def object_classes(self) -> NDArray[np.int64]:
        """The classes without those of the ignored regions."""
        return self.classes[self.classes > BACKGROUND]

    @property
    def object_boxes(self) -> NDArray[np.float64]:
        """The boxes (objects, 4) that belong to `object_classes`."""
        outlines = self.outlines[self.classes > BACKGROUND]
        return np.hstack([outlines.min(axis=1), outlines.max(axis=1)])


def image_labels(
    sample: Sample,
    classes: Sequence[str],
    filled: NDArray[np.float64],
    oversampling: NDArray[np.float64],
    with_masks: bool,
) -> ImageLabels:
    """Convert the labels of a photo that is resized to the width and height in `filled`."""
    outlines = np.reshape([_outline(item) for item in sample.instances], (-1, OUTLINE_POINTS, 2))
    numbers = [
        IGNORED if item.ignored else classes.index(item.label) + 1 for item in sample.instances
    ]
    return ImageLabels(
        outlines=outlines * filled / (sample.width, sample.height),
        classes=np.array(numbers, dtype=np.int64),
        filled=filled,
        oversampling=oversampling,
        outlined=bool(sample.objects) and all(item.polygons for item in sample.objects),
        masks=np.array([_mask(item) for item in sample.instances if with_masks], dtype=np.uint8),
    )


def _mask(item: Instance) -> NDArray[np.uint8]:
    """Draw an object's polygons over its box. The mask is empty if it has none."""
    x0, y0, x1, y1 = item.box
    scale = _MASK_SIDE / np.array([x1 - x0, y1 - y0]).clip(min=1e-6)
    polygons = [
        tuple(((np.reshape(polygon, (-1, 2)) - (x0, y0)) * scale).ravel())
        for polygon in item.polygons
    ]
    return np.asarray(fill(polygons, (_MASK_SIDE, _MASK_SIDE)))


def _outline(item: Instance) -> NDArray[np.float64]:
    """Choose an object's points.

    The extreme points give its box after a rotation. The evenly spaced ones give the box of the
    part that remains after a crop.
    """
    corners = _corners(item)
    evenly_spaced = _evenly_spaced_points(corners, OUTLINE_POINTS - _EXTREME_POINTS)
    return np.concatenate([_extreme_points(corners), evenly_spaced])


def _corners(item: Instance) -> NDArray[np.float64]:
    """List the corners of an object's polygons, or of its box if it has no polygon."""
    x0, y0, x1, y1 = item.box
    polygons = item.polygons or [boxes.corners(item.box)]
    corners = np.concatenate([np.reshape(polygon, (-1, 2)) for polygon in polygons])
    # Detections are scored against the box, so the outline is stretched to fit it exactly.
    normalised = (corners - corners.min(axis=0)) / np.ptp(corners, axis=0).clip(min=1e-6)
    return normalised * (x1 - x0, y1 - y0) + (x0, y0)


def _extreme_points(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    angles = np.linspace(0, 2 * np.pi, _EXTREME_POINTS, endpoint=False)
    projections = corners @ np.array([np.cos(angles), np.sin(angles)])  # (corners, directions)
    return corners[projections.argmax(axis=0)]


def _evenly_spaced_points(corners: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    x, y = np.concatenate([corners, corners[:1]]).T
    edge_lengths = np.hypot(np.diff(x), np.diff(y))
    distances = np.concatenate([[0], edge_lengths.cumsum()])
    stops = np.linspace(0, distances[-1], count, endpoint=False)
    return np.stack([np.interp(stops, distances, x), np.interp(stops, distances, y)], axis=1)
