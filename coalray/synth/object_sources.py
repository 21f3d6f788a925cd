"""Where a class's objects come from: cut out of training photos, or drawn by its generator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator as Random
from PIL import Image, ImageOps
from scipy import ndimage
from torch import Tensor

from coalray.data.images import decode
from coalray.data.perspective import Perspective
from coalray.gan.crops import MARGIN, Pose, cut_out, pose_of, spine_of
from coalray.gan.sheets import to_pil
from coalray.gan.spec import GeneratorSpec
from coalray.gan.spines import Angles, Spine, bend, spine_along
from coalray.synth.blending import Appearance, appearance_of
from coalray.synth.canvas import ObjectCrop
from coalray.synth.placement import PhotoSize, RealObject
from coalray.synth.warping import blended_bend, broken_off, elastic_warp

_MIN_CROP_SIDE, _MAX_CROP_SIDE = 8, 384
_SCALE_JITTER, _STRETCH_JITTER = 1.15, 1.15
"""The largest random factors on an object's size, and on its length at the cost of its breadth."""
_ANGLE_JITTER = 0.5
"""The standard deviation of an outlined object's angle around a real one's, in radians."""
_VARIED_SCALE = 1.3
"""The largest further factor on the size of a varied object."""
_MIN_LONG_ASPECT = 3.5
"""An object that is this many times as long as broad may be broken or bent."""
_BREAK_PROBABILITY = 0.4
_MAX_DUST = 0.7
"""Half of the varied objects get dust, which moves their colours up to this far to the belt's."""

_REFERENCE_OBJECTS = 48
_TRAIT_SIZE = 16, 16
_TRAIT_TOLERANCE = 0.15
"""A generated object's trait may lie outside the real objects' range by this fraction of it."""
_MIN_TRAIT_RANGE = 0.2
"""A narrower range counts as this wide, or a uniform class would tolerate nothing."""
_MAIN_PARTS = 2
_MIN_MAIN_FRACTION = 0.9
"""A generated mask is whole if its `_MAIN_PARTS` largest parts hold over this fraction of it."""

_DRAWN_AT_ONCE = 32


class Drawer(Protocol):
    """A generator, or something that hands out a generator's images."""

    def draw(self, count: int, seed: int) -> Tensor:
        """Return uint8 images of shape (count, channels, height, width)."""


class BatchedDrawer:
    """Has images drawn a batch at a time, since a GPU takes about as long for one as for many.

    The request that finds too few images left seeds the next batch. So the same requests, in the
    same order since `clear`, get the same images.
    """

    def __init__(self, draw_batch: Callable[[int, int], Tensor]) -> None:
        """Take a function of a count and a seed, as `Drawer.draw` is."""
        self._draw_batch = draw_batch
        self.clear()

    def clear(self) -> None:
        self._left = torch.empty(0)

    def draw(self, count: int, seed: int) -> Tensor:
        if len(self._left) < count:
            self._left = self._draw_batch(max(count, _DRAWN_AT_ONCE), seed)
        images, self._left = self._left[:count], self._left[count:]
        return images


class ObjectSource(ABC):
    """The objects of one class. Their sizes, angles and bends always come from real objects."""

    def __init__(self, spec: GeneratorSpec, real_objects: Sequence[RealObject]) -> None:
        self.spec, self.label = spec, spec.label or ""
        self._real_objects = real_objects
        self._real_crop = cache(self._cut_out)
        self._spine = cache(self._find_spine)

    def sample(
        self, size: PhotoSize, perspective: Perspective, random: Random, varied: bool = False
    ) -> tuple[ObjectCrop, Pose] | None:
        """Sample an object and its pose for a photo of this size, at a real object's position.

        A `varied` object also gets a new shape and some dust, if it has an outline. Return None if
        the object was filtered out.
        """
        index = int(random.integers(len(self._real_objects)))
        crop = self._crop(index, random)
        if crop is None:
            return None
        real, spine = self._real_objects[index], self._spine(index)
        pose = self._pose_like(real, spine, size, perspective, random)
        directions = spine.directions if spine else None
        if varied and crop.outlined:
            crop, pose = _varied(crop, pose, random)
            is_long = pose.length > _MIN_LONG_ASPECT * pose.breadth
            if is_long and not perspective.is_oblique and self._takes_a_new_bend(spine, random):
                directions = blended_bend(self._bends, pose.length / pose.breadth, random)
        if directions is not None:
            bent = bend(crop.image, spine_along(directions, pose.length, pose.breadth), MARGIN)
            crop = crop._replace(image=bent)
            pose = pose._replace(length=bent.width / MARGIN, breadth=bent.height / MARGIN, angle=0)
        # A mirror image is left out if sizes change from left to right, as no camera would show it.
        if random.random() < 0.5 and not perspective.rightwards:
            crop = crop._replace(image=ImageOps.mirror(crop.image))
            pose = pose._replace(angle=-pose.angle)
        return crop, pose

    @abstractmethod
    def _crop(self, index: int, random: Random) -> ObjectCrop | None:
        """Provide the object that will take the pose of the real object with this index."""

    def _pose_like(
        self,
        real: RealObject,
        spine: Spine | None,
        size: PhotoSize,
        perspective: Perspective,
        random: Random,
    ) -> Pose:
        pose = pose_of(real.instance, self.spec.outlined)
        scale = math.sqrt(size[0] * size[1] / (real.photo.width * real.photo.height))
        scale *= _SCALE_JITTER ** random.uniform(-1, 1)
        stretch = _STRETCH_JITTER ** random.uniform(-1, 1)
        angle = pose.angle
        if not perspective.is_oblique:
            # A box does not say how its object lies within it, so a turned box would no longer fit.
            jitter = random.normal(0, _ANGLE_JITTER) if self.spec.outlined else 0
            angle += float(random.choice([0, math.pi]) + jitter)
        return Pose(
            x=pose.x * size[0] / real.photo.width,
            y=pose.y * size[1] / real.photo.height,
            length=(spine or pose).length * scale * stretch,
            breadth=(spine or pose).breadth * scale / stretch,
            angle=angle,
        )

    def _takes_a_new_bend(self, spine: Spine | None, random: Random) -> bool:
        """A straight object is bent as often as the class's real objects are."""
        return bool(spine) or random.random() < len(self._bends) / len(self._references)

    @cached_property
    def _references(self) -> range:
        """The indices of the real objects by which the class is measured."""
        count = len(self._real_objects)
        return range(0, count, math.ceil(count / _REFERENCE_OBJECTS))

    @cached_property
    def _bends(self) -> list[Angles]:
        return [spine.directions for spine in map(self._spine, self._references) if spine]

    def _find_spine(self, index: int) -> Spine | None:
        can_bend = self.spec.shaped and self.spec.outlined
        return spine_of(self._real_objects[index].instance) if can_bend else None

    def _cut_out(self, index: int) -> ObjectCrop:
        sample, instance = self._real_objects[index]
        photo, outlined, spine = decode(sample.image), self.spec.outlined, self._spine(index)
        extent = spine or pose_of(instance, outlined)
        sides = (MARGIN * np.array([extent.length, extent.breadth])).round()
        width, height = sides.clip(_MIN_CROP_SIDE, _MAX_CROP_SIDE).astype(int).tolist()
        image = cut_out(photo, instance, (width, height), outlined, spine)
        return ObjectCrop(instance.label, image, appearance_of(photo, instance))


