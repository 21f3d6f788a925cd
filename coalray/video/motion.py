"""Measures how far the belt moved between two frames, by phase correlation."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Vector = NDArray[np.float64]
"""x and y, in pixels."""

_SIDE = 96
"""Frames are shrunk to a square of this side."""
_BLUR_RADIUS = 3
_MIN_PEAK = 9
"""The correlation's peak must be this many standard deviations high to count as movement."""


class PhaseCorrelation:
    def __init__(self) -> None:
        self._previous: NDArray[np.complexfloating] | None = None

    def __call__(self, belt: Image.Image) -> Vector | None:
        """Return the shift since the last call in `belt`'s pixels, or None if nothing moved."""
        spectrum, previous = _spectrum(belt), self._previous
        self._previous = spectrum
        if previous is None:
            return None
        cross_power = spectrum * previous.conj()
        correlation = np.fft.fftshift(np.fft.irfft2(cross_power / (np.abs(cross_power) + 1e-3)))
        # The conveyor's frame and dirt on the lens never move, so the peak at zero is ignored.
        correlation[_SIDE - 1 : _SIDE + 2, _SIDE - 1 : _SIDE + 2] = 0
        peak = _subpixel_peak(correlation)
        if peak is None:
            return None
        return (peak - _SIDE) * belt.size / _SIDE


def _spectrum(belt: Image.Image) -> NDArray[np.complexfloating]:
    grey = belt.resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("L")
    blurred = grey.filter(ImageFilter.BoxBlur(_BLUR_RADIUS))
    high_pass = np.asarray(grey, np.float32) - np.asarray(blurred)
    # Without padding, a shift of over half the picture would wrap round to the other direction.
    return np.fft.rfft2(high_pass, (2 * _SIDE, 2 * _SIDE))


def _subpixel_peak(correlation: NDArray[np.floating]) -> Vector | None:
    """Return the centroid of the 3x3 values around the maximum, or None if it is too low."""
    inner = correlation[1:-1, 1:-1]
    if inner.max() <= _MIN_PEAK * correlation.std():
        return None
    top, left = np.unravel_index(inner.argmax(), inner.shape)
    weights = correlation[top : top + 3, left : left + 3].clip(min=0)
    offsets = np.arange(3)
    centroid = np.array([weights.sum(axis=0) @ offsets, weights.sum(axis=1) @ offsets])
    return centroid / weights.sum() + np.array([left, top])
