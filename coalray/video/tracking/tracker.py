"""Tracking by detection, so that each object raises one alarm.

For each frame, the tracker finds where each track's pixels have gone, associates the detections
with the moved tracks greedily by overlap, starts tracks for the other detections, and raises an
alarm for each track that is newly confirmed. Every track has its own motion, so the camera may look
along the belt, and an object's boxes in neighbouring frames need not overlap.

As in "ByteTrack" (Zhang et al., 2022), a faint detection continues a track, but cannot make an
alarm of it without a confident one.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np

from coalray.data.boxes import Box, area, intersection, iou
from coalray.video.tracking.motion import Texture
from coalray.video.tracking.track import SAME_PLACE, Observation, Track, overlap_of_smaller

_MIN_IOU = 0.1
"""A detection needs this IoU with a track's moved box to continue the track."""
_DUPLICATE_OVERLAP = 0.3
"""A box that overlaps an object which has raised its alarm by this much is a part of it."""
_CONFIRM_SECONDS = 0.15
"""A track with two detections is confirmed once it has been confident for this long."""
_ENTERING_SECONDS = 0.3
"""An alarm waits up to this long for the whole of its object to come into the frame."""
_SPARSE_SECONDS = 0.5
"""One detection is enough for an alarm when frames are this far apart."""
_SPARSE_SHIFT = 0.3
"""It is also enough when the belt moves by this fraction of the frame between two frames."""
_MAX_AGE_SECONDS = 2
"""A track that has had no detection for this long is deleted."""
_MAX_AGE_SECONDS_AFTER_ALARM = 30
"""One that has raised its alarm is kept for this long instead, while its pixels are still found."""
_LONG_GAP_SECONDS = 5
"""After this long without a frame, a moving track could only be mistaken for another object."""
_EDGE = 0.02
"""A box touches the frame's edge if it comes within this fraction of the frame."""
_MIN_ELAPSED_SECONDS = 1e-3
_RANKS = {None: 0, "warn": 1, "stop": 2}


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._ids = count(1)
        self._time: float | None = None
        self._elapsed = 0.0
        self._speed = 0.0
        """The last known speed of the belt, in frame widths or heights a second."""

    def forget(self) -> None:
        """Drop all tracks, because objects that come into view after a gap are new ones."""
        self.tracks, self._time = [], None

    def update(
        self, time: float, texture: Texture, observations: Sequence[Observation]
    ) -> list[tuple[Track, Observation]]:
        """Take in a frame, and return each track that raises an alarm, with what to report."""
        elapsed = 0 if self._time is None else max(time - self._time, _MIN_ELAPSED_SECONDS)
        # A frame that came late makes the time to the next one seem shorter than it was.
        interval = max(elapsed, self._elapsed)
        self._time, self._elapsed = time, elapsed
        if elapsed > _LONG_GAP_SECONDS:
            self.tracks = [track for track in self.tracks if track.birthplace]
        if not (self.tracks or observations):
            return []
        frame = 0, 0, *texture.frame_size
        for track in self.tracks:
            track.follow(texture, elapsed, interval)

        tracks = self._associate(observations, frame)
        self._measure_speed(list(tracks.values()), texture.frame_size)
        for index, seen in enumerate(observations):
            if index not in tracks:
                tracks[index] = Track(next(self._ids), time, seen.detection, texture)
                self.tracks.append(tracks[index])
            tracks[index].observe(time, seen, elapsed, texture)
        self.tracks = [track for track in self.tracks if _may_be_seen_again(track, time, frame)]

        is_sparse = elapsed >= _SPARSE_SECONDS or self._speed * elapsed >= _SPARSE_SHIFT
        alarms = []
        for index, seen in enumerate(observations):
            track = tracks[index]
            if not (seen.eligible and seen.level in track.last_confident):
                continue
            # A faint box may fit badly, so it is reported only if frames are too few to wait.
            if not seen.confident and elapsed < _CONFIRM_SECONDS:
                continue
            is_ready = is_sparse or (_is_confirmed(track, seen) and not _is_entering(track, frame))
            if is_ready and not self._is_reported(track, seen):
                track.alarmed, track.anchor = seen.level, track.box
                alarms.append((track, _with_confident_class(track, seen)))
        return alarms

    def _associate(self, observations: Sequence[Observation], frame: Box) -> dict[int, Track]:
        """Match observations, by their indices, to tracks one to one."""
        candidates = []
        for track in self.tracks:
            in_view = intersection(track.box, frame)
            for index, seen in enumerate(observations):
                score = _match_score(track, in_view, seen.detection.box)
                if score:
                    candidates.append((score, index, track))
        # Tracks that have raised an alarm choose first, so that no other track repeats the alarm.
        candidates.sort(key=lambda candidate: (candidate[2].alarmed is None, -candidate[0]))
        matches: dict[int, Track] = {}
        for _, index, track in candidates:
            if index not in matches and track not in matches.values():
                matches[index] = track
        return matches

    def _measure_speed(self, continued: Sequence[Track], frame_size: tuple[int, int]) -> None:
        velocities = [t.velocity for t in continued if t.velocity is not None and not t.stationary]
        if velocities:
            self._speed = float(np.median(np.abs(np.divide(velocities, frame_size)).max(axis=1)))

    def _is_reported(self, track: Track, seen: Observation) -> bool:
        """Tell whether an alarm of this level or a higher one has already reported the object.

        A stationary track never silences a moving one, or a smear on the lens would hide
        everything that passes behind it.
        """
        for other in self.tracks:
            if _RANKS[other.alarmed] < _RANKS[seen.level]:
                continue
            if other.stationary and track.birthplace is None:
                continue
            overlaps = (overlap_of_smaller(box, track.box) for box in (other.anchor, other.box))
            if other is track or max(overlaps) >= _DUPLICATE_OVERLAP:
                return True
        return False


