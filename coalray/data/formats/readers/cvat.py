"""CVAT's own XML, "for images" and "for video": one file labels many photos."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from lxml import etree

from coalray.data.formats.drafts import CHECKED
from coalray.data.formats.entry import Entry
from coalray.data.formats.inventory import parent, stem
from coalray.data.formats.listing import Listing
from coalray.data.formats.readers.shapes import ellipse, outlined, parse_number, rotated_box
from coalray.data.formats.readers.voc import parse_xml
from coalray.data.formats.split_names import split_in_name, split_in_path, split_named
from coalray.data.images import MAX_PIXELS
from coalray.data.masks import trace
from coalray.data.sample import Instance, class_key

_VIDEO_FRAME = re.compile(r"frame_\d{6}")


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.label_files(".xml"):
        if listing.matcher.has_photo(stem(file)):
            continue  # It is a VOC file, and there may be thousands.
        with listing.parsing(file):
            root = parse_xml(listing, file)
            if root.tag != "annotations":
                continue
            if root.find("image") is not None:
                yield from _image_entries(listing, file, root)
            elif root.find("track") is not None:
                yield from _video_entries(listing, file, root)


def _image_entries(listing: Listing, file: str, root: etree._Element) -> list[Entry]:
    # A project's photos lie in a folder for each subset, and may share their names.
    images = [
        (f"{image.get('subset', '.')}/{_attribute(image, 'name')}", image)
        for image in root.iterfind("image")
    ]
    photos = listing.matcher.photos_for(file, [name for name, _ in images])
    task_subset = root.findtext("meta/*/subset") or ""
    entries = []
    for name, image in images:
        if name not in photos:
            continue
        subset = split_named(image.get("subset", task_subset))
        split = subset or split_in_path(file) or split_in_name(file)
        size = parse_number(image.get("width", 0)), parse_number(image.get("height", 0))
        entry = Entry(photos[name], file, size=size, split=split)
        for shape in image.iterchildren("*"):
            if shape.tag != "tag":  # A tag describes the whole photo.
                _add_shape(entry, shape.get("label", ""), shape)
            elif class_key(shape.get("label", "")) == CHECKED:
                entry.checked = True
        entries.append(entry)
    return entries


def _video_entries(listing: Listing, file: str, root: etree._Element) -> list[Entry]:
    """Read tracks, which have a shape for every frame. A frame that is in no track is clear."""
    if len({track.get("task_id") for track in root.iterfind("track")}) > 1:
        raise ValueError(
            "it has the tracks of several videos, and does not name their frames as the format "
            "'CVAT for images' does"
        )
    shapes = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track.iterchildren("*"):
            if shape.get("outside") != "1":
                name = f"frame_{int(_attribute(shape, 'frame')):06d}"
                shapes[name].append((track.get("label", ""), shape))
    home = f"{parent(file)}/".lstrip("/")
    own_frames = [
        stem(photo)
        for photo in listing.photos
        if photo.startswith(home) and _VIDEO_FRAME.fullmatch(stem(photo))
    ]
    width = parse_number(root.findtext("meta//original_size/width") or 0)
    height = parse_number(root.findtext("meta//original_size/height") or 0)
    split = split_named(root.findtext("meta/*/subset") or "") or split_in_name(file)
    entries = []
    for name, photo in listing.matcher.photos_for(file, sorted({*shapes, *own_frames})).items():
        entry = Entry(photo, file, size=(width, height), split=split)
        for label, shape in shapes[name]:
            _add_shape(entry, label, shape)
        entries.append(entry)
    return entries


def _add_shape(entry: Entry, label: str, shape: etree._Element) -> None:
    with entry.reading(f"line {shape.sourceline}"):
        entry.instances.append(_instance(label, shape))


def _instance(label: str, shape: etree._Element) -> Instance:
    degrees = parse_number(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            x0, y0, x1, y1 = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
            return rotated_box(label, (x0, y0, x1, y1), degrees)
        case "polygon":
            values = re.split("[,;]", _attribute(shape, "points"))
            return outlined(label, tuple(map(float, values)))
        case "ellipse":
            x, y, radius_x, radius_y = _numbers(shape, "cx", "cy", "rx", "ry")
            return outlined(label, ellipse(x, y, radius_x, radius_y, degrees))
        case "mask":
            return _traced_mask(label, shape)
    raise ValueError(f"a {shape.tag} has no area")


def _traced_mask(label: str, shape: etree._Element) -> Instance:
    """Read a mask, whose run lengths go along the rows of its box and begin with background."""
    left, top, width, height = map(int, _numbers(shape, "left", "top", "width", "height"))
    runs = [int(length) for length in _attribute(shape, "rle").split(",")]
    if min(runs) < 0 or sum(runs) != width * height or width * height > MAX_PIXELS:
        raise ValueError("its mask does not fit its size")
    is_object = np.arange(len(runs)) % 2 == 1
    mask = np.repeat(is_object, runs).reshape(height, width)
    if not mask.any():
        raise ValueError("its mask is empty")
    return outlined(label, *trace(mask, left, top))


def _numbers(shape: etree._Element, *names: str) -> list[float]:
    return [parse_number(_attribute(shape, name)) for name in names]


def _attribute(element: etree._Element, name: str) -> str:
    return str(element.attrib[name])
