"""The loop that every training shares: resume, step, evaluate, checkpoint and report."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor, nn

from coalray.errors import StageError
from coalray.store.folder import Folder
from coalray.store.layout import CHECKPOINTS
from coalray.training.checkpoints import BackgroundSaver, Checkpoints, Restored, TrainingState
from coalray.training.distributed import DistributedContext
from coalray.training.history import Progress, StepMetrics, TrainingRecord, sheet_name
from coalray.training.schedule import SYNC_EVERY, ClockSchedule, Schedule, StepSchedule

_LOSS_POINTS = 200
"""How many points a loss curve has, however long the training."""
_REPORT_SECONDS = 3
"""Ray Train collects a report every two seconds, and a worker that reports more often waits."""


class DivergedError(StageError):
    """A loss stopped being finite before there was anything to deliver."""


class Training(ABC):
    """Networks, optimizers and data, ready to take any step of a schedule."""

    distributed: DistributedContext
    steps: int
    """The number of steps that the settings give. A training by the clock may take any number."""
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
    def step(self, step: int, steps: float) -> dict[str, Tensor]:
        """Take the step with this index in a schedule of this length, and return its losses."""

    def evaluate(self, done: int, steps: float) -> tuple[StepMetrics, bytes]:
        """Return the model's metrics after `done` steps, and a JPEG of its work."""
        raise NotImplementedError

    @property
    def has_fallback(self) -> bool:
        """Whether it holds something to deliver, should it diverge now."""
        return False


@dataclass(frozen=True)
class Attempt:
    """The circumstances of one try at a training."""

    checkpoint_seconds: float = 60
    deadline: float | None = None
    """The `time.monotonic` at which a training by the clock ends. Any other training has none."""
    least_seconds: float = 0
    """Its whole schedule lasts at least this long, even if it must pass its deadline for that."""
    on_progress: Callable[[Progress], None] = lambda _: None
    """Every worker calls this after the same steps, so it may be a collective."""
    on_evaluation: Callable[[StepMetrics], None] = lambda _: None
    """The first worker calls this for every evaluation, including those from before it resumed."""
    seconds: float | None = None
    """In place of a deadline, the length of the whole schedule, however late it starts."""


def fit(training: Training, folder: Folder, attempt: Attempt) -> TrainingRecord:
    """Train from the last checkpoint to the end, or until a divergence. The first worker writes."""
    checkpoints = Checkpoints(folder / CHECKPOINTS)
    restored = checkpoints.restore(training.state)
    with BackgroundSaver(checkpoints) as saver:
        return _train(training, restored, saver, folder, attempt)


def _train(
    training: Training, restored: Restored, saver: BackgroundSaver, folder: Folder, attempt: Attempt
) -> TrainingRecord:
    distributed = training.distributed
    first, history, damaged = restored
    for metrics in history.evaluations:
        attempt.on_evaluation(metrics)
    seconds, rushed = _time_allowed(attempt, fraction_left=1 - history.fraction)
    schedule: Schedule = StepSchedule(training.steps, first)
    deadline = None
    if seconds is not None:
        deadline = time.monotonic() + seconds
        schedule = ClockSchedule(seconds, history.fraction, training.steps, distributed)

    started = saved_at = reported_at = time.time()
    done = last_finite = first
    step_seconds, earlier_seconds = 0.0, history.seconds
    while schedule.fraction < 1:
        before, step_started = schedule.fraction, time.time()
        losses = training.step(done, schedule.length(done))
        done, now = done + 1, time.time()
        step_seconds += now - step_started
        schedule.advance(done)
        ended = schedule.fraction >= 1

        # Workers stop and report only after steps that they all agree on, so that none is left
        # waiting for the others.
        in_sync = done % SYNC_EVERY == 0 or ended
        if in_sync and distributed.diverged:
            break
        report = False
        if in_sync or distributed.world_size == 1:
            due = now - reported_at >= _REPORT_SECONDS or ended
            report = bool(distributed.all_reduce_max(int(due)))
        if report:
            reported_at, steps = now, round(schedule.length(done))
            seconds_left = (now - started) / (done - first) * (steps - done)
            if deadline is not None:
                seconds_left = max(0, deadline - time.monotonic())
            progress = Progress(
                step=done,
                steps=steps,
                resumed_from=first,
                device=distributed.device.type,
                seconds_left=seconds_left,
                losses=_numbers(losses),
            )
            attempt.on_progress(progress)

        record = _passes_a_mark(before, schedule.fraction, _LOSS_POINTS)
        evaluate = _passes_a_mark(before, schedule.fraction, training.evaluations)
        save = evaluate or ended or now - saved_at >= attempt.checkpoint_seconds
        if distributed.rank > 0 or not (record or save or report) or distributed.diverged:
            continue
        last_finite, history.fraction = done, float(schedule.fraction)
        history.seconds = earlier_seconds + now - started
        if record:
            history.losses.append({"step": done} | _numbers(losses))
        if evaluate:
            metrics, picture = training.evaluate(done, schedule.length(done))
            history.evaluations.append({"step": done} | metrics)
            folder.write(sheet_name(done), picture)
        if save:
            saver.save(done, training.state, history)
            saved_at = time.time()
        if save or report:
            history.save(folder)
        if evaluate:
            attempt.on_evaluation(history.evaluations[-1])

    checksums = distributed.checksums(training.model)
    if len(set(checksums)) > 1:
        raise StageError("the data-parallel workers ended with different weights")
    return TrainingRecord(
        steps=round(schedule.length(done)),
        rushed=rushed,
        resumed_from=first,
        damaged_checkpoints=damaged,
        started=started,
        ended=time.time(),
        step_core_seconds=step_seconds * torch.get_num_threads() * distributed.world_size,
        seconds=history.seconds,
        device=distributed.device.type,
        hardware=distributed.hardware,
        worker_checksums=checksums,
        diverged_after=last_finite if distributed.diverged else None,
    )


def _time_allowed(attempt: Attempt, fraction_left: float) -> tuple[float | None, bool]:
    """Return the seconds for the rest of a training by the clock, and whether it is rushed."""
    if attempt.seconds is not None:
        return attempt.seconds * fraction_left, False
    if attempt.deadline is None:
        return None, False
    to_deadline = attempt.deadline - time.monotonic()
    least = attempt.least_seconds * fraction_left
    return max(to_deadline, least), to_deadline < least


def _numbers(losses: dict[str, Tensor]) -> dict[str, float]:
    values = {name: loss.item() for name, loss in losses.items()}
    return {name: round(value, 4) for name, value in values.items() if math.isfinite(value)}


def _passes_a_mark(before: float | Fraction, after: float | Fraction, marks: int) -> bool:
    """Say whether a step passed one of so many evenly spaced marks, the last being at the end."""
    return math.floor(after * marks) > math.floor(before * marks)
