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
from torch import Tensor

from coalray.data.images import decode
from coalray.data.masks import fill
from coalray.data.perspective import Perspective
from coalray.gan.crops import Pose, cut_out, pose_of
from coalray.gan.sheets import to_pil
from coalray.gan.spec import GeneratorSpec
from coalray.synth.blending import Appearance, appearance_of
from coalray.synth.canvas import ObjectCrop, largest_outline
from coalray.synth.placement import PhotoSize, RealObject

_MAX_CROP_SIDE = 256
_SCALE_JITTER, _STRETCH_JITTER = 1.15, 1.15
"""The largest random factors on an object's size, and on its length at the cost of its breadth."""
_ANGLE_JITTER = 0.5
"""The standard deviation of an outlined object's angle around a real one's, in radians."""

_REFERENCE_OBJECTS = 48
_TRAIT_SIZE = 16, 16
_TRAIT_TOLERANCE = 0.15
"""A generated object's trait may lie outside the real objects' range by this fraction of it."""
_MIN_TRAIT_RANGE = 0.2
"""A narrower range counts as this wide, or a uniform class would tolerate nothing."""
_MIN_MAIN_PART = 0.9
"""A generated mask counts as one piece if its largest part is more than this fraction of it."""

_DRAWN_AT_ONCE = 32


class Drawer(Protocol):
    """A generator, or something that hands out a generator's images."""

    def draw(self, count: int, seed: int) -> Tensor:
        """Return uint8 images of shape (count, channels, side, side)."""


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
    """The objects of one class. Their sizes and angles always come from real objects."""

    def __init__(self, spec: GeneratorSpec, real_objects: Sequence[RealObject]) -> None:
        self.spec, self.label = spec, spec.label or ""
        self._real_objects = real_objects
        self._real_crop = cache(self._cut_out)

    def sample(
        self, size: PhotoSize, perspective: Perspective, random: Random
    ) -> tuple[ObjectCrop, Pose] | None:
        """Sample an object and its pose for a photo of this size, at a real object's position.

        Return None if the object was filtered out.
        """
        index = int(random.integers(len(self._real_objects)))
        crop = self._crop(index, random)
        if crop is None:
            return None
        real = self._real_objects[index]
        pose = self._pose_like(real, size, random)
        mirrored = random.random() < 0.5
        if perspective.is_oblique:
            # The object stays as it lay, but for a mirroring that the camera could show.
            mirrored = mirrored and not perspective.rightwards
            angle = pose_of(real.instance, self.spec.outlined).angle
            pose = pose._replace(angle=-angle if mirrored else angle)
        if mirrored:
            crop = crop._replace(image=ImageOps.mirror(crop.image))
        return crop, pose

    @abstractmethod
    def _crop(self, index: int, random: Random) -> ObjectCrop | None:
        """Provide the object that will take the pose of the real object with this index."""

    def _pose_like(self, real: RealObject, size: PhotoSize, random: Random) -> Pose:
        pose = pose_of(real.instance, self.spec.outlined)
        scale = math.sqrt(size[0] * size[1] / (real.photo.width * real.photo.height))
        scale *= _SCALE_JITTER ** random.uniform(-1, 1)
        stretch = _STRETCH_JITTER ** random.uniform(-1, 1)
        # A box does not say how its object lies within it, so a turned box would no longer fit.
        jitter = random.normal(0, _ANGLE_JITTER) if self.spec.outlined else 0
        sign = random.choice([-1, 1])
        half_turn = random.choice([0, math.pi])
        return Pose(
            x=pose.x * size[0] / real.photo.width,
            y=pose.y * size[1] / real.photo.height,
            length=pose.length * scale * stretch,
            breadth=pose.breadth * scale / stretch,
            angle=float(sign * pose.angle + half_turn + jitter),
        )

    def _cut_out(self, index: int) -> ObjectCrop:
        sample, instance = self._real_objects[index]
        photo, outlined = decode(sample.image), self.spec.outlined
        longer_side = max(pose_of(instance, outlined).crop_size)
        next_power_of_two = 2 ** longer_side.bit_length()
        image = cut_out(photo, instance, min(_MAX_CROP_SIDE, next_power_of_two), outlined)
        return ObjectCrop(instance.label, image, appearance_of(photo, instance))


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
        if self._filtered and not (self._reference.admit(image) and _is_one_piece(image)):
            return None
        return ObjectCrop(self.label, image, self._reference.appearance)

    @cached_property
    def _reference(self) -> ReferenceStatistics:
        count = len(self._real_objects)
        stride = math.ceil(count / _REFERENCE_OBJECTS)
        crops = [self._real_crop(index) for index in range(0, count, stride)]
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


def _is_one_piece(image: Image.Image) -> bool:
    if image.mode != "RGBA":
        return True
    mask = np.asarray(image.getchannel("A")) > 127
    polygon = largest_outline(mask)
    if not polygon:
        return False
    main_part = np.asarray(fill([polygon], image.size)) > 0
    return bool((main_part & mask).sum() > _MIN_MAIN_PART * mask.sum())
