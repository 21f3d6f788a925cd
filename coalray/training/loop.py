"""The loop around a training step: resume, step, review, report, checkpoint."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from coalray.errors import StageError
from coalray.store.folder import Folder
from coalray.training.checkpoints import Checkpoints, Parts
from coalray.training.record import Point, Progress, TrainingRecord, sheet_name
from coalray.training.replica import Replica

_LOSS_POINTS = 200
_REPORT_SECONDS = 2
_LOOK_EVERY = 8
"""Steps between looks at the clock and at `Replica.diverged`, which make the host wait."""
_GRACE = 0.25
"""The share of the time before a deadline in which no step is left out: first steps are slow."""


class DivergedError(StageError):
    """A loss stopped being a number before there was anything to deliver."""


class Training(ABC):
    """Networks, optimizers and data, ready to take any step of a fixed number."""

    replica: Replica
    steps: int
    reviews = 0
    """How often `review` is called: evenly, and last after the last step."""

    @property
    @abstractmethod
    def parts(self) -> Parts:
        """Everything that a step or a review changes."""

    @property
    @abstractmethod
    def model(self) -> nn.Module:
        """What the steps train."""

    @abstractmethod
    def step(self, step: int) -> dict[str, Tensor]:
        """Take the step with this index, and give its losses."""

    def review(self, done: int) -> tuple[Point, bytes]:
        """The model's figures after so many steps, and a JPEG of its work."""
        raise NotImplementedError

    def time_reviews(self) -> float:
        """Seconds that all the reviews will take."""
        return 0

    @property
    def has_fallback(self) -> bool:
        """Whether it holds something to deliver, should it diverge now."""
        return False


@dataclass(frozen=True)
class Attempt:
    """The circumstances of one try at a training. But for the deadline, none changes its result."""

    checkpoint_seconds: float = 60
    deadline: float | None = None
    """A Unix time."""
    on_progress: Callable[[Progress], None] = lambda _: None
    on_review: Callable[[Point], None] = lambda _: None
    """Hears of every review, first of those before the checkpoint that training resumes from."""


def fit(training: Training, folder: Folder, attempt: Attempt) -> TrainingRecord:
    """Train from the last checkpoint to the end, or to a divergence. The first worker writes."""
    replica, steps, checkpoints = (
        training.replica,
        training.steps,
        Checkpoints(folder / "checkpoints"),
    )
    first, journal, damaged = checkpoints.restore(training.parts)
    for point in journal.reviews:
        attempt.on_review(point)
    started = saved = reported = time.time()
    taken, sound = 0, first
    for step in _schedule(first, training, attempt.deadline):
        losses = training.step(step)
        done, taken, now = step + 1, taken + 1, time.time()
        review = _passes(done, steps, training.reviews, journal.reviews)
        # Only at steps that all workers agree on, so that none is left waiting for the others.
        if (taken % _LOOK_EVERY == 0 or done == steps) and replica.diverged:
            break
        note = _passes(done, steps, _LOSS_POINTS, journal.losses)
        save = review or done == steps or now - saved >= attempt.checkpoint_seconds
        report = save or now - reported >= _REPORT_SECONDS
        if replica.rank or not (note or report) or replica.diverged:
            continue
        sound, numbers = done, {name: round(loss.item(), 4) for name, loss in losses.items()}
        if note:
            journal.losses.append({"step": done} | numbers)
        if review:
            figures, picture = training.review(done)
            journal.reviews.append({"step": done} | figures)
            folder.write(sheet_name(done), picture)
        if save:
            checkpoints.save(done, training.parts, journal)
            saved = time.time()
        if report:
            journal.save(folder)
            reported, left = now, (now - started) / (done - first) * (steps - done)
            attempt.on_progress(
                Progress(
                    step=done,
                    steps=steps,
                    resumed_from=first,
                    device=replica.device.type,
                    seconds_left=left,
                    losses=numbers,
                )
            )
        if review:
            attempt.on_review(journal.reviews[-1])

    diverged, checksums = bool(replica.diverged), replica.checksums(training.model)
    if len(set(checksums)) > 1:
        raise StageError("the data-parallel workers ended with different weights")
    return TrainingRecord(
        steps=steps,
        skipped=0 if diverged else steps - first - taken,
        resumed_from=first,
        damaged_checkpoints=damaged,
        started=started,
        ended=time.time(),
        device=replica.device.type,
        worker_checksums=checksums,
        diverged_after=sound if diverged else None,
    )


def _passes(done: int, steps: int, marks: int, points: list[Point]) -> bool:
    """Whether `done` has passed another of so many even marks since the last of the points."""
    last = int(points[-1]["step"]) if points else 0
    return done * marks // steps > last * marks // steps


def _schedule(first: int, training: Training, deadline: float | None) -> Iterator[int]:
    """The steps to take.

    A training that would miss its deadline leaves out steps along the way and does not stop short,
    so that it still passes through the end of its schedule. It never leaves out more than half:
    late is better than untrained.
    """
    steps, started, step, taken = training.steps, time.time(), first, 0
    while step < steps:
        if deadline is not None and taken and taken % _LOOK_EVERY == 0:
            gone = (time.time() - started) / max(deadline - started, 1e-3)
            due = first + math.floor((steps - first) * (gone - _GRACE) / (1 - _GRACE))
            step = training.replica.agree(min(max(step, due), first + 2 * taken, steps - 1))
        yield step
        step, taken = step + 1, taken + 1
