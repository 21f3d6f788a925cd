"""Splits for photos that have none: seeded, stratified, and stable when photos are added."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coalray.config.settings import DataSettings
from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.store.fingerprints import fingerprint

_LARGEST_GROUP = 0.12
"""Of a class's photos. Unbounded, likeness would chain a fixed camera's frames into one group."""
_LEAST_LIMIT = 3
_ROBOFLOW_SOURCE = re.compile(r"(.*)\.rf\.[0-9a-zA-Z]+\.")
"""Roboflow exports augmented versions of a photo as NAME.rf.HASH.jpg."""
_MOST_VERSIONS = 50
_TOLERANCE = 0.3


def assign_splits(
    photos: Sequence[Photo],
    alike: Sequence[tuple[int, int]],
    settings: DataSettings,
    earlier: Mapping[str, Split],
) -> list[Photo]:
    """Keep given splits and make the missing ones. earlier: by `Photo.pixels`, those to keep."""
    given = {photo.split for photo in photos}
    if "val" in given:
        return [replace(photo, split=photo.split or "train") for photo in photos]
    shares: dict[Split, float] = {"val": settings.val_share}
    if given == {None}:
        shares["test"] = settings.test_share
    rarity = Counter(label for photo in photos for label in photo.labels)
    strata: dict[str, list[list[Photo]]] = {}
    for group in _groups(photos, alike, settings):
        labels = sorted({label for photo in group for label in photo.labels})
        strata.setdefault(min(labels, key=rarity.__getitem__, default=""), []).append(group)
    chosen: dict[str, Split] = {}
    for groups in strata.values():
        for group, split in zip(groups, _divide(groups, shares, settings, earlier), strict=True):
            chosen |= {photo.pixels: earlier.get(photo.pixels, split) for photo in group}
    return [
        photo if photo.split == "test" else replace(photo, split=chosen[photo.pixels])
        for photo in photos
    ]


def _groups(
    photos: Sequence[Photo], alike: Sequence[tuple[int, int]], settings: DataSettings
) -> list[list[Photo]]:
    """Photos that must stay on one side. Those given as test photos are in no group."""
    group_of = {index: [index] for index, photo in enumerate(photos) if photo.split != "test"}

    def join(a: int, b: int, limit: float) -> None:
        ours, theirs = group_of.get(a), group_of.get(b)
        if ours and theirs and ours is not theirs and len(ours) + len(theirs) <= limit:
            ours += theirs
            group_of.update(dict.fromkeys(theirs, ours))

    for pattern, limit in (settings.group_pattern, math.inf), (_ROBOFLOW_SOURCE, _MOST_VERSIONS):
        first: dict[object, int] = {}
        for index in group_of:
            if pattern and (match := pattern.search(photos[index].path)):
                join(first.setdefault(match.groups() or match[0], index), index, limit)
    showing = Counter(label for photo in photos for label in set(photo.labels))
    for a, b in alike:
        ours, theirs = set(photos[a].labels), set(photos[b].labels)
        if ours and theirs and not ours & theirs:
            continue  # only the background is alike
        peers = min((showing[label] for label in ours | theirs), default=len(photos))
        join(a, b, max(_LEAST_LIMIT, _LARGEST_GROUP * peers))
    distinct = {id(group): group for group in group_of.values()}
    return [[photos[index] for index in group] for group in distinct.values()]


def _divide(
    groups: list[list[Photo]],
    shares: dict[Split, float],
    settings: DataSettings,
    earlier: Mapping[str, Split],
) -> list[Split]:
    """Each group's own lot decides, so others' arrival does not move it.

    Lots fall unevenly among few groups, so a split far from its share is then evened out.
    """
    lots = [
        int(fingerprint(settings.split_seed, min(photo.pixels for photo in group)), 16) / 16**16
        for group in groups
    ]
    pinned = [
        next((earlier[p.pixels] for p in group if p.pixels in earlier), None) for group in groups
    ]
    val, test = shares["val"], shares.get("test", 0)
    splits: list[Split] = [
        pin or ("val" if lot < val else "test" if lot > 1 - test else "train")
        for pin, lot in zip(pinned, lots, strict=True)
    ]

    photos_in = Counter(own for group, own in zip(groups, splits, strict=True) for _ in group)
    groups_in = Counter(splits)

    def move(index: int, split: Split) -> None:
        for own, sign in (splits[index], -1), (split, 1):
            photos_in[own] += sign * len(groups[index])
            groups_in[own] += sign
        splits[index] = split

    for held, share in shares.items():
        wanted = share * sum(map(len, groups))
        least, most = wanted * (1 - _TOLERANCE), wanted * (1 + _TOLERANCE)
        free = [index for index, pin in enumerate(pinned) if not pin]
        free.sort(key=lots.__getitem__, reverse=held == "test")
        for index in free:
            # The last groups stay: a class that is only held out cannot be learnt.
            if splits[index] == "train" and photos_in[held] < least and groups_in["train"] > 2:
                move(index, held)
        for index in reversed(free):
            size, spare = len(groups[index]), not groups_in["train"]
            if splits[index] == held and (spare or photos_in[held] > max(most, least + size)):
                move(index, "train")
    return splits
