"""Pasting objects onto one photo, and keeping its boxes and outlines true."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator as Random
from PIL import Image
from scipy import ndimage

from coalray.data.boxes import Box, Polygon, area, bounds, intersection, polygon_area
from coalray.data.masks import fill, trace
from coalray.data.sample import Instance
from coalray.gan.crops import MARGIN, Pose
from coalray.synth import blending
from coalray.synth.blending import Appearance, Mask, Pixels

Window = tuple[int, int, int, int]
"""A box in whole pixels."""

_MIN_BOX_AREA = 4
_MIN_SHOWN = 0.12
"""At least this fraction of a new object must lie in sight inside the frame."""
_MIN_UNCOVERED = 0.5
"""At least this fraction of an outlined object must stay in sight under all that is laid on it."""
_MAX_BOX_OVERLAP = 0.1
"""Unless two objects are stacked, at most this fraction of the smaller box is shared."""
_MIN_FRAGMENT = 0.04
"""A visible part of an object is left out if it is less than this fraction of it."""
_EDGE_BLUR = 0.6
"""The blur of a pasted outline, in pixels."""
_SHADOW_BLUR = 0.6
"""The blur of an object's shadow in pixels, over the square root of the object's thickness."""
_MAX_SHADOW_DARKNESS = 0.6
_LUMP_SIZE = 0.15
"""A patch of the load that covers an object spans about this fraction of the object's length."""
_OPAQUE = 0.99


class ObjectCrop(NamedTuple):
    """An object that is ready to be pasted."""

    label: str
    image: Image.Image
    """The object in the standard pose: RGBA with its mask, or RGB with belt around it."""
    appearance: Appearance
    dust: float = 0
    """How far its colours move towards those of the belt, from 0 to 1."""
    buried: bool = False
    """Whether the belt's load covers parts of it."""

    @property
    def outlined(self) -> bool:
        return self.image.mode == "RGBA"


class Canvas:
    """A photo and its labels, both of which change as objects are pasted."""

    def __init__(self, photo: Image.Image, instances: Sequence[Instance]) -> None:
        self.photo, self.instances = photo, list(instances)
        self._original = photo.copy()
        self._uncovered = [1.0] * len(instances)
        """The fraction of each object that the pasted ones have left in sight."""

    def paste(self, crop: ObjectCrop, pose: Pose, random: Random, stacked: bool = True) -> bool:
        """Paste an object. Return False, with nothing changed, if that would spoil a label.

        Only a `stacked` object may lie over others, and only if both have outlines.
        """
        box = self._clipped(pose.bounding_box())
        if area(box) < _MIN_BOX_AREA or self._collides(box, crop.outlined and stacked):
            return False
        if crop.outlined:
            return self._paste_outlined(crop, pose, random)
        self._paste_boxed(crop, pose, box, random)
        return True

    def paste_decoy(self, crop: ObjectCrop, pose: Pose, random: Random) -> None:
        """Paste a piece of plain belt as an object is pasted, with no label, if there is room."""
        box = self._clipped(pose.bounding_box())
        taken = any(area(intersection(box, other.box)) for other in self.instances)
        if area(box) >= _MIN_BOX_AREA and not taken:
            window = self._window(pose)
            mask = _warped_mask(crop, pose, window)
            if mask.any():
                self._blend(crop, pose, mask, window, random)

    def _clipped(self, box: Box) -> Box:
        return intersection(box, (0, 0, *self.photo.size))

    def _collides(self, box: Box, stacked: bool) -> bool:
        """Say whether the box overlaps too much of an object that it cannot be stacked on."""
        for other in self.instances:
            if stacked and other.polygons:
                continue
            smaller = max(min(area(box), area(other.box)), 1e-6)
            if area(intersection(box, other.box)) / smaller > _MAX_BOX_OVERLAP:
                return True
        return False

    def _paste_outlined(self, crop: ObjectCrop, pose: Pose, random: Random) -> bool:
        window = self._window(pose)
        whole_area = np.asarray(crop.image)[..., 3].mean() / 255 * math.prod(pose.crop_size)
        mask = _warped_mask(crop, pose, window)
        if crop.buried:
            lump_size = _LUMP_SIZE * pose.length
            mask &= ~blending.covering_load(self.photo.crop(window), lump_size, random)
        polygons = _main_parts(mask, window, _MIN_FRAGMENT * whole_area)
        mask &= _rasterise(polygons, window)
        if not polygons or mask.sum() < _MIN_SHOWN * whole_area or not self._occlude(mask, window):
            return False

        self._blend(crop, pose, mask, window, random)
        margin = crop.appearance.box_margin
        x0, y0, x1, y1 = bounds(*polygons)
        box = x0 - margin, y0 - margin, x1 + margin, y1 + margin
        self._add_label(Instance(crop.label, self._clipped(box), polygons))
        return True

    def _blend(
        self, crop: ObjectCrop, pose: Pose, mask: Mask, window: Window, random: Random
    ) -> None:
        """Lay the masked part of a crop on the belt, in the belt's light and with a shadow."""
        box = self._clipped(pose.bounding_box())
        belt = np.asarray(self.photo.crop(window), np.float32)
        gain = blending.light_gain(crop.appearance, self._original, box, random)
        colours: Pixels = _warped_colours(crop, pose, window) * gain
        if crop.dust:
            colours = blending.dusted(colours, belt, mask, crop.dust)
        blur = _shadow_blur(min(pose.breadth, mask.sum() / pose.length))
        shadow = ndimage.shift(mask, random.uniform(-blur, blur, 2), order=0)
        darkness = random.uniform(0, _MAX_SHADOW_DARKNESS) * blending.soften(shadow, blur)
        alpha = blending.soften(mask, _EDGE_BLUR)
        colours = blending.add_grain(colours, _opaque(alpha), crop.appearance.grain, random)
        self._composite(colours, belt * (1 - darkness), alpha, window)

    def _paste_boxed(self, crop: ObjectCrop, pose: Pose, box: Box, random: Random) -> None:
        window = self._window(pose)
        belt = np.asarray(self.photo.crop(window), np.float32)
        feather = _warp(blending.feathered_square(), pose, window)
        alpha = np.asarray(feather, np.float32)[..., None] / 255
        colours = blending.match_margin(_warped_colours(crop, pose, window), belt, alpha)
        colours = blending.add_grain(colours, _opaque(alpha), crop.appearance.grain, random)
        self._composite(colours, belt, alpha, window)
        self._add_label(Instance(crop.label, box))

    def _window(self, pose: Pose) -> Window:
        """Find the part of the photo that the crop and its shadow can change."""
        x0, y0, x1, y1 = pose.bounding_box(MARGIN)
        # A shadow is shifted by up to one standard deviation of its blur, which ends at three.
        reach = 4 * _shadow_blur(pose.breadth)
        padded = x0 - reach, y0 - reach, x1 + reach, y1 + reach
        left, top, right, bottom = self._clipped(padded)
        return round(left), round(top), round(right), round(bottom)

    def _composite(self, colours: Pixels, belt: Pixels, alpha: Pixels, window: Window) -> None:
        self.photo.paste(blending.to_image(belt + alpha * (colours - belt)), window[:2])

    def _add_label(self, instance: Instance) -> None:
        self.instances.append(instance)
        self._uncovered.append(1)

    def _occlude(self, mask: Mask, window: Window) -> bool:
        """Cut the outlines and boxes of the objects beneath a mask down to what stays in sight.

        Return False, with nothing changed, if too little of one of them would be left.
        """
        cover = Image.new("1", self.photo.size)
        cover.paste(Image.fromarray(mask), window)
        instances, uncovered = list(self.instances), list(self._uncovered)
        for index, other in enumerate(self.instances):
            if not other.polygons or not area(intersection(other.box, window)):
                continue
            x0, y0, x1, y1 = other.box
            region = int(x0), int(y0), int(x1 + 1), int(y1 + 1)
            before = _rasterise(other.polygons, region)
            after = before & ~np.asarray(cover.crop(region))
            if after.sum() == before.sum():
                continue
            uncovered[index] *= after.sum() / before.sum()
            polygons = _main_parts(after, region, _MIN_FRAGMENT * before.sum())
            if uncovered[index] < _MIN_UNCOVERED or not polygons:
                return False
            box = intersection(bounds(*polygons), other.box)
            instances[index] = replace(other, box=box, polygons=polygons)
        self.instances, self._uncovered = instances, uncovered
        return True


