"""Drawn photos of thin, bent rods on a grainy belt."""

import numpy as np
from PIL import Image, ImageDraw

from coalray.data.boxes import bounds
from coalray.data.images import encode
from coalray.data.masks import trace
from coalray.data.sample import Instance, Sample

SIZE = 320, 240
THICKNESS = 8


def arc(radius=70, start=20, end=200, centre=(160, 110)):
    """Return the mask of a rod that is bent around a centre, between two angles in degrees."""
    mask, (x, y), outer = Image.new("L", SIZE), centre, radius + THICKNESS / 2
    ImageDraw.Draw(mask).arc(
        (x - outer, y - outer, x + outer, y + outer), start, end, 255, THICKNESS
    )
    return mask


def rod_photo(mask, seed=0):
    belt = np.random.default_rng(seed).normal(70, 6, (SIZE[1], SIZE[0], 1)).repeat(3, axis=2)
    picture = Image.fromarray(belt.astype(np.uint8))
    picture.paste((210, 190, 170), mask=mask)
    polygons = trace(np.asarray(mask) > 0)
    rod = Instance("rod", bounds(*polygons), polygons)
    return Sample(f"real/{seed}.png", encode(picture, "PNG"), *SIZE, "train", (rod,))


def rod_photos(count):
    random = np.random.default_rng(0)
    starts = random.uniform(0, 360, count)
    return [
        rod_photo(arc(random.uniform(45, 70), start, start + random.uniform(110, 180)), seed)
        for seed, start in enumerate(starts)
    ]
