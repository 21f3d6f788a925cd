"""What the training photos say about the belt: how it looks, what lies on it, and where.

A place is a box in fractions of its photo's width and height.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator as Random

from coalray.data.boxes import Box, area, intersection
from coalray.data.images import decode, encode
from coalray.data.perspective import Perspective, learn_perspective, touches_edges
from coalray.data.sample import Instance, Sample
from coalray.gan.crops import MARGIN, Pose, pose_of
from coalray.gan.spec import GeneratorSpec

T = TypeVar("T")
PhotoSize = tuple[int, int]
"""Width and height in pixels."""

_MAX_BACKGROUNDS = 1000
_MAX_OBJECTS_PER_CLASS = 200
_MAX_PLACES = 2000

_PLACE_JITTER = 0.03
"""The standard deviation of an object's centre around a real one's, as a fraction of the photo."""
_DEPTH_JITTER = 0.5, 1.2
"""A truncated object reaches this many times as far into the photo as the real one did."""
_MAX_NEIGHBOUR_IN_CROP = 0.2
"""An object is alone if its crop holds at most this fraction of any other object's box."""
_ENOUGH_OUTLINES = 8
"""A class that has this many outlines is pasted by them."""
_BOXED_PER_OUTLINED = 4
"""A class with fewer is too, unless it has over this many bare boxes for each outline."""
_DIRECTIONS = np.array([(math.cos(a), math.sin(a)) for a in np.arange(16) * math.tau / 16])
"""The unit normals of the polygon that stands in for the convex hull of the real objects."""


class RealObject(NamedTuple):
    photo: Sample
    instance: Instance

    @property
    def place(self) -> Box:
        return self.instance.scaled(1 / self.photo.width, 1 / self.photo.height).box

    @property
    def is_alone(self) -> bool:
        """Whether its crop is free of neighbours, which would be pasted along without a label."""
        crop = pose_of(self.instance, outlined=False).bounding_box(MARGIN)
        others = [other.box for other in self.photo.instances if other is not self.instance]
        return all(
            area(intersection(crop, box)) <= _MAX_NEIGHBOUR_IN_CROP * area(box) for box in others
        )


class _Reservoir(Generic[T]):
    """A uniform sample of a stream (reservoir sampling), so that memory use has a limit."""

    def __init__(self, size: int, random: Random) -> None:
        self.kept: list[T] = []
        self._size, self._random = size, random
        self._seen = 0

    def offer(self, item: T) -> None:
        self._seen += 1
        if len(self.kept) < self._size:
            self.kept.append(item)
            return
        slot = self._random.integers(self._seen)
        if slot < self._size:
            self.kept[slot] = item


