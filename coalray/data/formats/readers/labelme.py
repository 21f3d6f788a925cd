"""LabelMe: each photo has its own JSON file, which may also hold the photo itself."""

import base64
import json
import math
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from coalray.data.boxes import bounds
from coalray.data.formats.drafts import CHECKED, IGNORE, LABELME_VERSION
from coalray.data.formats.entry import Entry, class_name
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import without_suffix
from coalray.data.formats.readers.shapes import ellipse, parse_number
from coalray.data.sample import Instance

_OUTLINES = "polygon", "rotation", "oriented_rectangle", "quadrilateral"
"""X-AnyLabeling's `rotation` and LabelMe's `oriented_rectangle` are given by their corners."""
_BOXES = "rectangle", "mask"
_IMAGE_DATA = re.compile(rb'"imageData"\s*:\s*("[^"]*")')
_BACKGROUND = "_background_"
"""LabelMe reserves this label, so it is not a class."""


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.label_files(".json"):
        with listing.parsing(file):
            document = listing.json(file)
            if not isinstance(document, dict) or "shapes" not in document:
                continue
            if entry := _empty_entry(listing, file, document):
                _add_shapes(entry, document["shapes"])
                entry.checked = _was_saved(document)
                yield entry


def embedded_photo(label_file: bytes) -> bytes:
    """Decode the photo in a label file. It is plain ASCII, whatever the labels' encoding is."""
    found = _IMAGE_DATA.search(label_file.replace(b"\0", b""))  # UTF-16 adds the zeros.
    if not found:
        raise ValueError("its label file holds no photo")
    return base64.b64decode(json.loads(found[1]))


def _was_saved(document: dict[str, Any]) -> bool:
    if document.get("version") != LABELME_VERSION:
        return True
    return (document.get("flags") or {}).get(CHECKED) is True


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
            if not shape["points"] or _is_keypoint(shape, shapes):
                continue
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
        entry.instances.append(Instance(label, box, polygons, ignored=label == IGNORE))


def _is_keypoint(shape: dict[str, Any], shapes: list[dict[str, Any]]) -> bool:
    """Tell whether a shape is a point that belongs to a box or an outline, by their group id."""
    if shape.get("shape_type") != "point" or shape.get("group_id") is None:
        return False
    group = [other for other in shapes if other.get("group_id") == shape["group_id"]]
    return any(other.get("shape_type") != "point" for other in group)


def _instance(shape: dict[str, Any]) -> Instance:
    points = [(parse_number(x), parse_number(y)) for x, y in shape["points"]]
    polygon = tuple(value for point in points for value in point)
    is_outline = len(points) > 2
    shape_type = shape.get("shape_type") or "polygon"
    if shape_type == "circle":  # Its two points are the centre and a point on the rim.
        radius = math.dist(*points)
        polygon, is_outline = ellipse(*points[0], radius, radius), True
    elif shape_type in _BOXES:
        is_outline = False
    elif shape_type not in _OUTLINES:
        raise ValueError(f"a {shape_type} has no area")
    polygons = (polygon,) if is_outline else ()
    return Instance(class_name(shape["label"]), bounds(polygon), polygons)
