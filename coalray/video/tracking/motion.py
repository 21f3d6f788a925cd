"""Finds where a piece of one frame has gone in a later one, by template matching.

The match is the normalised cross-correlation, computed as in "Fast Normalized Cross-Correlation"
(Lewis, 1995): its numerator by FFT, and its denominator from a summed-area table.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from coalray.data.boxes import Box

Vector = NDArray[np.float64]
"""x and y, in the frame's pixels."""
Pixels = NDArray[np.float32]

_SIDE = 320
"""Frames are shrunk until their longer side is at most this. The sizes below are in its pixels."""
_BLUR_RADIUS = 3
_CONTEXT = 4
"""A template takes in this much of the belt around its box."""
_MIN_CORRELATION = 0.5
_DISTANCE_PENALTY = 0.05
"""A match at the limit of the search loses this much, so the nearer of two look-alikes wins."""
_RENEWAL_SHIFT = 8
"""A template is cut anew once its object has moved this far."""


class Template(NamedTuple):
    pixels: Pixels
    left: int
    top: int


class Texture:
    """A frame that is small, grey and high-pass filtered, so that uneven light does not count.

    It is computed when a track first needs it, and several trackers may share it.
    """

    def __init__(self, picture: Image.Image) -> None:
        self.frame_size = picture.size
        self._scale = math.ceil(max(picture.size) / _SIDE)
        self._picture = picture

    @cached_property
    def _pixels(self) -> Pixels:
        grey = self._picture.reduce(self._scale).convert("L")
        blurred = grey.filter(ImageFilter.BoxBlur(_BLUR_RADIUS))
        return np.asarray(grey, np.float32) - np.asarray(blurred)

    def template(self, box: Box) -> Template:
        x0, y0, x1, y1 = (round(edge / self._scale) for edge in box)
        left, top = max(0, x0 - _CONTEXT), max(0, y0 - _CONTEXT)
        return Template(self._pixels[top : y1 + _CONTEXT, left : x1 + _CONTEXT].copy(), left, top)

    def needs_new_template(self, shift: Vector) -> bool:
        """Tell whether a template has moved far enough to be cut anew.

        Perspective changes an object's look as it moves, but each new template adds a little drift.
        """
        return bool(np.abs(shift).max() >= _RENEWAL_SHIFT * self._scale)

    def locate(self, template: Template, expected: Vector, reach: Vector) -> Vector | None:
        """Return the template's shift from where it was cut, or None if it is not found.

        It is sought within `reach` of the `expected` shift.
        """
        if not template.pixels.any():
            return None
        radius = np.ceil(reach / self._scale).astype(int) + _CONTEXT
        first_shift = np.round(expected / self._scale).astype(int) - radius
        corner = first_shift + np.array([template.left, template.top])
        size = np.array(template.pixels.shape[::-1]) + 2 * radius
        if (corner + size <= 0).any() or (corner >= self._pixels.shape[::-1]).any():
            return None
        correlation = _normalised_correlation(self._window(corner, size), template.pixels)
        peak = _subpixel_peak(correlation)
        return None if peak is None else (first_shift + peak) * self._scale

    def _window(self, corner: NDArray[np.int_], size: NDArray[np.int_]) -> Pixels:
        """Cut out a rectangle, with zeros where it lies outside the frame."""
        (left, top), (width, height) = corner.tolist(), size.tolist()
        window = np.zeros((height, width), np.float32)
        x0, y0 = max(0, left), max(0, top)
        inside = self._pixels[y0 : max(0, top + height), x0 : max(0, left + width)]
        window[y0 - top :, x0 - left :][: inside.shape[0], : inside.shape[1]] = inside
        return window


def _normalised_correlation(window: Pixels, template: Pixels) -> NDArray[np.floating]:
    """Correlate at every place where the template fits. Both have a mean near zero already."""
    height, width = template.shape
    shape = [_fast_length(side) for side in window.shape]
    spectrum = np.fft.rfft2(window, shape) * np.fft.rfft2(template, shape).conj()
    products = np.fft.irfft2(spectrum, shape)
    table = np.zeros((window.shape[0] + 1, window.shape[1] + 1))
    table[1:, 1:] = np.square(window, dtype=np.float64).cumsum(axis=0).cumsum(axis=1)
    rows = table[height:] - table[:-height]
    energy = rows[:, width:] - rows[:, :-width]
    products = products[: energy.shape[0], : energy.shape[1]]
    # Half of an object may have left the frame, but a bare place must not win by its low energy.
    template_energy = float(np.square(template).sum())
    return products / np.sqrt(np.maximum(energy, template_energy / 2) * template_energy)


def _fast_length(length: int) -> int:
    """Round up to a multiple of 16, since an FFT is slow on a length with large prime factors."""
    return 16 * math.ceil(length / 16)


def _subpixel_peak(correlation: NDArray[np.floating]) -> Vector | None:
    """Return the x and y of the highest value, refined by a parabola, or None if it is too low."""
    inner = correlation[1:-1, 1:-1]
    y, x = (np.linspace(-1, 1, side) ** 2 for side in inner.shape)
    penalised = inner - _DISTANCE_PENALTY * np.add.outer(y, x)
    top, left = np.unravel_index(penalised.argmax(), inner.shape)
    if inner[top, left] < _MIN_CORRELATION:
        return None
    around = correlation[top : top + 3, left : left + 3]
    return np.array([left + 1 + _vertex(*around[1]), top + 1 + _vertex(*around[:, 1])])


def _vertex(before: float, peak: float, after: float) -> float:
    curvature = before - 2 * peak + after
    return min(1, max(-1, (before - after) / (2 * curvature))) if curvature < 0 else 0
