"""Checking labels against their photo, and converting them to its upright pixels."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from coalray.data.boxes import Box, Polygon, area, bounds, intersection
from coalray.data.formats.entry import Entry
from coalray.data.images import UPRIGHT, Size, swaps_sides
from coalray.data.sample import Instance

ReportProblem = Callable[[str, str], None]
"""A function that takes a problem's kind and its message."""

MAX_OBJECTS = 2000
_MIN_FRACTION_INSIDE = 0.5
"""A box with less of its area inside the photo becomes an ignored region."""
_MIN_POLYGON_OVERLAP = 0.25
"""The polygons' bounds and the box must overlap by this fraction of the larger of the two."""
_EDGE_TOLERANCE = 1.0
"""A box may reach this many pixels past the photo's edge before its clipping is reported."""
_MIN_AREA = 1
"""A usable box covers at least this many of the photo's pixels."""
_MIN_AREA_PAST_EDGE = 4
"""A smaller box that covers no pixel is taken for a mistake, and not for a leftover of tiling."""
_ASPECT_TOLERANCE = 0.02
"""Labels for another size are scaled if the two aspect ratios differ by at most this fraction."""
_DECIMALS = 3
_CONTROL_CHARACTER = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")


def validate_labels(
    entry: Entry, size: Size, orientation: int, report: ReportProblem
) -> tuple[Instance, ...] | None:
    """Return the entry's objects in the pixels of the upright photo, whose size is `size`.

    Returns None if any object is unusable. The whole photo is then left out, because the
    detector would otherwise learn that object as background.
    """
    if len(entry.instances) > MAX_OBJECTS:
        limit = f"has {len(entry.instances)} objects and the limit is {MAX_OBJECTS}"
        report("too-many-objects", f"The photo {entry.photo} {limit}, so it is left out. Tile it.")
        return None
    instances = _in_upright_pixels(entry, size, orientation, report)
    if instances is None:
        return None

    if entry.instances and _turn_is_unknown(entry, size, orientation):
        message = (
            f"It is stored turned or mirrored (EXIF orientation {orientation}), and its labels are "
            "taken to be drawn on the upright photo. Some tools ignore EXIF: check with --sheet."
        )
        report("exif-orientation", message)

    faults = list(entry.faults)
    valid = []
    for instance in instances:
        box = _format_box(instance.box)
        if not any(instance.box):
            continue  # Several tools write a deleted shape as four zeros.
        if _is_just_past_the_edge(instance.box, size):
            report("box-outside-image", f"The box {box} is off the photo, so it is dropped.")
        elif fault := _find_fault(instance, size):
            label = _CONTROL_CHARACTER.sub("?", instance.label.strip())
            faults.append(f"the {label} box {box} {fault}")
        else:
            valid.append(_clip_instance(instance, size, report))
    for fault in faults:
        message = f"The photo {entry.photo} is left out until this is mended: {fault}."
        report("unusable-box", message)
    return None if faults else tuple(valid)


def _in_upright_pixels(
    entry: Entry, size: Size, orientation: int, report: ReportProblem
) -> list[Instance] | None:
    """Scale or rotate the labels to the photo. Returns None if they are for another shape."""
    width, height = size
    if entry.relative:
        return [instance.scaled(width, height) for instance in entry.instances]
    if entry.size is None or 0 in entry.size:  # The label file gives no size.
        return entry.instances
    if entry.size == size or not entry.instances:
        return entry.instances
    if swaps_sides(orientation) and entry.size == (height, width):
        return [_apply_orientation(instance, orientation, size) for instance in entry.instances]

    label_width, label_height = entry.size
    scale_x, scale_y = width / label_width, height / label_height
    sizes = f"The labels are for {label_width:g}x{label_height:g} and the photo {width}x{height}"
    if math.isclose(scale_x, scale_y, rel_tol=_ASPECT_TOLERANCE):
        report("size-mismatch", f"{sizes}, so they are scaled to it.")
        return [instance.scaled(scale_x, scale_y) for instance in entry.instances]
    report("size-mismatch", f"{sizes}, so {entry.photo} is left out. Mend the size or the photo.")
    return None


def _turn_is_unknown(entry: Entry, size: Size, orientation: int) -> bool:
    """Tell whether the labels could be for either the stored pixels or the upright ones."""
    if orientation == UPRIGHT:
        return False
    width, height = size
    states_a_size = entry.size is not None and 0 not in entry.size
    return not (states_a_size and swaps_sides(orientation) and width != height)


def _apply_orientation(instance: Instance, orientation: int, upright_size: Size) -> Instance:
    """Move labels from the stored pixels to the upright ones, for EXIF orientations 5 to 8."""
    width, height = upright_size
    mirror_x = orientation in (6, 7)
    mirror_y = orientation in (7, 8)

    def transform(polygon: Polygon) -> Polygon:
        values: list[float] = []
        for stored_x, stored_y in zip(polygon[0::2], polygon[1::2], strict=False):
            values.append(width - stored_y if mirror_x else stored_y)
            values.append(height - stored_x if mirror_y else stored_x)
        return tuple(values)

    polygons = tuple(transform(polygon) for polygon in instance.polygons)
    return replace(instance, box=bounds(transform(instance.box)), polygons=polygons)


