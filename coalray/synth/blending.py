"""Making a pasted object match its photo in light and grain.

Dwibedi et al. (2017) found that a detector learns the artefacts of pasting if they give objects
away. Images here are float32 arrays, (H, W, 3), from 0 to 255.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator as Random
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from coalray.data.boxes import Box, bounds, corners, intersection
from coalray.data.masks import fill
from coalray.data.sample import Instance
from coalray.gan.crops import MARGIN

Mask = NDArray[np.bool_]
Pixels = NDArray[np.floating]

_BRIGHTNESS_JITTER, _TINT_JITTER = 1.2, 1.015
"""The largest random factors on all of an object's channels together, and on each one."""
_LIGHT_OFFSET = 10
"""Grey levels added to both sides of a ratio of brightness, to steady it on a black belt."""
_OUTLINED_GAIN_RANGE = 0.75, 1.33
_BOXED_GAIN_RANGE = 0.5, 2
_MAX_GRAIN = 6
"""The largest standard deviation of added noise, in grey levels."""
_MEDIAN_TO_STD = 1.48
"""The standard deviation of normal noise is this many times its median absolute value."""
_COVER_RANGE = 0.1, 0.35
"""The load covers about this fraction of a buried object."""
_LUMP_WEIGHT = 0.8
"""How much the belt's brightness decides what covers an object, where chance has a weight of 1."""
_LUMP_BLUR = 2
"""The belt is first blurred by this many pixels, so that its grain is not taken for lumps."""
_FEATHER_SIDE = 128
_LIGHT_SAMPLE_SIZE = 16, 16


class Appearance(NamedTuple):
    """How a real object appears in its photo. Brightness and grain are in grey levels."""

    belt_brightness: float
    """The brightness of the belt around it."""
    grain: float
    """The standard deviation of its finest texture."""
    box_margin: float = 0
    """The pixels by which its box reaches past its outline, as people draw boxes loosely."""


def appearance_of(photo: Image.Image, instance: Instance) -> Appearance:
    box = instance.box
    polygons = instance.polygons or [corners(box)]
    inside = np.asarray(fill(polygons, photo.size).crop(box)) > 0
    box_margin = float(np.median(np.abs(np.subtract(box, bounds(*polygons)))))
    return Appearance(_brightness_around(photo, box), _grain(photo.crop(box), inside), box_margin)


def light_gain(appearance: Appearance, photo: Image.Image, box: Box, random: Random) -> Pixels:
    """Choose a factor for each channel that brings an object into the light at `box`."""
    here = _brightness_around(photo, box) + _LIGHT_OFFSET
    there = appearance.belt_brightness + _LIGHT_OFFSET
    # Wear darkens a belt as well as poor light does, so only the square root of the ratio is used.
    gain = np.clip((here / there) ** 0.5, *_OUTLINED_GAIN_RANGE)
    brightness = _BRIGHTNESS_JITTER ** random.uniform(-1, 1)
    tint = _TINT_JITTER ** random.uniform(-1, 1, 3)
    return (gain * (brightness * tint)).astype(np.float32)


def dusted(colours: Pixels, belt: Pixels, inside: Mask, amount: float) -> Pixels:
    """Move an object's colours part of the way to the belt's, and keep its shading."""
    brightness = colours.mean(axis=2, keepdims=True)
    shading = (brightness + _LIGHT_OFFSET) / (brightness[inside].mean() + _LIGHT_OFFSET)
    return colours + amount * (shading * belt[inside].mean(axis=0) - colours)


def covering_load(belt: Image.Image, lump_size: float, random: Random) -> Mask:
    """Choose parts of the belt's load to lie over an object.

    Lumps are brighter than the gaps between them, so the bright parts have the lumps' own edges.
    They are taken only in a few random patches.
    """
    grey = np.asarray(belt.convert("L").filter(ImageFilter.GaussianBlur(_LUMP_BLUR)), np.float32)
    knots = [max(2, round(side / lump_size)) for side in grey.shape]
    patches = Image.fromarray(random.standard_normal(knots, np.float32)).resize(belt.size)
    height = np.asarray(patches) + _LUMP_WEIGHT * (grey - grey.mean()) / (grey.std() + 1)
    return np.asarray(height > np.quantile(height, 1 - random.uniform(*_COVER_RANGE)))


def feathered_square() -> Image.Image:
    """Make the alpha of a crop that has no mask: opaque on the object, fading across the margin."""
    from_edge = 1 - np.abs(np.linspace(-1, 1, _FEATHER_SIDE))
    ramp = (from_edge / (1 - 1 / MARGIN)).clip(0, 1)
    return Image.fromarray((255 * np.outer(ramp, ramp)).astype(np.uint8))


def match_margin(colours: Pixels, belt: Pixels, alpha: Pixels) -> Pixels:
    """Scale a crop's colours so that its margin, which shows belt, matches the belt beneath it."""
    margin = (alpha[..., 0] > 0) & (alpha[..., 0] < 1)
    if not margin.any():
        return colours
    gain = (belt[margin].mean(axis=0) + 1) / (colours[margin].mean(axis=0) + 1)
    return colours * gain.clip(*_BOXED_GAIN_RANGE)


def add_grain(colours: Pixels, inside: Mask, wanted: float, random: Random) -> Pixels:
    """Add the noise that an object lacks. An enlarged one is smoother than the photo around it."""
    present = _grain(to_image(colours), inside)
    lacking = max(0, wanted**2 - present**2) ** 0.5
    noise = random.standard_normal((*inside.shape, 1), np.float32)
    return colours + min(lacking, _MAX_GRAIN) * noise


def soften(mask: Mask, radius: float) -> Pixels:
    """Blur a mask into an alpha from 0 to 1, of shape (H, W, 1)."""
    soft = Image.fromarray(mask).convert("L").filter(ImageFilter.GaussianBlur(float(radius)))
    return np.asarray(soft, np.float32)[..., None] / 255


def to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def _brightness_around(photo: Image.Image, box: Box) -> float:
    """Take the median over nine times the box's area, most of which is belt."""
    x0, y0, x1, y1 = box
    width, height = x1 - x0, y1 - y0
    around = intersection((x0 - width, y0 - height, x1 + width, y1 + height), (0, 0, *photo.size))
    sampled = photo.resize(_LIGHT_SAMPLE_SIZE, Image.Resampling.NEAREST, box=around)
    return float(np.median(np.asarray(sampled.convert("L"))))


def _grain(image: Image.Image, inside: Mask) -> float:
    """Estimate the finest texture's standard deviation by a median, which edges do not move."""
    if not inside.any():
        return 0
    grey = image.convert("L")
    finest = np.asarray(grey, np.float32) - np.asarray(grey.filter(ImageFilter.BoxBlur(1)))
    return _MEDIAN_TO_STD * float(np.median(np.abs(finest[inside])))
