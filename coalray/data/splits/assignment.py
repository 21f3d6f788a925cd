"""Keeping the splits that a dataset gives, and choosing the others."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from coalray.config.settings import DataSettings
from coalray.data.formats.problems import Findings
from coalray.data.photo import Photo
from coalray.data.sample import HELD_OUT, SPLITS, Split
from coalray.data.splits import grouping
from coalray.data.splits.blocks import BlockMaker, Kind
from coalray.data.splits.gaps import beside_training_frames, leave_gaps
from coalray.data.splits.model_labelled import beside_trained_drafts, safe_to_train_on
from coalray.data.splits.near_duplicates import (
    Pair,
    find_near_duplicates,
    have_same_objects,
    look_the_same,
)
from coalray.data.splits.sequences import find_frames
from coalray.data.splits.stratification import stratify

_MIN_PHOTOS_FOR_BLOCKS = 20
"""A smaller dataset cannot spare whole blocks and gaps."""
_BLOCK_NAMES: dict[Kind, str] = {
    "day": "days",
    "clip": "clips",
    "run": "runs of consecutive numbers",
    "stretch": "stretches of a longer run",
    "single": "single photos",
}


class EarlierChoices(NamedTuple):
    """What a run has already decided, by `Photo.pixels`."""

    splits: Mapping[str, Split]
    held_back: Collection[str]
    """The photos that it has left as gaps between two splits."""
    frames: Sequence[Sequence[Photo]] = ()
    """Lists of the frames that it has stored, or that its starting model has seen. Those that
    were trained on keep their neighbours in train, as drafts do."""


def assign_splits(
    photos: Sequence[Photo],
    near_duplicates: Sequence[Pair],
    settings: DataSettings,
    earlier: EarlierChoices,
    findings: Findings,
) -> list[Photo]:
    """Give each photo a split, or None if it is held back as a gap between two splits.

    Each DATA folder is judged by itself. A missing validation split is taken from its train, and a
    test split is made only if it gives no split at all. Only the dataset's own splits override
    the run's earlier choices. Model-labelled photos are never held out. They affect the other
    photos only once the run has trained on them, and then keep new ones of their blocks in train.
    """
    checked = [position for position, photo in enumerate(photos) if not photo.model_labelled]
    renumbered = {position: index for index, position in enumerate(checked)}
    pairs = [
        (renumbered[a], renumbered[b])
        for a, b in near_duplicates
        if a in renumbered and b in renumbered
    ]
    beside = beside_trained_drafts(photos, near_duplicates, settings, earlier.splits)
    for frames in filter(None, earlier.frames):
        both = [*photos, *frames]
        beside |= beside_trained_drafts(both, find_near_duplicates(both), settings, earlier.splits)
    chosen = _split_checked(
        [photos[position] for position in checked],
        pairs,
        {renumbered[position] for position in beside},
        settings,
        earlier,
        findings,
    )
    splits = {checked[index]: split for index, split in chosen.items()}
    drafts = len(photos) - len(checked)
    if drafts:
        safe = safe_to_train_on(photos, splits, near_duplicates, settings, earlier.splits)
        splits |= dict.fromkeys(safe, "train")
        note = f"{drafts} photos are model-labelled, so they are never validation or test truth."
        if len(safe) < drafts:
            note += f" {drafts - len(safe)} lie among held-out photos, and are not trained on."
        findings.notes.append(note)
    return [replace(photo, split=splits.get(index)) for index, photo in enumerate(photos)]


def _split_checked(
    photos: Sequence[Photo],
    near_duplicates: Sequence[Pair],
    beside_drafts: Collection[int],
    settings: DataSettings,
    earlier: EarlierChoices,
    findings: Findings,
) -> dict[int, Split]:
    if not photos:
        return {}
    in_blocks = len(photos) >= _MIN_PHOTOS_FOR_BLOCKS
    splitter = _Splitter(photos, near_duplicates, beside_drafts, settings, in_blocks)
    splitter.split(earlier)
    if in_blocks and "val" not in splitter.splits.values():
        splitter = _Splitter(photos, near_duplicates, beside_drafts, settings, in_blocks=False)
        splitter.split(earlier)
    splitter.explain(findings)
    return splitter.splits


@dataclass
class _Splitter:
    """Photos are referred to by their positions in `photos`."""

    photos: Sequence[Photo]
    near_duplicates: Sequence[Pair]
    beside_drafts: Collection[int]
    """The photos that may not be newly held out, since drafts beside them were trained on."""
    settings: DataSettings
    in_blocks: bool
    splits: dict[int, Split] = field(default_factory=dict)
    given: set[int] = field(default_factory=set)
    """The photos whose split the dataset decides."""
    kept: int = 0
    """How many photos keep the split that an earlier command chose."""
    block_counts: Counter[Kind] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        pattern = self.settings.group_pattern
        self.named_groups = grouping.group_by_pattern(self.photos, pattern) if pattern else []
        # The user's own groups replace whatever names and numbers suggest.
        self.named = {position for group in self.named_groups for position in group}
        frames = find_frames([photo.path for photo in self.photos])
        self.frames = {index: frame for index, frame in frames.items() if index not in self.named}

    def split(self, earlier: EarlierChoices) -> None:
        """Keep the splits that are given or were chosen earlier, and choose the others."""
        given_by_folder = defaultdict(set)
        for photo in self.photos:
            given_by_folder[photo.folder_index].add(photo.split)
        lacking_val: list[int] = []
        lacking_all: list[int] = []
        pinned: dict[int, Split] = {}
        for position, photo in enumerate(self.photos):
            given = given_by_folder[photo.folder_index]
            before = earlier.splits.get(photo.pixels)
            if "val" in given or photo.split == "test":
                self.splits[position] = photo.split or before or "train"
                self.given.add(position)
                continue
            if not before and photo.pixels in earlier.held_back:
                continue
            if given == {None}:
                lacking_all.append(position)
            else:
                lacking_val.append(position)
            if before:
                # A test photo that is now in a folder called train goes to train. A validation
                # photo stays, because validation is taken from such a folder.
                pinned[position] = "train" if photo.split and before == "test" else before
        self.kept = len(pinned)

        fractions: dict[Split, float] = {"val": self.settings.val_share}
        self._split_pool(lacking_val, pinned, fractions, outside={})
        if self.settings.test_share:
            fractions = fractions | {"test": self.settings.test_share}
        self._split_pool(lacking_all, pinned, fractions, outside=dict(self.splits))

    def _split_pool(
        self,
        pool: list[int],
        pinned: Mapping[int, Split],
        fractions: Mapping[Split, float],
        outside: Mapping[int, Split],
    ) -> None:
        """Split some of the photos, keeping them apart from the others' splits in `outside`."""
        fixed = {position: pinned[position] for position in pool if position in pinned}
        self.splits |= fixed
        if len(fixed) == len(pool):
            return
        for_train: dict[int, Split] = {
            p: "train" for p in pool if p in self.beside_drafts and p not in fixed
        }
        copies = self._copies()
        together = self.named_groups + grouping.group_versions(self.photos)
        if self.in_blocks:
            together += self._blocks(pool, copies, fixed | for_train, fractions)
        groups = grouping.group_photos(self.photos, pool, together, self.near_duplicates)
        proposed = self._propose(groups, fixed | for_train, fractions) | for_train

        fixed |= outside
        for position in self._copies_of_held_out(proposed, fixed):
            del proposed[position]
        frames = self.frames if self.in_blocks else {}
        chosen = leave_gaps(proposed, fixed, frames, copies if self.in_blocks or outside else [])
        # A named group is never merged with another, but must not train on a copy from one.
        named_in_train = {p for p in self.named if chosen.get(p) == "train"}
        for position in self._copies_of_held_out(named_in_train, chosen):
            del chosen[position]
        # A photo that lies between a trained draft and a held-out photo is a gap.
        self.splits |= {p: s for p, s in chosen.items() if s == "train" or p not in for_train}

    def _copies(self) -> list[grouping.Group]:
        groups = grouping.group_copies(self.photos, self.near_duplicates)
        unnamed = [[p for p in group if p not in self.named] for group in groups]
        return [group for group in unnamed if group]

    def _blocks(
        self,
        pool: list[int],
        copies: list[grouping.Group],
        fixed: Mapping[int, Split],
        fractions: Mapping[Split, float],
    ) -> list[grouping.Group]:
        in_pool = set(pool)
        members = [[position for position in group if position in in_pool] for group in copies]
        maker = BlockMaker(self.photos, self.frames, fixed, fractions)
        blocks = maker.make([group for group in members if group])
        self.block_counts.update(block.kind for block in blocks if not block.fixed_splits)
        return [block.positions for block in blocks]

    def _propose(
        self,
        groups: list[grouping.Group],
        fixed: Mapping[int, Split],
        fractions: Mapping[Split, float],
    ) -> dict[int, Split]:
        """Choose a split for each new photo. In a group with older photos it joins those."""
        parts: list[tuple[grouping.Group, Split | None]] = []
        for group in groups:
            older = {fixed[position] for position in group if position in fixed}
            if len(older) <= 1:
                parts.append((group, next(iter(older), None)))
                continue
            for split in SPLITS:
                if members := [p for p in group if fixed.get(p, "train") == split]:
                    parts.append((members, split))
        splits = stratify(
            [[self.photos[position] for position in members] for members, _ in parts],
            [split for _, split in parts],
            fractions,
            self.settings.split_seed,
        )
        return {
            position: split
            for (members, _), split in zip(parts, splits, strict=True)
            for position in members
            if position not in fixed
        }

    def _copies_of_held_out(self, new: Collection[int], splits: Mapping[int, Split]) -> set[int]:
        """Find the new photos that are a held-out photo, resized or compressed again."""
        found = set()
        for a, b in self.near_duplicates:
            for copy, other in (a, b), (b, a):
                if copy in new and splits.get(other) in HELD_OUT:
                    pair = self.photos[copy], self.photos[other]
                    if look_the_same(*pair) and have_same_objects(*pair):
                        found.add(copy)
        return found

    def explain(self, findings: Findings) -> None:
        """Say how the photos were split, and where consecutive frames are on both sides."""
        held_back = len(self.photos) - len(self.splits)
        chosen = len(self.splits) - len(self.given) - self.kept
        sentences = []
        if self.given:
            sentences.append(f"{len(self.given)} photos have the dataset's own splits.")
        if self.kept:
            sentences.append(f"{self.kept} photos keep the splits that this run gave them.")
        if chosen:
            sentences.append(f"{chosen} photos were split {self._describe_grouping()}.")
        if held_back:
            sentences.append(
                f"{held_back} photos are held back as gaps, so that no neighbouring frames are "
                "in two splits."
            )
        findings.notes.append(" ".join(sentences))
        if len(self.photos) >= _MIN_PHOTOS_FOR_BLOCKS:
            self._report_consecutive_frames(findings)

    def _describe_grouping(self) -> str:
        counts = [
            f"{name}: {self.block_counts[kind]}"
            for kind, name in _BLOCK_NAMES.items()
            if self.block_counts[kind]
        ]
        if self.named_groups:
            counts.insert(0, f"groups of data.group_pattern: {len(self.named_groups)}")
        if not counts and self.in_blocks:
            return "as the older photos of their blocks were"
        if not counts:
            return "one by one, with near-duplicates together, as they are too few for blocks"
        return f"in groups that stay whole, with their near-duplicates ({', '.join(counts)})"

    def _report_consecutive_frames(self, findings: Findings) -> None:
        leaking = beside_training_frames(self.splits, self.frames)
        ours = [position for position in leaking if position not in self.given]
        finding = (
            "held-out photos are numbered next to a training photo. If they are frames of a film, "
            "they show the same objects, and scores will be too high."
        )
        if ours:
            remedy = "A new run folder" if self.kept else "With more photos, coalray"
            message = f"{len(ours)} {finding} {remedy} splits them in blocks."
            findings.report(self.photos[ours[0]].path, "consecutive-frames", message)
        elif leaking:
            findings.notes.append(f"In the dataset's own splits, {len(leaking)} {finding}")
