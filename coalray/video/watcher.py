"""The loop of `coalray watch`, which turns frames into alarm and fault events."""

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import av
import numpy as np
from PIL import Image

from coalray.data.boxes import Box
from coalray.data.detections import Detection
from coalray.data.drawing import with_detections
from coalray.data.sample import class_key
from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.video.detectors import FrameDetector
from coalray.video.health import PictureCheck
from coalray.video.motion import PhaseCorrelation
from coalray.video.pictures import Snapshots, VideoWriter
from coalray.video.sources import Camera, Frame, Gap, Recording
from coalray.video.tracker import LOW_CONFIDENCE, Tracker

Event = dict[str, Any]

_RECONNECT_SECONDS = 15
_MIN_REGION_PIXELS = 2


def alarm_classes(wanted: Sequence[str], classes: Collection[str]) -> list[str]:
    """Return the wanted classes as the model spells them, or by default all but coal."""
    known = {class_key(name): name for name in classes}
    for name in wanted:
        if class_key(name) not in known:
            raise UserError(f"The model has no class '{name}'. It has {', '.join(classes)}.")
    keys = [class_key(name) for name in wanted] or [key for key in known if key != "coal"]
    if not keys:
        raise UserError("The model knows only coal. To raise alarms on it, add --alarm coal.")
    return [known[key] for key in keys]


@dataclass
class Watcher:
    source: Recording | Camera
    detector: FrameDetector
    alarms: Sequence[str]
    """The classes that raise alarms. If it is empty, all but coal do."""
    warn: Callable[[str], None]
    region: Box = (0, 0, 1, 1)
    """The belt, in fractions of the frame."""
    snapshots: Snapshots | None = None
    annotated: VideoWriter | None = None
    _faults: dict[str, str | None] = field(default_factory=dict, init=False)
    _motion: PhaseCorrelation = field(default_factory=PhaseCorrelation, init=False)
    _tracker: Tracker | None = field(default=None, init=False)

    def events(self) -> Iterator[Event]:
        check, reconnected_at = PictureCheck(), -np.inf
        for frame in self.source:
            if isinstance(frame, Gap):
                yield from self._set_fault("camera", frame.time, "lost", frame.cause)
                continue
            region = self._region_in_pixels(frame.picture)
            belt = frame.picture.crop(region)
            fault = check(frame.time, belt)
            # A frame that looks faulty, though not yet for long, must not end an earlier fault.
            if fault or not check.suspicious:
                yield from self._set_fault("camera", frame.time, fault)
            if fault and frame.time - reconnected_at > _RECONNECT_SECONDS:
                reconnected_at = frame.time
                self.source.reconnect()
            # A camera with little noise can look frozen on a bare belt, so those frames count too.
            if fault != "black" and not check.blank:
                yield from self._detect_and_track(frame, belt, region)

    def _region_in_pixels(self, picture: Image.Image) -> Box:
        width, height = picture.size
        x0, y0, x1, y1 = np.multiply(self.region, (width, height, width, height)).tolist()
        return x0, y0, max(x1, x0 + _MIN_REGION_PIXELS), max(y1, y0 + _MIN_REGION_PIXELS)

    def _detect_and_track(self, frame: Frame, belt: Image.Image, region: Box) -> Iterator[Event]:
        try:
            thresholds = self.detector.thresholds()
            classes = alarm_classes(self.alarms, thresholds)
            lowest = LOW_CONFIDENCE * min(thresholds.values())
            predictions = self.detector.detect(frame.picture, lowest).predictions
        except UserError as error:
            yield from self._set_fault("detector", frame.time, "lost", str(error))
            if self.source.live:
                return
            raise
        yield from self._set_fault("detector", frame.time, None)
        x0, y0, x1, y1 = region
        detections = [
            item
            for item in predictions
            if x0 <= item.x <= x1 and y0 <= item.y <= y1
            if item.confidence >= LOW_CONFIDENCE * thresholds.get(item.label, np.inf)
        ]
        if not self._tracker or self._tracker.size != frame.picture.size:
            self._tracker = Tracker(frame.picture.size, belt.size)
            self._motion = PhaseCorrelation()
        shift = self._motion(belt)
        alarm_thresholds = {name: thresholds[name] for name in classes}
        for detection in self._tracker.update(frame.time, detections, shift, alarm_thresholds):
            yield self._alarm(frame, detection)
        if self.annotated:
            confident = [item for item in detections if item.confidence >= thresholds[item.label]]
            self._record(self.annotated, frame, confident)

    def _alarm(self, frame: Frame, detection: Detection) -> Event:
        event = self._event("alarm", frame.time)
        event |= {
            "class": detection.label,
            "confidence": detection.confidence,
            "box": [round(edge, 1) for edge in detection.box],
            "snapshot": None,
            "model_version": self.detector.version,
        }
        try:
            if self.snapshots:
                picture = with_detections(frame.picture, [detection])
                event["snapshot"] = self.snapshots.save(event["id"], picture)
        except StorageError as error:  # a full disk must not silence the alarm
            self.warn(str(error))
        return event

    def _record(self, video: VideoWriter, frame: Frame, detections: list[Detection]) -> None:
        try:
            video.add(frame.time, with_detections(frame.picture, detections))
        except (av.FFmpegError, OSError) as error:
            self.annotated = None
            self.warn(f"The annotated video ends here: {error.strerror}. The alarms go on.")

    def _set_fault(
        self, part: str, time: float, fault: str | None, detail: str = ""
    ) -> Iterator[Event]:
        """Record the camera's or the detector's fault, and yield an event if it has changed."""
        if fault == self._faults.get(part):
            return
        self._faults[part] = fault
        if fault in ("lost", "black"):  # objects that come into view afterwards are new ones
            self._tracker = None
        if fault:
            yield self._event(f"{part}-fault", time) | {"cause": fault, "detail": detail}
        else:
            yield self._event(f"{part}-ok", time)

    def _event(self, kind: str, time: float) -> Event:
        event: Event = {"event": kind, "id": uuid.uuid4().hex[-12:], "time": round(time, 3)}
        if self.source.live:
            event["clock"] = datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds")
        return event
