"""Grouping the photos that must be in the same split, because one would give away the other.

Photos are referred to by their positions in a list.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from coalray.data.formats.inventory import stem
from coalray.data.photo import Photo
from coalray.data.splits.near_duplicates import Pair
from coalray.data.splits.sequences import original_paths

Group = list[int]

_MAX_COPIES = 5
"""More near-duplicates than this are not copies of a photo, but the view of a fixed camera."""
_MAX_GROUP_FRACTION = 0.12
"""Near-duplicates form groups of at most this fraction of their class's photos.

Without a limit, all frames of a fixed camera would be chained into one group.
"""
_ALWAYS_ALLOWED_SIZE = 3
"""Near-duplicates may form a group of this size however few photos their class has."""


class _DisjointSets:
    """Groups of photos, which begin with one member each and can be merged."""

    def __init__(self, positions: Iterable[int]) -> None:
        self.group_of = {position: [position] for position in positions}

    def merge(self, a: int, b: int, max_size: float = math.inf) -> None:
        """Merge the groups of two photos, if both have one and the result is not too large."""
        ours, theirs = self.group_of.get(a), self.group_of.get(b)
        if ours is None or theirs is None or ours is theirs:
            return
        if len(ours) + len(theirs) <= max_size:
            smaller, larger = sorted((ours, theirs), key=len)
            larger.extend(smaller)
            for position in smaller:
                self.group_of[position] = larger

    def merge_all(self, groups: Iterable[Group]) -> None:
        for first, *others in groups:
            for other in others:
                self.merge(first, other)

    def groups(self) -> list[Group]:
        distinct = {id(group): group for group in self.group_of.values()}
        return [sorted(group) for group in distinct.values()]


def group_by_pattern(photos: Sequence[Photo], pattern: re.Pattern[str]) -> list[Group]:
    """Group the photos in whose paths the pattern captures, or else matches, the same text."""
    groups: dict[Hashable, Group] = defaultdict(list)
    for position, photo in enumerate(photos):
        if match := pattern.search(photo.path):
            groups[match.groups() or match[0]].append(position)
    return list(groups.values())


def group_versions(photos: Sequence[Photo]) -> list[Group]:
    """Group the photos whose names show them to be augmented copies."""
    groups = defaultdict(list)
    for position, original in enumerate(original_paths([photo.path for photo in photos])):
        groups[original].append(position)
    return [
        group
        for original, group in groups.items()
        if len(group) > 1
        and any(stem(photos[position].path) != stem(original) for position in group)
    ]


def group_copies(photos: Sequence[Photo], near_duplicates: Sequence[Pair]) -> list[Group]:
    """Put every photo in a group with its copies, which are known by their looks or names."""
    alike = _DisjointSets(range(len(photos)))
    for a, b in near_duplicates:
        if not _only_backgrounds_are_alike(photos[a], photos[b]):
            alike.merge(a, b)
    copies = _DisjointSets(range(len(photos)))
    copies.merge_all(group for group in alike.groups() if len(group) <= _MAX_COPIES)
    copies.merge_all(group_versions(photos))
    return copies.groups()


def group_photos(
    photos: Sequence[Photo],
    positions: Iterable[int],
    together: Iterable[Group],
    near_duplicates: Sequence[Pair],
) -> list[Group]:
    """Group the photos at these positions as `together` demands, and then by how they look."""
    sets = _DisjointSets(positions)
    for group in together:
        if members := [position for position in group if position in sets.group_of]:
            sets.merge_all([members])
    photos_per_class = Counter(label for photo in photos for label in set(photo.labels))
    for a, b in near_duplicates:
        if sets.group_of.get(a) is sets.group_of.get(b):
            continue
        if not _only_backgrounds_are_alike(photos[a], photos[b]):
            class_sizes = [photos_per_class[label] for label in photos[a].labels + photos[b].labels]
            smallest_class = min(class_sizes, default=len(photos))
            sets.merge(a, b, max(_ALWAYS_ALLOWED_SIZE, _MAX_GROUP_FRACTION * smallest_class))
    return sets.groups()


def _only_backgrounds_are_alike(a: Photo, b: Photo) -> bool:
    classes_a, classes_b = set(a.labels), set(b.labels)
    return bool(classes_a and classes_b) and classes_a.isdisjoint(classes_b)
