"""Tracking by detection, so that each object raises one alarm.

Everything on a belt moves alike, so the motion model is one shift for all tracks. For each frame,
the tracker estimates that shift, associates detections with tracks greedily by overlap, starts
tracks for the other detections, and raises an alarm for each track that is newly confirmed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coalray.data.boxes import Box, iou
from coalray.data.detections import Detection
from coalray.video.motion import Vector
from coalray.video.track import MIN_ANCHOR_OVERLAP, Track, overlap_of_smaller, translated

LOW_CONFIDENCE = 0.75
"""A detection at this fraction of its class's threshold is tracked, but cannot raise an alarm."""

# Association
_SAME_CLASS_OVERLAP = 0.3
"""A detection of a track's class can continue the track from this `overlap_of_smaller`."""
_OTHER_CLASS_IOU = 0.5
"""A detection of another class needs this IoU."""
_PART_OVERLAP = 0.8
"""An unmatched detection with this `overlap_of_smaller` shows a part of a track's object."""
_UNMOVED_IOU = 0.8
"""A detection with this IoU with a track's box before the shift has hardly moved."""
_STATIONARY_IOU_LEAD = 0.1
"""Such a track is stationary if shifting its box would lower the IoU by more than this."""
_OVERLAP_WEIGHT = 0.2
"""A match's score is its IoU plus this times its `overlap_of_smaller`."""
_POSITION_ERROR = 0.01
"""A track's position may be off by this fraction of the frame's longer side."""
_DRIFT = 0.1
"""It may be further off by this fraction of the distance that it has moved unseen."""

# Estimating the shift from the boxes
_MAX_CANDIDATES = 4
"""Only this many detections and this many of the newest tracks propose shifts."""
_BOX_SHIFT_WEIGHT = 0.7
"""A shift that a pair of boxes proposes counts for less than a measured or a predicted one."""
_MAX_FIRST_SHIFT = 0.5
"""While no movement is known, a shift must be under this fraction of the frame."""
_MAX_VELOCITY_CHANGE = 0.6
"""Afterwards it may differ from the predicted shift by this fraction of that shift's length."""

# Confirming and deleting tracks
_CONFIRM_SECONDS = 0.1
"""A track with two hits is confirmed once it has been confident for this long."""
_SPARSE_SECONDS, _SPARSE_SHIFT = 0.5, 0.3
"""One hit confirms a track when frames are this far apart, in time or as a fraction of the region.

Waiting for a second hit would miss objects that appear in only one frame.
"""
_MAX_AGE_SECONDS, _MAX_AGE_SECONDS_AFTER_ALARM = 2.0, 30.0
"""A track is deleted when it has been unseen for this long."""
_MIN_ELAPSED_SECONDS = 1e-3


class _Match(NamedTuple):
    detection_index: int
    track: Track
    score: float
    support: float
    """The match's evidence for the shift. A box that would match without the shift gives little."""
    stationary: bool


