"""Cutting objects out of photos, and bringing them into one standard pose.

In the standard pose an object lies along its long axis, faces one way and fills its crop. The
generator can then spend its few examples on outline and texture alone. Length, breadth, angle and
mirroring are put back when the object is pasted. Mirroring matters because a generator that must
draw a plank along either diagonal draws a cross. A bent object may be straightened too.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from coalray.data.boxes import Box
from coalray.data.masks import fill
from coalray.data.sample import Instance
from coalray.gan.spines import Spine, find_spine, straighten

MARGIN = 1.15
"""A crop is this many times as large as its object, so that the whole outline lies inside it."""
_INTERPOLATION_REACH = 2
"""Interpolating a crop reads pixels up to this far outside it."""
_MAX_UNSHIFTED_SIDE = 2048
"""Up to this size a photo keeps its origin. That costs little, and a shift changes the rounding."""
_MAX_STRIP_AREA = 0.75
"""An object is bent if its straightened strip has under this fraction of its rectangle's area."""
_MIN_STRIP_ASPECT = 4
"""A strip must also be this many times as long as broad, or it would fold over in a bend."""
_COARSE_SIDE = 16
_FULL_COLOUR_ALPHA = 1 / 4
"""A pixel that is at least this opaque keeps its own colour when the background is filled."""


class Pose(NamedTuple):
    """A rotated rectangle in a photo's pixels, with its centre at (x, y)."""

    x: float
    y: float
    length: float
    breadth: float
    angle: float
    """The angle of its length from the x axis, in radians."""

    @property
    def crop_size(self) -> tuple[int, int]:
        """The size at which a crop has the photo's own scale."""
        return max(2, round(MARGIN * self.length)), max(2, round(MARGIN * self.breadth))

    def crop_to_photo(self) -> np.ndarray:
        """Return the 3x3 matrix that takes the pixels of a crop of `crop_size` to the photo's."""
        width, height = self.crop_size
        along, across = MARGIN * self.length, MARGIN * self.breadth
        centre = [[along / width, 0, -along / 2], [0, across / height, -across / 2], [0, 0, 1]]
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        place = [[cos, -sin, self.x], [sin, cos, self.y], [0, 0, 1]]
        return np.array(place) @ np.array(centre)

    def bounding_box(self, margin: float = 1) -> Box:
        """Return the upright box around the rectangle, enlarged `margin` times."""
        cos, sin = abs(np.cos(self.angle)), abs(np.sin(self.angle))
        half_width = margin * float(self.length * cos + self.breadth * sin) / 2
        half_height = margin * float(self.length * sin + self.breadth * cos) / 2
        return self.x - half_width, self.y - half_height, self.x + half_width, self.y + half_height


def outline_points(instance: Instance) -> np.ndarray:
    """Return the corners of an object's polygons as complex numbers, x + iy."""
    points = np.concatenate([np.reshape(polygon, (-1, 2)) for polygon in instance.polygons])
    return points @ [1, 1j]


def pose_of(instance: Instance, outlined: bool) -> Pose:
    """Find the smallest rectangle around the outline, to a degree, or else take the box."""
    # Points are complex numbers, so that multiplying them by exp(i * angle) rotates them.
    if outlined:
        points, angles = outline_points(instance), np.radians(np.arange(90))
    else:
        points, angles = np.reshape(instance.box, (2, 2)) @ [1, 1j], np.zeros(1)
    rotated = points * np.exp(-1j * angles)[:, None]
    areas = np.ptp(rotated.real, axis=1) * np.ptp(rotated.imag, axis=1)
    best = np.argmin(areas)
    u, v, angle = rotated[best].real, rotated[best].imag, float(angles[best])
    centre = complex(u.min() + u.max(), v.min() + v.max()) / 2 * np.exp(1j * angle)
    length, breadth = max(1.0, float(np.ptp(u))), max(1.0, float(np.ptp(v)))
    if breadth > length:
        length, breadth = breadth, length
        angle += math.pi / 2
    return Pose(float(centre.real), float(centre.imag), length, breadth, angle)


