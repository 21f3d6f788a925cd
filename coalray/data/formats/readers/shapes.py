"""The numbers and shapes that several formats have in common."""

import cmath
import math

from coalray.data.boxes import Box, Polygon, bounds
from coalray.data.sample import Instance

_ELLIPSE_POINTS = 32


def parse_number(value: str | float) -> float:
    """Read a number, which a tool in some countries writes with a decimal comma."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except ValueError:
        raise ValueError(f"'{value}' is not a number") from None


def outlined(label: str, *polygons: Polygon) -> Instance:
    return Instance(label, bounds(*polygons), polygons)


def rotated_box(label: str, box: Box, degrees: float) -> Instance:
    """Make an object of a box that is turned clockwise about its centre, as CVAT writes one."""
    return outlined(label, rotated_corners(box, degrees)) if degrees else Instance(label, box)


def rotated_corners(box: Box, degrees: float) -> Polygon:
    x0, y0, x1, y1 = box
    centre = complex(x0 + x1, y0 + y1) / 2
    corners = complex(x0, y0), complex(x1, y0), complex(x1, y1), complex(x0, y1)
    return _rotated([corner - centre for corner in corners], centre, degrees)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Polygon:
    angles = [math.tau * index / _ELLIPSE_POINTS for index in range(_ELLIPSE_POINTS)]
    offsets = [complex(radius_x * math.cos(angle), radius_y * math.sin(angle)) for angle in angles]
    return _rotated(offsets, complex(x, y), degrees)


def _rotated(offsets: list[complex], centre: complex, degrees: float) -> Polygon:
    """Turn points about a centre, taking them as complex numbers."""
    rotation = cmath.rect(1, math.radians(degrees))
    values: list[float] = []
    for offset in offsets:
        point = centre + offset * rotation
        values += point.real, point.imag
    return tuple(values)
