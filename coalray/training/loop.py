"""The loop around a training step: resume, step, report, checkpoint."""

import time
from collections.abc import Callable
from typing import Protocol

from torch import Tensor, nn

from coalray.errors import StageError
from coalray.training.checkpoints import Checkpoints, Parts
from coalray.training.record import Progress, TrainingRecord
from coalray.training.replica import Replica

_HISTORY_POINTS = 200
_REPORT_SECONDS = 2
_DEADLINE_EVERY = 5
_GRACE = 0.25
"""The share of the time before a deadline in which no step is left out: first steps are slow."""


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
    deadline: float | None = None,
) -> TrainingRecord:
    """Train to the end from the last checkpoint. Only the first worker writes and reports.

    A training that would miss its `deadline`, a Unix time, leaves out steps along the way and does
    not stop short, so that it still passes through the end of its schedule. It never leaves out
    more than half: late is better than untrained.
    """
    replica, steps = training.replica, training.steps
    first, history = checkpoints.restore(training.parts)
    started = saved = time.time()
    done, taken, reported = first, 0, started
    while done < steps:
        if deadline is not None and taken and taken % _DEADLINE_EVERY == 0:
            due = first + int((steps - first) * _share_due(started, deadline))
            done = replica.agree(min(max(done, due), first + 2 * taken, steps - 1))
        losses = training.step(done)
        done, taken = done + 1, taken + 1
        now, last = time.time(), done == steps
        if last or done % max(1, steps // _HISTORY_POINTS) == 0:
            history.append({"step": done} | _numbers(losses))
        if replica.rank == 0 and (last or now - saved >= checkpoint_seconds):
            checkpoints.save(done, training.parts, history)
            saved = time.time()
        if replica.rank == 0 and (last or now - reported >= _REPORT_SECONDS):
            left = (now - started) / (done - first) * (steps - done)
            numbers, reported = _numbers(losses), now
            report(
                Progress(
                    step=done, steps=steps, resumed_from=first, seconds_left=left, losses=numbers
                )
            )

    checksums = replica.checksums(training.model)
    if len(set(checksums)) > 1:
        raise StageError("the data-parallel workers ended with different weights")
    return TrainingRecord(
        steps=steps,
        skipped=steps - first - taken,
        resumed_from=first,
        started=started,
        ended=time.time(),
        device=replica.device.type,
        worker_checksums=checksums,
        history=history,
    )


def _share_due(started: float, deadline: float) -> float:
    gone = (time.time() - started) / max(deadline - started, 1e-3)
    return (gone - _GRACE) / (1 - _GRACE)


def _numbers(losses: dict[str, Tensor]) -> dict[str, float]:
    return {name: round(loss.item(), 4) for name, loss in losses.items()}
