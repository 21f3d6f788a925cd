"""Counting the alarms that `coalray watch` would raise on clear film.

Each frame is detected once. Every set of thresholds that is tried has a tracker of its own, and
they all take the frame in turn, because a tracker needs its pixels too.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from PIL import Image

from coalray.data.detections import Detection
from coalray.data.drawing import sheet, with_detections
from coalray.errors import UserError
from coalray.evaluation.alarm_rates import HOUR, fraction_at_most, per_hour_at_most
from coalray.evaluation.scores import ClearFilmScores, FilmAlarm
from coalray.evaluation.wording import duration
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.inference.predict import Track
from coalray.video.clear.film import Clip, ClipFrame, Film, Photos, split_of
from coalray.video.plant import CameraSettings
from coalray.video.rules import LOW_CONFIDENCE, Rules, class_rules
from coalray.video.sources.health import PictureCheck
from coalray.video.tracking.tracker import Tracker

_PAUSE_SECONDS = 5
"""A longer step between two frames of a video is a pause in the recording, and not film."""
_MIN_REGION_PIXELS = 2
_ALARMS_SHOWN, _COLUMNS = 12, 3
_CELL = 560, 360


class FairPart(NamedTuple):
    """The frames of a clip on which a model can be measured fairly."""

    clip: Clip
    numbers: Collection[int]
    is_trained_on: bool
    is_chosen_on: bool

    @property
    def seconds(self) -> float:
        """Its length by the file's header, before any frame is found to be black or damaged."""
        return self.clip.length.seconds * len(self.numbers) / self.clip.length.frames


def fair_parts(films: Sequence[Film], card: ModelCard) -> list[FairPart]:
    """Take each clip whole, or only its validation stretches if the model has trained on it."""
    parts, seen = [], card.seen
    for clip in (clip for film in films for clip in film.clips):
        fingerprints = clip.fingerprints()
        numbers: Collection[int] = range(len(fingerprints))
        is_trained_on = not seen.trained.isdisjoint(fingerprints)
        if is_trained_on:
            numbers = _held_out_stretches(fingerprints, seen.trained)
        is_validated_on = not seen.validated.isdisjoint(fingerprints)
        is_chosen_on = is_validated_on or clip.identity in card.threshold_clips
        parts.append(FairPart(clip, numbers, is_trained_on, is_chosen_on))
    if not any(part.numbers for part in parts):
        raise UserError(f"The model has trained on {parts[0].clip}. Give --clear new film.")
    return parts


def _held_out_stretches(fingerprints: Sequence[str | None], trained: frozenset[str]) -> set[int]:
    """Return the frames of the validation stretches in which none was trained on.

    The stretches of a folder move when it grows, and may then lie among training frames.
    """
    count = len(fingerprints)
    held_out: set[int] = set()
    for split, numbers in groupby(range(count), key=lambda number: split_of(number, count)):
        stretch = list(numbers)
        if split == "val" and trained.isdisjoint(fingerprints[number] for number in stretch):
            held_out.update(stretch)
    return held_out


@dataclass
class Trial:
    """One set of thresholds, with the false alarms that it has raised so far."""

    thresholds: Mapping[str, float]
    events: list[FilmAlarm] = field(default_factory=list)
    alarms: int = 0
    """How many of the events the tracker raised. The others are photos that have no clock."""
    tracker: Tracker = field(default_factory=Tracker)

    def update(self, frame: ClipFrame, found: Sequence[Detection], rules: Rules) -> list[Detection]:
        """Take in a frame, and return the detections that raise an alarm on it."""
        observations = rules.observations(found, self.thresholds)
        if frame.time is None:
            firing = [seen.detection for seen in observations if seen.confident and seen.eligible]
            raised = firing[:1]
        else:
            alarms = self.tracker.update(frame.time, frame.picture, observations)
            raised = [seen.detection for _, seen in alarms]
            self.alarms += len(raised)
        self.events += [_event(frame, detection) for detection in raised]
        return raised


def _event(frame: ClipFrame, detection: Detection) -> FilmAlarm:
    return FilmAlarm(
        file=frame.file,
        time=None if frame.time is None else round(frame.time, 3),
        label=detection.label,
        confidence=detection.confidence,
        box=tuple(round(edge, 1) for edge in detection.box),
    )


