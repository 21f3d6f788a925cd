"""Boxes and polygons, and how much boxes overlap, for all code that runs without torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line imports this module, and starts faster without NumPy.
    import numpy as np
    from numpy.typing import NDArray

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 in the upright photo's pixels."""
Polygon = tuple[float, ...]
"""One closed outline as x, y, x, y, ..."""


def bounds(*polygons: Polygon) -> Box:
    """Return the smallest box that holds all the polygons."""
    xs = [x for polygon in polygons for x in polygon[0::2]]
    ys = [y for polygon in polygons for y in polygon[1::2]]
    return min(xs), min(ys), max(xs), max(ys)


def corners(box: Box) -> Polygon:
    x0, y0, x1, y1 = box
    return x0, y0, x1, y0, x1, y1, x0, y1


def area(box: Box) -> float:
    x0, y0, x1, y1 = box
    return max(0.0, x1 - x0) * max(0.0, y1 - y0)


def polygon_area(polygon: Polygon) -> float:
    """Compute the area by the shoelace formula."""
    xs, ys = polygon[0::2], polygon[1::2]
    return abs(sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs)))) / 2


def intersection(a: Box, b: Box) -> Box:
    """Return the box that lies in both. If they are disjoint, it is inside out and has no area."""
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def iou(a: Box, b: Box) -> float:
    """Divide the area of the boxes' intersection by that of their union."""
    overlap = area(intersection(a, b))
    if not overlap:
        return 0.0
    return overlap / (area(a) + area(b) - overlap)


def iou_with_each(box: NDArray[np.float64], boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Compute `iou` between a box that has an area and each row of an (N, 4) array."""
    import numpy as np

    left, top, right, bottom = box.tolist()
    x0, y0, x1, y1 = boxes.T
    width = np.maximum(np.minimum(x1, right) - np.maximum(x0, left), 0)
    height = np.maximum(np.minimum(y1, bottom) - np.maximum(y0, top), 0)
    overlap = width * height
    union = (x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - overlap
    ious: NDArray[np.float64] = overlap / union
    return ious
