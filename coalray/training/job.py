"""A training that can be sent to a worker: what to build there, and what to leave behind."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.training.loop import Attempt, DivergedError, Training, fit
from coalray.training.record import TrainingRecord
from coalray.training.replica import Replica

T = TypeVar("T", bound=Training)


class Pace(NamedTuple):
    fixed: float
    """Seconds that do not depend on the number of steps."""
    step: float


@dataclass(frozen=True)
class Job(ABC, Generic[T]):
    title: str
    folder: Folder

    @property
    @abstractmethod
    def batch(self) -> int: ...

    @property
    def after(self) -> Folder | None:
        """The folder of a job that must finish first."""
        return None

    @abstractmethod
    def prepare(self, replica: Replica) -> T: ...

    @abstractmethod
    def finish(self, training: T, record: TrainingRecord) -> None:
        """Write the results, and last of all the manifest."""

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    def run(self, replica: Replica, attempt: Attempt | None = None) -> None:
        training = self.prepare(replica)
        record = fit(training, self.folder, attempt or Attempt())
        if replica.rank:
            return
        if record.diverged_after is not None and not training.has_fallback:
            raise DivergedError(
                f"training diverged after step {record.diverged_after} (a loss is not finite): "
                "lower its rates"
            )
        self.finish(training, record)

    def pace(self, replica: Replica, patience: float) -> Pace:
        """Time a short job's steps without storing anything, for at most about 2 x `patience`."""
        started = time.perf_counter()
        training = self.prepare(replica)
        fixed = time.perf_counter() - started + training.time_reviews()
        for _ in "warm-up", "timed":
            started, done = time.perf_counter(), 0
            while done < training.steps and (not done or time.perf_counter() - started < patience):
                done += 1
                # Backwards, so that a pass cut short has seen the dearest steps, not the cheapest.
                for loss in training.step(training.steps - done).values():
                    loss.item()
        return Pace(fixed, (time.perf_counter() - started) / done)


AnyJob = Job[Any]
