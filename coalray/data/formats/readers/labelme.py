"""LabelMe: each photo has its own JSON file, which may also hold the photo itself."""

import base64
import json
import math
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from coalray.data.boxes import bounds
from coalray.data.formats.entry import Entry, class_name
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import without_suffix
from coalray.data.sample import Instance

Point = tuple[float, float]

_CIRCLE_POINTS = 32
# LabelMe reserves these two labels, so they are not classes.
_BACKGROUND = "_background_"
_IGNORE = "__ignore__"


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.ending(".json"):
        with listing.parsing(file):
            document = listing.json(file)
            if not isinstance(document, dict) or "shapes" not in document:
                continue
            if entry := _empty_entry(listing, file, document):
                _add_shapes(entry, document["shapes"])
                yield entry


def embedded_photo(label_file: bytes) -> bytes:
    return base64.b64decode(json.loads(label_file)["imageData"])


def _empty_entry(listing: Listing, file: str, document: dict[str, Any]) -> Entry | None:
    """Pair a label file with its photo. A photo file of the same name beats an embedded one."""
    size = float(document.get("imageWidth") or 0), float(document.get("imageHeight") or 0)
    name = without_suffix(file)
    if document.get("imageData") and not listing.matcher.candidates(file, PurePosixPath(name)):
        return Entry(photo=file, label_file=file, size=size, embedded=True)
    photo = listing.matcher.photo_for(file, name, document.get("imagePath") or "")
    return Entry(photo, file, size=size) if photo else None


def _add_shapes(entry: Entry, shapes: list[dict[str, Any]]) -> None:
    """Add the objects to an entry. Shapes with the same label and group id are one object."""
    objects: dict[object, list[Instance]] = {}
    for number, shape in enumerate(shapes, start=1):
        with entry.reading(f"shape {number}"):
            part = _instance(shape)
            group_id = shape.get("group_id")
            key = number if group_id is None else (part.label, group_id)
            objects.setdefault(key, []).append(part)
    for parts in objects.values():
        label = parts[0].label
        if label == _BACKGROUND:
            continue
        box = bounds(*(part.box for part in parts))
        polygons = tuple(polygon for part in parts for polygon in part.polygons)
        entry.instances.append(Instance(label, box, polygons, ignored=label == _IGNORE))


def _instance(shape: dict[str, Any]) -> Instance:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    shape_type = shape.get("shape_type") or "polygon"
    if shape_type == "circle":  # Its two points are the centre and a point on the rim.
        points = _circle(centre=points[0], radius=math.dist(*points))
    elif shape_type not in ("polygon", "rectangle", "mask"):
        raise ValueError(f"a {shape_type} has no area")
    polygon = tuple(value for point in points for value in point)
    is_outline = shape_type in ("polygon", "circle") and len(points) > 2
    polygons = (polygon,) if is_outline else ()
    return Instance(class_name(shape["label"]), bounds(polygon), polygons)


def _circle(centre: Point, radius: float) -> list[Point]:
    x, y = centre
    angles = [math.tau * index / _CIRCLE_POINTS for index in range(_CIRCLE_POINTS)]
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
