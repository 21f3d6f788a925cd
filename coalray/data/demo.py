"""A drawn dataset with the generator paper's five classes, for trying coalray without photos.

Points are complex numbers, x + iy, so that multiplying them rotates a shape.
"""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from coalray.data.boxes import Box, Polygon, area, bounds, intersection
from coalray.data.images import encode
from coalray.data.masks import fill
from coalray.errors import UserError
from coalray.store.folder import Folder

Array = NDArray[np.float64]
Points = NDArray[np.complex128]

WIDTH, HEIGHT = 320, 240
LABELS = "annotations.json"
_INFO = {"description": "coalray's drawn demo set"}
_CLEAR_BELT_EVERY = 15
_MAX_OBJECTS = 4
_PLACEMENT_ATTEMPTS = 20
# An object's centre stays this many pixels from the photo's edges.
_MARGIN_X, _MARGIN_Y = 70, 50
_RAIL_WIDTH = 14


class _Shape(NamedTuple):
    """An object before it is placed on the belt."""

    outline: Points
    """Its corners around the origin, with its length along the x axis."""
    texture: Callable[[Array, Array], Array]
    """A function from positions along and across the object to RGB colours."""


def draw_demo(folder: Folder, photos: int = 150, seed: int = 0) -> None:
    """Write the photos and one COCO file into a folder that is empty or holds an earlier demo."""
    if folder.files() and not is_demo(folder):
        raise UserError(f"{folder} already holds other files. Give a new or empty folder.")
    files = {}
    images = []
    annotations: list[dict[str, Any]] = []
    for index in range(photos):
        name = f"images/belt-{index:04d}.jpg"
        files[name], objects = _draw_photo(np.random.default_rng([seed, index]), index)
        images.append({"id": index, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for label, polygon in objects:
            ids = {"id": len(annotations) + 1, "image_id": index}
            annotations.append(ids | _annotation(label, polygon))
    document = {
        "info": _INFO,
        "categories": [{"id": n, "name": name} for n, name in enumerate(_CLASSES, start=1)],
        "images": images,
        "annotations": annotations,
    }
    # The labels come first: they mark the folder as the demo's, so that a retry may finish it.
    folder.write(LABELS, json.dumps(document).encode())
    for name, data in files.items():
        folder.write(name, data)


def is_demo(folder: Folder) -> bool:
    """Recognise the demo by how its label file begins."""
    opening = json.dumps({"info": _INFO}).removesuffix("}").encode()
    return folder.has(LABELS) and folder.read(LABELS).startswith(opening)


def _annotation(label: str, polygon: Polygon) -> dict[str, Any]:
    x0, y0, x1, y1 = box = bounds(polygon)
    return {
        "category_id": _CLASSES.index(label) + 1,
        "bbox": [x0, y0, round(x1 - x0, 1), round(y1 - y0, 1)],
        "segmentation": [polygon],
        "area": round(area(box), 1),
        "iscrowd": 0,
    }


def _draw_photo(random: Generator, index: int) -> tuple[bytes, list[tuple[str, Polygon]]]:
    """Draw one belt, and return its JPEG with the class and polygon of each object."""
    canvas = _belt(random)
    pixel_positions = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    is_clear = (index + 1) % _CLEAR_BELT_EVERY == 0
    count = 0 if is_clear else random.integers(1, _MAX_OBJECTS + 1)
    objects: list[tuple[str, Polygon]] = []
    for number in range(count):
        # The classes take turns, so that even a few photos show all of them.
        label = _CLASSES[(index + 2 * number) % len(_CLASSES)]
        shape = _SHAPES[label](random)
        taken = [bounds(polygon) for _, polygon in objects]
        for _ in range(_PLACEMENT_ATTEMPTS):
            x = random.uniform(_MARGIN_X, WIDTH - _MARGIN_X)
            y = random.uniform(_MARGIN_Y, HEIGHT - _MARGIN_Y)
            centre = complex(x, y)
            rotation = np.exp(1j * random.uniform(0, math.tau))
            polygon = _to_polygon(shape.outline * rotation + centre)
            if _is_free(bounds(polygon), taken):
                on_object = (pixel_positions - centre) / rotation
                _paint(canvas, polygon, shape.texture(on_object.real, on_object.imag))
                objects.append((label, polygon))
                break
    exposure = random.uniform(0.85, 1.15)
    sensor_noise = random.normal(0, 2, canvas.shape)
    canvas = canvas * exposure + sensor_noise
    return encode(Image.fromarray(canvas.clip(0, 255).astype(np.uint8))), objects


def _to_polygon(points: Points) -> Polygon:
    coordinates = np.stack([points.real, points.imag], axis=1)
    return tuple(coordinates.round(1).ravel().tolist())


def _is_free(box: Box, taken: list[Box]) -> bool:
    inside = intersection(box, (0, 0, WIDTH, HEIGHT)) == box
    return inside and all(area(intersection(box, other)) == 0 for other in taken)


def _paint(canvas: Array, polygon: Polygon, colour: Array) -> None:
    """Paint an object onto the canvas, with a drop shadow and darker edges."""
    mask = fill([polygon], (WIDTH, HEIGHT))
    shadow = np.roll(_blurred(mask, radius=4), shift=(3, 3), axis=(0, 1))
    shading = 0.45 + 0.55 * _blurred(mask, radius=3)
    alpha = _blurred(mask, radius=0.6)
    canvas *= 1 - 0.5 * shadow
    canvas += alpha * (colour * shading - canvas)


def _blurred(mask: Image.Image, radius: float) -> Array:
    return np.asarray(mask.filter(ImageFilter.GaussianBlur(radius)))[..., None] / 255


def _smooth_noise(random: Generator, columns: int, rows: int) -> Array:
    """Enlarge a coarse grid of standard normal noise to the size of the photo."""
    coarse = Image.fromarray(random.normal(size=(rows, columns)).astype(np.float32))
    return np.asarray(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC), dtype=np.float64)


def _tinted(brightness: Array, rgb: tuple[int, int, int]) -> Array:
    return brightness[..., None] * np.array(rgb)


def _belt(random: Generator) -> Array:
    streaks = _smooth_noise(random, columns=70, rows=3)
    stains = _smooth_noise(random, columns=6, rows=5)
    wear = 0.06 * streaks + 0.06 * stains
    belt = _tinted(1 + wear, rgb=(66, 70, 74))
    for rail in np.s_[:_RAIL_WIDTH], np.s_[-_RAIL_WIDTH:]:
        belt[:, rail] = _tinted(1 + wear[:, rail], rgb=(120, 112, 70))
    return belt


def _lump(random: Generator, corners: int, length: float, breadth: float) -> Points:
    """Scatter corners unevenly around an ellipse with these two radii."""
    angles = (np.arange(corners) + random.uniform(-0.3, 0.3, corners)) * math.tau / corners
    ellipse = length * np.cos(angles) + 1j * breadth * np.sin(angles)
    outline: Points = random.uniform(0.82, 1.08, corners) * ellipse
    return outline


def _coal(random: Generator) -> _Shape:
    mottle = _smooth_noise(random, columns=40, rows=30)
    glints = np.where(_smooth_noise(random, columns=70, rows=52) > 1.4, 2.5, 0)
    outline = _lump(random, 8, length=random.uniform(22, 34), breadth=random.uniform(18, 26))

    def texture(_along: Array, _across: Array) -> Array:
        return _tinted(0.9 + 0.25 * mottle + glints, rgb=(22, 22, 27))

    return _Shape(outline, texture)


def _gangue(random: Generator) -> _Shape:
    mottle = 1 + 0.1 * _smooth_noise(random, columns=50, rows=40)
    outline = _lump(random, 7, length=random.uniform(24, 36), breadth=random.uniform(18, 26))

    def texture(_along: Array, across: Array) -> Array:
        layers = 0.06 * np.sin(across / 2)
        return _tinted(mottle + layers, rgb=(150, 146, 136))

    return _Shape(outline, texture)


def _wood(random: Generator) -> _Shape:
    length, breadth = random.uniform(36, 58), random.uniform(8, 14)
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    uneven_ends = random.uniform(-4, 4, size=len(corners))
    outline = corners.real * length + uneven_ends + 1j * corners.imag * breadth
    tone = random.uniform(0.8, 1.15)

    def texture(along: Array, across: Array) -> Array:
        grain = 0.13 * np.sin(1.1 * across + np.sin(along / 13))
        return _tinted(tone + grain, rgb=(186, 134, 80))

    return _Shape(outline, texture)


def _bag(random: Generator) -> _Shape:
    dyes = [(225, 225, 215), (70, 120, 210), (70, 170, 110)]
    dye = dyes[random.integers(len(dyes))]
    folds = 0.95 + 0.12 * _smooth_noise(random, columns=22, rows=16)
    outline = _lump(random, 14, length=random.uniform(34, 46), breadth=random.uniform(24, 32))

    def texture(along: Array, across: Array) -> Array:
        weave = 0.07 * np.sin(1.5 * along) * np.sin(1.5 * across)
        return _tinted(folds + weave, rgb=dye)

    return _Shape(outline, texture)


def _iron(random: Generator) -> _Shape:
    """Make a rusty bolt, whose head is twice as wide as its shank."""
    length, shank = random.uniform(28, 44), random.uniform(4, 6)
    head_length = 12
    neck = head_length - length
    one_side = np.array(
        [-length + 2j * shank, neck + 2j * shank, neck + 1j * shank, length + 1j * shank]
    )
    outline = np.concatenate([one_side, one_side[::-1].conj()])
    rust = 1 + 0.12 * _smooth_noise(random, columns=40, rows=30)

    def texture(along: Array, _across: Array) -> Array:
        thread = np.where(along > 0, 0.2 * np.sin(1.6 * along), 0)
        return _tinted(rust + thread, rgb=(176, 84, 52))

    return _Shape(outline, texture)


_SHAPES = {"coal": _coal, "gangue": _gangue, "wood": _wood, "bag": _bag, "iron": _iron}
_CLASSES = list(_SHAPES)
