"""How far the belt moved between two frames, by phase correlation."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Vector = NDArray[np.float64]

_SIDE = 96
_LEAST_PEAK = 9
"""Standard deviations above the rest of the correlation."""


class Motion:
    def __init__(self) -> None:
        self._before: NDArray[np.complexfloating] | None = None

    def __call__(self, belt: Image.Image) -> Vector | None:
        """In the picture's pixels. None if nothing is seen to move."""
        grey = belt.resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("L")
        fine = np.asarray(grey, np.float32) - np.asarray(grey.filter(ImageFilter.BoxBlur(3)))
        # Padded, so that a shift past half the picture is not taken for one the other way.
        spectrum, before = np.fft.rfft2(fine, (2 * _SIDE, 2 * _SIDE)), self._before
        self._before = spectrum
        if before is None:
            return None
        cross = spectrum * before.conj()
        surface = np.fft.fftshift(np.fft.irfft2(cross / (np.abs(cross) + 1e-3)))
        # The conveyor's frame and dirt on the lens stand still, however fast the belt runs.
        still = surface[_SIDE - 1 : _SIDE + 2, _SIDE - 1 : _SIDE + 2]
        still[:] = 0
        inner = surface[1:-1, 1:-1]
        row, column = np.unravel_index(inner.argmax(), inner.shape)
        if inner.max() <= _LEAST_PEAK * surface.std():
            return None
        around, steps = surface[row : row + 3, column : column + 3].clip(min=0), np.arange(3)
        peak = np.array([around.sum(axis=0) @ steps, around.sum(axis=1) @ steps]) / around.sum()
        return (peak + np.array([column, row]) - _SIDE) * belt.size / _SIDE
