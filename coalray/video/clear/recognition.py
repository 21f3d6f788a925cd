"""Finding where in a clip the photos that a model has seen were cut from.

A frame that `label` or a verdict wrote names its video and time. Any other is found by its
thumbnail. All frames of a fixed camera look alike, so the nearest frame counts only if it is much
nearer than any from another moment, which is the ratio test of Lowe (2004).
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coalray.data.frames.trace import Trace
from coalray.data.splits.near_duplicates import make_thumbnail
from coalray.data.splits.sequences import clip_tag
from coalray.inference.predict import ShowProgress
from coalray.video.sources.film import Clip, ClipFrame

_DECODED_SIZE = 128, 128
"""Frames are decoded to this size, which gives the same thumbnails in less time."""
_MAX_DISTANCE = 2
"""Encoding a frame again changes its thumbnail by at most this many grey levels, as an RMS."""
_MAX_RATIO = 0.5
"""A match is at most this fraction as far from the photo as any frame of another moment."""
_ROUNDING = 0.3
"""Rounding to whole grey levels may shorten the distance between two thumbnails by this much."""
_KEPT = 4
"""How many of the clip's seconds are kept for each photo. Frames within 1 s of the best one fall
into at most three, so the nearest four always include another moment."""


class Sightings(NamedTuple):
    moments: dict[int, float]
    """The time of each of the clip's frames, by its number. With no clock, it is the number."""
    found: dict[str, float]
    """The moment of each photo that was cut from the clip, by its fingerprint."""


def find_photos(
    clip: Clip, traces: Mapping[str, Trace], track: ShowProgress[int] = iter
) -> Sightings:
    """Read a clip once, and look for all the photos in it."""
    if not traces:
        return Sightings({}, {})
    moments = {}
    nearest = _NearestFrames([trace.grey_levels for trace in traces.values()])
    frames = clip.frames(range(clip.length.frames), track, _DECODED_SIZE)
    for _, of_one_second in groupby(frames, key=lambda frame: int(_moment(frame))):
        times, thumbnails = [], []
        for frame in of_one_second:
            moments[frame.number] = _moment(frame)
            times.append(_moment(frame))
            thumbnails.append(make_thumbnail(frame.picture))
        nearest.add(times, thumbnails)

    names = list(traces)
    found = {names[index]: moment for index, moment in nearest.matches().items()}
    tag = clip_tag(clip.identity)
    for name, trace in traces.items():
        if trace.place and trace.place[0] == tag:
            found[name] = trace.place[1]
    return Sightings(moments, found)


def _moment(frame: ClipFrame) -> float:
    return frame.number if frame.time is None else frame.time


class _NearestFrames:
    """For each photo, the few seconds of a clip that come nearest to it, in fixed memory."""

    def __init__(self, thumbnails: Sequence[NDArray[np.uint8]]) -> None:
        self._photos = _centred(thumbnails)
        self._squares = np.vecdot(self._photos, self._photos)
        self._distances = np.full((_KEPT, len(thumbnails)), np.inf)
        self._moments = np.full((_KEPT, len(thumbnails)), np.inf)

    def add(self, moments: Sequence[float], thumbnails: Sequence[NDArray[np.uint8]]) -> None:
        """Take in the frames of one second."""
        frames = _centred(thumbnails)
        squares = np.vecdot(frames, frames)[:, None] + self._squares - 2 * frames @ self._photos.T
        least = np.sqrt(squares.min(axis=0).clip(min=0) / frames.shape[1])
        distances = np.vstack([self._distances, least])
        when = np.vstack([self._moments, np.take(moments, squares.argmin(axis=0))])
        order = np.argsort(distances, axis=0)[:_KEPT]
        self._distances = np.take_along_axis(distances, order, axis=0)
        self._moments = np.take_along_axis(when, order, axis=0)

    def matches(self) -> dict[int, float]:
        """Map the index of each photo that only one moment of the clip shows to that moment."""
        best, moments = self._distances[0], self._moments[0]
        is_elsewhere = (self._moments < moments - 1) | (self._moments > moments + 1)
        runner_up = np.where(is_elsewhere, self._distances, np.inf).min(axis=0)
        is_match = (best <= _MAX_DISTANCE) & (best + _ROUNDING <= _MAX_RATIO * runner_up)
        return {index: float(moments[index]) for index in np.flatnonzero(is_match).tolist()}


def _centred(thumbnails: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
    """Subtract each thumbnail's mean, because decoders disagree on brightness."""
    levels = np.array(thumbnails, np.float32)
    return levels - levels.mean(axis=1, keepdims=True)
