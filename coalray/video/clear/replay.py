"""Counting the alarms that `coalray watch` would raise on clear film.

Each frame is detected once. Every set of thresholds that is tried has a tracker of its own, and
they all take the frame in turn, because a tracker needs its texture too.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from PIL import Image

from coalray.data.detections import Detection
from coalray.data.drawing import sheet, with_detections
from coalray.errors import UserError
from coalray.evaluation.alarm_rates import HOUR, fraction_at_most, per_hour_at_most
from coalray.evaluation.scores import ClearFilmScores, FilmAlarm
from coalray.evaluation.wording import duration
from coalray.inference.detector import Detector
from coalray.inference.predict import ShowProgress
from coalray.video.clear.fairness import FairPart
from coalray.video.clear.running_time import RunningTime
from coalray.video.plant import CameraSettings
from coalray.video.rules import Rules, class_rules, lowest_tracked_confidence
from coalray.video.sources.film import Clip, ClipFrame, Photos
from coalray.video.sources.health import PictureCheck
from coalray.video.tracking.motion import Texture
from coalray.video.tracking.tracker import Tracker

_PAUSE_SECONDS = 5
"""A longer step between two frames of a video is a pause in the recording, and not film."""
_ALARMS_SHOWN, _COLUMNS = 12, 3
_CELL = 560, 360


class _Detected(NamedTuple):
    """A frame, with all that the trials share."""

    frame: ClipFrame
    address: str
    found: Sequence[Detection]
    rules: Rules
    texture: Texture


@dataclass
class ThresholdTrial:
    """One set of thresholds, with the false alarms that it has raised so far."""

    thresholds: Mapping[str, float]
    events: list[FilmAlarm] = field(default_factory=list)
    alarms: int = 0
    """How many of the events the tracker raised. The others are photos that have no clock."""
    tracker: Tracker = field(default_factory=Tracker)

    def update(self, detected: _Detected) -> list[Detection]:
        """Take in a frame, and return the detections that raise an alarm on it."""
        time = detected.frame.time
        observations = detected.rules.observations(detected.found, self.thresholds)
        if time is None:
            firing = [seen.detection for seen in observations if seen.confident and seen.eligible]
            raised = firing[:1]
        else:
            alarms = self.tracker.update(time, detected.texture, observations)
            raised = [seen.detection for _, seen in alarms]
            self.alarms += len(raised)
        self.events += [_event(detected.address, time, detection) for detection in raised]
        return raised


def _event(address: str, time: float | None, detection: Detection) -> FilmAlarm:
    return FilmAlarm(
        file=address,
        time=None if time is None else round(time, 3),
        label=detection.label,
        confidence=detection.confidence,
        box=tuple(round(edge, 1) for edge in detection.box),
    )


class Replay:
    """Tries sets of thresholds, in rising order, on the same film.

    The `first` trial is always followed to the end. One of the `higher` trials is dropped as soon
    as it has raised over `most_alarms`, and so are those of them with lower thresholds.
    """

    def __init__(
        self,
        detector: Detector,
        camera: CameraSettings,
        thresholds: Sequence[Mapping[str, float]],
        most_alarms: float = math.inf,
    ) -> None:
        class_rules(camera, detector.card.classes)  # This refuses a class that the model lacks.
        self._detector, self._camera, self._most_alarms = detector, camera, most_alarms
        self.first, *self.higher = (ThresholdTrial(each) for each in thresholds)
        self._clock = RunningTime()
        self.photos = 0
        self._black_frames = 0
        self._parts: list[FairPart] = []
        self._worst: list[tuple[float, Image.Image]] = []

    @property
    def seconds(self) -> float:
        return self._clock.seconds

    def examine(self, parts: Sequence[FairPart], track: ShowProgress[int] = iter) -> None:
        for part in parts:
            if part.numbers:
                self._examine_part(part, track)
        self._parts += parts
        if not (self.seconds or self.photos):
            refusal = (
                f"{parts[0].clip} cannot be examined: it is black, still, damaged or too short."
            )
            raise UserError(" ".join([refusal, *self.omissions()]))

    def omissions(self) -> list[str]:
        sentences = []
        if self._black_frames:
            sentences.append(
                f"{self._black_frames} frames are black, and do not count as clear belt."
            )
        if self._clock.still_seconds:
            sentences.append(
                f"For {duration(self._clock.still_seconds)} the picture stands still, as with a "
                "hung camera, a stopped belt, or a running belt with no load or marks on it. That "
                "does not count as quiet time."
            )
        return sentences

    def scores(self, trial: ThresholdTrial) -> ClearFilmScores:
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
            trained_seconds=round(sum(p.clip.length.seconds - p.seconds for p in self._parts), 3),
            still_seconds=round(self._clock.still_seconds, 3),
            chosen_on=[str(part.clip) for part in self._parts if part.is_chosen_on],
            events=trial.events,
        )

    def worst_alarms(self) -> Image.Image | None:
        """Draw the first trial's most confident alarms, if it raised any."""
        pictures = [picture for _, picture in self._worst]
        return sheet(pictures, min(_COLUMNS, len(pictures)), _CELL) if pictures else None

    def _examine_part(self, part: FairPart, track: ShowProgress[int]) -> None:
        lowest = lowest_tracked_confidence(self.first.thresholds)
        check, last = PictureCheck(), None
        for frame in part.clip.frames(part.numbers, track):
            rules = Rules(self._camera, frame.picture.size)
            belt = rules.crop_to_belt(frame.picture)
            if check(frame.time or 0, belt) == "black" or check.blank:
                self._black_frames += 1
                continue
            if last and _follows(frame, last):
                self._clock.add(belt, _seconds_between(last, frame, part.clip))
            else:
                self._clock.add(belt, seconds=0)
                for trial in self.first, *self.higher:
                    trial.tracker.forget()
            if frame.time is None:
                self.photos += 1
            # `predict` lets the detector decode a photo, and `watch` hands it a decoded frame.
            photo = frame.encoded if frame.encoded and frame.time is None else frame.picture
            found = self._detector.detect(photo, lowest).predictions
            address = str(part.clip.folder / frame.file)
            self._update(_Detected(frame, address, found, rules, Texture(frame.picture)))
            last = frame

    def _update(self, detected: _Detected) -> None:
        for detection in self.first.update(detected):
            drawn = with_detections(detected.frame.picture, [detection])
            self._worst.append((detection.confidence, drawn))
            self._worst.sort(key=lambda pair: -pair[0])
            del self._worst[_ALARMS_SHOWN:]
        for index in reversed(range(len(self.higher))):
            self.higher[index].update(detected)
            if self.higher[index].alarms > self._most_alarms:
                del self.higher[: index + 1]
                break


def _follows(frame: ClipFrame, last: ClipFrame) -> bool:
    return frame.number == last.number + 1 and frame.picture.size == last.picture.size


def _seconds_between(last: ClipFrame, frame: ClipFrame, clip: Clip) -> float:
    if frame.time is None or last.time is None:
        return 0
    step = frame.time - last.time
    return step if step <= _PAUSE_SECONDS or isinstance(clip, Photos) else 0
