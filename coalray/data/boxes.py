"""Boxes and polygons, and how much boxes overlap. Training uses torchvision's operations."""

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 in the upright photo's pixels."""
Polygon = tuple[float, ...]
"""One closed outline as x, y, x, y, ..."""


def bounds(*polygons: Polygon) -> Box:
    xs = [x for polygon in polygons for x in polygon[0::2]]
    ys = [y for polygon in polygons for y in polygon[1::2]]
    return min(xs), min(ys), max(xs), max(ys)


def area(box: Box) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def intersection(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def iou(a: Box, b: Box) -> float:
    shared = area(intersection(a, b))
    return shared and shared / (area(a) + area(b) - shared)
