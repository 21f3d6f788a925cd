"""Objects onto one photo. Boxes and outlines are known, because we put them there."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from coalray.data.boxes import Box, Polygon, area, bounds, intersection
from coalray.data.masks import fill, trace
from coalray.data.sample import Instance
from coalray.gan.crops import MARGIN, Pose

Mask = NDArray[np.bool_]
Floats = NDArray[np.floating]

_EDGE_BLUR = 0.6
_LEAST_SHOWN = 0.12
"""Of a new object, which must lie inside the frame and in one part."""
_LEAST_LEFT = 0.5
"""Of an outlined object, which must stay in sight under all that is laid on it."""
_MOST_OVER_A_BOX = 0.1
_CRUMB = 0.04
_SHADOW_REACH, _SHADOW_DEPTH = 0.07, 0.4
_LIGHT, _TINT = 1.2, 1.06
_MOST_GRAIN = 6


class Look(NamedTuple):
    """Of a real object in its photo, in grey levels."""

    light: float
    """The belt's brightness around it."""
    detail: float
    """The strength of its finest texture."""


class Piece(NamedTuple):
    """An object that is ready to be placed."""

    label: str
    crop: Image.Image
    """In the standard pose: RGBA with its mask, or RGB with belt around it."""
    look: Look


def extent(pose: Pose, margin: float = 1) -> Box:
    """The box around a pose's rectangle."""
    cos, sin = abs(np.cos(pose.angle)), abs(np.sin(pose.angle))
    across = margin * float(pose.length * cos + pose.breadth * sin) / 2
    down = margin * float(pose.length * sin + pose.breadth * cos) / 2
    return pose.x - across, pose.y - down, pose.x + across, pose.y + down


def look_of(photo: Image.Image, item: Instance) -> Look:
    inside = np.asarray(fill(item.polygons or [_corners(item.box)], photo.size).crop(item.box)) > 0
    return Look(_light_around(photo, item.box), _detail(photo.crop(item.box), inside))


class Canvas:
    def __init__(self, photo: Image.Image, instances: Sequence[Instance]) -> None:
        self.photo, self.instances = photo, list(instances)
        self._bare = photo.copy()
        self._left = [1.0] * len(instances)

    def add(self, piece: Piece, pose: Pose, random: Generator) -> bool:
        """False, with nothing changed, if too little of it or of another would be seen."""
        frame, blur = (0, 0, *self.photo.size), max(1, _SHADOW_REACH * pose.breadth)
        reach = np.add(extent(pose, MARGIN), 3 * blur * np.array([-1, -1, 1, 1]))
        left, top, right, bottom = map(round, intersection(tuple(reach), frame))
        window, box = (left, top, right, bottom), intersection(extent(pose), frame)
        outlined = piece.crop.mode == "RGBA"
        if area(box) < 4 or any(
            _overlap(box, other.box) > _MOST_OVER_A_BOX
            for other in self.instances
            if not (outlined and other.polygons)
        ):
            return False
        if outlined:
            mask = np.asarray(_placed(piece.crop.getchannel("A"), pose, window)) > 127
            polygon = max(trace(mask, left, top), key=lambda part: area(bounds(part)), default=())
            mask = _filled([polygon], window) if polygon else mask
            whole = np.asarray(piece.crop)[..., 3].mean() / 255 * math.prod(pose.crop_size)
            if not polygon or mask.sum() < _LEAST_SHOWN * whole:
                return False
            if not self._cover(mask, window):
                return False
            item = Instance(piece.label, bounds(polygon), (polygon,))
        else:
            item = Instance(piece.label, box)

        colours: Floats = np.asarray(_placed(piece.crop.convert("RGB"), pose, window), np.float32)
        belt: Floats = np.asarray(self.photo.crop(window), np.float32)
        if outlined:
            alpha = _blurred(mask, _EDGE_BLUR)
            colours = colours * self._gain(piece.look, box, random)
            belt = belt * (1 - random.uniform(0, _SHADOW_DEPTH) * _blurred(mask, blur))
        else:
            alpha = np.asarray(_placed(_rim(), pose, window), np.float32)[..., None] / 255
            colours = _lit_like(colours, belt, alpha)
        colours = _with_grain(colours, alpha[..., 0] > 0.99, piece.look.detail, random)
        self.photo.paste(_picture(belt + alpha * (colours - belt)), (left, top))
        self.instances.append(item)
        self._left.append(1)
        return True

    def _cover(self, mask: Mask, window: tuple[int, int, int, int]) -> bool:
        """Cut the outlines and boxes of the objects beneath down to what stays in sight."""
        cover = Image.new("1", self.photo.size)
        cover.paste(Image.fromarray(mask), window)
        instances, left = list(self.instances), list(self._left)
        for index, other in enumerate(self.instances):
            if not other.polygons or not area(intersection(other.box, window)):
                continue
            own = tuple(int(edge) for edge in np.add(other.box, (0, 0, 1, 1)))
            before = _filled(other.polygons, own)
            after = before & ~np.asarray(cover.crop(own))  # type: ignore[arg-type]
            if after.sum() == before.sum():
                continue
            left[index] *= after.sum() / before.sum()
            parts = trace(after, own[0], own[1])
            polygons = tuple(r for r in parts if _filled([r], own).sum() >= _CRUMB * before.sum())
            if left[index] < _LEAST_LEFT or not polygons:
                return False
            instances[index] = replace(
                other, box=intersection(bounds(*polygons), other.box), polygons=polygons
            )
        self.instances, self._left = instances, left
        return True

    def _gain(self, look: Look, box: Box, random: Generator) -> Floats:
        """A belt is darker for its wear as well as for its light, so it counts by half."""
        light = ((_light_around(self._bare, box) + 10) / (look.light + 10)) ** 0.5
        chance = _LIGHT ** random.uniform(-1, 1) * _TINT ** random.uniform(-1, 1, 3)
        return (np.clip(light, 0.75, 1.33) * chance).astype(np.float32)


