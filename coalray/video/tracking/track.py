"""One tracked object, and how it is followed from frame to frame."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from coalray.data.boxes import Box, area, intersection, iou
from coalray.data.detections import Detection
from coalray.video.plant import AlarmLevel
from coalray.video.tracking.motion import Texture, Vector

SAME_PLACE = 0.7
"""Two boxes that overlap by this much are at the same place."""
_MAX_SPEED = 4
"""A track of unknown velocity is sought as if it moved this many frame lengths a second."""
_MAX_REACH = 0.6
"""That search reaches no further than this fraction of the frame."""
_SMOOTHING_SECONDS = 0.1
"""A camera's frames arrive unevenly, so no velocity is judged over less time than this."""
_STATIONARY_SECONDS = 0.5


class Observation(NamedTuple):
    """A detection of a class that raises alarms, as a camera's rules judge it."""

    detection: Detection
    level: AlarmLevel
    confident: bool
    """It reaches its class's threshold."""
    eligible: bool
    """It is inside the region, and large enough."""


class Track:
    def __init__(self, number: int, time: float, detection: Detection, texture: Texture) -> None:
        self.id = number
        self.detection = detection
        """The last detection."""
        self.first_seen = self.last_seen = time
        self.box = detection.box
        """The last detection's box, moved with the object since then."""
        self.anchor = detection.box
        """Its box at its alarm, moved likewise. Unlike `box`, it cannot drift to a neighbour."""
        self.birthplace: Box | None = detection.box
        """Its first box, for as long as every detection has been there."""
        self.velocity: Vector | None = None
        self.lost_seconds = 0.0
        """For how long its pixels have not been found, so that its place is only a guess."""
        self.alarmed: AlarmLevel | None = None
        """The highest level of alarm that it has raised."""
        self.confident_seconds: defaultdict[AlarmLevel, float] = defaultdict(float)
        self.last_confident: dict[AlarmLevel, Detection] = {}
        self._template = texture.template(detection.box)
        self._shift: Vector = np.zeros(2)
        """How far the object has moved since the template was cut."""

    @property
    def stationary(self) -> bool:
        """It has never moved: it is on the conveyor's frame, the lens or a stopped belt."""
        age = self.last_seen - self.first_seen
        return self.birthplace is not None and age >= _STATIONARY_SECONDS

    def follow(self, texture: Texture, elapsed: float, interval: float) -> None:
        """Move to where the object's pixels have gone, or else go on at the last velocity.

        `interval` is the longest that the time since the last frame may really have been.
        """
        interval = max(interval, _SMOOTHING_SECONDS)
        if self.velocity is None:
            step = np.zeros(2)
            reach = np.multiply(texture.frame_size, min(_MAX_SPEED * interval, _MAX_REACH))
        else:
            # This reach takes in anything from a sudden stop to twice the speed.
            step, reach = self.velocity * elapsed, np.abs(self.velocity) * interval
            reach = np.minimum(reach, texture.frame_size)
        found = texture.locate(self._template, self._shift + step, reach)
        if found is not None:
            surprise = found - self._shift - step
            step = step + surprise
            if self.velocity is None:
                self.velocity = step / elapsed
            else:
                self.velocity = self.velocity + surprise / (elapsed + _SMOOTHING_SECONDS)
        self._shift = self._shift + step
        self.box, self.anchor = _translated(self.box, step), _translated(self.anchor, step)
        # It is no surprise that an object is not found once a part of it has left the frame.
        is_in_view = intersection(self.box, (0, 0, *texture.frame_size)) == self.box
        self.lost_seconds = self.lost_seconds + elapsed if found is None and is_in_view else 0

    def observe(self, time: float, seen: Observation, elapsed: float, texture: Texture) -> None:
        self.detection, self.box, self.last_seen = seen.detection, seen.detection.box, time
        if self.birthplace and iou(self.birthplace, self.box) < SAME_PLACE:
            self.birthplace = None
        if self.stationary or self.lost_seconds:
            self.anchor = self.box
        if seen.confident:
            self.confident_seconds[seen.level] += elapsed
            self.last_confident[seen.level] = seen.detection
        if self.lost_seconds or texture.needs_new_template(self._shift):
            self._template, self._shift = texture.template(self.box), np.zeros(2)
            self.lost_seconds = 0


def overlap_of_smaller(a: Box, b: Box) -> float:
    """Return the intersection over the smaller box's area.

    Unlike IoU, this is 1 when one box shows a part of the object in the other.
    """
    overlap = area(intersection(a, b))
    return overlap / min(area(a), area(b)) if overlap else 0


def _translated(box: Box, shift: Vector) -> Box:
    dx, dy = shift.tolist()
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy
