"""The rows of a YOLO file: a class number, and then a box or a polygon, perhaps with more."""

from collections.abc import Sequence

from coalray.data.formats.readers.shapes import outlined, parse_number
from coalray.data.sample import Instance

BOX_VALUES = 4
_MIN_POLYGON_VALUES = 6
_MIN_KEYPOINTS = 2
_VISIBLE = 2
_VISIBILITY_FLAGS = 0, 1, _VISIBLE
_KEYPOINT_MARGIN = 0.1
"""A keypoint may lie outside its box by this fraction of the box's side."""
_TOLERANCE = 0.005


def parse_row(line: str) -> list[float]:
    """Split a row into numbers. A comma is a decimal comma, unless the row has decimal points."""
    words = line.replace(",", " ").split() if "." in line else line.split()
    return [parse_number(word) for word in words]


def instance(label: str, values: Sequence[float]) -> Instance:
    """Read the numbers after the class, which are a box's centre and size or else a polygon."""
    if len(values) > BOX_VALUES and len(values) % 2 == 1:
        if not values[-1].is_integer():
            raise ValueError(
                f"it ends in {values[-1]:g}, which is no track id. It may be a detector's "
                "confidence or an angle"
            )
        values = values[:-1]
    if len(values) == BOX_VALUES:
        x, y, width, height = values
        return Instance(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    if len(values) < _MIN_POLYGON_VALUES:
        raise ValueError(f"{len(values)} numbers after the class are neither a box nor a polygon")
    return outlined(label, tuple(values))


def have_keypoints(rows: Sequence[Sequence[float]]) -> bool:
    """Tell whether a dataset's long rows are boxes with keypoints, and not polygons.

    One row can fit both. But the rows of a pose dataset have visibility flags, or else are equally
    long and have their points inside the box that their first four numbers give.
    """
    long_rows = [values for values in rows if len(values) >= _MIN_POLYGON_VALUES]
    flagged = sum(map(_has_flagged_keypoints, long_rows))
    if len({len(values) for values in long_rows}) != 1:
        return flagged > 0 and flagged == len(long_rows)
    # People put some keypoints outside their box, so most rows are enough.
    half = len(long_rows) / 2
    if flagged > half:
        return True
    fitting = [values for values in long_rows if _has_plain_keypoints(values)]
    # A polygon's second point is beside the others, and a box's width and height need not be.
    unlike_polygons = sum(not _in_box(values, values[2], values[3]) for values in fitting)
    return unlike_polygons > half or (unlike_polygons > 0 and len(fitting) == len(long_rows))


def _has_flagged_keypoints(values: Sequence[float]) -> bool:
    rest = values[BOX_VALUES:]
    if len(rest) % 3 != 0 or any(flag not in _VISIBILITY_FLAGS for flag in rest[2::3]):
        return False
    if max(rest[2::3]) == _VISIBLE and len(rest) > 3:
        return True  # No polygon has a 2 among its coordinates.
    points = zip(rest[0::3], rest[1::3], rest[2::3], strict=True)
    return all(_in_box(values, x, y) or (x, y, flag) == (0, 0, 0) for x, y, flag in points)


def _has_plain_keypoints(values: Sequence[float]) -> bool:
    rest = values[BOX_VALUES:]
    if len(rest) % 2 != 0 or len(rest) < 2 * _MIN_KEYPOINTS or _is_parallelogram(values):
        return False
    x, y, width, height = values[:BOX_VALUES]
    overhang = max(width / 2 - min(x, 1 - x), height / 2 - min(y, 1 - y))
    points = zip(rest[0::2], rest[1::2], strict=True)
    labelled = [point for point in points if point != (0, 0)]
    return overhang <= _TOLERANCE and all(_in_box(values, *point) for point in labelled)


def _in_box(values: Sequence[float], x: float, y: float) -> bool:
    centre_x, centre_y, width, height = values[:BOX_VALUES]
    reach = 0.5 + _KEYPOINT_MARGIN
    return abs(x - centre_x) <= reach * width and abs(y - centre_y) <= reach * height


def _is_parallelogram(values: Sequence[float]) -> bool:
    """Recognise the four corners of a rotated box, whose diagonals have the same middle."""
    if len(values) != 2 * BOX_VALUES:
        return False
    x0, y0, x1, y1, x2, y2, x3, y3 = values
    return abs(x0 + x2 - x1 - x3) + abs(y0 + y2 - y1 - y3) <= _TOLERANCE
