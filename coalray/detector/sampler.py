"""Class-balanced sampling, which shows the detector rare classes more often than they occur."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from coalray.detector.image_cache import ImageCache
from coalray.detector.image_labels import ImageLabels
from coalray.detector.targets import BACKGROUND


class TrainingSample(NamedTuple):
    """A cached image, drawn for the sake of one of its objects."""

    pixels: Tensor
    """(H, W, 3) bytes, with the cache's border."""
    labels: ImageLabels
    focus: NDArray[np.float64]
    """The box of that object, which augmentation keeps in view."""


class _Entry(NamedTuple):
    image: int
    focus: NDArray[np.float64]
    weight: float


class ClassBalancedSampler:
    """Draws objects, each with its image.

    With a `balance` of 0 every image is equally likely, and with 1 every class is. Images without
    objects are always drawn as often as they occur in the dataset.
    """

    def __init__(self, cache: ImageCache, balance: float) -> None:
        self.cache = cache
        objects = _object_entries(cache.labels, balance)
        self._entries = objects + _empty_image_entries(cache.labels, objects)
        weights = np.array([entry.weight for entry in self._entries])
        self._cumulative_probabilities = weights.cumsum()[:-1] / weights.sum()

    def sample(self, count: int, random: np.random.Generator) -> list[TrainingSample]:
        samples = []
        for index in np.searchsorted(self._cumulative_probabilities, random.random(count)):
            entry = self._entries[index]
            pixels = self.cache.pixels(entry.image)
            samples.append(TrainingSample(pixels, self.cache.labels[entry.image], entry.focus))
        return samples


def _object_entries(images: Sequence[ImageLabels], balance: float) -> list[_Entry]:
    class_counts = np.bincount(np.concatenate([labels.object_classes for labels in images]))
    entries = []
    for image, labels in enumerate(images):
        crowding = np.sum(labels.classes > BACKGROUND) ** (1 - balance)
        for box, label in zip(labels.object_boxes, labels.object_classes, strict=True):
            rarity = float(class_counts[label]) ** -balance
            entries.append(_Entry(image, box, rarity / crowding))
    return entries


def _empty_image_entries(images: Sequence[ImageLabels], objects: list[_Entry]) -> list[_Entry]:
    """Give each image without objects the mean weight of the others, and a focus at its centre."""
    empty = [image for image, labels in enumerate(images) if not labels.object_classes.size]
    weight = 1.0
    if objects:
        weight = sum(entry.weight for entry in objects) / (len(images) - len(empty))
    return [_Entry(image, np.tile(images[image].filled / 2, 2), weight) for image in empty]
