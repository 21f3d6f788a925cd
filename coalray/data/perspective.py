"""What the labels say about the camera: whether an object's size depends on its place.

A camera above the belt shows an object at one size everywhere. One that looks along the belt shows
it smaller further away, and never upside down.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from coalray.data.boxes import Box, area
from coalray.data.sample import Instance

_MIN_OBJECTS = 20
_MIN_STANDARD_ERRORS = 5
"""This is strict, because frames of one film show the same objects and so are not independent."""
_MIN_SIZE_RATIO = 1.4
"""Sizes must differ by this factor between the far and the near tenth of the objects' places."""
_EDGE_TOLERANCE = 0.005
"""An object this near to an edge, as a fraction of the photo, may be cut by it."""


class LabelledPhoto(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    @property
    def objects(self) -> Sequence[Instance]: ...


class Perspective(NamedTuple):
    """How the logarithm of an object's side grows across the photo's whole width and height."""

    rightwards: float = 0
    downwards: float = 0

    @property
    def is_oblique(self) -> bool:
        return bool(self.rightwards or self.downwards)

    def scale(self, source: ArrayLike, target: ArrayLike) -> float:
        """Return how much larger an object looks once moved. Places are fractions of the photo."""
        across, down = np.subtract(target, source)
        return math.exp(self.rightwards * across + self.downwards * down)


def learn_perspective(photos: Iterable[LabelledPhoto]) -> Perspective:
    """Regress size on place within each class, and keep only the slopes that are beyond doubt."""
    by_class: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for photo in photos:
        for instance in photo.objects:
            place = instance.scaled(1 / photo.width, 1 / photo.height).box
            if area(place) and not touches_edges(place).any():
                x0, y0, x1, y1 = place
                log_side = math.log(area(place)) / 2
                by_class[instance.label].append(((x0 + x1) / 2, (y0 + y1) / 2, log_side))
    # The fit has a mean for each class, and two slopes.
    degrees_of_freedom = sum(len(rows) - 1 for rows in by_class.values()) - 2
    if degrees_of_freedom < _MIN_OBJECTS:
        return Perspective()

    centred = np.concatenate(
        [np.subtract(rows, np.mean(rows, axis=0)) for rows in by_class.values()]
    )
    places, log_sides = centred[:, :2], centred[:, 2]
    inverse = np.linalg.pinv(places.T @ places)
    slopes = inverse @ places.T @ log_sides
    variance = np.square(log_sides - places @ slopes).sum() / degrees_of_freedom
    standard_errors = np.sqrt(variance * inverse.diagonal())
    spans = np.ptp(np.quantile(places, [0.1, 0.9], axis=0), axis=0)

    is_certain = np.abs(slopes) > _MIN_STANDARD_ERRORS * standard_errors
    is_large = np.abs(slopes) * spans > math.log(_MIN_SIZE_RATIO)
    return Perspective(*np.where(is_certain & is_large, slopes, 0).round(3).tolist())


def touches_edges(place: Box | np.ndarray) -> np.ndarray:
    """Say whether a box, in fractions of its photo, touches the left, top, right and bottom."""
    return np.abs(np.subtract(place, (0, 0, 1, 1))) < _EDGE_TOLERANCE
