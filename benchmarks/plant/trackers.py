"""Runs coalray's tracker and ByteTrack on the same detections.

ByteTrack is that of the `trackers` package, the successor of supervision's: pip install trackers
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from coalray.data.boxes import Box
from coalray.data.detections import Detection
from coalray.inference.detector import Detector
from coalray.video.plant import CameraSettings, ClassRule
from coalray.video.rules import Rules
from coalray.video.sources.frames import Frame
from coalray.video.sources.recording import Recording
from coalray.video.tracking.motion import Texture
from coalray.video.tracking.tracker import Tracker

RECORDED_FPS = 25
RATES = 25, 5
_LOWEST_CONFIDENCE = 0.1
"""ByteTrack uses detections down to this confidence."""


class Alarm(NamedTuple):
    time: float
    box: Box


class AlarmTracker(Protocol):
    alarms: list[Alarm]

    def update(self, time: float, picture: Image.Image, found: Sequence[Detection]) -> None: ...


class Ours:
    def __init__(self, thresholds: Mapping[str, float], fps: int) -> None:
        self.alarms: list[Alarm] = []
        self._thresholds, self._tracker = thresholds, Tracker()
        every_class = {name: ClassRule() for name in thresholds}
        self._camera = CameraSettings(name="belt", video="belt.mp4", alarms=every_class)

    def update(self, time: float, picture: Image.Image, found: Sequence[Detection]) -> None:
        observations = Rules(self._camera, picture.size).observations(found, self._thresholds)
        for _, seen in self._tracker.update(time, Texture(picture), observations):
            self.alarms.append(Alarm(time, seen.detection.box))


class ByteTrack:
    """A track raises its alarm when it gets its id, which takes as many detections as ours do."""

    def __init__(self, thresholds: Mapping[str, float], fps: int) -> None:
        from trackers import ByteTrackTracker

        self.alarms: list[Alarm] = []
        self._thresholds = thresholds
        self._seen: Counter[int] = Counter()
        # It has one threshold for all classes, so confidences are scaled to put theirs at 0.5.
        self._tracker = ByteTrackTracker(
            frame_rate=fps,
            lost_track_buffer=60,
            track_activation_threshold=0.5,
            high_conf_det_threshold=0.5,
            minimum_consecutive_frames=max(2, round(0.1 * fps + 0.5)),
        )

    def update(self, time: float, picture: Image.Image, found: Sequence[Detection]) -> None:
        import supervision

        scaled = [min(1, 0.5 * item.confidence / self._thresholds[item.label]) for item in found]
        detections = supervision.Detections(
            xyxy=np.reshape([item.box for item in found], (-1, 4)), confidence=np.array(scaled)
        )
        tracked = self._tracker.update(detections)
        for box, track in zip(tracked.xyxy.tolist(), tracked.tracker_id, strict=True):
            self._seen[track] += 1
            if track >= 0 and self._seen[track] == 1:
                self.alarms.append(Alarm(time, tuple(box)))


def alarms_of(
    video: str, detector: Detector, with_bytetrack: bool
) -> dict[tuple[str, int], list[Alarm]]:
    """Watch a video of 25 frames a second, and return the alarms by tracker and frame rate."""
    thresholds = detector.card.thresholds
    trackers: dict[tuple[str, int], AlarmTracker] = {}
    for fps in RATES:
        trackers["coalray", fps] = Ours(thresholds, fps)
        if with_bytetrack:
            trackers["ByteTrack", fps] = ByteTrack(thresholds, fps)
    frames = (frame for frame in Recording(video, fps=None) if isinstance(frame, Frame))
    for number, (time, picture) in enumerate(frames):
        found = detector.detect(picture, _LOWEST_CONFIDENCE).predictions
        for (_, fps), tracker in trackers.items():
            if number % (RECORDED_FPS // fps) == 0:
                tracker.update(time, picture, found)
    return {key: tracker.alarms for key, tracker in trackers.items()}
