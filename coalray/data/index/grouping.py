"""Grouping the photos that must be in the same split, because one would give away the other."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from coalray.data.index.near_duplicates import Pair
from coalray.data.photo import Photo

Group = list[Photo]

_MAX_GROUP_FRACTION = 0.12
"""Near-duplicates form groups of at most this fraction of their class's photos.

Without a limit, all frames of a fixed camera would be chained into one group.
"""
_ALWAYS_ALLOWED_SIZE = 3
"""Near-duplicates may form a group of this size however few photos their class has."""
_ROBOFLOW_SOURCE = re.compile(r"(.*)\.rf\.[0-9a-zA-Z]+\.")
"""Roboflow exports the augmented versions of a photo as NAME.rf.HASH.jpg."""
_MAX_ROBOFLOW_VERSIONS = 50


class _DisjointSets:
    """Groups of photo indices, which begin with one member each and can be merged."""

    def __init__(self, indices: Iterable[int]) -> None:
        self.group_of = {index: [index] for index in indices}

    def merge(self, a: int, b: int, max_size: float) -> None:
        """Merge the groups of two photos, if both have one and the result is not too large."""
        ours, theirs = self.group_of.get(a), self.group_of.get(b)
        if ours is None or theirs is None or ours is theirs:
            return
        if len(ours) + len(theirs) <= max_size:
            ours.extend(theirs)
            for index in theirs:
                self.group_of[index] = ours

    def groups(self) -> list[list[int]]:
        distinct = {id(group): group for group in self.group_of.values()}
        return list(distinct.values())


def group_photos(
    photos: Sequence[Photo], near_duplicates: Sequence[Pair], pattern: re.Pattern[str] | None
) -> list[Group]:
    """Group photos by the user's pattern, by Roboflow's names, and then by how they look.

    Photos that the dataset gives as test photos are in no group.
    """
    sets = _DisjointSets(index for index, photo in enumerate(photos) if photo.split != "test")
    if pattern:
        _merge_by_path(sets, photos, pattern, max_size=math.inf)
    _merge_by_path(sets, photos, _ROBOFLOW_SOURCE, max_size=_MAX_ROBOFLOW_VERSIONS)
    _merge_near_duplicates(sets, photos, near_duplicates)
    return [[photos[index] for index in group] for group in sets.groups()]


def _merge_by_path(
    sets: _DisjointSets, photos: Sequence[Photo], pattern: re.Pattern[str], max_size: float
) -> None:
    """Merge photos in whose paths the pattern captures, or else matches, the same text."""
    first_with_key: dict[object, int] = {}
    for index in sets.group_of:
        if match := pattern.search(photos[index].path):
            key = match.groups() or match[0]
            first = first_with_key.setdefault(key, index)
            sets.merge(first, index, max_size)


def _merge_near_duplicates(
    sets: _DisjointSets, photos: Sequence[Photo], near_duplicates: Sequence[Pair]
) -> None:
    photos_per_class = Counter(label for photo in photos for label in set(photo.labels))
    for a, b in near_duplicates:
        classes_a, classes_b = set(photos[a].labels), set(photos[b].labels)
        if classes_a and classes_b and classes_a.isdisjoint(classes_b):
            continue  # Only their backgrounds are alike.
        class_sizes = [photos_per_class[label] for label in classes_a | classes_b]
        smallest_class = min(class_sizes, default=len(photos))
        sets.merge(a, b, max(_ALWAYS_ALLOWED_SIZE, _MAX_GROUP_FRACTION * smallest_class))