def _is_just_past_the_edge(box: Box, size: Size) -> bool:
    """Tell whether a box touches the photo from outside, as boxes do after a photo is tiled.

    Such a box covers no pixel, so dropping it turns no object into background.
    """
    width, height = size
    margin = _EDGE_TOLERANCE
    x0, y0, x1, y1 = box
    # A tool that clips such a box itself leaves a line along the edge.
    if (x0 == x1 and x0 in (0, width) and y0 < y1) or (y0 == y1 and y0 in (0, height) and x0 < x1):
        return True
    touches = area(intersection(box, (-margin, -margin, width + margin, height + margin))) > 0
    covers_no_pixel = area(_clip_box(box, size)) < _MIN_AREA
    return touches and covers_no_pixel and area(box) > _MIN_AREA_PAST_EDGE


def _find_fault(instance: Instance, size: Size) -> str | None:
    """Say why an object is unusable, in words that follow "the box"."""
    if not instance.label.strip():
        return "has no class"
    if _CONTROL_CHARACTER.search(instance.label):
        return "has a control character in its class"
    if not all(map(math.isfinite, instance.box)):
        return "is not made of numbers"
    if area(instance.box) == 0:
        return "has no area"
    area_inside = area(_clip_box(instance.box, size))
    if _is_mostly_outside(instance.box, size):
        # A box that is far larger than the photo is in other units, and no object at the edge.
        x0, y0, x1, y1 = instance.box
        if area_inside < _MIN_AREA or x1 - x0 > size[0] or y1 - y0 > size[1]:
            return "lies mostly outside the photo"
    if area_inside < _MIN_AREA:
        return "is smaller than a pixel"
    return None


def _is_mostly_outside(box: Box, size: Size) -> bool:
    return area(_clip_box(box, size)) < _MIN_FRACTION_INSIDE * area(box)


def _clip_instance(instance: Instance, size: Size, report: ReportProblem) -> Instance:
    """Clip an object to the photo, and drop its polygons if they do not outline it."""
    width, height = size
    box = _clip_box(instance.box, size)
    overhang = max(abs(new - old) for new, old in zip(box, instance.box, strict=True))
    if _is_mostly_outside(instance.box, size):
        # So little of an object may not be recognisable, but it is not background either.
        message = (
            f"The box {_format_box(instance.box)} is mostly off the photo, so it becomes an "
            "ignored region."
        )
        report("box-outside-image", message)
        instance = replace(instance, polygons=(), ignored=True)
    elif overhang > _EDGE_TOLERANCE:
        message = f"The box {_format_box(instance.box)} is clipped to the {width}x{height} photo."
        report("box-outside-image", message)

    polygons = tuple(
        _clip_polygon(polygon, size) for polygon in instance.polygons if _is_well_formed(polygon)
    )
    if polygons and not _overlap_enough(bounds(*polygons), box):
        message = f"The outline is not on its box {_format_box(box)}, so only the box is used."
        report("outline-off-box", message)
        polygons = ()
    # Converters write a box's four corners when a format asks for a polygon.
    if len(polygons) == 1 and _is_upright_rectangle(polygons[0]):
        polygons = ()
    x0, y0, x1, y1 = (_rounded(value) for value in box)
    return replace(instance, box=(x0, y0, x1, y1), polygons=polygons)


def _clip_box(box: Box, size: Size) -> Box:
    return intersection(box, (0, 0, *size))


def _clip_polygon(polygon: Polygon, size: Size) -> Polygon:
    width, height = size
    values = []
    for x, y in zip(polygon[0::2], polygon[1::2], strict=True):
        values.append(_rounded(min(max(x, 0), width)))
        values.append(_rounded(min(max(y, 0), height)))
    return tuple(values)


def _overlap_enough(a: Box, b: Box) -> bool:
    return area(intersection(a, b)) >= _MIN_POLYGON_OVERLAP * max(area(a), area(b))


def _is_well_formed(polygon: Polygon) -> bool:
    return len(polygon) % 2 == 0 and all(map(math.isfinite, polygon))


def _is_upright_rectangle(polygon: Polygon) -> bool:
    xs, ys = polygon[0::2], polygon[1::2]
    corners = set(zip(xs, ys, strict=True))
    return len(corners) == 4 and len(set(xs)) == 2 and len(set(ys)) == 2


def _rounded(coordinate: float) -> float:
    return round(float(coordinate), _DECIMALS)


def _format_box(box: Box) -> str:
    return "({:g}, {:g}, {:g}, {:g})".format(*box)
