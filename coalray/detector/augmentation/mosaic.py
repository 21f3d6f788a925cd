"""The layout of mosaic augmentation (Bochkovskiy et al., 2020, YOLOv4).

Most of a belt photo is belt. A mosaic is a grid of windows that each show an object from another
photo, so a training step sees more objects for the same number of pixels.
"""

from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

Window = tuple[int, int, int, int]
"""x0, y0, x1, y1 in the pixels of the network's input."""

_MAX_WINDOWS_PER_SIDE = 3
_WINDOW_MARGIN = 1.1
"""A window is on average at least this many times as large as a typical object."""
_CUT_JITTER = 0.2
"""A cut between two windows moves at random by up to this fraction of a window."""


def mosaic_grid(size: tuple[int, int], object_size: NDArray[np.float64]) -> tuple[int, int]:
    """Choose the most columns and rows whose windows still hold a typical object whole."""
    fitting = np.array(size) / (_WINDOW_MARGIN * object_size)
    columns, rows = fitting.clip(1, _MAX_WINDOWS_PER_SIDE)
    return int(columns), int(rows)


def mosaic_windows(
    size: tuple[int, int], grid: tuple[int, int], random: np.random.Generator
) -> list[Window]:
    """Cut an image into the grid's columns and rows, at slightly random places."""
    columns = _random_spans(size[0], grid[0], random)
    rows = _random_spans(size[1], grid[1], random)
    return [(x0, y0, x1, y1) for (x0, x1), (y0, y1) in product(columns, rows)]


def _random_spans(length: int, count: int, random: np.random.Generator) -> list[tuple[int, int]]:
    cuts = [
        round((index + random.uniform(-_CUT_JITTER, _CUT_JITTER)) * length / count)
        for index in range(1, count)
    ]
    return list(pairwise([0, *cuts, length]))
