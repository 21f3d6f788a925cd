"""Holding back the photos that lie between two splits, so that no neighbours are in both."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping, Sequence

from coalray.data.sample import HELD_OUT, SPLITS, Split
from coalray.data.splits.grouping import Group
from coalray.data.splits.sequences import Frame

_ONE_STEP = 1.5
"""Frames are consecutive up to this many usual steps apart, which allows for uneven times."""


class _Placed:
    """The photos that have their split, found quickly by their frame numbers and their copies."""

    def __init__(self, frames: Mapping[int, Frame], copies: Sequence[Group] = ()) -> None:
        self.splits: dict[int, Split] = {}
        self._frames = frames
        self._copies = {position: group for group in copies for position in group}
        self._numbers: dict[tuple[int, Split], list[int]] = defaultdict(list)

    def add(self, position: int, split: Split) -> None:
        self.splits[position] = split
        if frame := self._frames.get(position):
            insort(self._numbers[frame.sequence, split], frame.number)

    def has_frame_near(self, frame: Frame, split: Split, reach: float) -> bool:
        numbers = self._numbers[frame.sequence, split]
        first = bisect_left(numbers, frame.number - reach)
        return first < len(numbers) and numbers[first] <= frame.number + reach

    def splits_of_neighbours(self, position: int) -> set[Split]:
        copies = self._copies.get(position, ())
        found = {self.splits[other] for other in copies if other in self.splits}
        if frame := self._frames.get(position):
            found.update(s for s in SPLITS if self.has_frame_near(frame, s, frame.reach))
        return found


def leave_gaps(
    proposed: Mapping[int, Split],
    fixed: Mapping[int, Split],
    frames: Mapping[int, Frame],
    copies: Sequence[Group],
) -> dict[int, Split]:
    """Return the final splits of the proposed photos, without those that are held back.

    Train is placed first, so the gaps come out of the held-out splits. A photo is held back only
    if it ends with neighbours in two splits. A later command, to which the result is `fixed`,
    therefore holds back the same photos whatever it proposes for them.
    """
    placed = _Placed(frames, copies)
    for position, split in fixed.items():
        placed.add(position, split)
    later_copies = {position for group in copies for position in group[1:]}

    def order(position: int) -> tuple[bool, int]:
        return position in later_copies, SPLITS.index(proposed[position])

    in_the_way = []
    for position in sorted(proposed, key=order):
        if placed.splits_of_neighbours(position) <= {proposed[position]}:
            placed.add(position, proposed[position])
        else:
            in_the_way.append(position)
    for position in in_the_way:
        neighbours = placed.splits_of_neighbours(position)
        if len(neighbours) == 1:
            placed.add(position, neighbours.pop())
    return {position: placed.splits[position] for position in proposed if position in placed.splits}


def beside_training_frames(splits: Mapping[int, Split], frames: Mapping[int, Frame]) -> list[int]:
    """Return the held-out photos that have a directly consecutive frame in train."""
    placed = _Placed(frames)
    for position, split in splits.items():
        placed.add(position, split)
    return [
        position
        for position, frame in sorted(frames.items())
        if splits.get(position) in HELD_OUT
        and placed.has_frame_near(frame, "train", _ONE_STEP * frame.step)
    ]
