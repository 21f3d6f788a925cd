"""Gathering photos into the largest blocks that still give every class its held-out photos.

A day is kept whole if it can be, or else its clips, or else their runs of consecutive numbers.
Only then is a run cut into stretches.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.data.splits.sequences import Frame, day_in
from coalray.data.splits.stratification import SIZE_TOLERANCE, strata

Kind = Literal["day", "clip", "run", "stretch", "single"]
Copies = list[int]
"""The positions of a photo and of its copies, which go wherever the first one goes."""

_MAX_HELD_OUT_BLOCK = 2
"""A block can be held out if it has at most this many times a class's validation photos."""
_MIN_RUNS = 3
"""A class needs this many runs to have one for validation, or else photos enough to cut a run."""
_MIN_PHOTOS_TO_CUT = 10
_MIN_PHOTOS_TO_CUT_SEVERAL_RUNS = 30
"""A rarer class that has runs of its own keeps them whole, since each may show a single object."""


@dataclass(frozen=True)
class Block:
    kind: Kind
    members: list[Copies]
    counts: Counter[str]
    """The number of its photos that show each class."""
    fixed_splits: set[Split]
    """The splits that some of its photos already have."""

    @property
    def positions(self) -> list[int]:
        return [position for copies in self.members for position in copies]


@dataclass(frozen=True)
class BlockMaker:
    """Makes the blocks of some photos, which are referred to by their positions in `photos`."""

    photos: Sequence[Photo]
    frames: Mapping[int, Frame]
    fixed: Mapping[int, Split]
    fractions: Mapping[Split, float]

    def make(self, members: list[Copies]) -> list[Block]:
        dated: list[Copies] = []
        undated: list[Copies] = []
        for copies in members:
            has_a_day = day_in(self.photos[copies[0]].path) is not None
            (dated if has_a_day else undated).append(copies)
        blocks = self._gather(dated, "day", lambda first: day_in(self.photos[first].path))
        blocks += self._gather_frames(undated, "clip")

        totals: Counter[str] = Counter()
        for block in blocks:
            totals.update(block.counts)
        for label, total in totals.most_common():
            for kind in "day", "clip", "run", "stretch":
                if self._can_be_split(blocks, label, total):
                    break
                if self._is_worth_dividing(blocks, kind, label, total):
                    blocks = self._divide_all(blocks, kind, label, total)
        return blocks

    def _can_be_split(self, blocks: list[Block], label: str, total: int) -> bool:
        """Tell whether whole blocks can fill every held-out split with this class's photos."""
        available = [
            block.counts[label]
            for block in blocks
            if label in block.counts and self._can_be_held_out(block, label, total)
        ]
        wanted = sum(self.fractions.values()) * total * (1 - SIZE_TOLERANCE)
        return len(available) >= len(self.fractions) and sum(available) >= wanted

    def _can_be_held_out(self, block: Block, label: str, total: int) -> bool:
        limit = max(1, _MAX_HELD_OUT_BLOCK * self.fractions["val"] * total)
        return block.counts[label] <= limit and "train" not in block.fixed_splits

    def _is_worth_dividing(self, blocks: list[Block], kind: str, label: str, total: int) -> bool:
        """Tell whether a class has enough runs or photos to gain from smaller blocks."""
        runs: set[object] = set()
        for block in blocks:
            if label not in block.counts:
                continue
            for position in block.positions:
                if label in strata(self.photos[position]):
                    frame = self.frames.get(position)
                    runs.add(frame.run if frame else self.photos[position].path)
        has_enough_runs = len(runs) >= _MIN_RUNS
        if kind in ("day", "clip"):
            return has_enough_runs or total >= _MIN_PHOTOS_TO_CUT
        if has_enough_runs:
            return total >= _MIN_PHOTOS_TO_CUT_SEVERAL_RUNS
        return total >= _MIN_PHOTOS_TO_CUT

    def _divide_all(self, blocks: list[Block], kind: str, label: str, total: int) -> list[Block]:
        """Divide each block of this kind that shows the class and cannot be held out whole."""
        result = []
        for block in blocks:
            is_needed = label in block.counts and not self._can_be_held_out(block, label, total)
            if block.kind != kind or not is_needed:
                result.append(block)
            elif kind == "day":
                result += self._gather_frames(block.members, "clip")
            elif kind == "clip":
                result += self._gather_frames(block.members, "run")
            else:
                result += self._cut(block, label, total)
        return result

    def _cut(self, block: Block, label: str, total: int) -> list[Block]:
        """Cut a run into stretches that each hold a validation split's worth of one class."""

        def number(copies: Copies) -> int:
            return self.frames[copies[0]].number

        gap = self.frames[block.members[0][0]].gap
        # A held-out stretch loses frames to the gaps at its ends.
        stretch_count = round(block.counts[label] / (self.fractions["val"] * total + gap))
        if stretch_count < 2:
            return [block]
        stretches = defaultdict(list)
        seen = 0
        for _, same_number in groupby(sorted(block.members, key=number), key=number):
            stretch = min(seen * stretch_count // block.counts[label], stretch_count - 1)
            for copies in same_number:
                stretches[stretch].append(copies)
                seen += sum(label in strata(self.photos[position]) for position in copies)
        return [self._block("stretch", members) for members in stretches.values()]

    def _gather_frames(self, members: list[Copies], kind: Literal["clip", "run"]) -> list[Block]:
        def key(first: int) -> int:
            return self.frames[first].clip if kind == "clip" else self.frames[first].run

        numbered = [copies for copies in members if copies[0] in self.frames]
        others = [copies for copies in members if copies[0] not in self.frames]
        return self._gather(numbered, kind, key) + [self._block("single", [c]) for c in others]

    def _gather(
        self, members: Iterable[Copies], kind: Kind, key: Callable[[int], Hashable]
    ) -> list[Block]:
        by_key = defaultdict(list)
        for copies in members:
            by_key[key(copies[0])].append(copies)
        return [self._block(kind, together) for together in by_key.values()]

    def _block(self, kind: Kind, members: list[Copies]) -> Block:
        positions = [position for copies in members for position in copies]
        counts = Counter(label for position in positions for label in strata(self.photos[position]))
        fixed_splits = {self.fixed[position] for position in positions if position in self.fixed}
        return Block(kind if len(members) > 1 else "single", members, counts, fixed_splits)
