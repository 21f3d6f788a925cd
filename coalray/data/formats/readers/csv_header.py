"""Finding the header of a CSV file, and which of its columns hold what."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from coalray.data.images import is_photo

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
"""Two corners, the top left corner and the size, or the centre and the size."""

# Column names are compared in lower case and without punctuation. Earlier names are preferred.
_PHOTO_COLUMNS = (
    "filename", "imagename", "imagepath", "imagefile", "filepath", "image", "img", "file", "photo",
    "path", "imageid", "name",
)  # fmt: skip
_CLASS_COLUMNS = (
    "classname", "labelname", "categoryname", "class", "label", "category", "name", "type",
)  # fmt: skip
_BOX_COLUMNS: dict[tuple[str, ...], BoxFormat] = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("left", "top", "w", "h"): "xywh",
    ("xmin", "ymin", "width", "height"): "xywh",
    ("xmin", "ymin", "w", "h"): "xywh",
    ("xcenter", "ycenter", "width", "height"): "cxcywh",
    ("xcenter", "ycenter", "w", "h"): "cxcywh",
    ("xcentre", "ycentre", "width", "height"): "cxcywh",
    ("xcentre", "ycentre", "w", "h"): "cxcywh",
    ("centerx", "centery", "width", "height"): "cxcywh",
    ("centerx", "centery", "w", "h"): "cxcywh",
    ("cx", "cy", "width", "height"): "cxcywh",
    ("cx", "cy", "w", "h"): "cxcywh",
}
_X_COLUMN = re.compile(r"x|x[01]|xmin|left|bboxx?|cx|xcent..|centerx")
"""A row with a photo column and one of these is meant as a header, even if it is not usable."""
_ROBOFLOW_FILE = "_annotations.csv"
_RETINANET_COLUMNS = "filename", "xmin", "ymin", "xmax", "ymax", "class"
_MAKESENSE_COLUMNS = (
    "class", "bboxx", "bboxy", "bboxwidth", "bboxheight", "filename", "imagewidth", "imageheight",
)  # fmt: skip
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_BOX_VALUES = 4
_DELIMITERS = ",;\t"
# A title may stand above the header, so the search covers this much of the file.
_SEARCHED_ROWS = 10
_SEARCHED_CHARACTERS = 20_000


class Header(NamedTuple):
    delimiter: str
    columns: list[str]
    photo_column: str
    class_column: str
    box_columns: tuple[str, ...]
    is_implied: bool = False
    """Whether the file has no header row, and its tool is known by the order of its cells."""

    @property
    def box_format(self) -> BoxFormat:
        return _BOX_COLUMNS[self.box_columns]


def find_header(text: str, file: str) -> Header | None:
    """Find the header of a table of boxes. Returns None if the table holds something else."""
    for delimiter in _DELIMITERS:
        rows = read_cells(text[:_SEARCHED_CHARACTERS], delimiter)
        for _, cells in islice(rows, _SEARCHED_ROWS):
            columns = column_names(cells)
            photo_column = _first_present(_PHOTO_COLUMNS, columns)
            if photo_column and any(_X_COLUMN.fullmatch(name) for name in columns):
                holds_predictions = "confidence" in columns or "score" in columns
                return None if holds_predictions else _header(delimiter, columns, photo_column)
    return _implied_header(text, file)


def _implied_header(text: str, file: str) -> Header | None:
    """Recognise the tables that Roboflow and makesense.ai write with no header."""
    for delimiter in _DELIMITERS:
        rows = read_cells(text[:_SEARCHED_CHARACTERS], delimiter)
        for line, cells in islice(rows, _SEARCHED_ROWS):
            photos = [index for index, cell in enumerate(cells) if is_photo(cell)]
            numbers = [index for index, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
            if not photos or len(numbers) < _BOX_VALUES:
                if any(cells) and not photos:
                    break  # It has a header, of something else than boxes.
                continue
            # Elsewhere, RetinaNet's four numbers could as well be a corner and a size.
            columns = _RETINANET_COLUMNS if file.endswith(_ROBOFLOW_FILE) else _MAKESENSE_COLUMNS
            if len(cells) != len(columns) or photos != [columns.index("filename")]:
                raise ValueError(
                    f"it has no header row to say what the numbers on line {line} are. Add one, "
                    "such as filename,xmin,ymin,xmax,ymax,class"
                )
            return _header(delimiter, list(columns), "filename")._replace(is_implied=True)
    return None


def read_cells(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def column_names(cells: Sequence[str]) -> list[str]:
    """Normalise the cells of a header, so that `X_min` becomes `xmin`."""
    return [re.sub(r"[\W_]+", "", cell).casefold() for cell in cells]


def _header(delimiter: str, columns: list[str], photo_column: str) -> Header:
    other_columns = [name for name in columns if name != photo_column]
    class_column = _first_present(_CLASS_COLUMNS, other_columns)
    box_columns = next((names for names in _BOX_COLUMNS if set(names) <= set(columns)), None)
    if not class_column or not box_columns:
        raise ValueError(
            "it needs the columns filename, class, and either xmin, ymin, xmax and ymax, "
            "or width and height with left and top or with x_center and y_center"
        )
    if "x3" in columns:
        raise ValueError("it has four corners for each box, and only upright boxes are read")
    for name in photo_column, class_column, *box_columns:
        if columns.count(name) > 1:
            raise ValueError(f"it has two columns named {name}")
    return Header(delimiter, columns, photo_column, class_column, box_columns)


def _first_present(names: Sequence[str], columns: Sequence[str]) -> str | None:
    return next((name for name in names if name in columns), None)
