"""Drawing pictures for people to look at: boxes and outlines on a photo, and contact sheets."""

import colorsys
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont, ImageOps

from coalray.data.boxes import Box, Polygon, area, intersection
from coalray.data.detections import Detection
from coalray.data.images import decode
from coalray.data.sample import Instance, Sample

_CELL_SIDE = 400
_MAX_COLUMNS = 4
GAP = 4
"""The pixels between the cells of a sheet, and around them."""
_BACKGROUND = (96, 100, 108)
_FIRST_HUE = 0.12
_HUE_STEP = 0.618
"""Stepping by the golden ratio keeps the colours of any number of classes far apart."""
_SATURATION = 0.7
_PIXELS_PER_LINE_WIDTH = 320
"""Lines grow one pixel thicker for each so many pixels of the photo's longer side."""
_FONT_SIZE_IN_LINE_WIDTHS = 7
_CAPTION_PADDING = 2
_TINT_OPACITY = 32
"""The inside of an outline is tinted by this much out of 255, so that the object still shows."""
_SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "wqy-microhei.ttc",
    "wqy-zenhei.ttc",
    "Arial Unicode.ttf",
    "Hiragino Sans GB.ttc",
    "arial.ttf",
    "msyh.ttc",
)
"""Pillow looks for these in the font folders of Linux, macOS and Windows."""
_NO_CHARACTER = "\U0010ffff"
"""No font has this, so each draws its sign for a missing character."""


def with_detections(photo: Image.Image, found: Sequence[Detection]) -> Image.Image:
    """Return a copy of the photo with the detections drawn on it, the first one on top."""
    outlines, boxes = [], []
    for detection in reversed(found):
        text = f"{caption(detection.label, detection.class_id)} {detection.confidence:.2f}"
        boxes.append((detection.box, detection.class_id, text))
        outlines += [(polygon, detection.class_id) for polygon in detection.polygons]
    return with_boxes(with_outlines(photo, outlines) if outlines else photo, boxes)


def with_outlines(photo: Image.Image, outlines: Iterable[tuple[Polygon, int]]) -> Image.Image:
    """Return a copy of the photo with each (polygon, class index) drawn and tinted."""
    picture = photo.convert("RGB")
    pen = ImageDraw.Draw(picture, "RGBA")
    for polygon, class_index in outlines:
        colour = class_colour(class_index)
        pen.polygon(polygon, fill=(*colour, _TINT_OPACITY))
        closed = (*polygon, *polygon[:2])
        pen.line(closed, fill=colour, width=_line_width(photo), joint="curve")
    return picture


def with_boxes(
    photo: Image.Image, boxes: Sequence[tuple[Box, int, str]], captions_below: bool = False
) -> Image.Image:
    """Return a copy of the photo with each (box, class index, caption or "") drawn on it.

    The last box is on top. The topmost of each class always has its caption, which is the key to
    its colour. Any other caption is left out if it would cover a box or a caption.
    """
    picture = photo.copy()
    pen = ImageDraw.Draw(picture)
    line_width = _line_width(photo)
    for box, class_index, text in boxes:
        # Only its colour tells what a box with no text is, so that must stand out.
        width = line_width if text else 2 * line_width
        pen.rectangle(box, outline=class_colour(class_index), width=width)

    taken = [box for box, _, _ in boxes]
    named_classes, captions = set(), []
    for box, class_index, text in reversed(boxes):
        if not text:
            continue
        font = font_for(text, _FONT_SIZE_IN_LINE_WIDTHS * line_width)
        place = _caption_place(box, font.getbbox(text), photo.size, captions_below)
        covers = any(area(intersection(place, other)) for other in taken if other is not box)
        if class_index not in named_classes or not covers:
            named_classes.add(class_index)
            taken.append(place)
            captions.append((place, class_index, text, font))
    for place, class_index, text, font in reversed(captions):
        pen.rectangle(place, fill=class_colour(class_index))
        pen.text((place[0] + _CAPTION_PADDING, place[1]), text, fill="black", font=font)
    return picture


