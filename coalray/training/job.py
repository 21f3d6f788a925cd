"""A training that can be sent to a worker: what to build there, and what to leave behind."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.training.distributed import DistributedContext
from coalray.training.history import TrainingRecord
from coalray.training.loop import Attempt, DivergedError, Training, fit

T = TypeVar("T", bound=Training)


class Pace(NamedTuple):
    fixed: float
    """Seconds that do not depend on the number of steps."""
    step: float


@dataclass(frozen=True)
class Job(ABC, Generic[T]):
    title: str
    """What the terminal calls it. Two jobs may have the same title."""
    folder: Folder

    @property
    def id(self) -> str:
        """The address of its folder, which no other job shares."""
        return str(self.folder)

    @property
    @abstractmethod
    def batch(self) -> int: ...

    @property
    def dependencies(self) -> tuple[str, ...]:
        """The ids of the jobs that must finish before this one starts."""
        return ()

    @abstractmethod
    def prepare(self, distributed: DistributedContext) -> T:
        """Load the data and build the networks on this worker."""

    @abstractmethod
    def finish(self, training: T, record: TrainingRecord) -> None:
        """Write the results, and last of all the manifest."""

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    def run(self, distributed: DistributedContext, attempt: Attempt | None = None) -> None:
        training = self.prepare(distributed)
        record = fit(training, self.folder, attempt or Attempt())
        if distributed.rank:
            return
        if record.diverged_after is not None and not training.has_fallback:
            raise DivergedError(
                f"training diverged after step {record.diverged_after} (a loss is not finite): "
                "lower its rates"
            )
        self.finish(training, record)

    def pace(self, distributed: DistributedContext, patience: float) -> Pace:
        """Time a short job's steps without storing anything, for at most about 2 x `patience`."""
        started = time.perf_counter()
        training = self.prepare(distributed)
        fixed = time.perf_counter() - started + training.time_evaluations()
        for _ in "warm-up", "timed":
            started, done = time.perf_counter(), 0
            while done < training.steps and (not done or time.perf_counter() - started < patience):
                done += 1
                # Backwards, so that a pass cut short has seen the dearest steps, not the cheapest.
                for loss in training.step(training.steps - done).values():
                    loss.item()
        return Pace(fixed, (time.perf_counter() - started) / done)


AnyJob = Job[Any]
