"""Outlines to masks, and back."""

from collections.abc import Sequence

import contourpy
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as rle

from coalray.data.boxes import Polygon


def fill(polygons: Sequence[Polygon], size: tuple[int, int]) -> Image.Image:
    """A mask that is 255 inside the rings."""
    if not polygons:
        return Image.new("L", size)
    # Pillow's own polygons grow by a pixel to the left and above.
    parts = rle.frPyObjects([list(polygon) for polygon in polygons], size[1], size[0])
    return Image.fromarray(255 * np.ascontiguousarray(rle.decode(rle.merge(parts))))


def trace(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> tuple[Polygon, ...]:
    """The outer outline of each part of a mask whose corner lies at (left, top)."""
    contours = contourpy.contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    polygons = []
    for points, offsets in zip(*contours.filled(0.5, 2), strict=True):
        outer = np.asarray(points)[: np.asarray(offsets)[1] - 1]
        turns = outer - np.roll(outer, 1, axis=0) != np.roll(outer, -1, axis=0) - outer
        corners = outer[turns.any(axis=1)] + (left - 0.5, top - 0.5)
        polygons.append(tuple(corners.ravel().tolist()))
    return tuple(polygons)
