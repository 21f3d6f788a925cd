"""Detects a black or frozen picture, which must not be mistaken for a clear belt."""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_BLACK_SECONDS, _FROZEN_SECONDS = 1, 5
"""How long the picture must look black or frozen before that is a fault."""
_BLACK_LEVEL = 10
_FLAT_RANGE = 3
"""A picture whose grey levels span less than this is one flat colour, which counts as black."""
_BLACK_PERCENTILE = 98
"""A frame is black if this percentage of it is. The rest may be a clock or a caption."""
_BLANK_PERCENTILE = 99.9
"""A frame that is black up to this percentage has no room for even a small object."""
_SAME_PIXELS = 0.99
"""A frame repeats the last if this fraction of its pixels do. A clock on it may still run."""
_REPEATED_FRAMES = 0.85
"""The picture is frozen if this fraction of frames are repeats. Key frames may still differ."""


class PictureCheck:
    """A live camera's noise changes every frame, so a stopped belt does not look frozen."""

    def __init__(self) -> None:
        self._previous = np.empty(0, np.uint8)
        self._repeats: deque[tuple[float, bool]] = deque()
        """For each recent frame, its time and whether it repeated the frame before."""
        self._black_since: float | None = None
        self.blank = False
        """Whether the last frame was black all over, without even a small object on it."""
        self.suspicious = False
        """Whether the last frame looked black or frozen, even if not yet for long enough."""

    def __call__(self, time: float, belt: Image.Image) -> str | None:
        """Take in a frame, and return "black" or "frozen" if that fault has lasted long enough."""
        grey = np.asarray(belt.reduce(2).convert("L"))
        repeat = _is_repeat(grey, self._previous)
        self._previous = grey
        darkest, bright, brightest = np.percentile(
            grey[::2, ::2], [0, _BLACK_PERCENTILE, _BLANK_PERCENTILE]
        )
        black_below = max(_BLACK_LEVEL, darkest + _FLAT_RANGE)
        black = bool(bright < black_below)
        self.blank = bool(brightest < black_below)
        self.suspicious = black or repeat
        if black:
            if self._black_since is None:
                self._black_since = time
            self._repeats.clear()
            return "black" if time - self._black_since >= _BLACK_SECONDS else None
        self._black_since = None
        self._repeats.append((time, repeat))
        return "frozen" if self._is_frozen(time) else None

    def _is_frozen(self, time: float) -> bool:
        # One frame that is older than the window stays, to show that the window is full.
        while len(self._repeats) > 1 and time - self._repeats[1][0] >= _FROZEN_SECONDS:
            self._repeats.popleft()
        times, repeats = zip(*self._repeats, strict=True)
        return bool(time - times[0] >= _FROZEN_SECONDS and np.mean(repeats) >= _REPEATED_FRAMES)


def _is_repeat(grey: NDArray[np.uint8], previous: NDArray[np.uint8]) -> bool:
    return grey.shape == previous.shape and bool((grey == previous).mean() >= _SAME_PIXELS)
