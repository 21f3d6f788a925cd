"""LabelMe: one JSON file for each photo, which it may hold inside."""

import base64
import json
import math
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from coalray.data.boxes import bounds
from coalray.data.formats.listing import Entry, Listing, class_name, own_name
from coalray.data.sample import Instance

_CIRCLE_POINTS = 32


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.ending(".json"):
        with listing.parsing(file):
            document = listing.json(file)
            is_labelme = isinstance(document, dict) and "shapes" in document
            if is_labelme and (entry := _paired(listing, file, document)):
                _add_shapes(entry, document["shapes"])
                yield entry


def embedded_photo(label_file: bytes) -> bytes:
    return base64.b64decode(json.loads(label_file)["imageData"])


def _paired(listing: Listing, file: str, document: dict[str, Any]) -> Entry | None:
    size = float(document.get("imageWidth") or 0), float(document.get("imageHeight") or 0)
    if document.get("imageData") and not listing.candidates(file, PurePosixPath(own_name(file))):
        return Entry(file, file, size=size, embedded=True)
    photo = listing.photo_for(file, own_name(file), document.get("imagePath") or "")
    return Entry(photo, file, size=size) if photo else None


def _add_shapes(entry: Entry, shapes: list[dict[str, Any]]) -> None:
    """Shapes with one label and one group are the parts of one object."""
    groups: dict[object, list[Instance]] = {}
    for number, shape in enumerate(shapes, start=1):
        with entry.reading(f"shape {number}"):
            part, group = _instance(shape), shape.get("group_id")
            groups.setdefault(number if group is None else (part.label, group), []).append(part)
    for parts in groups.values():
        polygons = tuple(polygon for part in parts for polygon in part.polygons)
        label, box = parts[0].label, bounds(*(part.box for part in parts))
        if label != "_background_":
            entry.instances.append(Instance(label, box, polygons, ignored=label == "__ignore__"))


def _instance(shape: dict[str, Any]) -> Instance:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    kind = shape.get("shape_type") or "polygon"
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        turns = (math.tau * index / _CIRCLE_POINTS for index in range(_CIRCLE_POINTS))
        points = [(x + radius * math.cos(turn), y + radius * math.sin(turn)) for turn in turns]
    elif kind not in ("polygon", "rectangle", "mask"):
        raise ValueError(f"a {kind} has no area")
    polygon = tuple(value for point in points for value in point)
    outlined = kind in ("polygon", "circle") and len(points) > 2
    return Instance(class_name(shape["label"]), bounds(polygon), (polygon,) if outlined else ())