class Tracker:
    def __init__(self, size: tuple[int, int], region_size: tuple[int, int]) -> None:
        """Take the width and height of the frame, and of the region of it that is watched."""
        self.size, self._region_size = size, region_size
        self._tracks: list[Track] = []
        self._time: float | None = None
        self._velocity: Vector | None = None

    def update(
        self,
        time: float,
        detections: Sequence[Detection],
        measured_shift: Vector | None,
        thresholds: Mapping[str, float],
    ) -> list[Detection]:
        """Take in one frame's detections, and return those that raise an alarm.

        `measured_shift` is the belt's movement since the last frame, if its texture shows that.
        `thresholds` holds only the classes that raise alarms.
        """
        elapsed = 0 if self._time is None else max(time - self._time, _MIN_ELAPSED_SECONDS)
        self._time = time
        self._tracks = [track for track in self._tracks if self._may_be_seen_again(track, time)]
        shift = self._estimate_shift(detections, measured_shift, elapsed)
        matches = self._associate(detections, shift)
        if elapsed and (measured_shift is not None or matches):
            self._velocity = shift / elapsed
        for track in self._tracks:
            if not track.stationary:
                track.move(shift)

        region_fraction = max(abs(shift) / self._region_size)
        sparse_frames = elapsed >= _SPARSE_SECONDS or region_fraction >= _SPARSE_SHIFT
        alarms = []
        for detection, track in self._assign(detections, matches):
            track.last_seen, track.distance_unseen = time, 0
            if detection.confidence >= thresholds.get(detection.label, np.inf):
                track.add_confident(detection, elapsed)
            if track.alarmed or track.last_confident is None:
                continue
            confirmed = track.hits > 1 and track.confident_seconds >= _CONFIRM_SECONDS
            if (confirmed or sparse_frames) and not self._is_duplicate(detection, track):
                track.alarmed = True
                alarms.append(_with_class_of(track.last_confident, detection))
        return alarms

    def _may_be_seen_again(self, track: Track, time: float) -> bool:
        frame, margin = (0, 0, *self.size), _DRIFT * track.distance_unseen
        boxes = [box for box in (track.box, track.extent) if box is not None]
        in_view = any(overlap_of_smaller(box, frame, margin) > 0 for box in boxes)
        max_age = _MAX_AGE_SECONDS_AFTER_ALARM if track.alarmed else _MAX_AGE_SECONDS
        return in_view and time - track.last_seen <= max_age

    def _estimate_shift(
        self, detections: Sequence[Detection], measured: Vector | None, elapsed: float
    ) -> Vector:
        """Choose the candidate shift that lays the tracks best on the detections."""
        predicted = None if self._velocity is None else self._velocity * elapsed
        candidates = [(1.0, shift) for shift in (measured, predicted) if shift is not None]
        if not candidates:
            candidates.append((1.0, np.zeros(2)))
        if measured is None:  # on a bare belt, only the objects show the movement
            for shift in self._shifts_between_boxes(detections):
                if self._is_plausible(shift, predicted):
                    candidates.append((_BOX_SHIFT_WEIGHT, shift))

        def weighted_support(candidate: tuple[float, Vector]) -> float:
            weight, shift = candidate
            return weight * sum(match.support for match in self._associate(detections, shift))

        _, best = max(candidates, key=weighted_support)
        return best

    def _shifts_between_boxes(self, detections: Sequence[Detection]) -> Iterator[Vector]:
        """Yield the shifts that would move a track's centre onto a detection of its class."""
        for detection in detections[:_MAX_CANDIDATES]:
            for track in self._tracks[-_MAX_CANDIDATES:]:
                if track.label == detection.label:
                    corner_shifts = np.subtract(detection.box, track.box).reshape(2, 2)
                    yield corner_shifts.mean(axis=0)

    def _is_plausible(self, shift: Vector, predicted: Vector | None) -> bool:
        """Reject a shift by which a running belt would leap or turn back."""
        if predicted is None or np.hypot(*predicted) < _POSITION_ERROR * max(self.size):
            return bool((np.abs(shift) < np.multiply(self.size, _MAX_FIRST_SHIFT)).all())
        return bool(np.hypot(*(shift - predicted)) < _MAX_VELOCITY_CHANGE * np.hypot(*predicted))

    def _associate(self, detections: Sequence[Detection], shift: Vector) -> list[_Match]:
        """Match detections to tracks one to one, greedily by score.

        Tracks that have raised an alarm choose first, so that no other track repeats the alarm.
        """
        candidates = [
            match for track in self._tracks for match in self._candidates(track, detections, shift)
        ]
        candidates.sort(key=lambda match: (not match.track.alarmed, -match.score))
        matches: list[_Match] = []
        for candidate in candidates:
            if not any(
                candidate.detection_index == match.detection_index or candidate.track is match.track
                for match in matches
            ):
                matches.append(candidate)
        return matches

    def _candidates(
        self, track: Track, detections: Sequence[Detection], shift: Vector
    ) -> Iterator[_Match]:
        """Yield a match for each detection that could continue the track."""
        distance = track.distance_unseen + float(np.hypot(*shift))
        margin = _POSITION_ERROR * max(self.size) + _DRIFT * distance
        predicted = self._clipped(translated(track.box, shift))
        anchor = None if track.anchor is None else translated(track.anchor, shift)
        for index, detection in enumerate(detections):
            box = detection.box
            moved_iou, unmoved_iou = iou(predicted, box), iou(track.box, box)
            if unmoved_iou >= _UNMOVED_IOU:
                gain = max(0, moved_iou - unmoved_iou)
                score = _OVERLAP_WEIGHT + unmoved_iou + gain
                stationary = unmoved_iou > moved_iou + _STATIONARY_IOU_LEAD
                yield _Match(index, track, score, support=gain, stationary=stationary)
                continue
            if anchor is not None and overlap_of_smaller(anchor, box, margin) < MIN_ANCHOR_OVERLAP:
                continue
            overlap = overlap_of_smaller(predicted, box, margin)
            if detection.label == track.label:
                close_enough = overlap >= _SAME_CLASS_OVERLAP
            else:
                close_enough = moved_iou >= _OTHER_CLASS_IOU
            if close_enough:
                score = _OVERLAP_WEIGHT * overlap + moved_iou
                yield _Match(index, track, score, support=score, stationary=False)

    def _clipped(self, box: Box) -> Box:
        width, height = self.size
        x0, y0, x1, y1 = np.clip(box, 0, (width, height, width, height)).tolist()
        return x0, y0, x1, y1

    def _assign(
        self, detections: Sequence[Detection], matches: Sequence[_Match]
    ) -> Iterator[tuple[Detection, Track]]:
        """Yield each detection with its track, which is updated or started as it is yielded."""
        for match in matches:
            detection, track = detections[match.detection_index], match.track
            track.box, track.label = detection.box, detection.label
            track.stationary = match.stationary
            track.hits += 1
            yield detection, track
        matched = {match.detection_index for match in matches}
        for index, detection in enumerate(detections):
            if index not in matched:
                yield detection, self._track_containing(detection) or self._start_track(detection)

    def _track_containing(self, detection: Detection) -> Track | None:
        """Find the track for whose object an unmatched detection is a second box."""
        for track in sorted(self._tracks, key=lambda track: not track.alarmed):
            box = track.box if track.anchor is None else track.anchor
            if detection.label == track.label:
                same_object = overlap_of_smaller(box, detection.box) >= _PART_OVERLAP
            else:
                same_object = iou(box, detection.box) >= _OTHER_CLASS_IOU
            if same_object:
                return track
        return None

    def _start_track(self, detection: Detection) -> Track:
        track = Track(detection.label, detection.box)
        self._tracks.append(track)
        return track

    def _is_duplicate(self, detection: Detection, track: Track) -> bool:
        """Tell whether another track's alarm has already reported this detection's object.

        A stationary track never suppresses a moving one, or a smear on the lens would hide
        everything that passes behind it.
        """
        others = [other for other in self._tracks if track.stationary or not other.stationary]
        return any(other.has_reported(detection) for other in others)


def _with_class_of(confident: Detection, latest: Detection) -> Detection:
    """Return the latest box, with the class and confidence of the last confident detection."""
    return latest.model_copy(
        update={
            "label": confident.label,
            "class_id": confident.class_id,
            "confidence": confident.confidence,
        }
    )
