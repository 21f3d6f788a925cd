"""Objects cut out of photos in one standard pose.

A crop lies along its long axis, faces one way and fills a square. The generator then spends its
few examples on outline and texture alone; length, breadth and angle come back from real objects
when it is placed. So do mirror images: a generator that must draw a plank along either diagonal
draws a cross.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from coalray.data.masks import fill
from coalray.data.sample import Instance

MARGIN = 1.15
"""A crop spans this many times its object, so that the outline lies inside it."""


class Pose(NamedTuple):
    """A rectangle in a photo's pixels. Its length runs at `angle` radians from the x axis."""

    x: float
    y: float
    length: float
    breadth: float
    angle: float

    def from_crop(self, width: int, height: int) -> np.ndarray:
        """The 3x3 matrix that takes the pixels of a crop of this size to the photo's."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        along, across = MARGIN * self.length, MARGIN * self.breadth
        place = np.array([[cos, -sin, self.x], [sin, cos, self.y], [0, 0, 1]])
        centre = [[along / width, 0, -along / 2], [0, across / height, -across / 2], [0, 0, 1]]
        return place @ np.array(centre)

    @property
    def crop_size(self) -> tuple[int, int]:
        """The size at which a crop has the photo's own scale."""
        return max(2, round(MARGIN * self.length)), max(2, round(MARGIN * self.breadth))


def pose_of(instance: Instance, outlined: bool) -> Pose:
    """The smallest rectangle around the outline, or else the box."""
    if outlined:
        points = np.concatenate([np.reshape(polygon, (-1, 2)) for polygon in instance.polygons])
        angles = np.radians(np.arange(90))
    else:
        points, angles = np.reshape(instance.box, (2, 2)), np.zeros(1)
    turned = (points @ [1, 1j]) * np.exp(-1j * angles)[:, None]
    best = np.argmin(np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1))
    u, v, angle = turned[best].real, turned[best].imag, float(angles[best])
    centre = complex(u.min() + u.max(), v.min() + v.max()) / 2 * np.exp(1j * angle)
    length, breadth = max(1.0, float(np.ptp(u))), max(1.0, float(np.ptp(v)))
    if breadth > length:
        length, breadth, angle = breadth, length, angle + math.pi / 2
    return Pose(float(centre.real), float(centre.imag), length, breadth, angle)


def cut(photo: Image.Image, instance: Instance, side: int, outlined: bool) -> Image.Image:
    """The object as a square: RGBA with its mask where `outlined`, otherwise RGB."""
    pose = pose_of(instance, outlined)
    matrix = pose.from_crop(*pose.crop_size)
    source = photo.convert("RGBA")
    if outlined:
        source.putalpha(fill(instance.polygons, photo.size))
    crop = source.transform(
        pose.crop_size,
        Image.Transform.AFFINE,
        matrix[:2].ravel().tolist(),
        Image.Resampling.BILINEAR,
    ).resize((side, side), Image.Resampling.BICUBIC)
    filled = _bled(crop)
    if outlined:
        filled.putalpha(crop.getchannel("A"))
    return filled


def facing_one_way(crop: Image.Image) -> Image.Image:
    """A mask's weight lies right and below. With no mask, coarse edges rise to the right."""
    if crop.mode == "RGBA":
        mask, ramp = np.asarray(crop.getchannel("A")), np.linspace(-1, 1, crop.width)
        crop = ImageOps.mirror(crop) if mask.sum(axis=0) @ ramp < 0 else crop
        return ImageOps.flip(crop) if mask.sum(axis=1) @ ramp < 0 else crop
    down, across = np.gradient(np.asarray(crop.convert("L").resize((16, 16)), dtype=float))
    return ImageOps.mirror(crop) if (down * across).sum() < 0 else crop


def _bled(crop: Image.Image) -> Image.Image:
    """RGB in which the transparent part continues the colours beside it.

    A generated mask never fits its colours exactly. With no belt in the colours, the misfit
    cannot show as a halo.
    """
    if crop.width == 1:
        return crop.convert("RGB")
    coarse = _bled(crop.resize((crop.width // 2,) * 2, Image.Resampling.BOX))
    behind = coarse.resize(crop.size, Image.Resampling.BILINEAR)
    weight = crop.getchannel("A").point(lambda alpha: min(255, 4 * alpha))
    return Image.composite(crop.convert("RGB"), behind, weight)
