"""BlendMask's blender (Chen et al., 2020) for one detection, and the outline of its mask.

A mask is R x R logits that span a box. It is positive where the object is.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from coalray.data.boxes import Box
from coalray.data.detections import MIN_CORNERS

Mask = NDArray[np.float32]

BASES_STRIDE = 4
_TOLERANCE = 0.08
"""A simplified outline's side lies, on average, at most this many cells from the mask's contour."""
_CORNERS = np.array([(0.0, 0), (1, 0), (1, 1), (0, 1)])


def blend(bases: NDArray[np.float32], attention: NDArray[np.float32], box: Box, size: int) -> Mask:
    """Crop the bases (K, H, W) to a box, and blend them by the box's attention (K, M, M).

    The box is in the pixels of the network's input.
    """
    x0, y0, x1, y1 = (side / BASES_STRIDE for side in box)
    _, height, width = bases.shape
    crops = _bilinear(y0, y1, size, height) @ bases @ _bilinear(x0, x1, size, width).T
    enlarge = _enlargement(attention.shape[-1], size)
    logits = enlarge @ attention @ enlarge.T
    weights = np.exp(logits - logits.max(axis=0))
    return (weights * crops).sum(axis=0) / weights.sum(axis=0)


def join(masks: Sequence[Mask], boxes: Sequence[Box], whole: Box) -> Mask:
    """Make one mask, which spans the box `whole`, from the masks of an object's pieces."""
    size = len(masks[0])
    # A piece says nothing of what lies outside its box, so the others decide there.
    joined = np.full((size, size), -np.abs(masks).max(), np.float32)
    for mask, box in zip(masks, boxes, strict=True):
        origin = np.array(box[:2])
        # These are the corners of `whole`, measured in the cells of this piece's mask.
        (x0, y0), (x1, y1) = size * (np.reshape(whole, (2, 2)) - origin) / (box[2:] - origin)
        resampled = _bilinear(y0, y1, size, size) @ mask @ _bilinear(x0, x1, size, size).T
        xs, ys = _centres(x0, x1, size), _centres(y0, y1, size)
        is_inside = np.outer((ys >= 0) & (ys <= size), (xs >= 0) & (xs <= size))
        np.maximum(joined, resampled, out=joined, where=is_inside)
    return joined


def outline(mask: Mask) -> NDArray[np.float64]:
    """Trace a mask's largest part, as at least three corners (x, y) in fractions of its box.

    An empty mask gives the box's own corners, so that every detection has an outline.
    """
    import contourpy  # An installation that predicts only boxes may lack it.

    size = len(mask)
    # A border of mirrored logits closes each contour exactly on the box's edge.
    padded = np.zeros((size + 2, size + 2))
    padded[1:-1, 1:-1] = mask
    padded[:, 0], padded[:, -1] = -np.abs(padded[:, 1]), -np.abs(padded[:, -2])
    padded[0], padded[-1] = -np.abs(padded[1]), -np.abs(padded[-2])
    lines = contourpy.contour_generator(*_padded_grid(size), padded, line_type="Separate").lines(0)
    if not lines:
        return _CORNERS
    contour = np.asarray(lines[0]) if len(lines) == 1 else max(map(np.asarray, lines), key=_area)
    points = contour.view(complex).ravel().tolist()
    corners = _simplified(points)
    if len(corners) < MIN_CORNERS:  # The part is thinner than the tolerance.
        corners = points[:-1]
    return np.array(corners).view(float).reshape(-1, 2) / size


@cache
def _padded_grid(size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the x and the y of the centres of a mask's cells, with one more on every side."""
    centres = np.arange(-0.5, size + 1)
    xs, ys = np.meshgrid(centres, centres)
    return xs, ys


@cache
def _enlargement(cells: int, count: int) -> NDArray[np.float32]:
    return _bilinear(0, cells, count, cells)


def _centres(start: float, end: float, count: int) -> NDArray[np.float32]:
    """Divide a span into `count` equal cells, and return their centres."""
    return np.arange(0.5, count, dtype=np.float32) * float((end - start) / count) + float(start)


def _bilinear(start: float, end: float, count: int, cells: int) -> NDArray[np.float32]:
    """Return the matrix (count, cells) that resamples a span of a row of cells to `count` cells."""
    positions = np.minimum(np.maximum(_centres(start, end, count), 0.5), cells - 0.5)
    distances = np.abs(positions[:, None] - np.arange(0.5, cells, dtype=np.float32))
    return np.maximum(1 - distances, 0)


def _area(contour: NDArray[np.float64]) -> float:
    x, y = contour.T
    return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2


def _simplified(contour: list[complex]) -> list[complex]:
    """Keep the points that shape a closed line, in one pass (Wall and Danielsson, 1984).

    A side grows until the area between it and the line is too large for its length, or the line
    turns back. Points are complex numbers, because on so few plain Python is quicker than NumPy.
    """
    corners = [contour[0]]
    twice_area = length = 0.0
    for last, point in pairwise(contour):
        side = point - corners[-1]
        twice_area += (side.conjugate() * (point - last)).imag
        if abs(side) < length or abs(twice_area) > 2 * _TOLERANCE * abs(side):
            corners.append(last)
            side, twice_area = point - last, 0.0
        length = abs(side)
    return corners
