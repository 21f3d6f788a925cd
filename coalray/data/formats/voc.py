"""Pascal VOC: one XML file for each photo."""

from collections.abc import Iterator

from lxml import etree

from coalray.data.formats.listing import Entry, Listing, own_name
from coalray.data.sample import Instance


def read(listing: Listing) -> Iterator[Entry]:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    for file in listing.ending(".xml"):
        with listing.parsing(file):
            root = etree.fromstring(listing.read(file), parser)
            if root.tag != "annotation":
                continue
            # The file's own stem comes first: <filename> goes stale whenever photos are renamed.
            if photo := listing.photo_for(file, own_name(file)):
                yield _entry(photo, file, root)


def _entry(photo: str, file: str, root: etree._Element) -> Entry:
    width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    entry = Entry(photo, file, size=(width, height))
    for element in root.iterfind("object"):
        with entry.reading(f"line {element.sourceline}"):
            x0, y0, x1, y1 = (
                float(_text(element, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")
            )
            name = _text(element, "name")
            entry.instances.append(Instance(name, (x0, y0, x1, y1)))  # `difficult` or not
    return entry


def _text(element: etree._Element, path: str) -> str:
    if not (text := element.findtext(path)):
        raise KeyError(path)
    return str(text)
