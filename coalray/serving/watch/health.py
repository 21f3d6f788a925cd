"""A picture that is black or never changes, which must not pass for a clear belt."""

import zlib

import numpy as np

from coalray.serving.watch.sources import Frame

PATIENCE = {"black": 1.0, "frozen": 5.0}
"""Seconds."""
_BLACK, _FLAT = 10, 3


class PictureCheck:
    def __init__(self) -> None:
        self._checksum: int | None = None
        self._symptom: str | None = None
        self._since = 0.0

    @property
    def suspicious(self) -> bool:
        return self._symptom is not None

    def __call__(self, frame: Frame) -> str | None:
        """The fault, once it has lasted. A live camera's noise differs even on a stopped belt."""
        darkest, brightest = np.percentile(frame.picture.reduce(4).convert("L"), [0, 98])
        checksum, before = zlib.crc32(frame.picture.tobytes()), self._checksum
        symptom = "frozen" if checksum == before else None
        if brightest < _BLACK or brightest - darkest < _FLAT:
            symptom = "black"
        if symptom != self._symptom:
            self._symptom, self._since = symptom, frame.time
        self._checksum = checksum
        return symptom if symptom and frame.time - self._since >= PATIENCE[symptom] else None
