"""Turns one camera's frames into alarms and faults."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Literal

import av
from PIL import Image

from coalray.data.detections import Detections
from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.video.detectors import FrameDetector, ModelInfo
from coalray.video.events import CameraStatus, Event, Kind
from coalray.video.history.annotated import AnnotatedVideo
from coalray.video.history.evidence import Evidence
from coalray.video.plant import CameraSettings
from coalray.video.rules import Rules
from coalray.video.sources.camera import Camera
from coalray.video.sources.frames import Frame, Gap
from coalray.video.sources.health import PictureCheck
from coalray.video.sources.recording import Recording
from coalray.video.tracking.motion import Texture
from coalray.video.tracking.track import Observation, Track
from coalray.video.tracking.tracker import Tracker

Part = Literal["camera", "detector"]

_FAULT_KINDS: dict[Part, tuple[Kind, Kind]] = {
    "camera": ("camera-fault", "camera-ok"),
    "detector": ("detector-fault", "detector-ok"),
}
"""The events with which each part's fault begins and ends."""
_RECONNECT_SECONDS = 15
"""A camera whose picture is black or frozen gets a new connection this often."""
_CAUGHT_UP_SECONDS = 5
"""A detector that fell behind must keep up for this long before the fault is over."""
_RATE_SECONDS = 5
"""The frame rate is averaged over this long."""


