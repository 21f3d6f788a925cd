"""Pascal VOC: each photo has its own XML file."""

from collections.abc import Iterator

from lxml import etree

from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import without_suffix
from coalray.data.sample import Instance


def read(listing: Listing) -> Iterator[Entry]:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    for file in listing.ending(".xml"):
        with listing.parsing(file):
            root = etree.fromstring(listing.read(file), parser)
            if root.tag != "annotation":
                continue
            # The <filename> element is not used, because it goes stale when photos are renamed.
            if photo := listing.matcher.photo_for(file, without_suffix(file)):
                yield _entry(photo, file, root)


def _entry(photo: str, file: str, root: etree._Element) -> Entry:
    width = float(root.findtext("size/width") or 0)
    height = float(root.findtext("size/height") or 0)
    entry = Entry(photo, file, size=(width, height))
    for element in root.iterfind("object"):
        with entry.reading(f"line {element.sourceline}"):
            entry.instances.append(_instance(element))
    return entry


def _instance(element: etree._Element) -> Instance:
    """Read one object. One that is marked `difficult` counts like any other."""
    edges = "xmin", "ymin", "xmax", "ymax"
    x0, y0, x1, y1 = (float(_required_text(element, f"bndbox/{edge}")) for edge in edges)
    return Instance(_required_text(element, "name"), (x0, y0, x1, y1))


def _required_text(element: etree._Element, path: str) -> str:
    text = element.findtext(path)
    if not text:
        raise KeyError(path)
    return str(text)
