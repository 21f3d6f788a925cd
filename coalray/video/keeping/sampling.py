"""Choosing the frames of a film to train and validate on.

The film is divided into equal intervals, and each gives at most one of a few candidate frames. For
training it is the one on which the live model fires hardest. In a clear film that is hard negative
mining (Sung and Poggio, 1998), and in an unlabelled one it finds the objects. Validation frames are
not chosen in that way, or they would favour every successor of the live model.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coalray.data.sample import Split
from coalray.inference.detector import Detector
from coalray.inference.predict import ShowProgress
from coalray.store import layout
from coalray.video.clear.film import split_of
from coalray.video.sources.film import Clip, ClipFrame
from coalray.video.sources.health import PictureCheck

_CANDIDATES = 4
"""How many frames of each interval are looked at."""
_MIN_INTERVAL_SECONDS = 0.5
"""A photo counts as this long, so that each has an interval of its own if there are few."""
_MIN_CONFIDENCE = 0.05
_THUMBNAIL_SIZE = 64, 64
_MAX_GREY_DIFFERENCE = 10
"""A frame is a near-copy of another if no pixel of their thumbnails differs by more."""


class FilmUse(NamedTuple):
    """What a film is given for."""

    option: str
    """The name of its option, by which `--reset` also forgets it."""
    home: str
    """The folder of such films' frames within a run."""
    most_frames: int
    split_of: Callable[[int, int], Split | None]
    """This gives the split of a frame by its number, and by the length of its clip."""


CLEAR = FilmUse("clear", layout.CLEAR_FRAMES, 400, split_of)
UNLABELLED = FilmUse("unlabelled", layout.UNLABELLED_FRAMES, 1000, lambda *_: "train")


class SampledFrame(NamedTuple):
    interval: int
    clip: Clip
    frame: ClipFrame
    split: Split
    hardness: float
    """The live model's highest confidence on it, as a multiple of that class's threshold."""
    confidence: float


def choose_frames(
    clips: Sequence[Clip],
    detector: Detector | None,
    track: ShowProgress[int] = iter,
    use: FilmUse = CLEAR,
) -> Iterator[SampledFrame]:
    """Yield frames from all over the clips, leaving out black ones and near-copies."""
    thumbnails = np.empty((0, *_THUMBNAIL_SIZE), np.int16)
    candidates = _candidates(clips, detector, track, use)
    for _, of_interval in groupby(candidates, key=lambda candidate: candidate.interval):
        for candidate in sorted(of_interval, key=lambda candidate: -candidate.hardness):
            thumbnail = _thumbnail(candidate.frame.picture)
            differences = np.abs(thumbnails - thumbnail).max(axis=(1, 2))
            if (differences > _MAX_GREY_DIFFERENCE).all():
                thumbnails = np.concatenate([thumbnails, thumbnail[None]])
                yield candidate
                break


def _candidates(
    clips: Sequence[Clip], detector: Detector | None, track: ShowProgress[int], use: FilmUse
) -> Iterator[SampledFrame]:
    for clip, intervals in zip(clips, _spread(clips, use.most_frames), strict=True):
        for frame in clip.frames(intervals, track):
            split = use.split_of(frame.number, clip.length.frames)
            if split is None or _is_blank(frame.picture):
                continue
            hardness = confidence = 0.0
            if detector and split == "train":
                hardness, confidence = _hardest_box(detector, frame.picture)
            yield SampledFrame(intervals[frame.number], clip, frame, split, hardness, confidence)


def _spread(clips: Sequence[Clip], most_frames: int) -> list[dict[int, int]]:
    """For each clip, map the numbers of its candidate frames to their intervals."""
    durations = [c.length.seconds or c.length.frames * _MIN_INTERVAL_SECONDS for c in clips]
    ends = np.cumsum(durations)
    candidates = _CANDIDATES * min(most_frames, math.ceil(ends[-1] / _MIN_INTERVAL_SECONDS))
    intervals: list[dict[int, int]] = [{} for _ in clips]
    for candidate in range(candidates):
        time = (candidate + 0.5) / candidates * ends[-1]
        index = int(np.searchsorted(ends, time, side="right"))
        fraction = 1 - (ends[index] - time) / durations[index]
        number = int(fraction * clips[index].length.frames)
        intervals[index].setdefault(number, candidate // _CANDIDATES)
    return intervals


def _hardest_box(detector: Detector, picture: Image.Image) -> tuple[float, float]:
    thresholds = detector.card.thresholds
    found = detector.detect(picture, _MIN_CONFIDENCE).predictions
    ratios = [
        (box.confidence / max(thresholds[box.label], _MIN_CONFIDENCE), box.confidence)
        for box in found
    ]
    return max(ratios, default=(0, 0))


def _is_blank(picture: Image.Image) -> bool:
    check = PictureCheck()
    check(0, picture)
    return check.blank


def _thumbnail(picture: Image.Image) -> NDArray[np.int16]:
    small = picture.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)
    return np.asarray(small.convert("L"), np.int16)
