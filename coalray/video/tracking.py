"""Detections to objects. Everything on a belt moves alike, so one shift carries all the tracks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coalray.data.boxes import area, intersection
from coalray.data.detections import Detection
from coalray.video.motion import Vector

FAINT = 0.75
"""Of a class's threshold: enough to follow an object, and not to raise its alarm."""
_SAME_CLASS, _OTHER_CLASS = 0.3, 0.5
_PART_OF, _UNMOVED = 0.8, 0.8
_SLACK, _DRIFT = 0.01, 0.1
"""How far off a track may be: of the frame, and of the way that it has gone unseen."""
_TETHER = 0.45
_CLAIMED, _CLAIMED_OTHER_CLASS = 0.4, 0.7
"""How much of a box within an alarm's reach makes it the same object."""
_SURE_SECONDS = 0.1
_ONE_LOOK_SECONDS, _ONE_LOOK_SHIFT = 0.5, 0.3
_FORGET_SECONDS = {False: 2.0, True: 30.0}
"""Unseen, by whether it has raised its alarm."""


@dataclass
class _Track:
    label: str
    box: Vector
    seen_at: float = 0
    unseen_way: float = 0
    sightings: int = 1
    sure_seconds: float = 0
    raised: bool = False
    standing: bool = False
    """It does not go with the belt: a spill on the frame, or the belt has stopped."""
    surest: Detection | None = None
    anchor: Vector | None = None
    """Its best box so far. Unlike `box`, that cannot creep onto a neighbour."""
    reach: Vector | None = None
    """Around all its sure boxes, which may each have shown a part."""
    _anchor_worth: float = 0

    def carry(self, shift: Vector) -> None:
        step = np.tile(shift, 2)
        self.box, self.unseen_way = self.box + step, self.unseen_way + float(np.hypot(*shift))
        if self.anchor is not None and self.reach is not None:
            self.anchor, self.reach = self.anchor + step, self.reach + step

    def confirm(self, item: Detection, seconds: float) -> None:
        self.sure_seconds, self.surest, box = self.sure_seconds + seconds, item, np.array(item.box)
        worth = item.confidence * (item.width * item.height) ** 0.1  # the whole before a part
        # Under a slow belt a box that stands passes for moving, until it leaves its anchor behind.
        afresh = self.anchor is None or _overlaps(self.anchor.tolist(), item.box, 0)[0] < _TETHER
        if (afresh := afresh or self.standing) or worth > self._anchor_worth:
            self.anchor, self._anchor_worth = box, worth
        both = np.array([box, box if self.reach is None or afresh else self.reach])
        self.reach = np.concatenate([both[:, :2].min(axis=0), both[:, 2:].max(axis=0)])

    def claims(self, item: Detection) -> bool:
        if not self.raised or self.reach is None:
            return False
        if item.label == self.label:
            return _overlaps(self.reach.tolist(), item.box, 0)[0] >= _CLAIMED
        within = area(intersection(tuple(self.reach), item.box))
        return within >= _CLAIMED_OTHER_CLASS * area(item.box)


class _Pair(NamedTuple):
    fit: float
    gain: float
    """What the shift adds to the fit of a box that has hardly moved, or else the fit."""
    number: int
    track: _Track
    standing: bool


