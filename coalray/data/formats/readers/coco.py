"""COCO: one JSON file labels many photos."""

import cmath
import math
from collections.abc import Iterator
from typing import Any

from pycocotools import mask as rle

from coalray.data.boxes import Box, Polygon, bounds
from coalray.data.formats.entry import Entry, class_name
from coalray.data.formats.listing import Listing
from coalray.data.formats.split_names import split_in_name, split_in_path
from coalray.data.images import MAX_PIXELS
from coalray.data.masks import trace
from coalray.data.sample import Instance

_MIN_POLYGON_VALUES = 6
"""A polygon needs three points."""


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.ending(".json"):
        with listing.parsing(file):
            document = listing.json(file)
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
                yield from _entries(listing, file, document)


def _entries(listing: Listing, file: str, document: dict[str, Any]) -> list[Entry]:
    class_names = {
        _id(category["id"]): class_name(category["name"]) for category in document["categories"]
    }
    entries = _entries_by_image_id(listing, file, document["images"])
    for number, annotation in enumerate(document["annotations"], start=1):
        image_id = _id(annotation["image_id"])
        if image_id not in entries:
            listing.report(file, "missing-photo", f"Its images lack the id {image_id}.")
        elif entry := entries[image_id]:
            with entry.reading(f"annotation {annotation.get('id', number)}"):
                entry.instances.append(_instance(annotation, class_names))
    return [entry for entry in entries.values() if entry]


def _entries_by_image_id(
    listing: Listing, file: str, images: list[dict[str, Any]]
) -> dict[str, Entry | None]:
    """Make an entry with no objects for each image. An image whose photo is missing gets None."""
    split = split_in_path(file) or split_in_name(file)
    photos = listing.matcher.photos_for(file, [image["file_name"] for image in images])
    entries: dict[str, Entry | None] = {}
    for image in images:
        image_id = _id(image["id"])
        if image_id in entries:
            raise ValueError(f"two images have the id {image['id']}")
        photo = photos.get(image["file_name"])
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        entries[image_id] = Entry(photo, file, size=size, split=split) if photo else None
    return entries


def _id(value: object) -> str:
    """Normalise an id, which one file may write as 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _instance(annotation: dict[str, Any], class_names: dict[str, str]) -> Instance:
    category_id = _id(annotation["category_id"])
    if category_id not in class_names:
        raise ValueError(f"there is no category {category_id}")
    is_crowd = bool(int(annotation.get("iscrowd") or 0))
    polygons = _polygons(annotation.get("segmentation") or [])
    if polygons and not annotation.get("bbox"):
        box = bounds(*polygons)
    else:
        x, y, width, height = map(float, annotation["bbox"])
        box = x, y, x + width, y + height

    # CVAT writes a rotated box as it was before the rotation, with the angle as an attribute.
    attributes = annotation.get("attributes") or {}
    degrees = float(attributes.get("rotation") or 0)
    if degrees:
        polygons = polygons or (_rotated_corners(box, degrees),)
        box = bounds(*polygons)
    return Instance(class_names[category_id], box, polygons, ignored=is_crowd)


def _rotated_corners(box: Box, degrees: float) -> Polygon:
    """Rotate a box about its centre, taking points as complex numbers."""
    x0, y0, x1, y1 = box
    centre = complex(x0 + x1, y0 + y1) / 2
    rotation = cmath.rect(1, math.radians(degrees))
    values: list[float] = []
    for corner in complex(x0, y0), complex(x1, y0), complex(x1, y1), complex(x0, y1):
        rotated = centre + (corner - centre) * rotation
        values += rotated.real, rotated.imag
    return tuple(values)


def _polygons(segmentation: Any) -> tuple[Polygon, ...]:
    """Read a segmentation, which is a list of polygons or a run-length encoded (RLE) mask."""
    if isinstance(segmentation, list):
        return tuple(
            tuple(map(float, values))
            for values in segmentation
            if len(values) >= _MIN_POLYGON_VALUES
        )
    height, width = segmentation["size"]
    if height * width > MAX_PIXELS:
        raise ValueError(f"its mask has more than {MAX_PIXELS:,} pixels")
    if isinstance(segmentation["counts"], list):  # The run lengths are not compressed.
        segmentation = rle.frPyObjects(segmentation, height, width)
    return trace(rle.decode(segmentation) > 0)
