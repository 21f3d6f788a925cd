"""The loop that every training shares: resume, step, evaluate, checkpoint and report."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from coalray.errors import StageError
from coalray.store.folder import Folder
from coalray.training.checkpoints import Checkpoints, TrainingState
from coalray.training.distributed import DistributedContext
from coalray.training.history import Progress, StepMetrics, TrainingRecord, sheet_name

_LOSS_POINTS = 200
"""How many points a loss curve has, however long the training."""
_REPORT_SECONDS = 3
"""Ray Train collects a report every two seconds, and a worker that reports more often waits."""
_SYNC_EVERY = 8
"""The steps between two checks that make the host wait for the device and the other workers."""
_GRACE = 0.25
"""No step is left out in this fraction of the time before a deadline: first steps are slow."""


class DivergedError(StageError):
    """A loss stopped being finite before there was anything to deliver."""


class Training(ABC):
    """Networks, optimizers and data, ready to take any one of a fixed number of steps."""

    distributed: DistributedContext
    steps: int
    evaluations = 0
    """How often `evaluate` is called. The calls are evenly spaced, and end after the last step."""

    @property
    @abstractmethod
    def state(self) -> TrainingState:
        """Everything that a step or an evaluation changes, and so all that a checkpoint holds."""

    @property
    @abstractmethod
    def model(self) -> nn.Module:
        """The network that the training delivers."""

    @abstractmethod
    def step(self, step: int) -> dict[str, Tensor]:
        """Take the step with this index, and return its losses."""

    def evaluate(self, done: int) -> tuple[StepMetrics, bytes]:
        """Return the model's metrics after `done` steps, and a JPEG of its work."""
        raise NotImplementedError

    def time_evaluations(self) -> float:
        """Estimate the seconds that all the evaluations will take."""
        return 0

    @property
    def has_fallback(self) -> bool:
        """Whether it holds something to deliver, should it diverge now."""
        return False


@dataclass(frozen=True)
class Attempt:
    """The circumstances of one try at a training. Only the deadline can change its result."""

    checkpoint_seconds: float = 60
    deadline: float | None = None
    """The Unix time by which the training should end."""
    on_progress: Callable[[Progress], None] = lambda _: None
    """Every worker calls this after the same steps, so it may be a collective."""
    on_evaluation: Callable[[StepMetrics], None] = lambda _: None
    """The first worker calls this for every evaluation, including those from before it resumed."""


def fit(training: Training, folder: Folder, attempt: Attempt) -> TrainingRecord:
    """Train from the last checkpoint to the end, or until a divergence. The first worker writes."""
    distributed, steps = training.distributed, training.steps
    checkpoints = Checkpoints(folder / "checkpoints")
    first, history, damaged = checkpoints.restore(training.state)
    for metrics in history.evaluations:
        attempt.on_evaluation(metrics)

    started = saved_at = reported_at = time.time()
    taken, last_finite = 0, first
    for step in _schedule(first, training, attempt.deadline):
        losses = training.step(step)
        done, taken, now = step + 1, taken + 1, time.time()

        # Workers stop and report only after steps that they all agree on, so that none is left
        # waiting for the others.
        in_sync = taken % _SYNC_EVERY == 0 or done == steps
        if in_sync and distributed.diverged:
            break
        report = False
        if in_sync or distributed.world_size == 1:
            due = now - reported_at >= _REPORT_SECONDS or done == steps
            report = bool(distributed.all_reduce_max(int(due)))
        if report:
            reported_at = now
            progress = Progress(
                step=done,
                steps=steps,
                resumed_from=first,
                device=distributed.device.type,
                seconds_left=(now - started) / (done - first) * (steps - done),
                losses=_numbers(losses),
            )
            attempt.on_progress(progress)

        record = _is_due(done, steps, _LOSS_POINTS, history.losses)
        evaluate = _is_due(done, steps, training.evaluations, history.evaluations)
        save = evaluate or done == steps or now - saved_at >= attempt.checkpoint_seconds
        if distributed.rank > 0 or not (record or save or report) or distributed.diverged:
            continue
        last_finite = done
        if record:
            history.losses.append({"step": done} | _numbers(losses))
        if evaluate:
            metrics, picture = training.evaluate(done)
            history.evaluations.append({"step": done} | metrics)
            folder.write(sheet_name(done), picture)
        if save:
            checkpoints.save(done, training.state, history)
            saved_at = time.time()
        if save or report:
            history.save(folder)
        if evaluate:
            attempt.on_evaluation(history.evaluations[-1])

    diverged, checksums = bool(distributed.diverged), distributed.checksums(training.model)
    if len(set(checksums)) > 1:
        raise StageError("the data-parallel workers ended with different weights")
    return TrainingRecord(
        steps=steps,
        skipped=0 if diverged else steps - first - taken,
        resumed_from=first,
        damaged_checkpoints=damaged,
        started=started,
        ended=time.time(),
        device=distributed.device.type,
        worker_checksums=checksums,
        diverged_after=last_finite if diverged else None,
    )


def _numbers(losses: dict[str, Tensor]) -> dict[str, float]:
    values = {name: loss.item() for name, loss in losses.items()}
    return {name: round(value, 4) for name, value in values.items() if math.isfinite(value)}


def _is_due(done: int, steps: int, marks: int, recorded: list[StepMetrics]) -> bool:
    """Say whether `done` has passed another of so many even marks since the last recorded step."""
    last = int(recorded[-1]["step"]) if recorded else 0
    return done * marks // steps > last * marks // steps


def _schedule(first: int, training: Training, deadline: float | None) -> Iterator[int]:
    """Yield the steps to take.

    A training that would miss its deadline leaves out steps along the way and does not stop short,
    so that it still passes through the end of its schedule. It never leaves out more than half:
    late is better than untrained.
    """
    steps, started, step, taken = training.steps, time.time(), first, 0
    while step < steps:
        if deadline is not None and taken and taken % _SYNC_EVERY == 0:
            gone = (time.time() - started) / max(deadline - started, 1e-3)
            due = first + math.floor((steps - first) * (gone - _GRACE) / (1 - _GRACE))
            wanted = min(max(step, due), first + 2 * taken, steps - 1)
            step = training.distributed.all_reduce_max(wanted)
        yield step
        step, taken = step + 1, taken + 1
