"""The loop around a training step: resume, step, report, checkpoint."""

import time
from collections.abc import Callable
from typing import Protocol

from torch import Tensor, nn

from coalray.errors import StageError
from coalray.training.checkpoints import Checkpoints, History, Parts
from coalray.training.record import Progress, TrainingRecord
from coalray.training.replica import Replica

_HISTORY_POINTS = 200
_REPORT_SECONDS = 2


class Training(Protocol):
    """Networks, optimizers and data, ready to take any step of a fixed number."""

    replica: Replica
    steps: int

    @property
    def parts(self) -> Parts:
        """Everything that a step changes."""

    @property
    def model(self) -> nn.Module:
        """What is delivered."""

    def step(self, step: int) -> dict[str, Tensor]:
        """Take the step with this index, and give its losses."""


def fit(
    training: Training,
    checkpoints: Checkpoints,
    checkpoint_seconds: float = 60,
    report: Callable[[Progress], None] = lambda _: None,
) -> TrainingRecord:
    """Train to the end from the last checkpoint. Only the first worker writes and reports."""
    leads = training.replica.rank == 0
    first, history = checkpoints.restore(training.parts)
    started = saved = time.time()
    reported = 0.0
    for done in range(first + 1, training.steps + 1):
        losses = training.step(done - 1)
        now, last = time.time(), done == training.steps
        if last or done % max(1, training.steps // _HISTORY_POINTS) == 0:
            history.append({"step": done} | _numbers(losses))
        if leads and (last or now - saved >= checkpoint_seconds):
            checkpoints.save(done, training.parts, history)
            saved = time.time()
        if leads and (last or now - reported >= _REPORT_SECONDS):
            left = (now - started) / (done - first) * (training.steps - done)
            report(
                Progress(
                    step=done,
                    steps=training.steps,
                    resumed_from=first,
                    seconds_left=left,
                    losses=_numbers(losses),
                )
            )
            reported = now
    return _record(training, first, started, history)


def _record(training: Training, first: int, started: float, history: History) -> TrainingRecord:
    checksums = training.replica.checksums(training.model)
    if len(set(checksums)) > 1:
        raise StageError("the data-parallel workers ended with different weights")
    return TrainingRecord(
        steps=training.steps,
        resumed_from=first,
        started=started,
        ended=time.time(),
        device=training.replica.device.type,
        worker_checksums=checksums,
        history=history,
    )


def _numbers(losses: dict[str, Tensor]) -> dict[str, float]:
    return {name: round(loss.item(), 4) for name, loss in losses.items()}