class Tracker:
    def __init__(self, size: tuple[int, int], watched: tuple[int, int]) -> None:
        """The width and height of the frame, and of the region in which objects are seen."""
        self.size, self._watched = size, watched
        self._tracks: list[_Track] = []
        self._time: float | None = None
        self._velocity: Vector | None = None

    def update(
        self,
        time: float,
        found: Sequence[Detection],
        seen: Vector | None,
        alarms: Mapping[str, float],
    ) -> list[Detection]:
        """The detections that raise an alarm.

        seen: the belt's shift, if the picture shows it. alarms: by class, its threshold.
        """
        elapsed = max(time - self._time, 1e-3) if self._time is not None else 0
        self._time = time
        self._tracks = [track for track in self._tracks if self._may_return(track, time)]
        shift = self._shift(found, seen, elapsed)
        pairs = self._pairs(found, shift)
        if elapsed and (seen is not None or pairs):
            self._velocity = shift / elapsed
        for track in (track for track in self._tracks if not track.standing):
            track.carry(shift)

        # With so few looks at an object, waiting for a second would miss it.
        hurried = elapsed >= _ONE_LOOK_SECONDS or max(abs(shift) / self._watched) >= _ONE_LOOK_SHIFT
        raised = []
        for item, track in self._sightings(found, pairs):
            track.seen_at, track.unseen_way = time, 0
            if item.confidence >= alarms.get(item.label, np.inf):
                track.confirm(item, elapsed)
            confirmed = track.sightings > 1 and track.sure_seconds >= _SURE_SECONDS
            if track.surest and not track.raised and (hurried or confirmed):
                if any(t.claims(item) for t in self._tracks if track.standing or not t.standing):
                    continue
                track.raised = True
                said = track.surest.model_dump(
                    include={"label", "class_id", "confidence"}, by_alias=False
                )
                raised.append(item.model_copy(update=said))
        return raised

    def _sightings(
        self, found: Sequence[Detection], pairs: Sequence[_Pair]
    ) -> Iterator[tuple[Detection, _Track]]:
        for pair in pairs:
            item, track = found[pair.number], pair.track
            track.box, track.label, track.standing = np.array(item.box), item.label, pair.standing
            track.sightings += 1
            yield item, track
        paired = {pair.number for pair in pairs}
        for item in (item for number, item in enumerate(found) if number not in paired):
            if not (whole := self._whole_of(item)):
                self._tracks.append(whole := _Track(item.label, np.array(item.box)))
            yield item, whole

    def _shift(self, found: Sequence[Detection], seen: Vector | None, elapsed: float) -> Vector:
        """Of the likely shifts, that which lays the tracks best on the detections."""
        usual = None if self._velocity is None else self._velocity * elapsed
        likely = [(1.0, shift) for shift in (seen, usual) if shift is not None]
        likely = likely or [(1.0, np.zeros(2))]
        if seen is None:  # a bare belt shows nothing move but the objects
            jumps = (
                (np.subtract(item.box, track.box)).reshape(2, 2).mean(axis=0)
                for item in found[:4]
                for track in self._tracks[-4:]
                if track.label == item.label
            )
            likely += [(0.7, jump) for jump in jumps if self._is_possible(jump, usual)]

        def fit(option: tuple[float, Vector]) -> float:
            return option[0] * sum(pair.gain for pair in self._pairs(found, option[1]))

        return max(likely, key=fit)[1]

    def _is_possible(self, jump: Vector, usual: Vector | None) -> bool:
        """A belt that is known to run does not leap or turn back."""
        if usual is None or np.hypot(*usual) < _SLACK * max(self.size):
            return bool((np.abs(jump) < np.multiply(self.size, 0.5)).all())
        return bool(np.hypot(*(jump - usual)) < 0.6 * np.hypot(*usual))

    def _pairs(self, found: Sequence[Detection], shift: Vector) -> list[_Pair]:
        """Each detection's track, the best fits first."""
        options = []
        for track in self._tracks:
            slack = _SLACK * max(self.size) + _DRIFT * (track.unseen_way + np.hypot(*shift))
            moved = (track.box + np.tile(shift, 2)).clip(0, self.size * 2).tolist()
            anchor = None if track.anchor is None else (track.anchor + np.tile(shift, 2)).tolist()
            for number, item in enumerate(found):
                within, iou = _overlaps(moved, item.box, slack)[0], _overlaps(moved, item.box, 0)[1]
                if (unmoved := _overlaps(track.box.tolist(), item.box, 0)[1]) >= _UNMOVED:
                    gain, standing = max(0, iou - unmoved), unmoved > iou + 0.1
                    options.append(_Pair(0.2 + unmoved + gain, gain, number, track, standing))
                elif anchor and _overlaps(anchor, item.box, slack)[0] < _TETHER:
                    continue
                elif within >= _SAME_CLASS if item.label == track.label else iou >= _OTHER_CLASS:
                    fit = 0.2 * within + iou
                    options.append(_Pair(fit, fit, number, track, False))
        pairs: list[_Pair] = []
        for option in sorted(options, key=lambda option: (-option.track.raised, -option.fit)):
            if all(
                option.number != pair.number and option.track is not pair.track for pair in pairs
            ):
                pairs.append(option)
        return pairs

    def _whole_of(self, item: Detection) -> _Track | None:
        """The object of which this is a second box."""
        for track in sorted(self._tracks, key=lambda track: not track.raised):
            box = track.box if track.anchor is None else track.anchor
            within, iou = _overlaps(box.tolist(), item.box, 0)
            if within >= _PART_OF if item.label == track.label else iou >= _OTHER_CLASS:
                return track
        return None

    def _may_return(self, track: _Track, time: float) -> bool:
        slack = _DRIFT * track.unseen_way
        boxes = [box.tolist() for box in (track.box, track.reach) if box is not None]
        in_view = any(_overlaps(box, (0, 0, *self.size), slack)[0] > 0 for box in boxes)
        return in_view and time - track.seen_at <= _FORGET_SECONDS[track.raised]


def _overlaps(a: Sequence[float], b: Sequence[float], slack: float) -> tuple[float, float]:
    """What two grown boxes share, of the smaller and of their union."""
    across, down = (max(0, min(a[n + 2], b[n + 2]) - max(a[n], b[n]) + 2 * slack) for n in (0, 1))
    areas = [(box[2] - box[0] + 2 * slack) * (box[3] - box[1] + 2 * slack) for box in (a, b)]
    return across * down / (min(areas) + 1e-6), across * down / (sum(areas) - across * down + 1e-6)
