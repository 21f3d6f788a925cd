"""Photos that look alike: near-copies, and neighbouring frames of a video."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coalray.data.photo import Photo

# Distances are shares of the set's own median, because a fixed camera makes everything similar.
_NEAR = 0.2
_NEAR_FOR_NEIGHBOURS = 0.5
_COPY_LEVELS = 4
_COPY_SHIFT = 0.005
_PAIRS_AT_ONCE = 2**21
_NEAREST = 8


def thumbnail(picture: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(picture.resize((16, 16), Image.Resampling.BILINEAR).convert("L")).ravel()


def alike(photos: Sequence[Photo]) -> list[tuple[int, int]]:
    """Pairs of indices, the most alike first."""
    if len(photos) < 2:
        return []
    rows = np.stack([photo.thumbnail for photo in photos]).astype(np.float32)
    rows -= rows.mean(axis=0)
    some = rows[:: max(1, len(rows) // 256)]
    typical = float(np.median(_distances(some, some)))
    pairs: dict[tuple[int, int], float] = {}
    step = max(1, _PAIRS_AT_ONCE // len(rows))
    for start in range(0, len(rows), step):
        block = _distances(rows[start : start + step], rows)
        for a, distances in enumerate(block, start):
            near = np.flatnonzero(distances <= _NEAR * typical)
            for b in near[np.argsort(distances[near])][:_NEAREST].tolist():
                if a != b:
                    pairs[min(a, b), max(a, b)] = distances[b]
    for a, b in _neighbours(photos):
        if (distance := float(np.linalg.norm(rows[a] - rows[b]))) < _NEAR_FOR_NEIGHBOURS * typical:
            pairs[a, b] = distance
    return sorted(pairs, key=pairs.__getitem__)


def is_copy(a: Photo, b: Photo) -> bool:
    """Whether they differ by no more than saving again or resizing would explain."""
    return bool(np.abs(a.thumbnail.astype(int) - b.thumbnail).max() <= _COPY_LEVELS)


def same_objects(a: Photo, b: Photo) -> bool:
    """Whether both have objects, and in the same places. On a moving belt no two frames do."""
    ours, theirs = (
        sorted(item.scaled(1 / p.width, 1 / p.height).box for item in p.objects) for p in (a, b)
    )
    return 0 < len(ours) == len(theirs) and np.allclose(ours, theirs, atol=_COPY_SHIFT)


def _distances(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.float32]:
    squared = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
    return np.sqrt(squared.clip(min=0))


def _neighbours(photos: Sequence[Photo]) -> list[tuple[int, int]]:
    """Photos whose paths differ only in their numbers, each with the next in order."""
    keys = [
        (re.sub(r"\d+", "0", photo.path), [int(n) for n in re.findall(r"\d+", photo.path)])
        for photo in photos
    ]
    order = sorted(range(len(photos)), key=keys.__getitem__)
    return [(a, b) for a, b in pairwise(order) if keys[a][0] == keys[b][0]]
