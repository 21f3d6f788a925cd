"""What the training photos say about the belt: how it looks, what lies on it, and where."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from coalray.data.boxes import Box, area, intersection
from coalray.data.images import decode, encode
from coalray.data.sample import Instance, Sample
from coalray.gan.crops import MARGIN, Pose, pose_of
from coalray.gan.spec import GeneratorSpec
from coalray.synth.canvas import extent

T = TypeVar("T")
Size = tuple[int, int]

_BACKGROUNDS, _EXAMPLES, _PLACES = 1000, 200, 2000
_STRAY = 0.03
"""Of the photo: how far from a real object's place another may lie."""
_AT_THE_EDGE = 0.005
_COMPASS = np.array([(math.cos(a), math.sin(a)) for a in np.arange(16) * math.tau / 16])


class Example(NamedTuple):
    photo: Sample
    item: Instance

    @property
    def place(self) -> Box:
        """In shares of the photo."""
        return self.item.scaled(1 / self.photo.width, 1 / self.photo.height).box

    @property
    def is_alone(self) -> bool:
        """Or its crop would bring along a neighbour that has no label."""
        crop = extent(pose_of(self.item, outlined=False), MARGIN)
        others = (other.box for other in self.photo.instances if other is not self.item)
        return all(area(intersection(crop, box)) <= 0.2 * area(box) for box in others)


class _Reservoir(Generic[T]):
    """An even sample of a stream, so that memory does not grow with the dataset."""

    def __init__(self, size: int, random: Generator) -> None:
        self.kept: list[T] = []
        self._size, self._random, self._seen = size, random, 0

    def offer(self, item: T) -> None:
        self._seen += 1
        if len(self.kept) < self._size:
            self.kept.append(item)
        elif (slot := self._random.integers(self._seen)) < self._size:
            self.kept[slot] = item


class PlacementPrior:
    def __init__(self, photos: Iterable[Sample], max_side: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        backgrounds, places = (
            _Reservoir[Sample](_BACKGROUNDS, random),
            _Reservoir[Box](_PLACES, random),
        )
        self._examples: dict[tuple[str, bool], _Reservoir[Example]] = defaultdict(
            lambda: _Reservoir(_EXAMPLES, random)
        )
        for photo in (_within(photo, max_side) for photo in photos):
            backgrounds.offer(photo)
            for item in photo.objects:
                self._examples[item.label, bool(item.polygons)].offer(
                    example := Example(photo, item)
                )
                places.offer(example.place)
        self._backgrounds, self._places = backgrounds.kept, np.array(places.kept)
        self._reach = (_centre(self._places) @ _COMPASS.T).max(axis=0) + _STRAY
        room = np.array([1 / (1 + len(photo.instances)) for photo in self._backgrounds])
        self._chances = room / room.sum()

    def specs(self) -> list[GeneratorSpec]:
        """Every class. It goes by its outlines if a fair part of its objects have them."""
        counts = Counter({kind: len(found.kept) for kind, found in self._examples.items()})
        return [
            GeneratorSpec(
                label=name, kind="object", outlined=4 * counts[name, True] >= counts[name, False]
            )
            for name in sorted({name for name, _ in counts})
        ]

    def examples(self, spec: GeneratorSpec) -> list[Example]:
        """Without the slivers that the edge of the frame leaves, or boxes that hold others."""
        kinds = [(spec.label or "", polygons) for polygons in (True, False)[: 2 - spec.outlined]]
        found = [
            one for kind in kinds if kind in self._examples for one in self._examples[kind].kept
        ]
        if not spec.outlined:
            found = [example for example in found if example.is_alone] or found
        usual = np.median([area(example.place) for example in found])
        return [e for e in found if area(e.place) >= usual / 2 or not _cut_at(e.place).any()]

    def background(self, random: Generator) -> Sample:
        """Emptier photos come more often."""
        return self._backgrounds[random.choice(len(self._backgrounds), p=self._chances)]

    def objects_per_background(self) -> Counter[str]:
        """By class, how many real objects a background brings along, on average."""
        expected: Counter[str] = Counter()
        for photo, chance in zip(self._backgrounds, self._chances, strict=True):
            for item in photo.objects:
                expected[item.label] += chance
        return expected

    def where_one_lay(self, pose: Pose, size: Size, may_be_cut: bool, random: Generator) -> Pose:
        """About at a real object's place. If the frame cut that one, it cuts this one as deep."""
        place = self._places[random.integers(len(self._places))]
        centre = random.normal(_centre(place), _STRAY) * size
        half = np.array(extent(pose._replace(x=0, y=0))[2:])
        if may_be_cut:
            depth = (place[2:] - place[:2]) * size * random.uniform(0.5, 1.2)
            inside, cut = np.minimum(depth - half, half), _cut_at(place)
            centre = np.select([cut[:2], cut[2:]], [inside, size - inside], centre)
        else:
            centre = centre.clip(half, size - half)
        return pose._replace(x=float(centre[0]), y=float(centre[1]))

    def holds(self, pose: Pose, size: Size) -> bool:
        """Whether it lies within the hull of the real objects, and so not on the belt's frame."""
        shown = (np.array(extent(pose)) / (size * 2)).clip(0, 1)
        return bool((_COMPASS @ _centre(shown) <= self._reach).all())


def _centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _cut_at(place: Box | np.ndarray) -> np.ndarray:
    """Whether it touches the left, top, right and bottom of the frame."""
    return np.abs(np.subtract(place, (0, 0, 1, 1))) < _AT_THE_EDGE


def _within(photo: Sample, max_side: int) -> Sample:
    if (scale := max_side / max(photo.width, photo.height)) >= 1:
        return photo
    width, height = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    instances = tuple(i.scaled(width / photo.width, height / photo.height) for i in photo.instances)
    image = encode(decode(photo.image).resize((width, height)))
    return replace(photo, image=image, width=width, height=height, instances=instances)
