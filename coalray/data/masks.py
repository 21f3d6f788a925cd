"""Converting polygons to masks, and masks to polygons."""

from collections.abc import Sequence
from typing import Any

import contourpy
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as rle

from coalray.data.boxes import Polygon


def run_lengths(polygons: Sequence[Polygon], size: tuple[int, int]) -> dict[str, Any]:
    """Encode the polygons' mask, of this width and height, in COCO's run-length encoding (RLE)."""
    width, height = size
    if not polygons:
        return rle.frPyObjects({"size": [height, width], "counts": [height * width]}, height, width)
    return rle.merge(rle.frPyObjects([list(polygon) for polygon in polygons], height, width))


def pixels_inside(polygons: Sequence[Polygon], size: tuple[int, int]) -> int:
    return int(rle.area(run_lengths(polygons, size)))


def fill(polygons: Sequence[Polygon], size: tuple[int, int]) -> Image.Image:
    """Draw a mask of this width and height that is 255 inside the polygons and 0 elsewhere."""
    if not polygons:
        return Image.new("L", size)
    # Pillow's own polygon drawing would add a pixel to the left and above.
    mask = np.ascontiguousarray(rle.decode(run_lengths(polygons, size)))
    return Image.fromarray(255 * mask)


def trace(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> tuple[Polygon, ...]:
    """Return a polygon around each connected part of a mask, ignoring any holes.

    The mask's top left corner lies at (left, top) in the polygons' coordinates.
    """
    # The padding closes the contours of parts that touch the mask's edge.
    contours = contourpy.contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    # The padding adds 1 to each coordinate, and pixel i has its centre at i + 0.5.
    origin = left - 0.5, top - 0.5
    polygons = []
    for points, offsets in zip(*contours.filled(0.5, 2), strict=True):
        # The outer contour comes before the holes, and ends by repeating its first point.
        outer_end = np.asarray(offsets)[1] - 1
        outer = np.asarray(points)[:outer_end]
        step_in = outer - np.roll(outer, 1, axis=0)
        step_out = np.roll(outer, -1, axis=0) - outer
        is_corner = (step_in != step_out).any(axis=1)
        corners = outer[is_corner] + origin
        polygons.append(tuple(corners.ravel().tolist()))
    return tuple(polygons)
