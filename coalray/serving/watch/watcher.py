"""Frames in, events out."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import av
import numpy as np

from coalray.data.sample import Box
from coalray.data.storage import StorageError
from coalray.detector.detections import Detection
from coalray.detector.predicting import with_detections
from coalray.serving.watch.finder import EndpointError, Finder
from coalray.serving.watch.health import PictureCheck
from coalray.serving.watch.motion import Motion
from coalray.serving.watch.pictures import Film, Snapshots
from coalray.serving.watch.sources import Camera, Frame, Gap, Recording
from coalray.serving.watch.tracking import FAINT, Tracker

Event = dict[str, Any]

_RECONNECT_SECONDS = 15


@dataclass
class Watcher:
    source: Recording | Camera
    finder: Finder
    alarms: Sequence[str]
    say: Callable[[str], None]
    region: Box = (0, 0, 1, 1)
    snapshots: Snapshots | None = None
    film: Film | None = None
    _faults: dict[str, str | None] = field(default_factory=dict, init=False)
    _motion: Motion = field(default_factory=Motion, init=False)
    _tracker: Tracker | None = field(default=None, init=False)

    def events(self) -> Iterator[Event]:
        check, reconnected = PictureCheck(), -np.inf
        for frame in self.source:
            if isinstance(frame, Gap):
                yield from self._state("camera", frame.time, "lost", frame.cause)
            elif fault := check(frame):
                yield from self._state("camera", frame.time, fault)
                if frame.time - reconnected > _RECONNECT_SECONDS:
                    reconnected = frame.time
                    self.source.reconnect()
            else:
                if not check.suspicious:
                    yield from self._state("camera", frame.time, None)
                yield from self._look(frame)

    def _look(self, frame: Frame) -> Iterator[Event]:
        least, size = self.finder.thresholds, frame.picture.size
        try:
            found = self.finder.detect(frame.picture, FAINT * min(least.values())).predictions
        except EndpointError as error:
            yield from self._state("detector", frame.time, "lost", str(error))
            if self.source.live:
                return
            raise
        yield from self._state("detector", frame.time, None)
        x0, y0, x1, y1 = np.multiply(self.region, size * 2).tolist()
        found = [
            item
            for item in found
            if x0 <= item.x <= x1 and y0 <= item.y <= y1
            if item.confidence >= FAINT * least.get(item.label, np.inf)
        ]
        if not self._tracker or self._tracker.size != size:
            self._tracker = Tracker({name: least[name] for name in self.alarms}, size)
        shift = self._motion(frame.picture.crop((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))))
        for item in self._tracker.update(frame.time, found, shift):
            yield self._alarm(frame, item)
        if self.film:
            self._record(self.film, frame, [i for i in found if i.confidence >= least[i.label]])

    def _alarm(self, frame: Frame, item: Detection) -> Event:
        event = self._event("alarm", frame.time)
        box = [round(edge, 1) for edge in item.box]
        event |= {"class": item.label, "confidence": item.confidence, "box": box, "snapshot": None}
        try:
            if self.snapshots:
                picture = with_detections(frame.picture, [item])
                event["snapshot"] = self.snapshots.save(event["id"], picture)
        except StorageError as error:  # a full disk must not silence the alarm
            self.say(str(error))
        return event

    def _record(self, film: Film, frame: Frame, found: list[Detection]) -> None:
        try:
            film.add(frame.time, with_detections(frame.picture, found))
        except (av.FFmpegError, OSError) as error:
            self.film = None
            self.say(f"The annotated video ends here: {error.strerror}. The alarms go on.")

    def _state(
        self, part: str, time: float, fault: str | None, detail: str = ""
    ) -> Iterator[Event]:
        """An event for each change."""
        if fault != self._faults.get(part):
            self._faults[part] = fault
            cause = {"cause": fault, "detail": detail} if fault else {}
            yield self._event(f"{part}-{'fault' if fault else 'ok'}", time) | cause

    def _event(self, kind: str, time: float) -> Event:
        event = {"event": kind, "id": uuid.uuid4().hex[-12:], "time": round(time, 3)}
        if self.source.live:
            event["clock"] = datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds")
        return event
