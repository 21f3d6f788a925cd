"""A picture that is black or never changes, which must not pass for a clear belt."""

from collections import deque

import numpy as np
from PIL import Image

_BLACK_SECONDS, _FROZEN_SECONDS = 1, 5
_BLACK, _FLAT = 10, 3
_SAME_PIXELS, _REPEATED_FRAMES = 0.99, 0.85
"""Not all: a frozen picture may still have a clock on it, and be compressed anew each second."""


class PictureCheck:
    def __init__(self) -> None:
        self._before = np.empty(0, np.uint8)
        self._repeats: deque[tuple[float, bool]] = deque()
        self._black_since: float | None = None
        self.blank = False
        """Whether the last picture was black all over, with not even a small object on it."""
        self.suspicious = False
        """Whether the last picture looked like a fault, which may not have lasted yet."""

    def __call__(self, time: float, belt: Image.Image) -> str | None:
        """The fault, once it has lasted. A live camera's noise differs even on a stopped belt."""
        grey, before = np.asarray(belt.reduce(2).convert("L")), self._before
        repeat = grey.shape == before.shape and bool((grey == before).mean() >= _SAME_PIXELS)
        darkest, *bright = np.percentile(grey[::2, ::2], [0, 98, 99.9])
        black, self.blank = (bool(level < max(_BLACK, darkest + _FLAT)) for level in bright)
        self._before, self.suspicious = grey, black or repeat
        if black:
            self._black_since = time if self._black_since is None else self._black_since
            self._repeats.clear()
            return "black" if time - self._black_since >= _BLACK_SECONDS else None
        self._black_since = None
        self._repeats.append((time, repeat))
        while len(self._repeats) > 1 and time - self._repeats[1][0] >= _FROZEN_SECONDS:
            self._repeats.popleft()
        lasted = time - self._repeats[0][0] >= _FROZEN_SECONDS
        frozen = np.mean([same for _, same in self._repeats]) >= _REPEATED_FRAMES
        return "frozen" if lasted and frozen else None