class Watcher:
    """`run` works in the camera's own thread. `check_lag` and `status` are for another thread."""

    def __init__(
        self,
        settings: CameraSettings,
        detector: FrameDetector,
        emit: Callable[[Event], None],
        say: Callable[[str], None],
    ) -> None:
        self.settings = settings
        video = settings.video
        self.source = Camera(video) if settings.live else Recording(video, settings.fps)
        self.evidence: Evidence | None = None
        self.annotated: AnnotatedVideo | None = None
        self.model: ModelInfo | None = None
        self.frames = 0
        """How many frames have been examined."""
        self.ended = False
        self._detector, self._emit, self._say = detector, emit, say
        self._rules: Rules | None = None
        self._tracker = Tracker()
        self._picture_check = PictureCheck()
        self._reconnected_at = self._behind_at = -math.inf
        self._started_at = time.monotonic()
        self._examined_at: deque[float] = deque()
        self._faults: dict[Part, str | None] = {"camera": None, "detector": None}
        self._lock = threading.RLock()

    def run(self, stopping: threading.Event) -> None:
        self._started_at = time.monotonic()
        for frame in self.source:
            if stopping.is_set():
                return
            if isinstance(frame, Gap):
                if frame.cause != "damaged":
                    self._tracker.forget()
                self.set_fault("camera", frame.time, frame.cause, frame.detail)
                continue
            if self._rules is None or self._rules.frame_size != frame.picture.size:
                self._rules = Rules(self.settings, frame.picture.size)
                self._tracker.forget()
            if self._check_picture(frame, self._rules):
                self._examine(frame, self._rules)

    def check_lag(self) -> None:
        """Raise or end the fault of falling behind, which a stuck thread could not report."""
        if not isinstance(self.source, Camera):
            return
        with self._lock:
            fault = self._faults["detector"]
            if self.source.lag() > self.settings.max_lag:
                self._behind_at = time.monotonic()
                if fault is None:
                    detail = f"the belt passed unexamined for over {self.settings.max_lag:g} s"
                    if self.source.age() > self.settings.max_lag:
                        detail += ", because the camera's frames are late"
                    self.set_fault("detector", time.monotonic(), "behind", detail)
            elif fault == "behind" and time.monotonic() - self._behind_at > _CAUGHT_UP_SECONDS:
                self.set_fault("detector", time.monotonic(), None)

    def status(self) -> CameraStatus:
        with self._lock:
            now = time.monotonic()
            recent = sum(now - examined_at < _RATE_SECONDS for examined_at in self._examined_at)
            cause = self._faults["camera"] or self._faults["detector"]
        state: Literal["starting", "watching", "fault", "ended"] = "starting"
        if self.ended:
            state = "ended"
        elif cause:
            state = "fault"
        elif self.frames:
            state = "watching"
        fps = recent / min(_RATE_SECONDS, now - self._started_at) if recent else 0
        version = self.model.version if self.model else None
        return CameraStatus(state=state, cause=cause, fps=round(fps, 1), model_version=version)

    def set_fault(self, part: Part, seconds: float, cause: str | None, detail: str = "") -> None:
        """Record the camera's or the detector's fault, and emit an event if it has changed."""
        begins, ends = _FAULT_KINDS[part]
        with self._lock:
            if cause == self._faults[part]:
                return
            self._faults[part] = cause
            if cause:
                level = self.settings.fault_level
                self._emit(self._event(begins, seconds, level=level, cause=cause, detail=detail))
            else:
                self._emit(self._event(ends, seconds))

    def _check_picture(self, frame: Frame, rules: Rules) -> bool:
        """Report a black or frozen picture, and tell whether an object could be seen in it."""
        check = self._picture_check
        fault = check(frame.time, rules.crop_to_belt(frame.picture))
        # A frame that looks faulty, though not yet for long, must not end an earlier fault.
        if fault or not check.suspicious or self._faults["camera"] == "damaged":
            self.set_fault("camera", frame.time, fault)
        reconnect_is_due = frame.time - self._reconnected_at > _RECONNECT_SECONDS
        if fault and reconnect_is_due and isinstance(self.source, Camera):
            self._reconnected_at = frame.time
            self.source.reconnect()
        if fault == "black":
            self._tracker.forget()
        # A camera with little noise can look frozen on a bare belt, so frozen frames are examined.
        return fault != "black" and not check.blank

    def _examine(self, frame: Frame, rules: Rules) -> None:
        try:
            found, model = self._detector.detect(frame.picture)
            observations = rules.observations(found.predictions, model.thresholds)
        except UserError as error:
            self.set_fault("detector", frame.time, "lost", str(error))
            if self.settings.live:
                return
            raise
        earlier, self.model = self.model, model
        if self._faults["detector"] == "lost":
            self.set_fault("detector", frame.time, None)
        if earlier and earlier != model:
            self._emit(self._event("model-changed", frame.time))
        alarms = self._tracker.update(frame.time, Texture(frame.picture), observations)
        for track, observation in alarms:
            self._raise_alarm(frame, found, track, observation, rules)
        if self.annotated:
            self._annotate(self.annotated, frame.time, frame.picture, rules)
        self._count_frame()

    def _raise_alarm(
        self, frame: Frame, found: Detections, track: Track, seen: Observation, rules: Rules
    ) -> None:
        detection, size = seen.detection, rules.size_mm(seen.detection)
        event = self._event(
            "alarm",
            frame.time,
            level=seen.level,
            label=detection.label,
            confidence=detection.confidence,
            box=[round(edge, 1) for edge in detection.box],
            size_mm=None if size is None else round(size),
            track=track.id,
            snapshot=None,
            frame=None,
            boxes=None,
            model_classes=list(self.model.thresholds) if self.model else [],
        )
        if isinstance(self.source, Recording) and self.source.clip:
            event.clip = self.source.clip
        try:
            saved = self.evidence and self.evidence.save(event.id, frame.picture, detection, found)
            if saved:
                event.snapshot, event.frame, event.boxes = saved
        except StorageError as error:  # a full disk must not silence the alarm
            self._say(str(error))
        self._emit(event)

    def _annotate(
        self, video: AnnotatedVideo, seconds: float, picture: Image.Image, rules: Rules
    ) -> None:
        tracks: Sequence[Track] = [t for t in self._tracker.tracks if t.last_seen == seconds]
        try:
            video.add(seconds, picture, tracks, rules.region)
        except (av.FFmpegError, OSError) as error:
            self.annotated = None
            self._say(f"The annotated video ends here: {error.strerror}. The alarms go on.")

    def _count_frame(self) -> None:
        now = time.monotonic()
        with self._lock:
            self.frames += 1
            self._examined_at.append(now)
            while now - self._examined_at[0] > _RATE_SECONDS:
                self._examined_at.popleft()

    def _event(self, kind: Kind, seconds: float, **fields: Any) -> Event:
        version = self.model.version if self.model else None
        camera, live = self.settings.name, self.settings.live
        if live:  # A camera's times are monotonic, because the wall clock may be set.
            seconds += time.time() - time.monotonic()
        return Event.create(kind, seconds, live, camera=camera, model_version=version, **fields)
