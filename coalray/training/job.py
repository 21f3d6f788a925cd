"""A training that can be sent to a worker: what to build there, and what to leave behind."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from coalray.data.manifest import Manifest
from coalray.data.storage import Folder
from coalray.training.checkpoints import Checkpoints
from coalray.training.loop import Training, fit
from coalray.training.record import Progress, TrainingRecord
from coalray.training.replica import Replica

T = TypeVar("T", bound=Training)


class Pace(NamedTuple):
    setup: float
    step: float
    """Both in seconds."""


@dataclass(frozen=True)
class Job(ABC, Generic[T]):
    title: str
    folder: Folder

    @property
    @abstractmethod
    def batch(self) -> int: ...

    @abstractmethod
    def prepare(self, replica: Replica) -> T: ...

    @abstractmethod
    def finish(self, training: T, record: TrainingRecord) -> None:
        """Write the results, and last of all the manifest."""

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    def run(
        self,
        replica: Replica,
        checkpoint_seconds: float = 60,
        report: Callable[[Progress], None] = lambda _: None,
        deadline: float | None = None,
    ) -> None:
        training, checkpoints = self.prepare(replica), Checkpoints(self.folder / "checkpoints")
        record = fit(training, checkpoints, checkpoint_seconds, report, deadline)
        if replica.rank == 0:
            self.finish(training, record)

    def pace(self, replica: Replica, patience: float) -> Pace:
        """Time a short job's steps without storing anything, for at most about 2 x `patience`."""
        started = time.perf_counter()
        training = self.prepare(replica)
        setup = time.perf_counter() - started
        for _ in "warm-up", "timed":
            started, done = time.perf_counter(), 0
            while done < training.steps and (not done or time.perf_counter() - started < patience):
                done += 1
                # Backwards, so that a pass cut short has seen the dearest steps, not the cheapest.
                for loss in training.step(training.steps - done).values():
                    loss.item()
        return Pace(setup, (time.perf_counter() - started) / done)


AnyJob = Job[Any]
