"""Telling the time in which a belt runs from that in which the picture stands still.

Neither a hung camera nor a stopped belt brings anything new to raise an alarm. Their frames are
still not equal, because of noise and key frames, so small thumbnails are compared.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_THUMBNAIL_SIZE = 32, 32
_MAX_GREY_DIFFERENCE = 3
_UNCHANGED_PIXELS = 0.99
"""A frame is unchanged if this fraction of its thumbnail is. The rest may be a running clock."""
_MIN_STILL_SECONDS = 2
"""A picture that stands for less is a repeated frame, or a bare piece of a running belt."""


class RunningTime:
    def __init__(self) -> None:
        self._running = self._still = 0.0
        self._standing = 0.0
        """For how long nothing has changed. That is in neither sum until something does."""
        self._reference: NDArray[np.int16] | None = None
        """The thumbnail of the frame since which nothing has changed."""

    @property
    def seconds(self) -> float:
        return self._running + (0 if self._is_still else self._standing)

    @property
    def still_seconds(self) -> float:
        return self._still + (self._standing if self._is_still else 0)

    @property
    def _is_still(self) -> bool:
        return self._standing >= _MIN_STILL_SECONDS

    def add(self, belt: Image.Image, seconds: float) -> None:
        """Take in a frame that came `seconds` after the last."""
        small = belt.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX).convert("L")
        thumbnail = np.asarray(small, np.int16)
        if self._reference is not None and _is_unchanged(thumbnail, self._reference):
            self._standing += seconds
        else:
            self._running, self._still = self.seconds + seconds, self.still_seconds
            self._standing, self._reference = 0, thumbnail


def _is_unchanged(a: NDArray[np.int16], b: NDArray[np.int16]) -> bool:
    return bool((np.abs(a - b) <= _MAX_GREY_DIFFERENCE).mean() >= _UNCHANGED_PIXELS)
