"""CSV: a row for each box, with columns found by their names."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from coalray.data.boxes import Box
from coalray.data.formats.listing import Entry, Listing, split_in_name, split_in_path, split_named
from coalray.data.sample import Instance

_PHOTO = "filename imagename imagepath imagefile filepath image img file photo path imageid name"
_CLASS = "classname labelname categoryname class label category name type"
_SPLIT = "split", "set", "subset", "partition"
_CORNERS = "xmin ymin xmax ymax", "x0 y0 x1 y1", "x1 y1 x2 y2", "left top right bottom"
_CORNER_AND_SIZE = (
    "bboxx bboxy bboxwidth bboxheight",
    *(
        f"{corner} {size}"
        for corner in ("left top", "xmin ymin")
        for size in ("width height", "w h")
    ),
)
_CENTRE_AND_SIZE = tuple(
    f"{centre} {size}"
    for centre in ("xcenter ycenter", "xcentre ycentre", "centerx centery", "cx cy")
    for size in ("width height", "w h")
)
_TITLE_ROWS = 10

Row = dict[str, str]


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]
    photo: str
    label: str
    box: str


def read(listing: Listing) -> Iterator[Entry]:
    """A photo's boxes may be spread over several files, such as one for each class."""
    merged: dict[tuple[str, object], Entry] = {}
    for file in listing.ending(".csv", ".tsv"):
        with listing.parsing(file):
            layout = _layout(text := listing.text(file))
            for entry in (
                _entries(listing, file, layout, dict(_rows(text, layout))) if layout else ()
            ):
                if (first := merged.setdefault((entry.photo, entry.split), entry)) is not entry:
                    first.instances += entry.instances
                    first.faults += entry.faults
                    if entry.instances and (first.relative, first.size) != (
                        entry.relative,
                        entry.size,
                    ):
                        first.faults.append(f"{file} gives its boxes in other units")
    return iter(merged.values())


def _cells(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]+", "", cell).casefold() for cell in cells]


def _layout(text: str) -> _Layout | None:
    """None for a table of something else, such as a detector's results."""
    for delimiter in ",;\t":
        for _, cells in islice(_cells(text[:20_000], delimiter), _TITLE_ROWS):
            names = _names(cells)
            photo = next((name for name in _PHOTO.split() if name in names), None)
            if not photo or not re.search(
                r"\b(x|x[01]|xmin|left|bboxx?|cx|xcent..|centerx)\b", " ".join(names)
            ):
                continue
            if {"confidence", "score"} & set(names):
                return None
            label = next((name for name in _CLASS.split() if name in names and name != photo), None)
            boxes = _CORNERS + _CORNER_AND_SIZE + _CENTRE_AND_SIZE
            box = next((box for box in boxes if set(box.split()) <= set(names)), None)
            if not (label and box):
                raise ValueError(
                    "it needs the columns filename, class, and either xmin, ymin, xmax and ymax, "
                    "or width and height with left and top or with x_center and y_center"
                )
            if "x3" in names:
                raise ValueError(
                    "it has four corners for each box, and only upright boxes are read"
                )
            if twice := [name for name in (photo, label, *box.split()) if names.count(name) > 1]:
                raise ValueError(f"it has two columns named {twice[0]}")
            return _Layout(delimiter, names, photo, label, box)
    return None


def _rows(text: str, layout: _Layout) -> Iterator[tuple[int, Row]]:
    begun, columns = False, len(layout.names)
    for line, cells in _cells(text, layout.delimiter):
        if _names(cells) == layout.names:  # also where two files were joined
            begun = True
        elif begun and any(cells):
            row = dict(zip(layout.names, cells + [""] * columns, strict=False))
            if any(cells[columns:]):
                raise ValueError(f"line {line} has more cells than the header")
            if not row[layout.photo]:
                raise ValueError(f"line {line} names no photo")
            yield line, row


def _entries(listing: Listing, file: str, layout: _Layout, rows: dict[int, Row]) -> list[Entry]:
    names = dict.fromkeys(row[layout.photo] for row in rows.values())
    photos = listing.photos_for(file, list(names))
    numbers = [row[name] for row in rows.values() for name in layout.box.split()]
    commas = layout.delimiter != "," and any("," in number for number in numbers)
    entries: dict[tuple[str, object], Entry] = {}
    for line, row in rows.items():
        if not (photo := photos.get(row[layout.photo])):
            continue
        said = next((row[name] for name in _SPLIT if row.get(name)), "")
        if said and not split_named(said):
            raise ValueError(f"line {line} has the split '{said}', and not train, val or test")
        split = (
            split_named(said) or split_in_path(file) or split_in_path(photo) or split_in_name(file)
        )
        entry = entries.setdefault((photo, split), Entry(photo, file, split=split))
        with entry.reading(f"line {line}"):
            sides = ("imagewidth", "imageheight") if "imagewidth" in row else ("width", "height")
            if sides[0] not in layout.box and all(row.get(side) for side in sides):
                entry.size = _number(row[sides[0]], commas), _number(row[sides[1]], commas)
            if any(row[name] for name in (layout.label, *layout.box.split())):  # else a clear belt
                box = _box([_number(row[name], commas) for name in layout.box.split()], layout.box)
                if entry.size and math.dist(entry.size, (box[2] - box[0], box[3] - box[1])) < 1.5:
                    entry.size = None  # those columns are the box's sides
                if any(_number(row.get(name) or "0", commas) for name in ("angle", "rotation")):
                    raise ValueError("only upright boxes are read, and it has an angle")
                entry.instances.append(Instance(row[layout.label], box))
    relative = all(max(item.box) < 2 for entry in entries.values() for item in entry.instances)
    for entry in entries.values():
        entry.relative = relative
    return list(entries.values())


def _number(text: str, decimal_commas: bool) -> float:
    if decimal_commas and "." in text:
        raise ValueError(f"'{text}' has a point, where other numbers have decimal commas")
    try:
        return float(text.replace(",", ".") if decimal_commas else text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None


def _box(values: list[float], columns: str) -> Box:
    x, y, u, v = values
    if columns in _CORNERS:
        return x, y, u, v
    if columns in _CORNER_AND_SIZE:
        return x, y, x + u, y + v
    return x - u / 2, y - v / 2, x + u / 2, y + v / 2
