"""Frames in, events out."""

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
from coalray.data.sample import class_key
from coalray.errors import UserError
from coalray.inference.predict import with_detections
from coalray.store.folder import StorageError
from coalray.video.finder import Finder
from coalray.video.health import PictureCheck
from coalray.video.motion import Motion
from coalray.video.pictures import Film, Snapshots
from coalray.video.sources import Camera, Frame, Gap, Recording
from coalray.video.tracking import FAINT, Tracker

Event = dict[str, Any]

_RECONNECT_SECONDS = 15


def alarm_classes(wanted: Sequence[str], classes: Collection[str]) -> list[str]:
    """In the model's spelling. By default all but coal."""
    known = {class_key(name): name for name in classes}
    for name in wanted:
        if class_key(name) not in known:
            raise UserError(f"The model has no class '{name}'. It has {', '.join(classes)}.")
    if not (keys := list(map(class_key, wanted)) or [key for key in known if key != "coal"]):
        raise UserError("The model knows only coal. To raise alarms on it, add --alarm coal.")
    return [known[key] for key in keys]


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
                continue
            x0, y0, x1, y1 = np.multiply(self.region, frame.picture.size * 2).tolist()
            belt = frame.picture.crop(window := (x0, y0, max(x1, x0 + 2), max(y1, y0 + 2)))
            if (fault := check(frame.time, belt)) or not check.suspicious:
                yield from self._state("camera", frame.time, fault)
            if fault and frame.time - reconnected > _RECONNECT_SECONDS:
                reconnected = frame.time
                self.source.reconnect()
            # A very quiet camera on a bare belt may pass for frozen, so those frames are searched.
            if fault != "black" and not check.blank:
                yield from self._look(frame, belt, window)

    def _look(self, frame: Frame, belt: Image.Image, window: Box) -> Iterator[Event]:
        try:
            least = self.finder.thresholds()
            alarms = {name: least[name] for name in alarm_classes(self.alarms, least)}
            found = self.finder.detect(frame.picture, FAINT * min(least.values())).predictions
        except UserError as error:
            yield from self._state("detector", frame.time, "lost", str(error))
            if self.source.live:
                return
            raise
        yield from self._state("detector", frame.time, None)
        found = [
            item
            for item in found
            if window[0] <= item.x <= window[2] and window[1] <= item.y <= window[3]
            if item.confidence >= FAINT * least.get(item.label, np.inf)
        ]
        if not self._tracker or self._tracker.size != frame.picture.size:
            self._tracker, self._motion = Tracker(frame.picture.size, belt.size), Motion()
        for item in self._tracker.update(frame.time, found, self._motion(belt), alarms):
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
            if fault in ("lost", "black"):  # what comes into view afterwards is something new
                self._tracker = None
            cause = {"cause": fault, "detail": detail} if fault else {}
            yield self._event(f"{part}-{'fault' if fault else 'ok'}", time) | cause

    def _event(self, kind: str, time: float) -> Event:
        event: Event = {"event": kind, "id": uuid.uuid4().hex[-12:], "time": round(time, 3)}
        if self.source.live:
            event["clock"] = datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds")
        return event