def _varied(crop: ObjectCrop, pose: Pose, random: Random) -> tuple[ObjectCrop, Pose]:
    image = elastic_warp(crop.image, random)
    scale = _VARIED_SCALE ** random.uniform(-1, 1)
    length, breadth = scale * pose.length, scale * pose.breadth
    if length > _MIN_LONG_ASPECT * breadth and random.random() < _BREAK_PROBABILITY:
        image = broken_off(image, random)
        length *= image.width / crop.image.width
    dust = max(0, random.uniform(-_MAX_DUST, _MAX_DUST))
    return crop._replace(image=image, dust=dust), pose._replace(length=length, breadth=breadth)


class CutOutSource(ObjectSource):
    """Real objects, cut out of the training photos."""

    def _crop(self, index: int, random: Random) -> ObjectCrop:
        return self._real_crop(index)


class ReferenceStatistics(NamedTuple):
    """What a class's real objects are like."""

    appearance: Appearance
    """Their median appearance, which generated objects take on."""
    min_traits: np.ndarray
    max_traits: np.ndarray

    def admit(self, image: Image.Image) -> bool:
        """Say whether every trait of an object lies within the range of the real objects."""
        traits = _traits(image)
        return bool((self.min_traits <= traits).all() and (traits <= self.max_traits).all())


class GeneratedSource(ObjectSource):
    """Objects that the class's generator draws."""

    def __init__(
        self,
        spec: GeneratorSpec,
        real_objects: Sequence[RealObject],
        generator: Drawer,
        filtered: bool = True,
    ) -> None:
        super().__init__(spec, real_objects)
        self._generator, self._filtered = generator, filtered

    def _crop(self, index: int, random: Random) -> ObjectCrop | None:
        image = draw_image(self._generator, random)
        if self._filtered and not (self._reference.admit(image) and _is_whole(image)):
            return None
        return ObjectCrop(self.label, image, self._reference.appearance)

    @cached_property
    def _reference(self) -> ReferenceStatistics:
        crops = [self._real_crop(index) for index in self._references]
        median_appearance = np.median([crop.appearance for crop in crops], axis=0)
        traits = np.array([_traits(crop.image) for crop in crops])
        tolerance = _TRAIT_TOLERANCE * np.ptp(traits, axis=0).clip(min=_MIN_TRAIT_RANGE)
        return ReferenceStatistics(
            appearance=Appearance(*median_appearance.tolist()),
            min_traits=traits.min(axis=0) - tolerance,
            max_traits=traits.max(axis=0) + tolerance,
        )


def draw_image(generator: Drawer, random: Random) -> Image.Image:
    seed = int(random.integers(2**62))
    return to_pil(generator.draw(1, seed)[0])


def _traits(image: Image.Image) -> np.ndarray:
    """Measure the mask's coverage, the brightness, two colour differences and the contrast."""
    pixels = np.asarray(image.resize(_TRAIT_SIZE, Image.Resampling.BOX).convert("RGBA")) / 255
    colours = pixels[..., :3].reshape(-1, 3)
    weights = pixels[..., 3].ravel() + 1e-6  # An empty mask would otherwise divide by zero.
    mean = np.average(colours, axis=0, weights=weights)
    variance = np.average((colours - mean) ** 2, axis=0, weights=weights).mean()
    return np.array([weights.mean(), mean.mean(), *np.diff(mean), variance**0.5])


def _is_whole(image: Image.Image) -> bool:
    """Say whether a mask is in a few large parts, as an object with a lump lying on it is."""
    if image.mode != "RGBA":
        return True
    parts, _ = ndimage.label(np.asarray(image.getchannel("A")) > 127, np.ones((3, 3)))
    areas = np.sort(np.bincount(parts.ravel())[1:])
    return bool(areas[-_MAIN_PARTS:].sum() > _MIN_MAIN_FRACTION * areas.sum())
