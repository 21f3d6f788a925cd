"""COCO: one JSON file for many photos."""

import cmath
import math
from collections.abc import Iterator
from typing import Any

from pycocotools import mask as rle

from coalray.data.boxes import Box, Polygon, bounds
from coalray.data.formats.listing import (
    Entry,
    Listing,
    class_name,
    split_in_name,
    split_in_path,
)
from coalray.data.images import MAX_PIXELS
from coalray.data.masks import trace
from coalray.data.sample import Instance


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.ending(".json"):
        with listing.parsing(file):
            document = listing.json(file)
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
                yield from _entries(listing, file, document)


def _entries(listing: Listing, file: str, document: dict[str, Any]) -> list[Entry]:
    names = {
        _id(category["id"]): class_name(category["name"]) for category in document["categories"]
    }
    split = split_in_path(file) or split_in_name(file)
    entries: dict[str, Entry | None] = {}
    photos = listing.photos_for(file, [image["file_name"] for image in document["images"]])
    for image in document["images"]:
        if _id(image["id"]) in entries:
            raise ValueError(f"two images have the id {image['id']}")
        photo = photos.get(image["file_name"])
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        entries[_id(image["id"])] = Entry(photo, file, size=size, split=split) if photo else None
    for number, annotation in enumerate(document["annotations"], start=1):
        if (owner := _id(annotation["image_id"])) not in entries:
            listing.report(file, "missing-photo", f"Its images lack the id {owner}.")
        elif entry := entries[owner]:
            with entry.reading(f"annotation {annotation.get('id', number)}"):
                entry.instances.append(_instance(annotation, names))
    return [entry for entry in entries.values() if entry]


def _id(value: object) -> str:
    return str(value).removesuffix(".0")


def _instance(annotation: dict[str, Any], names: dict[str, str]) -> Instance:
    if (category := _id(annotation["category_id"])) not in names:
        raise ValueError(f"there is no category {category}")
    crowd = bool(int(annotation.get("iscrowd") or 0))
    polygons = _polygons(annotation.get("segmentation") or [])
    if polygons and not annotation.get("bbox"):
        box = bounds(*polygons)
    else:
        x, y, width, height = map(float, annotation["bbox"])
        box = x, y, x + width, y + height
    if degrees := float((annotation.get("attributes") or {}).get("rotation") or 0):
        polygons = polygons or (_rotated(box, degrees),)
        box = bounds(*polygons)
    return Instance(names[category], box, polygons, ignored=crowd)


def _rotated(box: Box, degrees: float) -> Polygon:
    """CVAT writes a turned box as it was before turning, with the angle beside it."""
    x0, y0, x1, y1 = box
    centre, turn = complex(x0 + x1, y0 + y1) / 2, cmath.rect(1, math.radians(degrees))
    corners = complex(x0, y0), complex(x1, y0), complex(x1, y1), complex(x0, y1)
    turned = (centre + (corner - centre) * turn for corner in corners)
    return tuple(value for corner in turned for value in (corner.real, corner.imag))


def _polygons(segmentation: Any) -> tuple[Polygon, ...]:
    if isinstance(segmentation, list):
        return tuple(tuple(map(float, polygon)) for polygon in segmentation if len(polygon) >= 6)
    height, width = segmentation["size"]
    if height * width > MAX_PIXELS:
        raise ValueError(f"its mask has more than {MAX_PIXELS:,} pixels")
    if isinstance(segmentation["counts"], list):
        segmentation = rle.frPyObjects(segmentation, height, width)
    return trace(rle.decode(segmentation) > 0)
