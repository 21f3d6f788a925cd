"""The polygon that marks the belt in a camera's picture."""

import math
from collections.abc import Sequence
from itertools import combinations

from coalray.data.boxes import Box

Point = tuple[float, float]

_MIN_DOUBLE_AREA = 1e-6


class Region:
    def __init__(self, corners: Sequence[Point]) -> None:
        self.corners = list(corners)
        self._edges = list(zip(corners, [*corners[1:], corners[0]], strict=True))

    def check(self) -> None:
        """Refuse a region, in fractions of the frame, that would leave the belt unwatched."""
        if any(_cross(*first, *second) for first, second in combinations(self._edges, 2)):
            raise ValueError("Its edges cross. Give the corners in order around the belt")
        x0, y0, x1, y1 = self.bounds((1, 1))
        double_area = sum(_turn((0, 0), start, end) for start, end in self._edges)
        if x0 >= x1 or y0 >= y1 or abs(double_area) < _MIN_DOUBLE_AREA:
            raise ValueError("It holds no part of the frame")

    def scaled(self, width: float, height: float) -> "Region":
        return Region([(x * width, y * height) for x, y in self.corners])

    def bounds(self, frame_size: tuple[float, float]) -> Box:
        """Return the box around the region, as far as it lies in the frame."""
        xs, ys = zip(*self.corners, strict=True)
        width, height = frame_size
        return max(0, min(xs)), max(0, min(ys)), min(width, max(xs)), min(height, max(ys))

    def contains(self, point: Point) -> bool:
        return self.width_at(point, belt_angle=90) > 0

    def width_at(self, point: Point, belt_angle: float) -> float:
        """Measure the region across the belt at a point, or return 0 if the point is outside."""
        angle = math.radians(belt_angle)
        # The picture's y points down.
        along, across = (math.cos(angle), -math.sin(angle)), (math.sin(angle), math.cos(angle))
        crossings = []
        for start, end in self._edges:
            start_along, end_along = _offset(start, point, along), _offset(end, point, along)
            if (start_along > 0) != (end_along > 0):
                fraction = start_along / (start_along - end_along)
                first, last = _offset(start, point, across), _offset(end, point, across)
                crossings.append(first + fraction * (last - first))
        crossings.sort()
        for entering, leaving in zip(crossings[0::2], crossings[1::2], strict=True):
            if entering <= 0 <= leaving:
                return leaving - entering
        return 0


def _offset(point: Point, origin: Point, direction: Point) -> float:
    return (point[0] - origin[0]) * direction[0] + (point[1] - origin[1]) * direction[1]


def _turn(a: Point, b: Point, c: Point) -> float:
    """Return twice the triangle's area, with a sign that tells on which side of a-b c lies."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def _cross(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Tell whether the edges a-b and c-d pass through each other."""
    return _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0
