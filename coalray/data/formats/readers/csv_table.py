"""CSV: each box has a row, and the columns are recognised by their names."""

import math
import re
from collections.abc import Iterator

from coalray.data.boxes import Box
from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing
from coalray.data.formats.readers.csv_header import Header, column_names, find_header, read_cells
from coalray.data.formats.split_names import split_in_name, split_in_path, split_named
from coalray.data.sample import Instance, Split

Row = dict[str, str]

_SPLIT_COLUMNS = "split", "set", "subset", "partition"
_ANGLE_COLUMNS = "angle", "rotation"
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}(\.\d*)?")
_RELATIVE_BELOW = 2
"""If all of a file's coordinates are below this, they are fractions of the photo's sides."""
_SAME_SIZE_TOLERANCE = 1.5
"""Sizes within this many pixels are equal, since some tools count both of a box's edges."""


def read(listing: Listing) -> Iterator[Entry]:
    """Read all tables. A photo's boxes may be spread over several, such as one for each class."""
    merged: dict[tuple[str, Split | None], Entry] = {}
    for file in listing.label_files(".csv", ".tsv"):
        with listing.parsing(file):
            for entry in _read_file(listing, file):
                first = merged.setdefault((entry.photo, entry.split), entry)
                if first is not entry:
                    _merge_into(first, entry, listing)
    return iter(merged.values())


def _merge_into(first: Entry, other: Entry, listing: Listing) -> None:
    if {item.label for item in first.instances} & {item.label for item in other.instances}:
        message = (
            f"It has boxes of the same classes and photos as {first.label_file}, and both are "
            f"used. To use it alone, add --set data.labels={other.label_file}."
        )
        listing.report(other.label_file, "two-label-sets", message)
    first.more_label_files.append(other.label_file)
    first.instances += other.instances
    first.faults += other.faults
    same_units = first.relative == other.relative and first.size == other.size
    if other.instances and not same_units:
        first.faults.append(f"{other.label_file} gives its boxes in other units")


def _read_file(listing: Listing, file: str) -> list[Entry]:
    text = listing.text(file)
    header = find_header(text, file)
    if header is None:
        return []
    rows = _rows_by_line(text, header)
    distinct_names = list(dict.fromkeys(row[header.photo_column] for row in rows.values()))
    photos = listing.matcher.photos_for(file, distinct_names)
    coordinates = [row[column] for row in rows.values() for column in header.box_columns]
    decimal_commas = any(_has_decimal_comma(cell, header.delimiter) for cell in coordinates)

    entries: dict[tuple[str, Split | None], Entry] = {}
    for line, row in rows.items():
        photo = photos.get(row[header.photo_column])
        if not photo:
            continue
        split = (
            _split_in_row(row, line)
            or split_in_path(file)
            or split_in_path(photo)
            or split_in_name(file)
        )
        entry = entries.setdefault((photo, split), Entry(photo, file, split=split))
        with entry.reading(f"line {line}"):
            _add_row(entry, row, header, decimal_commas)

    boxes = [instance.box for entry in entries.values() for instance in entry.instances]
    relative = all(max(box) < _RELATIVE_BELOW for box in boxes)
    for entry in entries.values():
        entry.relative = relative
    return list(entries.values())


def _has_decimal_comma(cell: str, delimiter: str) -> bool:
    """In a table with commas between its cells, `1,040` is as likely to mean a thousand."""
    return "," in cell and (delimiter != "," or not _THOUSANDS.fullmatch(cell))


def _rows_by_line(text: str, header: Header) -> dict[int, Row]:
    rows = {}
    past_header = header.is_implied
    width = len(header.columns)
    for line, cells in read_cells(text, header.delimiter):
        if column_names(cells) == header.columns:  # It appears again where files were joined.
            past_header = True
        elif past_header and any(cells):
            if any(cells[width:]):
                raise ValueError(f"line {line} has more cells than the header")
            padded = cells + [""] * (width - len(cells))
            row = dict(zip(header.columns, padded, strict=False))
            if not row[header.photo_column]:
                raise ValueError(f"line {line} names no photo")
            rows[line] = row
    return rows


def _split_in_row(row: Row, line: int) -> Split | None:
    for column in _SPLIT_COLUMNS:
        if word := row.get(column):
            split = split_named(word)
            if not split:
                raise ValueError(f"line {line} has the split '{word}', and not train, val or test")
            return split
    return None


def _add_row(entry: Entry, row: Row, header: Header, decimal_commas: bool) -> None:
    if size := _photo_size(row, header, decimal_commas):
        entry.size = size
    if not any(row[column] for column in (header.class_column, *header.box_columns)):
        return  # A row with only a photo says that the belt is clear.

    x0, y0, x1, y1 = box = _box(row, header, decimal_commas)
    if entry.size and math.dist(entry.size, (x1 - x0, y1 - y0)) < _SAME_SIZE_TOLERANCE:
        entry.size = None  # The width and height were the box's, and not the photo's.
    for column in _ANGLE_COLUMNS:
        if _parse_number(row.get(column) or "0", decimal_commas) != 0:
            raise ValueError("only upright boxes are read, and it has an angle")
    entry.instances.append(Instance(row[header.class_column], box))


def _photo_size(row: Row, header: Header, decimal_commas: bool) -> tuple[float, float] | None:
    if "imagewidth" in row:
        width, height = row["imagewidth"], row.get("imageheight")
    elif any(column.endswith("width") for column in header.box_columns):
        return None  # A plain `width` column may then be the box's.
    else:
        width, height = row.get("width", ""), row.get("height")
    if not width or not height:
        return None
    return _parse_number(width, decimal_commas), _parse_number(height, decimal_commas)


def _box(row: Row, header: Header, decimal_commas: bool) -> Box:
    values = [_parse_number(row[column], decimal_commas) for column in header.box_columns]
    match header.box_format:
        case "xyxy":
            x0, y0, x1, y1 = values
            return x0, y0, x1, y1
        case "xywh":
            x, y, width, height = values
            return x, y, x + width, y + height
        case "cxcywh":
            x, y, width, height = values
            return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _parse_number(text: str, decimal_commas: bool) -> float:
    if decimal_commas and "." in text:
        raise ValueError(f"'{text}' has a point, where other numbers have decimal commas")
    try:
        return float(text.replace(",", ".") if decimal_commas else text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
