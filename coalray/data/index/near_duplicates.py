"""Finding near-duplicates: edited copies of a photo, and consecutive frames of a video.

Photos are compared by the Euclidean distance between small grey thumbnails. The thresholds are
fractions of the dataset's own median distance, because all photos of a fixed camera are similar.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coalray.data.boxes import Box
from coalray.data.photo import Photo

Pair = tuple[int, int]
"""The positions of two photos in a list."""

_THUMBNAIL_SIZE = 16, 16
_THRESHOLD = 0.2
_THRESHOLD_FOR_CONSECUTIVE = 0.5
"""Photos with consecutive numbers count as near-duplicates up to this greater distance."""
_MAX_NEIGHBOURS = 8
"""A photo is paired with at most this many of its nearest neighbours, counting itself."""
_MEDIAN_SAMPLE = 256
"""The median distance is estimated from about this many photos."""
_DISTANCES_AT_ONCE = 2**21
_MAX_GREY_DIFFERENCE = 4
"""Resizing or saving a photo again changes its thumbnail by at most this many grey levels."""
_MAX_BOX_SHIFT = 0.005
"""The boxes of two copies differ by at most this fraction of the photo's side."""


def make_thumbnail(picture: Image.Image) -> NDArray[np.uint8]:
    small = picture.resize(_THUMBNAIL_SIZE, Image.Resampling.BILINEAR)
    return np.asarray(small.convert("L")).ravel()


def find_near_duplicates(photos: Sequence[Photo]) -> list[Pair]:
    """Return the pairs of photos that look alike, with the most similar pair first."""
    if len(photos) < 2:
        return []
    thumbnails = np.stack([photo.thumbnail for photo in photos]).astype(np.float32)
    thumbnails -= thumbnails.mean(axis=0)
    stride = max(1, len(thumbnails) // _MEDIAN_SAMPLE)
    sample = thumbnails[::stride]
    median = float(np.median(_pairwise_distances(sample, sample)))

    distances = _nearest_neighbours(thumbnails, _THRESHOLD * median)
    for a, b in _consecutive_pairs(photos):
        distance = float(np.linalg.norm(thumbnails[a] - thumbnails[b]))
        if distance < _THRESHOLD_FOR_CONSECUTIVE * median:
            distances[a, b] = distance
    return sorted(distances, key=lambda pair: distances[pair])


def look_the_same(a: Photo, b: Photo) -> bool:
    """Tell whether two photos differ by no more than resizing or saving again would explain."""
    difference = np.abs(a.thumbnail.astype(int) - b.thumbnail)
    return bool(difference.max() <= _MAX_GREY_DIFFERENCE)


def have_same_objects(a: Photo, b: Photo) -> bool:
    """Tell whether both photos have objects in the same places. On a moving belt none do."""
    boxes_a, boxes_b = _relative_boxes(a), _relative_boxes(b)
    if not boxes_a or len(boxes_a) != len(boxes_b):
        return False
    return np.allclose(boxes_a, boxes_b, atol=_MAX_BOX_SHIFT)


def _relative_boxes(photo: Photo) -> list[Box]:
    return sorted(item.scaled(1 / photo.width, 1 / photo.height).box for item in photo.objects)


def _nearest_neighbours(thumbnails: NDArray[np.float32], max_distance: float) -> dict[Pair, float]:
    """Pair each thumbnail with its nearest neighbours, a block at a time to bound the memory."""
    pairs: dict[Pair, float] = {}
    block_size = max(1, _DISTANCES_AT_ONCE // len(thumbnails))
    for start in range(0, len(thumbnails), block_size):
        block = _pairwise_distances(thumbnails[start : start + block_size], thumbnails)
        for a, distances in enumerate(block, start):
            close = np.flatnonzero(distances <= max_distance)
            nearest_first = close[np.argsort(distances[close])]
            for b in nearest_first[:_MAX_NEIGHBOURS].tolist():
                if a != b:
                    pairs[min(a, b), max(a, b)] = distances[b]
    return pairs


def _pairwise_distances(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.float32]:
    squared = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
    return np.sqrt(squared.clip(min=0))


def _consecutive_pairs(photos: Sequence[Photo]) -> list[Pair]:
    """Pair each photo with the next one whose path differs from its own only in numbers."""
    patterns = [re.sub(r"\d+", "0", photo.path) for photo in photos]
    numbers = [[int(digits) for digits in re.findall(r"\d+", photo.path)] for photo in photos]
    order = sorted(range(len(photos)), key=lambda index: (patterns[index], numbers[index]))
    return [(a, b) for a, b in pairwise(order) if patterns[a] == patterns[b]]
