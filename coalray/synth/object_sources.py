"""Where a class's objects come from: cut out of training photos, or drawn by its generator."""

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator as Random
from PIL import Image, ImageOps

from coalray.data.boxes import area, bounds
from coalray.data.images import decode
from coalray.data.masks import fill, trace
from coalray.gan.crops import Pose, cut, pose_of
from coalray.gan.models.stylegan_dsad.generator import Generator
from coalray.gan.sheets import as_picture
from coalray.gan.spec import GeneratorSpec
from coalray.synth.canvas import Look, Piece, look_of
from coalray.synth.placement import Example, Size

_LARGEST_CROP = 256
_SCALE, _STRETCH = 1.15, 1.15
_YARDSTICKS = 48
_LEEWAY = 0.15
"""Of the real objects' range, by which a generated one may lie outside it."""
_LEAST_IN_ONE_PART = 0.9


class CutOuts:
    def __init__(self, spec: GeneratorSpec, examples: Sequence[Example]) -> None:
        self.spec, self._examples = spec, examples
        self._real = cache(self._cut)

    def take(self, size: Size, random: Random) -> tuple[Piece, Pose] | None:
        """An object, and how it might lie in a photo of this size. None for a bad sample."""
        photo, item = self._examples[index := int(random.integers(len(self._examples)))]
        if not (piece := self._piece(index, random)):
            return None
        like = pose_of(item, self.spec.outlined)
        scale = math.sqrt(size[0] * size[1] / (photo.width * photo.height))
        scale *= _SCALE ** random.uniform(-1, 1)
        stretch = _STRETCH ** random.uniform(-1, 1)
        # A box says nothing of how its object lies, so it cannot be turned.
        turn = random.normal(0, 0.5) if self.spec.outlined else 0
        angle = float(random.choice([-1, 1]) * like.angle + random.choice([0, math.pi]) + turn)
        if random.random() < 0.5:
            piece = piece._replace(crop=ImageOps.mirror(piece.crop))
        return piece, Pose(
            0, 0, like.length * scale * stretch, like.breadth * scale / stretch, angle
        )

    def _piece(self, index: int, random: Random) -> Piece | None:
        return self._real(index)

    def _cut(self, index: int) -> Piece:
        sample, item = self._examples[index]
        photo, outlined = decode(sample.image), self.spec.outlined
        side = min(_LARGEST_CROP, 2 ** max(pose_of(item, outlined).crop_size).bit_length())
        return Piece(item.label, cut(photo, item, side, outlined), look_of(photo, item))


class Generated(CutOuts):
    """Sizes and angles still come from real objects."""

    def __init__(
        self,
        spec: GeneratorSpec,
        examples: Sequence[Example],
        generator: Generator,
        filtered: bool = True,
    ) -> None:
        super().__init__(spec, examples)
        self._generator, self._filtered = generator, filtered

    def _piece(self, index: int, random: Random) -> Piece | None:
        crop = as_picture(self._generator.draw(1, int(random.integers(2**62)))[0])
        look, least, most = self._yardstick
        traits = _traits(crop)
        usual = (least <= traits).all() and (traits <= most).all()
        if self._filtered and not (usual and _is_one_part(crop)):
            return None
        return Piece(self.spec.label or "", crop, look)

    @cached_property
    def _yardstick(self) -> tuple[Look, np.ndarray, np.ndarray]:
        """The usual look of the class, and the range of its traits."""
        step = math.ceil(len(self._examples) / _YARDSTICKS)
        pieces = [self._real(index) for index in range(0, len(self._examples), step)]
        traits = np.array([_traits(piece.crop) for piece in pieces])
        leeway = _LEEWAY * np.ptp(traits, axis=0).clip(min=0.2)
        look = Look(*np.median([piece.look for piece in pieces], axis=0).tolist())
        return look, traits.min(axis=0) - leeway, traits.max(axis=0) + leeway


def _traits(crop: Image.Image) -> np.ndarray:
    """Its mask's share of the crop, its brightness, two of colour, and its contrast."""
    pixels = np.asarray(crop.resize((16, 16), Image.Resampling.BOX).convert("RGBA")) / 255
    colours, weights = pixels[..., :3].reshape(-1, 3), pixels[..., 3].ravel() + 1e-6
    mean = np.average(colours, axis=0, weights=weights)
    contrast = np.average((colours - mean) ** 2, axis=0, weights=weights).mean() ** 0.5
    return np.array([weights.mean(), mean.mean(), *np.diff(mean), contrast])


def _is_one_part(crop: Image.Image) -> bool:
    if crop.mode != "RGBA":
        return True
    mask = np.asarray(crop.getchannel("A")) > 127
    polygon = max(trace(mask), key=lambda part: area(bounds(part)), default=None)
    largest = np.asarray(fill([polygon] if polygon else [], crop.size)) > 0
    return bool((largest & mask).sum() > _LEAST_IN_ONE_PART * mask.sum())
