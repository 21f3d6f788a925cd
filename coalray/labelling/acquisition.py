"""Ranking pictures by what their labels would teach: the acquisition function of active learning.

Each turn takes the picture with the greatest product of value and novelty. Novelty is the distance
to the nearest picture already taken, so with no model this is the greedy k-centre method of Sener
and Savarese (2018). Value comes from the model's uncertain detections and rare classes. Joining a
class-weighted entropy to diversity among the objects found follows Yang, Huang and Crowley's "Plug
and Play Active Learning for Object Detection" (2024).
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coalray.data.detections import Detection

_DETECTIONS_PER_CLASS = 3
"""Only this many detections of a class count, or cluttered pictures would beat all others."""
_SHARPNESS = 2
"""The odds that a detection is an object grow about as this power of its confidence's odds."""
_BASE_VALUE = 0.02
"""The value of a picture in which the model sees nothing, and may be missing something new."""
_PASSING_PICTURES = 5
"""About so many consecutive pictures show the same object, however different they look."""
_MAX_COPY_DIFFERENCE = 8
"""No pixel of a near-copy's thumbnail differs by more grey levels than this."""
_MIN_NOVELTY = 0.3
"""A picture is a near-copy, too, under this fraction of the usual distance between two."""
_EPSILON = 1e-6


class ClassEvidence(NamedTuple):
    """What the model saw in one picture, for each of its classes."""

    objects: NDArray[np.float64]
    """The expected number of objects."""
    entropy: NDArray[np.float64]
    """The uncertainty in bits, summed over the detections."""


class Description(NamedTuple):
    features: NDArray[np.float32]
    thumbnail: NDArray[np.uint8]
    evidence: ClassEvidence
    place: int | None
    """Its position in the film or among the photos, if it has one."""


def evidence(detections: Sequence[Detection], thresholds: Mapping[str, float]) -> ClassEvidence:
    """Sum up a picture's detections, of which the most confident come first."""
    objects, entropy = np.zeros((2, len(thresholds)))
    for index, (label, threshold) in enumerate(thresholds.items()):
        own = [found for found in detections if found.label == label]
        for found in own[:_DETECTIONS_PER_CLASS]:
            chance = _chance(found.confidence, threshold)
            objects[index] += chance
            entropy[index] -= chance * math.log2(chance) + (1 - chance) * math.log2(1 - chance)
    return ClassEvidence(objects, entropy)


def _chance(confidence: float, threshold: float) -> float:
    """Estimate how likely a detection is to be an object, which at the threshold is a half."""
    confidence, threshold = np.clip([confidence, threshold], _EPSILON, 1 - _EPSILON)
    odds = (confidence / (1 - confidence) * (1 - threshold) / threshold) ** _SHARPNESS
    return float(np.clip(odds / (1 + odds), _EPSILON, 1 - _EPSILON))


def rank(pool: Sequence[Description], held: Sequence[Description], count: int) -> list[int]:
    """Return the indices of the `count` best pictures, or of fewer if the rest are near-copies."""
    if not pool:
        return []
    novelty = _Novelty(pool)
    for description in held:
        novelty.take(description)
    objects = np.array([each.evidence.objects for each in pool])
    entropy = np.array([each.evidence.entropy for each in pool])
    frequency = objects.sum(axis=0) / (objects.sum() + _EPSILON)
    value_by_class = entropy + (1 - frequency) * objects
    # Each class's value shrinks as its objects are taken, because AP weighs all classes alike.
    taken = np.zeros(objects.shape[1])

    ranking: list[int] = []
    while len(ranking) < count and novelty.scores.any():
        value = _BASE_VALUE + value_by_class @ (1 / (1 + taken))
        best = int(np.argmax(value * novelty.scores))
        ranking.append(best)
        novelty.take(pool[best])
        taken += objects[best]
    return ranking


class _Novelty:
    """How unlike each picture of a pool is to all that have been taken. A near-copy scores 0."""

    def __init__(self, pool: Sequence[Description]) -> None:
        features = np.array([each.features for each in pool])
        self._mean = features.mean(axis=0)
        deviations = features.std(axis=0)
        # Channels are put on one scale, but one that hardly varies is not blown up into noise.
        self._scale = deviations + deviations.mean() + _EPSILON
        self._features = (features - self._mean) / self._scale
        self._squares = np.vecdot(self._features, self._features)
        self._usual_distance = math.sqrt(2 * self._squares.mean()) + _EPSILON
        self._thumbnails = np.array([each.thumbnail for each in pool], dtype=np.int16)
        self._places = np.array([each.place for each in pool])
        self._is_first = True
        # The most usual picture comes first, so that the plain belt is among those labelled.
        self.scores: NDArray[np.float64] = 1 / (1 + np.sqrt(self._squares) / self._usual_distance)

    def take(self, taken: Description) -> None:
        """Lower the scores of the pictures that look like this one, or were filmed near it."""
        features = (taken.features - self._mean) / self._scale
        squares = self._squares + features @ features - 2 * self._features @ features
        scores = np.sqrt(squares.clip(min=0)) / self._usual_distance
        differences = np.abs(self._thumbnails - taken.thumbnail).max(axis=1)
        scores[(scores < _MIN_NOVELTY) | (differences <= _MAX_COPY_DIFFERENCE)] = 0
        if taken.place is not None:
            scores *= 1 - np.exp(-np.abs(self._places - taken.place) / _PASSING_PICTURES)
        self.scores = scores if self._is_first else np.minimum(self.scores, scores)
        self._is_first = False
