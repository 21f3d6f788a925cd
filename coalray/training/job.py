"""A training that can be sent to a worker: what to build there, and what to leave behind."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

from coalray.store.folder import Folder
from coalray.store.layout import CHECKPOINTS
from coalray.store.manifest import Manifest
from coalray.training.distributed import DistributedContext
from coalray.training.history import TrainingRecord
from coalray.training.loop import Attempt, DivergedError, Training, fit

T = TypeVar("T", bound=Training)


@dataclass(frozen=True)
class Job(ABC, Generic[T]):
    title: str
    """What the terminal calls it. Two jobs may have the same title."""
    folder: Folder
    timed: bool = field(default=False, kw_only=True)
    """Whether it trains by the clock, for as long as it is given, and not for its `steps`."""
    seconds: float | None = field(default=None, kw_only=True)
    """How long a `timed` job trains, if that is settled beforehand and not by a timetable."""
    takes_spare_gpus: ClassVar[bool] = False
    """Whether it gets more workers than one when GPUs are idle, unless `cluster.workers` is set.

    Detectors do not. They are compared with each other, and so must train alike in every stage.
    """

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
        record = fit(training, self.folder, replace(attempt or Attempt(), seconds=self.seconds))
        if distributed.rank > 0:
            return
        if record.diverged_after is not None and not training.has_fallback:
            raise DivergedError(
                f"training diverged after step {record.diverged_after} (a loss is not finite): "
                "lower its learning rates"
            )
        self.finish(training, record)
        (self.folder / CHECKPOINTS).clear()


AnyJob = Job[Any]
