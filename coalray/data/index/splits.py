"""Making the splits that a dataset lacks. They are seeded, stratified and grouped.

A group's split follows from a hash of its own pixels, so adding photos moves few others.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coalray.config.settings import DataSettings
from coalray.data.index.grouping import Group, group_photos
from coalray.data.index.near_duplicates import Pair
from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.store.fingerprints import fingerprint

_SIZE_TOLERANCE = 0.3
"""A held-out split is rebalanced if it misses its wanted size by more than this fraction."""
_MIN_TRAIN_GROUPS = 2
"""Rebalancing leaves this many groups in train, since a class cannot be learnt without any."""


def assign_splits(
    photos: Sequence[Photo],
    near_duplicates: Sequence[Pair],
    settings: DataSettings,
    earlier: Mapping[str, Split],
) -> list[Photo]:
    """Keep the given splits and make the missing ones.

    A missing validation split is taken from train. A test split is made only if the dataset gives
    no split at all. `earlier` maps `Photo.pixels` to splits that were made before and must stay.
    """
    given = {photo.split for photo in photos}
    if "val" in given:
        return [replace(photo, split=photo.split or "train") for photo in photos]
    fractions: dict[Split, float] = {"val": settings.val_share}
    if given == {None}:
        fractions["test"] = settings.test_share

    groups = group_photos(photos, near_duplicates, settings.group_pattern)
    chosen: dict[str, Split] = {}
    for stratum in _stratify(groups, photos):
        splits = _split_stratum(stratum, fractions, settings.split_seed, earlier)
        for group, split in zip(stratum, splits, strict=True):
            for photo in group:
                chosen[photo.pixels] = earlier.get(photo.pixels, split)
    return [
        photo if photo.split == "test" else replace(photo, split=chosen[photo.pixels])
        for photo in photos
    ]


def _stratify(groups: list[Group], photos: Sequence[Photo]) -> list[list[Group]]:
    """Sort the groups by the rarest class that each shows. Clear belts are one more stratum."""
    counts = Counter(label for photo in photos for label in photo.labels)
    strata: dict[str, list[Group]] = {}
    for group in groups:
        labels = sorted({label for photo in group for label in photo.labels})
        rarest = min(labels, key=lambda label: counts[label], default="")
        strata.setdefault(rarest, []).append(group)
    return list(strata.values())


class _Assignment:
    """The split of each group, with running counts of the photos and groups in each split."""

    def __init__(self, groups: list[Group], splits: list[Split]) -> None:
        self.splits = splits
        self.group_sizes = [len(group) for group in groups]
        self.groups_in = Counter(splits)
        self.photos_in: Counter[Split] = Counter()
        for split, size in zip(splits, self.group_sizes, strict=True):
            self.photos_in[split] += size

    def move(self, index: int, target: Split) -> None:
        source, size = self.splits[index], self.group_sizes[index]
        self.photos_in[source] -= size
        self.groups_in[source] -= 1
        self.photos_in[target] += size
        self.groups_in[target] += 1
        self.splits[index] = target


def _split_stratum(
    groups: list[Group], fractions: dict[Split, float], seed: int, earlier: Mapping[str, Split]
) -> list[Split]:
    """Split the groups by their hashes, then rebalance, because a few hashes fall unevenly."""
    hashes = [_unit_hash(group, seed) for group in groups]
    pinned = [_earlier_split(group, earlier) for group in groups]
    splits = [
        split or _split_for_hash(value, fractions)
        for split, value in zip(pinned, hashes, strict=True)
    ]
    assignment = _Assignment(groups, splits)
    movable = [index for index, split in enumerate(pinned) if split is None]
    for held_out, fraction in fractions.items():
        # Validation takes the lowest hashes and test the highest.
        candidates = sorted(movable, key=lambda index: hashes[index], reverse=held_out == "test")
        _rebalance(assignment, held_out, fraction, candidates)
    return assignment.splits


def _unit_hash(group: Group, seed: int) -> float:
    """Hash a group to a number between 0 and 1."""
    hex_digits = fingerprint(seed, min(photo.pixels for photo in group))
    hash_range: int = 16 ** len(hex_digits)
    return int(hex_digits, 16) / hash_range


def _earlier_split(group: Group, earlier: Mapping[str, Split]) -> Split | None:
    for photo in group:
        if photo.pixels in earlier:
            return earlier[photo.pixels]
    return None


def _split_for_hash(value: float, fractions: dict[Split, float]) -> Split:
    if value < fractions["val"]:
        return "val"
    if value > 1 - fractions.get("test", 0):
        return "test"
    return "train"


def _rebalance(
    assignment: _Assignment, held_out: Split, fraction: float, candidates: list[int]
) -> None:
    """Move groups between train and a held-out split until that split has about its fraction.

    Groups leave train in the order of `candidates`, and return to it in the opposite order.
    """
    wanted = fraction * sum(assignment.group_sizes)
    minimum = wanted * (1 - _SIZE_TOLERANCE)
    maximum = wanted * (1 + _SIZE_TOLERANCE)
    for index in candidates:
        too_small = assignment.photos_in[held_out] < minimum
        train_can_spare = assignment.groups_in["train"] > _MIN_TRAIN_GROUPS
        if assignment.splits[index] == "train" and too_small and train_can_spare:
            assignment.move(index, held_out)
    for index in reversed(candidates):
        # Giving a group back must not take the split below its minimum.
        limit = max(maximum, minimum + assignment.group_sizes[index])
        too_large = assignment.photos_in[held_out] > limit
        train_is_empty = assignment.groups_in["train"] == 0
        if assignment.splits[index] == held_out and (too_large or train_is_empty):
            assignment.move(index, "train")