def _match_score(track: Track, in_view: Box, box: Box) -> float:
    """Return how well a detection's box continues a track, or 0 if it cannot."""
    moved = iou(in_view, box)
    # The pixels in a box that stands still may be those of the belt that moves behind it.
    unmoved = iou(track.birthplace, box) if track.birthplace else 0
    if track.stationary:
        return max(moved, unmoved) if max(moved, unmoved) >= SAME_PLACE else 0
    if moved >= _MIN_IOU and (not track.alarmed or _is_on_anchor(track, box)):
        return moved
    # A match with the place where a track began ranks below every match with a moved box.
    return _MIN_IOU * unmoved if unmoved >= SAME_PLACE else 0


def _is_on_anchor(track: Track, box: Box) -> bool:
    if track.lost_seconds:
        return overlap_of_smaller(track.box, box) >= _DUPLICATE_OVERLAP
    return overlap_of_smaller(track.anchor, box) >= SAME_PLACE


def _may_be_seen_again(track: Track, time: float, frame: Box) -> bool:
    in_view = any(area(intersection(box, frame)) for box in (track.box, track.anchor))
    is_followed = track.stationary or not track.lost_seconds
    max_age = _MAX_AGE_SECONDS_AFTER_ALARM if track.alarmed and is_followed else _MAX_AGE_SECONDS
    return (in_view or track.stationary) and time - track.last_seen <= max_age


def _is_confirmed(track: Track, seen: Observation) -> bool:
    seen_twice = track.last_seen > track.first_seen
    return seen_twice and track.confident_seconds[seen.level] >= _CONFIRM_SECONDS


def _is_entering(track: Track, frame: Box) -> bool:
    """Tell whether a young track's box still touches the edge at which it comes in."""
    if track.velocity is None or track.last_seen - track.first_seen >= _ENTERING_SECONDS:
        return False
    axis = int(np.abs(track.velocity).argmax())
    start, end, length = track.box[axis], track.box[axis + 2], frame[axis + 2]
    distance = start if track.velocity[axis] > 0 else length - end
    return distance < _EDGE * length


def _with_confident_class(track: Track, seen: Observation) -> Observation:
    """Keep the latest box, but take the class and confidence of the last confident detection."""
    confident = track.last_confident[seen.level]
    fields = {name: getattr(confident, name) for name in ("label", "class_id", "confidence")}
    return seen._replace(detection=seen.detection.model_copy(update=fields))
