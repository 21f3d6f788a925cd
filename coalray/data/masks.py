"""Outlines to masks, and back."""

from collections.abc import Sequence

import contourpy
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from coalray.data.sample import Ring


def fill(rings: Sequence[Ring], size: tuple[int, int]) -> Image.Image:
    """A mask that is 255 inside the rings."""
    mask = Image.new("L", size)
    for ring in rings:
        # Outlines run along pixel edges, while Pillow addresses pixel centres.
        ImageDraw.Draw(mask).polygon([value - 0.5 for value in ring], fill=255)
    return mask


def trace(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> tuple[Ring, ...]:
    """The outer outline of each part of a mask whose corner lies at (left, top)."""
    contours = contourpy.contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    rings = []
    for points, offsets in zip(*contours.filled(0.5, 2), strict=True):
        outer = np.asarray(points)[: np.asarray(offsets)[1] - 1]
        turns = outer - np.roll(outer, 1, axis=0) != np.roll(outer, -1, axis=0) - outer
        corners = outer[turns.any(axis=1)] + (left - 0.5, top - 0.5)
        rings.append(tuple(corners.ravel().tolist()))
    return tuple(rings)