class Replay:
    """Trials of rising thresholds on the same film. The first is always followed to the end."""

    def __init__(
        self,
        detector: Detector,
        camera: CameraSettings,
        thresholds: Sequence[Mapping[str, float]],
        most_alarms: float = math.inf,
    ) -> None:
        """A trial that raises over `most_alarms` is dropped, with those of lower thresholds."""
        class_rules(camera, detector.card.classes)  # This refuses a class that the model lacks.
        self._detector, self._camera, self._most_alarms = detector, camera, most_alarms
        self.first, *self.higher = (Trial(each) for each in thresholds)
        self.seconds = 0.0
        self.photos = 0
        self._black_frames = 0
        self._frozen_seconds = 0.0
        self._parts: list[FairPart] = []
        self._worst: list[tuple[float, Image.Image]] = []

    def examine(self, parts: Sequence[FairPart], track: Track[int] = iter) -> None:
        for part in parts:
            self._examine_part(part, track)
        self._parts += parts
        if not (self.seconds or self.photos):
            raise UserError(
                f"{parts[0].clip} cannot be examined: it is black, damaged or too short."
            )

    def omissions(self) -> list[str]:
        sentences = []
        if self._black_frames:
            sentences.append(
                f"{self._black_frames} frames are black, and do not count as clear belt."
            )
        if self._frozen_seconds:
            sentences.append(
                f"At least {duration(self._frozen_seconds)} of the film look frozen. They count, "
                "since a bare belt can look so. If the belt stood or the camera hung, the true "
                "rate is higher."
            )
        return sentences

    def scores(self, trial: Trial) -> ClearFilmScores:
        seconds, fired = self.seconds, len(trial.events) - trial.alarms
        labels = Counter(event.label for event in trial.events if event.time is not None)
        return ClearFilmScores(
            seconds=round(seconds, 3),
            alarms=trial.alarms,
            per_class=dict(labels.most_common()),
            per_hour=trial.alarms * HOUR / seconds if seconds else None,
            per_hour_at_most=per_hour_at_most(trial.alarms, seconds) if seconds else None,
            photos=self.photos,
            photos_that_fire=fired,
            photo_rate_at_most=fraction_at_most(fired, self.photos) if self.photos else None,
            trained_on=[str(part.clip) for part in self._parts if part.is_trained_on],
            chosen_on=[str(part.clip) for part in self._parts if part.is_chosen_on],
            events=trial.events,
        )

    def worst_alarms(self) -> Image.Image | None:
        """Draw the first trial's most confident alarms, if it raised any."""
        pictures = [picture for _, picture in self._worst]
        return sheet(pictures, min(_COLUMNS, len(pictures)), _CELL) if pictures else None

    def _examine_part(self, part: FairPart, track: Track[int]) -> None:
        lowest = LOW_CONFIDENCE * min(self.first.thresholds.values())
        check, last = PictureCheck(), None
        for frame in part.clip.frames(part.numbers, track):
            rules = Rules(self._camera, frame.picture.size)
            fault = check(frame.time or 0, _belt(frame.picture, rules))
            if fault == "black" or check.blank:
                self._black_frames += 1
                continue
            if last and _follows(frame, last):
                seconds = _seconds_between(last, frame, part.clip)
                self.seconds += seconds
                if fault == "frozen":
                    self._frozen_seconds += seconds
            else:
                for trial in self.first, *self.higher:
                    trial.tracker.forget()
            self.photos += frame.time is None
            # `predict` lets the detector decode a photo, and `watch` hands it a decoded frame.
            photo = frame.encoded if frame.encoded and frame.time is None else frame.picture
            self._update(frame, self._detector.detect(photo, lowest).predictions, rules)
            last = frame

    def _update(self, frame: ClipFrame, found: Sequence[Detection], rules: Rules) -> None:
        for detection in self.first.update(frame, found, rules):
            self._worst.append((detection.confidence, with_detections(frame.picture, [detection])))
            self._worst.sort(key=lambda pair: -pair[0])
            del self._worst[_ALARMS_SHOWN:]
        for index in reversed(range(len(self.higher))):
            self.higher[index].update(frame, found, rules)
            if self.higher[index].alarms > self._most_alarms:
                del self.higher[: index + 1]
                break


def _belt(picture: Image.Image, rules: Rules) -> Image.Image:
    x0, y0, x1, y1 = rules.region.bounds(picture.size)
    return picture.crop(
        (x0, y0, max(x1, x0 + _MIN_REGION_PIXELS), max(y1, y0 + _MIN_REGION_PIXELS))
    )


def _follows(frame: ClipFrame, last: ClipFrame) -> bool:
    return frame.number == last.number + 1 and frame.picture.size == last.picture.size


def _seconds_between(last: ClipFrame, frame: ClipFrame, clip: Clip) -> float:
    if frame.time is None or last.time is None:
        return 0
    step = frame.time - last.time
    return step if step <= _PAUSE_SECONDS or isinstance(clip, Photos) else 0
