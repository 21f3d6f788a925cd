"""LabelMe: one JSON file for each photo, which it may hold inside."""

import base64
import json
import math
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from coalray.data.listing import Entry, Listing, foreign_path
from coalray.data.sample import Instance, bounds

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
    here = PurePosixPath(file)
    if document.get("imageData"):
        # The embedded pixels are the ones that were drawn on: only its own twin may stand in.
        twins = listing.namesakes(PurePosixPath(here.stem))
        if not any(PurePosixPath(twin).parent == here.parent for twin in twins):
            return Entry(file, file, size=size, embedded=True)
    photo = listing.photo_for(file, here.stem, str(foreign_path(document.get("imagePath") or "")))
    return Entry(photo, file, size=size) if photo else None


def _add_shapes(entry: Entry, shapes: list[dict[str, Any]]) -> None:
    """Shapes with one label and one group are the parts of one object."""
    groups: dict[object, list[Instance]] = {}
    for number, shape in enumerate(shapes, start=1):
        with entry.reading(f"shape {number}"):
            part, group = _instance(shape), shape.get("group_id")
            groups.setdefault(number if group is None else (part.label, group), []).append(part)
    for parts in groups.values():
        rings = tuple(ring for part in parts for ring in part.rings)
        entry.instances.append(Instance(parts[0].label, bounds(*(p.box for p in parts)), rings))


def _instance(shape: dict[str, Any]) -> Instance:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    kind = shape.get("shape_type") or "polygon"
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        turns = (math.tau * index / _CIRCLE_POINTS for index in range(_CIRCLE_POINTS))
        points = [(x + radius * math.cos(turn), y + radius * math.sin(turn)) for turn in turns]
    elif kind not in ("polygon", "rectangle", "mask"):
        raise ValueError(f"a {kind} has no area")
    ring = tuple(value for point in points for value in point)
    outlined = kind in ("polygon", "circle") and len(points) > 2
    return Instance(str(shape["label"]), bounds(ring), (ring,) if outlined else ())
