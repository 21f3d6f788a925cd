"""COCO: one JSON file labels many photos."""

from collections.abc import Iterator
from typing import Any

from pycocotools import mask as rle

from coalray.data.boxes import Polygon, bounds
from coalray.data.formats.entry import Entry, class_name
from coalray.data.formats.listing import Listing
from coalray.data.formats.readers.shapes import parse_number, rotated_corners
from coalray.data.formats.split_names import split_in_name, split_in_path
from coalray.data.images import MAX_PIXELS
from coalray.data.masks import trace
from coalray.data.sample import Instance

_MIN_POLYGON_VALUES = 6
"""A polygon needs three points."""


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.label_files(".json"):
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
                if not _is_deleted(annotation):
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
        entries[image_id] = None
        if photo:
            by_model = image.get("model_labelled") is True
            entries[image_id] = Entry(photo, file, size=size, split=split, model_labelled=by_model)
    return entries


def _id(value: object) -> str:
    """Normalise an id, which one file may write as 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _instance(annotation: dict[str, Any], class_names: dict[str, str]) -> Instance:
    category_id = _id(annotation["category_id"])
    if category_id not in class_names:
        raise ValueError(f"there is no category {category_id}")
    polygons = _polygons(annotation.get("segmentation") or [])
    if polygons and not any(annotation.get("bbox") or ()):
        box = bounds(*polygons)
    else:
        x, y, width, height = map(parse_number, annotation["bbox"])
        box = x, y, x + width, y + height

    # CVAT writes a rotated box as it was before the rotation, with the angle as an attribute.
    attributes = annotation.get("attributes") or {}
    degrees = parse_number(attributes.get("rotation") or 0)
    if degrees:
        polygons = polygons or (rotated_corners(box, degrees),)
        box = bounds(*polygons)
    return Instance(class_names[category_id], box, polygons, ignored=_is_crowd(annotation))


def _is_deleted(annotation: dict[str, Any]) -> bool:
    """Recognise what coco-annotator leaves of a deleted shape."""
    is_empty = "bbox" in annotation and not any(annotation["bbox"] or ())
    has_no_outline = not any(annotation.get("segmentation") or ())
    return annotation.get("deleted") is True or (is_empty and has_no_outline)


def _is_crowd(annotation: dict[str, Any]) -> bool:
    """Tell a true crowd from the mask of one object, which CVAT also marks with `iscrowd`.

    CVAT's annotations are recognised by their `attributes`, which COCO itself does not have.
    """
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and annotation.get("segmentation"):
        return attributes.get("is_crowd") in (True, "true")
    return bool(int(annotation.get("iscrowd") or 0))


def _polygons(segmentation: Any) -> tuple[Polygon, ...]:
    """Read a segmentation, which is a list of polygons or a run-length encoded (RLE) mask."""
    if isinstance(segmentation, list):
        is_flat = bool(segmentation) and not isinstance(segmentation[0], list | dict)
        return tuple(
            tuple(map(parse_number, values))
            for values in ([segmentation] if is_flat else segmentation)
            if len(values) >= _MIN_POLYGON_VALUES
        )
    height, width = segmentation["size"]
    if height * width > MAX_PIXELS:
        raise ValueError(f"its mask has more than {MAX_PIXELS:,} pixels")
    if isinstance(segmentation["counts"], list):  # The run lengths are not compressed.
        segmentation = rle.frPyObjects(segmentation, height, width)
    return trace(rle.decode(segmentation) > 0)
