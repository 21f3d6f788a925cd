"""Measures how long a stream's frames have been on their way, as on a link that is too slow."""

import math

_DRIFT = 0.001
"""A camera's clock may run slower than this machine's by this fraction."""


class Delay:
    """The frame that came soonest after its timestamp is taken to have had no delay."""

    def __init__(self) -> None:
        self._timestamp: float | None = None
        self._arrived_at = -math.inf
        self._seconds = 0.0

    def measure(self, timestamp: float | None, arrived_at: float) -> float:
        """Take in the next frame, and return its delay in seconds."""
        # A timestamp that is missing or has restarted says nothing about the delay.
        if timestamp is not None and self._timestamp is not None and timestamp > self._timestamp:
            waited = (arrived_at - self._arrived_at) * (1 - _DRIFT)
            self._seconds = max(0, self._seconds + waited - (timestamp - self._timestamp))
        self._timestamp, self._arrived_at = timestamp, arrived_at
        return self._seconds
