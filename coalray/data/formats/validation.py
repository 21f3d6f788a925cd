"""Labels held against their photo: turned, scaled and clipped to its upright pixels."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from coalray.data.boxes import Box, Polygon, area, bounds, intersection
from coalray.data.formats.listing import Entry
from coalray.data.sample import Instance

Report = Callable[[str, str], None]
"""Takes a problem's kind and its message."""

MAX_OBJECTS = 2000
_LEAST_INSIDE = 0.5
_LEAST_AGREEMENT = 0.25
_SLACK = 1.0
_CONTROL = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")


def validate_labels(
    entry: Entry, size: tuple[int, int], orientation: int, report: Report
) -> tuple[Instance, ...] | None:
    """The photo's objects; None if any is unusable, since it would be learnt as background."""
    if (count := len(entry.instances)) > MAX_OBJECTS:
        limit = f"has {count} objects and the limit is {MAX_OBJECTS}"
        report("too-many-objects", f"The photo {entry.photo} {limit}, so it is left out. Tile it.")
        return None
    faults = list(entry.faults)
    placed: list[Instance] = []
    instances = _in_pixels(entry, size, orientation, report)
    if instances is None:
        return None
    for instance in instances:
        inside = intersection(instance.box, (0, 0, *size))
        if _is_just_past_the_edge(instance.box, size):
            report("box-outside-image", f"The box {_text(instance.box)} is off the photo: dropped.")
            continue
        if fault := _fault(instance, inside):
            label = _CONTROL.sub("?", instance.label.strip())
            faults.append(f"the {label} box {_text(instance.box)} {fault}")
            continue
        if max(abs(a - b) for a, b in zip(inside, instance.box, strict=True)) > _SLACK:
            message = f"The box {_text(instance.box)} is clipped to the {size[0]}x{size[1]} photo."
            report("box-outside-image", message)
        polygons = tuple(
            _clipped(polygon, size) for polygon in instance.polygons if _is_outline(polygon)
        )
        if polygons and not _agree(bounds(*polygons), inside):
            report("outline-off-box", f"The outline is not on its box {_text(inside)}: box only.")
            polygons = ()
        if len(polygons) == 1 and _is_just_a_box(polygons[0]):
            polygons = ()
        x0, y0, x1, y1 = (round(float(value), 3) for value in inside)
        placed.append(replace(instance, box=(x0, y0, x1, y1), polygons=polygons))
    for fault in faults:
        report(
            "unusable-box", f"The photo {entry.photo} is left out until this is mended: {fault}."
        )
    return None if faults else tuple(placed)


def _in_pixels(
    entry: Entry, size: tuple[int, int], orientation: int, report: Report
) -> list[Instance] | None:
    width, height = size
    if entry.relative:
        return [instance.scaled(width, height) for instance in entry.instances]
    if not entry.size or not all(entry.size) or entry.size == size or not entry.instances:
        return entry.instances
    if orientation > 4 and entry.size == (height, width):
        return [_turned(instance, orientation, size) for instance in entry.instances]
    across, down = width / entry.size[0], height / entry.size[1]
    sizes = f"The labels are for {entry.size[0]:g}x{entry.size[1]:g} and the photo {width}x{height}"
    if math.isclose(across, down, rel_tol=0.02):
        report("size-mismatch", f"{sizes}, so they are scaled to it.")
        return [instance.scaled(across, down) for instance in entry.instances]
    report("size-mismatch", f"{sizes}, so {entry.photo} is left out. Mend the size or the photo.")
    return None


def _turned(instance: Instance, orientation: int, upright: tuple[int, int]) -> Instance:
    """From the stored pixels to the upright ones, for the four orientations that swap the sides."""

    def turn(polygon: Polygon) -> Polygon:
        xs = [upright[0] - y if orientation in (6, 7) else y for y in polygon[1::2]]
        ys = [upright[1] - x if orientation in (7, 8) else x for x in polygon[0::2]]
        return tuple(value for point in zip(xs, ys, strict=False) for value in point)

    return replace(
        instance, box=bounds(turn(instance.box)), polygons=tuple(map(turn, instance.polygons))
    )


def _fault(instance: Instance, inside: Box) -> str | None:
    if not instance.label.strip():
        return "has no class"
    if _CONTROL.search(instance.label):
        return "has a control character in its class"
    if not all(map(math.isfinite, instance.box)):
        return "is not made of numbers"
    if area(instance.box) == 0:
        return "has no area"
    if area(inside) < _LEAST_INSIDE * area(instance.box):
        return "lies mostly outside the photo"
    if area(inside) < 1:
        return "is smaller than a pixel"
    return None


def _is_just_past_the_edge(box: Box, size: tuple[int, int]) -> bool:
    """Tiling leaves such boxes. They hold no pixel, so none is learnt as background."""
    touching = intersection(box, (-_SLACK, -_SLACK, size[0] + _SLACK, size[1] + _SLACK))
    return area(touching) > 0 and area(intersection(box, (0, 0, *size))) < 1 < area(box) / 4


def _agree(a: Box, b: Box) -> bool:
    return area(intersection(a, b)) >= _LEAST_AGREEMENT * max(area(a), area(b))


def _is_outline(polygon: Polygon) -> bool:
    return len(polygon) % 2 == 0 and all(map(math.isfinite, polygon))


def _is_just_a_box(polygon: Polygon) -> bool:
    """Converters write a box's corners where a format asks for an outline."""
    corners = set(zip(polygon[0::2], polygon[1::2], strict=True))
    return len(corners) == 4 and len(set(polygon[0::2])) == len(set(polygon[1::2])) == 2


def _clipped(polygon: Polygon, size: tuple[int, int]) -> Polygon:
    return tuple(round(float(min(max(v, 0), size[i % 2])), 3) for i, v in enumerate(polygon))


def _text(box: Box) -> str:
    return "({:g}, {:g}, {:g}, {:g})".format(*box)