def _placed(layer: Image.Image, pose: Pose, window: Sequence[int]) -> Image.Image:
    left, top, right, bottom = window
    shift = [[1, 0, left], [0, 1, top], [0, 0, 1]]
    to_crop = np.linalg.inv(pose.from_crop(*pose.crop_size)) @ shift
    return layer.resize(pose.crop_size, Image.Resampling.BICUBIC).transform(
        (right - left, bottom - top),
        Image.Transform.AFFINE,
        to_crop[:2].ravel().tolist(),
        Image.Resampling.BICUBIC,
    )


def _overlap(a: Box, b: Box) -> float:
    return area(intersection(a, b)) / max(min(area(a), area(b)), 1e-6)


def _corners(box: Box) -> Polygon:
    x0, y0, x1, y1 = box
    return x0, y0, x1, y0, x1, y1, x0, y1


def _filled(polygons: Sequence[Polygon], window: Sequence[int]) -> Mask:
    moved = [
        tuple((np.reshape(polygon, (-1, 2)) - window[:2]).ravel().tolist()) for polygon in polygons
    ]
    return np.asarray(fill(moved, (window[2] - window[0], window[3] - window[1]))) > 0


def _blurred(mask: Mask, radius: float) -> Floats:
    soft = Image.fromarray(mask).convert("L").filter(ImageFilter.GaussianBlur(float(radius)))
    return np.asarray(soft, np.float32)[..., None] / 255


def _picture(values: Floats) -> Image.Image:
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def _rim() -> Image.Image:
    """Opaque over the object, fading to nothing across the margin around it."""
    from_edge = 1 - np.abs(np.linspace(-1, 1, 128))
    ramp = (from_edge / (1 - 1 / MARGIN)).clip(0, 1)
    return Image.fromarray((255 * np.outer(ramp, ramp)).astype(np.uint8))


def _lit_like(colours: Floats, belt: Floats, alpha: Floats) -> Floats:
    """The margin is belt in both, so its mean colour says how the light differs."""
    rim = (alpha[..., 0] > 0) & (alpha[..., 0] < 1)
    if not rim.any():
        return colours
    return colours * ((belt[rim].mean(axis=0) + 1) / (colours[rim].mean(axis=0) + 1)).clip(0.5, 2)


def _light_around(photo: Image.Image, box: Box) -> float:
    """The median of nine times its area, most of which is belt."""
    width, height = box[2] - box[0], box[3] - box[1]
    around = box[0] - width, box[1] - height, box[2] + width, box[3] + height
    near = photo.resize(
        (16, 16), Image.Resampling.NEAREST, intersection(around, (0, 0, *photo.size))
    )
    return float(np.median(np.asarray(near.convert("L"))))


def _detail(picture: Image.Image, inside: Mask) -> float:
    """By the median, which edges do not move."""
    grey = picture.convert("L")
    finest = np.asarray(grey, np.float32) - np.asarray(grey.filter(ImageFilter.BoxBlur(1)))
    return 1.48 * float(np.median(np.abs(finest[inside]))) if inside.any() else 0


def _with_grain(colours: Floats, inside: Mask, wanted: float, random: Generator) -> Floats:
    """An enlarged object is smoother than the photo around it, which would give it away."""
    lacking = max(0, wanted**2 - _detail(_picture(colours), inside) ** 2) ** 0.5
    return colours + min(lacking, _MOST_GRAIN) * random.standard_normal(
        (*inside.shape, 1), np.float32
    )