def _caption_place(box: Box, text: Box, photo_size: tuple[int, int], prefer_below: bool) -> Box:
    """Place a caption so that it touches its box from outside, and stays inside the photo."""
    photo_width, photo_height = photo_size
    width, height = text[2] + 2 * _CAPTION_PADDING, text[3] + _CAPTION_PADDING
    x = max(0, min(box[0], photo_width - width))
    # At the photo's edge it changes sides, or it would hide a small object that is coming in.
    fits_above, fits_below = box[1] >= height, box[3] + height <= photo_height
    below = prefer_below if fits_above == fits_below else fits_below
    y = min(box[3], photo_height - height) if below else max(0, box[1] - height)
    return x, y, x + width, y + height


def caption(label: str, index: int) -> str:
    """Name a class in a picture. A name that no font here can draw gives way to the index."""
    return label if label.isascii() or _font_file(label) else f"class {index}"


def caption_key(classes: Sequence[str]) -> list[str]:
    """Say which class each number in the pictures stands for, if any is shown as a number."""
    captions = {label: caption(label, index) for index, label in enumerate(classes)}
    entries = [f"{text} is {label}" for label, text in captions.items() if text != label]
    if not entries:
        return []
    return [
        f"In the pictures, {', '.join(entries)}. To see such names there, install a font that has "
        "them, such as Noto Sans CJK."
    ]


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return a font for a text that holds a `caption`. Pillow's own has only Latin letters."""
    file = None if text.isascii() else _font_file(text)
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


def labelled_sheet(samples: Iterable[Sample], classes: Sequence[str]) -> Image.Image:
    """Draw a contact sheet of the samples with their labels."""
    pictures = [with_labels(sample, classes) for sample in samples]
    columns = min(_MAX_COLUMNS, len(pictures))
    tallest = max(picture.height for picture in pictures)
    return sheet(pictures, columns, (_CELL_SIDE, tallest))


def sheet(pictures: Sequence[Image.Image], columns: int, cell: tuple[int, int]) -> Image.Image:
    """Arrange pictures in a grid, each scaled to fit a cell of this width and height."""
    cell_width, cell_height = cell
    step_x, step_y = cell_width + GAP, cell_height + GAP
    rows = math.ceil(len(pictures) / columns)
    page = Image.new("RGB", (columns * step_x + GAP, rows * step_y + GAP), _BACKGROUND)
    for index, picture in enumerate(pictures):
        row, column = divmod(index, columns)
        fitted = ImageOps.contain(picture.convert("RGBA"), cell)
        x = GAP + column * step_x + (cell_width - fitted.width) // 2
        y = GAP + row * step_y + (cell_height - fitted.height) // 2
        page.paste(fitted, (x, y), mask=fitted)
    return page


def class_colour(class_index: int) -> tuple[int, int, int]:
    hue = (_FIRST_HUE + class_index * _HUE_STEP) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, _SATURATION, 255)
    return int(red), int(green), int(blue)


def with_labels(sample: Sample, classes: Sequence[str], captions: bool = True) -> Image.Image:
    """Draw a sample, at the size of a contact sheet's cell, with its labels."""
    picture = ImageOps.contain(decode(sample.image), (_CELL_SIDE, _CELL_SIDE))
    scale = picture.width / sample.width, picture.height / sample.height
    instances = [instance.scaled(*scale) for instance in sample.objects]
    if sample.source == "real":  # Around a pasted object, a polygon would hide any seam.
        pen = ImageDraw.Draw(picture)
        for instance in instances:
            for polygon in instance.polygons:
                pen.polygon(polygon, outline="white")
    if sample.category:
        instances = [Instance(sample.category, (0, 0, *picture.size))]
    boxes = []
    for instance in instances:
        class_index = classes.index(instance.label)
        text = caption(instance.label, class_index) if captions else ""
        boxes.append((instance.box, class_index, text))
    return with_boxes(picture, boxes)


def _line_width(photo: Image.Image) -> int:
    return max(2, max(photo.size) // _PIXELS_PER_LINE_WIDTH)


@lru_cache(maxsize=1024)
def _font_file(text: str) -> str | None:
    """Find the first font that has every character of the text."""
    for font in _installed_fonts():
        missing = bytes(font.getmask(_NO_CHARACTER))
        if all(bytes(font.getmask(letter)) != missing for letter in text if not letter.isascii()):
            return str(font.path)
    return None


@cache
def _installed_fonts() -> list[ImageFont.FreeTypeFont]:
    fonts = []
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(name))
    return fonts
