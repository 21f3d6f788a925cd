"""Pictures for people: boxes on a photo, and sheets of many."""

import colorsys
import math
from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from coalray.data.boxes import Box
from coalray.data.images import decode
from coalray.data.sample import Instance, Sample

_CELL = 400
_PAPER = (96, 100, 108)
_GOLDEN_TURN = 0.618  # keeps any number of class colours far apart


def with_boxes(photo: Image.Image, boxes: Iterable[tuple[Box, int, str]]) -> Image.Image:
    """A copy of the photo with each (box, class index, caption) drawn on it."""
    picture = photo.copy()
    pen = ImageDraw.Draw(picture)
    line = max(2, max(photo.size) // 320)
    font = ImageFont.load_default(7 * line)
    for box, index, caption in boxes:
        red, green, blue = colorsys.hsv_to_rgb((0.12 + index * _GOLDEN_TURN) % 1, 0.7, 255)
        colour = (int(red), int(green), int(blue))
        pen.rectangle(box, outline=colour, width=line)
        _, _, width, height = pen.textbbox((0, 0), caption, font)
        x, y = max(0, min(box[0], photo.width - width - 4)), max(0, box[1] - height - 2)
        pen.rectangle((x, y, x + width + 4, y + height + 2), fill=colour)
        pen.text((x + 2, y), caption, fill="black", font=font)
    return picture


def caption(label: str, index: int) -> str:
    """The font has Latin letters only, so any other class goes by its `class_id`."""
    return label if label.isascii() else f"class {index}"


def labelled_sheet(samples: Iterable[Sample], classes: Sequence[str]) -> Image.Image:
    pictures = [_labelled(sample, classes) for sample in samples]
    return sheet(pictures, min(4, len(pictures)), (_CELL, max(p.height for p in pictures)))


def _labelled(sample: Sample, classes: Sequence[str]) -> Image.Image:
    picture = ImageOps.contain(decode(sample.image), (_CELL, _CELL))
    scale = picture.width / sample.width, picture.height / sample.height
    items = [item.scaled(*scale) for item in sample.objects]
    for polygon in (
        polygon for item in items for polygon in item.polygons if sample.source == "real"
    ):
        ImageDraw.Draw(picture).polygon(
            polygon, outline="white"
        )  # on a pasted one it would hide a seam
    if sample.category:
        items = [Instance(sample.category, (0, 0, *picture.size))]
    numbered = [(item, classes.index(item.label)) for item in items]
    return with_boxes(picture, [(item.box, n, caption(item.label, n)) for item, n in numbered])


def sheet(pictures: Sequence[Image.Image], columns: int, cell: tuple[int, int]) -> Image.Image:
    """Pictures in a grid, each scaled to fit its cell."""
    gap = 4
    across, down = cell[0] + gap, cell[1] + gap
    rows = math.ceil(len(pictures) / columns)
    page = Image.new("RGB", (columns * across + gap, rows * down + gap), _PAPER)
    for index, picture in enumerate(pictures):
        fitted = ImageOps.contain(picture.convert("RGBA"), cell)
        x = gap + index % columns * across + (cell[0] - fitted.width) // 2
        y = gap + index // columns * down + (cell[1] - fitted.height) // 2
        page.paste(fitted, (x, y), fitted)
    return page
