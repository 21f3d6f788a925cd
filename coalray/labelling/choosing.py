"""Choosing the pictures that are most worth labelling, in memory that does not grow with them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coalray.data.boxes import Box
from coalray.data.detections import Detection
from coalray.data.images import as_rgb
from coalray.data.photo import pixel_fingerprint
from coalray.inference.detector import Detector
from coalray.labelling import acquisition

Key = TypeVar("Key")
Embed = Callable[[Image.Image, Box | None], NDArray[np.float32]]
"""A function that describes a picture and one box in it, as `features.Embedder` does."""

_SHORTLIST = 1000
"""Whenever twice this many pictures have been seen, only the best half of them is kept."""
_THUMBNAIL_SIZE = 32, 32
_MIN_FRACTION_OF_THRESHOLD = 0.25
"""Detections count from this fraction of the lowest of the model's thresholds."""


class Held(NamedTuple):
    """A picture that has been chosen before."""

    picture: Image.Image
    source: str | None = None
    """The fingerprint of its pixels before it was saved as a JPEG, if `label` saved it."""


@dataclass(frozen=True)
class CandidateFrame(Generic[Key]):
    key: Key
    pixels: str
    detections: list[Detection]
    """What the model found, also under its thresholds."""
    description: acquisition.Description


def choose(
    pictures: Iterable[tuple[Key, Image.Image]],
    count: int,
    embed: Embed,
    detector: Detector | None = None,
    held: Iterable[Held] = (),
) -> list[CandidateFrame[Key]]:
    """Choose up to `count` pictures, the best first.

    `pictures` come in filming order, each with a key of the caller's. No chosen one is a near-copy
    of another or of a `held` one, or a photo that the detector has seen.
    """
    known = set(detector.card.seen.labelled | detector.card.seen.validated) if detector else set()
    earlier = []
    for picture, source in held:
        known.update(filter(None, (source, pixel_fingerprint(picture))))
        _, description = _describe(picture, None, embed, detector)
        earlier.append(description)

    def best(pool: list[CandidateFrame[Key]], how_many: int) -> list[CandidateFrame[Key]]:
        ranking = acquisition.rank([each.description for each in pool], earlier, how_many)
        return [pool[index] for index in ranking]

    shortlist = max(_SHORTLIST, 2 * count)
    pool: list[CandidateFrame[Key]] = []
    for place, (key, given) in enumerate(pictures):
        picture = as_rgb(given)
        pixels = pixel_fingerprint(picture)
        if pixels not in known:
            detections, description = _describe(picture, place, embed, detector)
            pool.append(CandidateFrame(key, pixels, detections, description))
        if len(pool) == 2 * shortlist:
            pool = best(pool, shortlist)
    return best(pool, count)


def _describe(
    picture: Image.Image, place: int | None, embed: Embed, detector: Detector | None
) -> tuple[list[Detection], acquisition.Description]:
    detections: list[Detection] = []
    thresholds = {}
    if detector:
        thresholds = detector.card.thresholds
        confidence = _MIN_FRACTION_OF_THRESHOLD * min(thresholds.values())
        detections = detector.detect(picture, confidence).predictions
    thumbnail = picture.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)
    description = acquisition.Description(
        features=embed(picture, detections[0].box if detections else None),
        thumbnail=np.asarray(thumbnail).ravel(),
        evidence=acquisition.evidence(detections, thresholds),
        place=place,
    )
    return detections, description
