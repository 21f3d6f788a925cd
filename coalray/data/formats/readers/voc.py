"""Pascal VOC: each photo has its own XML file."""

import math
import re
from collections.abc import Iterator

from lxml import etree

from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import without_suffix
from coalray.data.formats.readers.shapes import outlined, parse_number, rotated_box
from coalray.data.sample import Instance

_DECLARES_OTHER_THAN_UTF8 = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf-?8)""", re.I)
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")


def read(listing: Listing) -> Iterator[Entry]:
    for file in listing.label_files(".xml"):
        with listing.parsing(file):
            root = parse_xml(listing, file)
            if root.tag != "annotation":
                continue
            # The <filename> element is not used, because it goes stale when photos are renamed.
            if photo := listing.matcher.photo_for(file, without_suffix(file)):
                yield _entry(photo, file, root)


def parse_xml(listing: Listing, file: str) -> etree._Element:
    """Parse a file in the encoding that it declares, or else in that of the settings.

    Tools write `encoding="utf-8"` above text in any encoding, so the settings override that one.
    """
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    data = listing.read(file)
    if _DECLARES_OTHER_THAN_UTF8.match(data):
        return etree.fromstring(data, parser)
    return etree.fromstring(_DECLARATION.sub("", listing.decode(data)), parser)


def _entry(photo: str, file: str, root: etree._Element) -> Entry:
    width = parse_number(root.findtext("size/width") or 0)
    height = parse_number(root.findtext("size/height") or 0)
    entry = Entry(photo, file, size=(width, height))
    for element in root.iterfind("object"):
        with entry.reading(f"line {element.sourceline}"):
            if (element.findtext("deleted") or "").strip() != "1":
                entry.instances.append(_instance(element))
    return entry


def _instance(element: etree._Element) -> Instance:
    """Read one object. One that is marked `difficult` counts like any other."""
    label = _required_text(element, "name")
    if element.find("robndbox") is not None:  # roLabelImg gives the angle in radians.
        x, y, width, height, angle = _numbers(element, "robndbox/", "cx", "cy", "w", "h", "angle")
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return rotated_box(label, box, math.degrees(angle))
    points = element.findall("polygon/pt")  # The first LabelMe wrote these, and CVAT still can.
    if points and element.find("bndbox") is None:
        polygon = [value for point in points for value in _numbers(point, "", "x", "y")]
        return outlined(label, tuple(polygon))
    x0, y0, x1, y1 = _numbers(element, "bndbox/", "xmin", "ymin", "xmax", "ymax")
    degrees = element.findtext("attributes/attribute[name='rotation']/value")
    return rotated_box(label, (x0, y0, x1, y1), parse_number(degrees or 0))


def _numbers(element: etree._Element, prefix: str, *names: str) -> list[float]:
    return [parse_number(_required_text(element, prefix + name)) for name in names]


def _required_text(element: etree._Element, path: str) -> str:
    text = element.findtext(path)
    if not text:
        raise KeyError(path)
    return str(text)