class PlacementPrior:
    """A sample of the training photos, of their objects, and of the places where those lay."""

    def __init__(self, photos: Iterable[Sample], max_side: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        backgrounds = _Reservoir[Sample](_MAX_BACKGROUNDS, random)
        places = _Reservoir[Box](_MAX_PLACES, random)
        objects: dict[tuple[str, bool], _Reservoir[RealObject]] = defaultdict(
            lambda: _Reservoir(_MAX_OBJECTS_PER_CLASS, random)
        )
        for original in photos:
            photo = _scaled_down(original, max_side)
            if not photo.may_hide_objects:
                backgrounds.offer(photo)
            for instance in photo.objects:
                real = RealObject(photo, instance)
                objects[instance.label, bool(instance.polygons)].offer(real)
                places.offer(real.place)

        self._objects = {key: reservoir.kept for key, reservoir in objects.items()}
        self._places = np.array(places.kept)
        self._hull = (_centre(self._places) @ _DIRECTIONS.T).max(axis=0) + _PLACE_JITTER
        self._backgrounds = backgrounds.kept
        self.perspective = learn_perspective(self._backgrounds)
        counts = [len(photo.objects) for photo in self._backgrounds if photo.objects]
        self.usual_objects = round(np.median(counts or [1]))
        """How many objects a photo usually has, if it has any."""
        emptiness = np.array([1 / (1 + len(photo.instances)) for photo in self._backgrounds])
        self._background_probabilities = emptiness / emptiness.sum()

    def specs(self) -> list[GeneratorSpec]:
        """List every class, and whether enough of its objects have outlines to be cut by them."""
        specs = []
        for label in sorted({label for label, _ in self._objects}):
            outlines = len(self._kept(label, outlined=True))
            bare_boxes = len(self._kept(label, outlined=False))
            outlined = outlines >= min(_ENOUGH_OUTLINES, bare_boxes / _BOXED_PER_OUTLINED)
            specs.append(GeneratorSpec(label=label, kind="object", outlined=outlined, shaped=True))
        return specs

    def real_objects(self, spec: GeneratorSpec) -> list[RealObject]:
        """List a class's objects, without slivers at the photo's edge or boxes that hold others."""
        label = spec.label or ""
        found = self._kept(label, outlined=True)
        if not spec.outlined:
            found = found + self._kept(label, outlined=False)
            alone = [real for real in found if real.is_alone]
            if alone:
                found = alone
        median_area = np.median([area(real.place) for real in found])

        def is_sliver(place: Box) -> bool:
            return bool(area(place) < median_area / 2 and touches_edges(place).any())

        return [real for real in found if not is_sliver(real.place)]

    def sample_background(self, random: Random) -> Sample:
        """Choose a training photo. Emptier ones are chosen more often."""
        index = random.choice(len(self._backgrounds), p=self._background_probabilities)
        return self._backgrounds[index]

    def objects_per_background(self) -> Counter[str]:
        """Compute how many real objects of each class a sampled background has, on average."""
        expected: Counter[str] = Counter()
        pairs = zip(self._backgrounds, self._background_probabilities, strict=True)
        for photo, probability in pairs:
            for instance in photo.objects:
                expected[instance.label] += probability
        return expected

    def sample_place(
        self,
        pose: Pose,
        size: PhotoSize,
        perspective: Perspective,
        random: Random,
        *,
        may_be_truncated: bool,
    ) -> Pose:
        """Move a pose to about where a real object lay, and give it the size that it has there.

        If the photo's edge truncated that object, this one reaches about as far in from that edge.
        An object that may not be truncated is moved wholly into the photo instead.
        """
        place = self._places[random.integers(len(self._places))]
        centre = random.normal(_centre(place), _PLACE_JITTER) * size
        scale = perspective.scale(np.divide((pose.x, pose.y), size), centre / size)
        pose = pose._replace(length=scale * pose.length, breadth=scale * pose.breadth)
        half_size = np.array(pose._replace(x=0, y=0).bounding_box()[2:])
        if may_be_truncated:
            depth = (place[2:] - place[:2]) * size * random.uniform(*_DEPTH_JITTER)
            from_edge = np.minimum(depth - half_size, half_size)
            at_left_or_top, at_right_or_bottom = np.split(touches_edges(place), 2)
            centre = np.where(at_right_or_bottom, size - from_edge, centre)
            centre = np.where(at_left_or_top, from_edge, centre)
        else:
            centre = centre.clip(half_size, size - half_size)
        return pose._replace(x=float(centre[0]), y=float(centre[1]))

    def is_on_belt(self, pose: Pose, size: PhotoSize) -> bool:
        """Say whether it lies within the real objects' hull, and so not on the conveyor's frame."""
        width, height = size
        visible = (np.array(pose.bounding_box()) / (width, height, width, height)).clip(0, 1)
        return bool((_DIRECTIONS @ _centre(visible) <= self._hull).all())

    def _kept(self, label: str, outlined: bool) -> list[RealObject]:
        return self._objects.get((label, outlined), [])


def _centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _scaled_down(photo: Sample, max_side: int) -> Sample:
    scale = max_side / max(photo.width, photo.height)
    if scale >= 1:
        return photo
    width, height = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    instances = tuple(
        instance.scaled(width / photo.width, height / photo.height) for instance in photo.instances
    )
    image = encode(decode(photo.image).resize((width, height)))
    return replace(photo, image=image, width=width, height=height, instances=instances)
