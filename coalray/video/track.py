"""The state of one tracked object, and the box geometry that tracking needs."""

from dataclasses import dataclass

import numpy as np

from coalray.data.boxes import Box, area, bounds, intersection
from coalray.data.detections import Detection
from coalray.video.motion import Vector

MIN_ANCHOR_OVERLAP = 0.45
"""A box that overlaps a track's anchor by less than this has left the anchor's object."""
_DUPLICATE_SAME_CLASS = 0.4
"""A box of the track's class that overlaps its extent by this much is the same object."""
_DUPLICATE_OTHER_CLASS = 0.7
"""A box of another class is the same object if this fraction of it lies within the extent."""
_AREA_EXPONENT = 0.1
"""Area counts a little in the choice of the anchor, so that a whole object beats a part of it."""


@dataclass
class Track:
    """One object, followed from frame to frame.

    A detection is "confident" if its class raises alarms and it reaches that class's threshold.
    """

    label: str
    box: Box
    """The last detection's box, moved with the belt since then."""
    last_seen: float = 0
    distance_unseen: float = 0
    """How many pixels the belt has carried the track since its last detection."""
    hits: int = 1
    """How many frames it has been detected in."""
    confident_seconds: float = 0
    last_confident: Detection | None = None
    alarmed: bool = False
    stationary: bool = False
    """It does not move with the belt: it lies on the conveyor's frame, or the belt has stopped."""
    anchor: Box | None = None
    """Its best confident box, moved with the belt. Unlike `box`, it cannot drift to a neighbour."""
    anchor_quality: float = 0
    extent: Box | None = None
    """The box around all its confident boxes, each of which may have shown only a part."""

    def move(self, shift: Vector) -> None:
        """Carry the track along with the belt."""
        self.box = translated(self.box, shift)
        self.distance_unseen += float(np.hypot(*shift))
        if self.anchor is not None and self.extent is not None:
            self.anchor = translated(self.anchor, shift)
            self.extent = translated(self.extent, shift)

    def add_confident(self, detection: Detection, seconds: float) -> None:
        """Record a confident detection, which stands for `seconds` of video."""
        self.confident_seconds += seconds
        self.last_confident = detection
        box = detection.box
        # Over a slow belt, a stationary box passes for a moving one until its anchor has been
        # carried away from it. The anchor and the extent then start again from the box.
        start_again = (
            self.anchor is None
            or self.stationary
            or overlap_of_smaller(self.anchor, box) < MIN_ANCHOR_OVERLAP
        )
        quality = detection.confidence * (detection.width * detection.height) ** _AREA_EXPONENT
        if start_again or quality > self.anchor_quality:
            self.anchor, self.anchor_quality = box, quality
        if start_again or self.extent is None:
            self.extent = box
        else:
            self.extent = bounds(self.extent, box)

    def has_reported(self, detection: Detection) -> bool:
        """Tell whether this track's alarm has already reported the detected object."""
        if not self.alarmed or self.extent is None:
            return False
        if detection.label == self.label:
            return overlap_of_smaller(self.extent, detection.box) >= _DUPLICATE_SAME_CLASS
        inside = area(intersection(self.extent, detection.box))
        return inside >= _DUPLICATE_OTHER_CLASS * area(detection.box)


def translated(box: Box, shift: Vector) -> Box:
    dx, dy = shift.tolist()
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


def overlap_of_smaller(a: Box, b: Box, margin: float = 0) -> float:
    """Return the intersection over the smaller box's area, after padding both by `margin` pixels.

    Unlike IoU, this is 1 when one box shows a part of the object in the other.
    """
    a, b = _padded(a, margin), _padded(b, margin)
    return area(intersection(a, b)) / (min(area(a), area(b)) + 1e-6)


def _padded(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin
