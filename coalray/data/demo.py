"""A drawn belt with the generator paper's five classes, for trying the product without photos."""

import json
import math
from collections.abc import Callable
from typing import Any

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
Look = tuple[NDArray[np.complex128], Callable[[Array, Array], Array]]
"""An outline around the origin, and the colour at each (along, across) inside it."""

WIDTH, HEIGHT = 320, 240
LABELS = "annotations.json"
_INFO = {"description": "coalray's drawn demo set"}


def draw_demo(folder: Folder, photos: int = 150, seed: int = 0) -> None:
    """Write the photos and one COCO file. Anything else in the folder is left alone."""
    if folder.files() and not is_demo(folder):
        raise UserError(f"{folder} already holds other files. Give a new or empty folder.")
    scenes = [_scene(np.random.default_rng([seed, index]), index) for index in range(photos)]
    names = [f"images/belt-{index:04d}.jpg" for index in range(photos)]
    objects = [(index, *item) for index, (_, items) in enumerate(scenes) for item in items]
    document = {
        "info": _INFO,
        "categories": [{"id": n, "name": name} for n, name in enumerate(_LOOKS, start=1)],
        "images": [
            {"id": index, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for index, name in enumerate(names)
        ],
        "annotations": [_annotation(n, *item) for n, item in enumerate(objects, start=1)],
    }
    # The labels come first: they mark the folder as the demo's, so that a retry may finish it.
    folder.write(LABELS, json.dumps(document).encode())
    for name, (image, _) in zip(names, scenes, strict=True):
        folder.write(name, image)


def is_demo(folder: Folder) -> bool:
    opening = json.dumps({"info": _INFO}).removesuffix("}").encode()
    return folder.has(LABELS) and folder.read(LABELS).startswith(opening)


def _annotation(number: int, image: int, label: str, polygon: Polygon) -> dict[str, Any]:
    x0, y0, x1, y1 = box = bounds(polygon)
    return {
        "id": number,
        "image_id": image,
        "category_id": list(_LOOKS).index(label) + 1,
        "bbox": [x0, y0, round(x1 - x0, 1), round(y1 - y0, 1)],
        "segmentation": [polygon],
        "area": round(area(box), 1),
        "iscrowd": 0,
    }


def _scene(random: Generator, index: int) -> tuple[bytes, list[tuple[str, Polygon]]]:
    """Every fifteenth belt is clear. The rest hold one to four objects, each class in turn."""
    canvas = _belt(random)
    grid = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    objects: list[tuple[str, Polygon]] = []
    for turn in range(0 if index % 15 == 14 else random.integers(1, 5)):
        label = list(_LOOKS)[(index + 2 * turn) % len(_LOOKS)]
        outline, colour = _LOOKS[label](random)
        for _ in range(20):
            centre = complex(random.uniform(70, WIDTH - 70), random.uniform(50, HEIGHT - 50))
            heading = np.exp(1j * random.uniform(0, math.tau))
            points = outline * heading + centre
            polygon = tuple(np.stack([points.real, points.imag], axis=1).round(1).ravel().tolist())
            if _is_free(bounds(polygon), [bounds(other) for _, other in objects]):
                local = (grid - centre) / heading
                _paint(canvas, polygon, colour(local.real, local.imag))
                objects.append((label, polygon))
                break
    canvas = canvas * random.uniform(0.85, 1.15) + random.normal(0, 2, canvas.shape)
    return encode(Image.fromarray(canvas.clip(0, 255).astype(np.uint8))), objects


def _is_free(box: Box, taken: list[Box]) -> bool:
    inside = intersection(box, (0, 0, WIDTH, HEIGHT)) == box
    return inside and all(area(intersection(box, other)) == 0 for other in taken)


def _paint(canvas: Array, polygon: Polygon, colour: Array) -> None:
    mask = fill([polygon], (WIDTH, HEIGHT))
    shadow, inner, alpha = (
        np.asarray(mask.filter(ImageFilter.GaussianBlur(radius)))[..., None] / 255
        for radius in (4, 3, 0.6)
    )
    canvas *= 1 - 0.5 * np.roll(shadow, (3, 3), axis=(0, 1))
    canvas += alpha * (colour * (0.45 + 0.55 * inner) - canvas)


def _blotches(random: Generator, across: int, down: int) -> Array:
    """Smooth noise of about unit size, with this many features across and down."""
    coarse = Image.fromarray(random.normal(size=(down, across)).astype(np.float32))
    return np.asarray(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC), dtype=np.float64)


def _tinted(shade: Array, *rgb: float) -> Array:
    return shade[..., None] * np.array(rgb)


def _belt(random: Generator) -> Array:
    wear = 0.06 * _blotches(random, 70, 3) + 0.06 * _blotches(random, 6, 5)
    belt = _tinted(1 + wear, 66, 70, 74)
    for rail in np.s_[:14], np.s_[-14:]:
        belt[:, rail] = _tinted(1 + wear[:, rail], 120, 112, 70)
    return belt


def _lump(random: Generator, corners: int, length: float, breadth: float) -> Any:
    turns = (np.arange(corners) + random.uniform(-0.3, 0.3, corners)) * math.tau / corners
    return random.uniform(0.82, 1.08, corners) * (
        length * np.cos(turns) + 1j * breadth * np.sin(turns)
    )


def _coal(random: Generator) -> Look:
    glints = 0.9 + 0.25 * _blotches(random, 40, 30) + 2.5 * (_blotches(random, 70, 52) > 1.4)
    outline = _lump(random, 8, random.uniform(22, 34), random.uniform(18, 26))
    return outline, lambda _along, _across: _tinted(glints, 22, 22, 27)


def _gangue(random: Generator) -> Look:
    mottle = 1 + 0.1 * _blotches(random, 50, 40)
    outline = _lump(random, 7, random.uniform(24, 36), random.uniform(18, 26))
    return outline, lambda _, across: _tinted(mottle + 0.06 * np.sin(across / 2), 150, 146, 136)


def _wood(random: Generator) -> Look:
    length, breadth = random.uniform(36, 58), random.uniform(8, 14)
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    outline = corners.real * length + random.uniform(-4, 4, 4) + 1j * corners.imag * breadth
    tone = random.uniform(0.8, 1.15)

    def grain(along: Array, across: Array) -> Array:
        return _tinted(tone + 0.13 * np.sin(1.1 * across + np.sin(along / 13)), 186, 134, 80)

    return outline, grain


def _bag(random: Generator) -> Look:
    dye = [(225, 225, 215), (70, 120, 210), (70, 170, 110)][random.integers(3)]
    folds = 0.95 + 0.12 * _blotches(random, 22, 16)
    outline = _lump(random, 14, random.uniform(34, 46), random.uniform(24, 32))
    return outline, lambda u, v: _tinted(folds + 0.07 * np.sin(1.5 * u) * np.sin(1.5 * v), *dye)


def _iron(random: Generator) -> Look:
    """A rusty bolt."""
    length, shank = random.uniform(28, 44), random.uniform(4, 6)
    neck = 12 - length
    side = np.array(
        [-length + 2j * shank, neck + 2j * shank, neck + 1j * shank, length + 1j * shank]
    )
    rust = 1 + 0.12 * _blotches(random, 40, 30)
    outline = np.concatenate([side, side[::-1].conj()])
    return outline, lambda u, _: _tinted(rust + 0.2 * np.sin(1.6 * u) * (u > 0), 176, 84, 52)


_LOOKS = {"coal": _coal, "gangue": _gangue, "wood": _wood, "bag": _bag, "iron": _iron}
