"""How far a training is through its schedule: by the steps taken, or by the time that has passed.

Learning rates and progressive growing are written as functions of `step / steps`. A schedule by the
clock reports as `steps` whatever length makes that quotient the fraction of its time that is gone.
"""

import time
from fractions import Fraction
from typing import Protocol

from coalray.training.distributed import DistributedContext

SYNC_EVERY = 8
"""The steps between two checks that make the host wait for the device and the other workers."""
_LEAST_STEPS = 8
"""A training takes this many steps however short its time, so that it has something to deliver."""
_RESOLUTION = 10**9
"""Workers agree on an integer, so a fraction is sent as a count of so many parts."""


class Schedule(Protocol):
    @property
    def fraction(self) -> float | Fraction:
        """How much of the schedule is done. The training ends when this reaches 1."""

    def length(self, done: int) -> float:
        """Return the number of steps that the training seems to have, after `done` of them."""

    def advance(self, done: int) -> None:
        """Take note that `done` steps have been taken. Every worker must call this."""


class StepSchedule:
    """A fixed number of steps, which makes a training reproducible."""

    def __init__(self, steps: int, done: int) -> None:
        self._steps = steps
        self.fraction = Fraction(done, steps)

    def length(self, done: int) -> float:
        return self._steps

    def advance(self, done: int) -> None:
        self.fraction = Fraction(done, self._steps)


class ClockSchedule:
    """As many steps as fit into `seconds`, over which the rest of the schedule is spread."""

    def __init__(
        self, seconds: float, fraction: float, usual_steps: int, distributed: DistributedContext
    ) -> None:
        self.fraction = self._fraction_at_start = fraction
        self._seconds, self._started = seconds, time.monotonic()
        self._usual_steps, self._distributed = usual_steps, distributed

    def length(self, done: int) -> float:
        return done / self.fraction if self.fraction else max(self._usual_steps, _LEAST_STEPS)

    def advance(self, done: int) -> None:
        if self._distributed.world_size > 1 and done % SYNC_EVERY:
            return
        elapsed = time.monotonic() - self._started
        fraction = 1.0
        if elapsed < self._seconds:
            left_at_start = 1 - self._fraction_at_start
            fraction = self._fraction_at_start + left_at_start * elapsed / self._seconds
        fraction = min(fraction, done / _LEAST_STEPS)
        # The workers' clocks differ, and they must all use the same rates and stop together.
        self.fraction = self._distributed.all_reduce_max(int(fraction * _RESOLUTION)) / _RESOLUTION