def spine_of(instance: Instance) -> Spine | None:
    """Return an outlined object's centre line if it is bent, or None if a rectangle holds it."""
    pose = pose_of(instance, outlined=True)
    spine = find_spine(instance)
    if spine is None or spine.length < _MIN_STRIP_ASPECT * spine.breadth:
        return None
    is_bent = spine.length * spine.breadth < _MAX_STRIP_AREA * pose.length * pose.breadth
    return spine if is_bent else None


def cut_out(
    photo: Image.Image,
    instance: Instance,
    size: tuple[int, int],
    outlined: bool,
    spine: Spine | None = None,
) -> Image.Image:
    """Cut an object out at this width and height: RGBA with its mask if `outlined`, or else RGB.

    With a `spine`, it is straightened along that.
    """
    pose = pose_of(instance, outlined)
    window = _window(pose, photo.size)
    origin = np.array(window[:2])
    source = photo.crop(window).convert("RGBA")
    if outlined:
        polygons = [np.reshape(polygon, (-1, 2)) - origin for polygon in instance.polygons]
        source.putalpha(fill([tuple(polygon.ravel()) for polygon in polygons], source.size))
    if spine:
        crop = straighten(source, spine._replace(points=spine.points - complex(*origin)), MARGIN)
    else:
        affine = pose.crop_to_photo()[:2]
        affine[:, 2] -= origin
        matrix, bilinear = affine.ravel().tolist(), Image.Resampling.BILINEAR
        crop = source.transform(pose.crop_size, Image.Transform.AFFINE, matrix, bilinear)
    crop = crop.resize(size, Image.Resampling.BICUBIC)
    filled = _fill_background(crop)
    if outlined:
        filled.putalpha(crop.getchannel("A"))
    return filled


def facing_one_way(crop: Image.Image) -> Image.Image:
    """Mirror a crop so that it comes out the same whichever way its object faced.

    With a mask, the mask's centre of mass ends up right of the middle and below it. Without one,
    the coarse edges end up rising to the right.
    """
    if crop.mode == "RGBA":
        mask = np.asarray(crop.getchannel("A"))
        if mask.sum(axis=0) @ np.linspace(-1, 1, crop.width) < 0:
            crop = ImageOps.mirror(crop)
        if mask.sum(axis=1) @ np.linspace(-1, 1, crop.height) < 0:
            crop = ImageOps.flip(crop)
        return crop
    coarse = crop.convert("L").resize((_COARSE_SIDE, _COARSE_SIDE))
    down, across = np.gradient(np.asarray(coarse, dtype=float))
    return ImageOps.mirror(crop) if (down * across).sum() < 0 else crop


def _window(pose: Pose, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the part of a photo that a crop reads, so that its cost is not the whole photo's."""
    corners = np.reshape(pose.bounding_box(MARGIN), (2, 2))
    start = np.floor(corners[0] - _INTERPOLATION_REACH).clip(0, np.subtract(size, 1))
    end = np.ceil(corners[1] + _INTERPOLATION_REACH).clip(start + 1, size)
    if max(size) <= _MAX_UNSHIFTED_SIDE:
        return 0, 0, int(end[0]), int(end[1])
    return int(start[0]), int(start[1]), int(end[0]), int(end[1])


def _fill_background(crop: Image.Image) -> Image.Image:
    """Convert to RGB, and fill the transparent part with the colours beside it (push-pull).

    A generated mask never fits its colours exactly. If the colours hold no belt, the mismatch
    cannot show as a halo.
    """
    if crop.size == (1, 1):
        return crop.convert("RGB")
    half = max(1, crop.width // 2), max(1, crop.height // 2)
    coarse = _fill_background(crop.resize(half, Image.Resampling.BOX))
    background = coarse.resize(crop.size, Image.Resampling.BILINEAR)
    weight = crop.getchannel("A").point(lambda alpha: min(255, int(alpha / _FULL_COLOUR_ALPHA)))
    return Image.composite(crop.convert("RGB"), background, weight)
