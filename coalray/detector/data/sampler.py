"""Choosing what the detector sees: rare classes more often than they occur, and some background."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from coalray.detector.data.image_cache import ImageCache
from coalray.detector.data.image_labels import ImageLabels
from coalray.detector.targets import BACKGROUND

_CLEAR_FRACTION = 0.5
"""Photos without objects get this much of the background's draws, unless they are commoner."""
_MAX_CLEAR_WEIGHT = 10
"""A lone clear photo is still drawn at most this many times as often as another photo."""
_HARD_FRACTION = 0.5
"""This much of the background's draws goes to hard negatives, once there are enough of them."""
_ENOUGH_HARD_NEGATIVES = 50
_POINT_TRIES = 8
"""A place in the background is the first of so many random points that lies on no object."""
_NEW_PHOTO_WEIGHT = 3
"""A continued detector sees the photos that are new to it this many times as often."""


class TrainingSample(NamedTuple):
    """A cached image, drawn for the sake of one place in it."""

    pixels: Tensor
    """(H, W, 3) bytes, with the cache's border."""
    labels: ImageLabels
    focus: NDArray[np.float64]
    """The box of that place, which augmentation keeps in view."""


class Place(NamedTuple):
    """A box in one of the cache's images, and its relative chance of being drawn."""

    image: int
    focus: NDArray[np.float64]
    weight: float = 1


class ClassBalancedSampler:
    """Draws objects and places in the background, each with its image.

    With a `balance` of 0 every image is equally likely, and with 1 every class is. Without a
    `background_fraction`, the only background is the clear images, as often as they occur.
    """

    def __init__(
        self,
        cache: ImageCache,
        balance: float,
        background_fraction: float | None = None,
        new_photos: Collection[str] = (),
    ) -> None:
        self.cache = cache
        self.hard_negatives: Sequence[Place] = ()
        self._background_fraction = background_fraction
        novelty = np.array([_NEW_PHOTO_WEIGHT if id_ in new_photos else 1 for id_ in cache.ids])
        places = _object_places(cache.labels, balance)
        if background_fraction is None or not places:
            places += _clear_image_places(cache.labels, places)
        self._places = places
        self._place_bounds = _bounds([place.weight * novelty[place.image] for place in places])
        weights = _background_weights(cache.labels) * novelty
        # An object that a teacher has missed would be the first to be mined as a hard negative.
        weights[cache.may_hide_objects] = 0
        self._image_bounds = _bounds(weights)

    @cached_property
    def objects_per_class(self) -> float:
        """The harmonic mean of the classes' numbers of objects, which the rare classes decide."""
        counts = Counter(int(n) for labels in self.cache.labels for n in labels.object_classes)
        return statistics.harmonic_mean(list(counts.values()) or [1])

    def sample(self, count: int, random: np.random.Generator) -> list[TrainingSample]:
        samples = self.sample_objects(count, random)
        self.add_background(samples, random)
        return samples

    def sample_objects(self, count: int, random: np.random.Generator) -> list[TrainingSample]:
        indices = np.searchsorted(self._place_bounds, random.random(count))
        return [self.sample_at(self._places[index]) for index in indices]

    def add_background(self, samples: list[TrainingSample], random: np.random.Generator) -> None:
        """Replace the background's fraction of the samples, in place."""
        if self._background_fraction:
            is_replaced = random.random(len(samples)) < self._background_fraction
            for position in np.flatnonzero(is_replaced):
                samples[position] = self.sample_at(self._negative(random))

    def sample_at(self, place: Place) -> TrainingSample:
        labels = self.cache.labels[place.image]
        return TrainingSample(self.cache.pixels(place.image), labels, place.focus)

    def background_places(self, count: int, random: np.random.Generator) -> list[Place]:
        """Draw points of the images that lie on no object, where such a point is easily found."""
        places = []
        for image in np.searchsorted(self._image_bounds, random.random(count)):
            labels = self.cache.labels[image]
            points = random.random((_POINT_TRIES, 1, 2)) * labels.filled
            boxes = labels.object_boxes
            in_box = ((boxes[:, :2] <= points) & (points <= boxes[:, 2:])).all(axis=2)
            on_object = in_box.any(axis=1)
            places.append(Place(int(image), np.tile(points[on_object.argmin(), 0], 2)))
        return places

    def _negative(self, random: np.random.Generator) -> Place:
        hard_fraction = _HARD_FRACTION * min(1, len(self.hard_negatives) / _ENOUGH_HARD_NEGATIVES)
        if random.random() >= hard_fraction:
            return self.background_places(1, random)[0]
        bounds = _bounds([place.weight for place in self.hard_negatives])
        return self.hard_negatives[int(np.searchsorted(bounds, random.random()))]


def _bounds(weights: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
    """Divide the range from 0 to 1 in proportion to the weights, and return the inner bounds."""
    return np.asarray(np.cumsum(weights)[:-1] / np.sum(weights))


def _object_places(images: Sequence[ImageLabels], balance: float) -> list[Place]:
    class_counts = np.bincount(np.concatenate([labels.object_classes for labels in images]))
    places = []
    for image, labels in enumerate(images):
        crowding = np.sum(labels.classes > BACKGROUND) ** (1 - balance)
        for box, label in zip(labels.object_boxes, labels.object_classes, strict=True):
            rarity = float(class_counts[label]) ** -balance
            places.append(Place(image, box, rarity / crowding))
    return places


def _clear_image_places(images: Sequence[ImageLabels], objects: list[Place]) -> list[Place]:
    """Give each image without objects the mean weight of the others, and a focus at its centre."""
    clear = [image for image, labels in enumerate(images) if not labels.object_classes.size]
    weight = 1.0
    if objects:
        weight = sum(place.weight for place in objects) / (len(images) - len(clear))
    return [Place(image, np.tile(images[image].filled / 2, 2), weight) for image in clear]


def _background_weights(images: Sequence[ImageLabels]) -> NDArray[np.float64]:
    is_clear = np.array([not labels.object_classes.size for labels in images])
    odds = _CLEAR_FRACTION / (1 - _CLEAR_FRACTION)
    clear_weight = odds * np.sum(~is_clear) / max(1, is_clear.sum())
    return np.where(is_clear, np.clip(clear_weight, 1, _MAX_CLEAR_WEIGHT), 1.0)