def _main_parts(mask: Mask, window: Window, min_area: float) -> tuple[Polygon, ...]:
    """Trace the parts of a window's mask that have at least this area."""
    parts = trace(mask, left=window[0], top=window[1])
    return tuple(part for part in parts if polygon_area(part) >= min_area)


def _shadow_blur(thickness: float) -> float:
    return max(1, _SHADOW_BLUR * math.sqrt(thickness))


def _opaque(alpha: Pixels) -> Mask:
    return alpha[..., 0] > _OPAQUE


def _warped_mask(crop: ObjectCrop, pose: Pose, window: Window) -> Mask:
    return np.asarray(_warp(crop.image.getchannel("A"), pose, window)) > 127


def _warped_colours(crop: ObjectCrop, pose: Pose, window: Window) -> Pixels:
    return np.asarray(_warp(crop.image.convert("RGB"), pose, window), np.float32)


def _warp(layer: Image.Image, pose: Pose, window: Window) -> Image.Image:
    """Take a layer of a crop from the standard pose to `pose`, and return the window's part."""
    left, top, right, bottom = window
    window_to_photo = [[1, 0, left], [0, 1, top], [0, 0, 1]]
    window_to_crop = np.linalg.inv(pose.crop_to_photo()) @ window_to_photo
    return layer.resize(pose.crop_size, Image.Resampling.BICUBIC).transform(
        (right - left, bottom - top),
        Image.Transform.AFFINE,
        window_to_crop[:2].ravel().tolist(),
        Image.Resampling.BICUBIC,
    )


def _rasterise(polygons: Sequence[Polygon], window: Window) -> Mask:
    """Fill polygons that are in the photo's pixels, and return the window's part."""
    left, top, right, bottom = window
    shifted = []
    for polygon in polygons:
        points = np.reshape(polygon, (-1, 2)) - (left, top)
        shifted.append(tuple(points.ravel().tolist()))
    return np.asarray(fill(shifted, (right - left, bottom - top))) > 0
