"""Training jobs on Ray Train: a queue of jobs, and as many trainers as fit side by side.

The queue is in the driver and not in Ray, where each waiting job would hold a controller's memory.
"""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from coalray.config.settings import ClusterSettings
from coalray.pipeline.display import Board, Display, duration
from coalray.pipeline.minutes.timetable import Timetable
from coalray.pipeline.request import Failure
from coalray.ray_backend import compat
from coalray.ray_backend.logs import Log, cause_of
from coalray.ray_backend.placement import Placement, place_job
from coalray.ray_backend.training.mailbox import JobOrder, Ready
from coalray.ray_backend.training.trainer import Trainer
from coalray.store.folder import Folder, StorageError
from coalray.store.layout import CHECKPOINTS
from coalray.training.job import AnyJob

_POLL_SECONDS = 0.25
_SHOW_SECONDS = 1
_STOP_SECONDS = 10
_IDLE_SECONDS = 20
"""An idle trainer is dismissed after this long, since another may be waiting for its cores."""


def train_all(
    jobs: Sequence[AnyJob],
    placement: Placement,
    settings: ClusterSettings,
    scratch: Folder,
    display: Display,
    cleanup: ExitStack,
    timetable: Timetable | None = None,
) -> list[Failure]:
    """Train every job to its end, and return those that failed.

    A dismissed trainer takes several seconds to go, which the next stage need not wait for.
    """
    # Our checkpoints already cover a lost node, and the watcher costs a process for each trainer.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    compat.reap_train_controllers()
    with display.board({job.id: job.title for job in jobs}) as board:
        queue = _Queue(jobs, placement, settings, scratch, board, timetable)
        try:
            while queue.waiting or queue.slots:
                queue.fill_slots()
                time.sleep(_POLL_SECONDS)
                for slot in list(queue.slots):
                    queue.attend(slot)
        except BaseException:
            _stop(queue.trainers)
            raise
    cleanup.callback(_stop, queue.trainers)
    return list(queue.failures.values())


def _stop(trainers: Sequence[Trainer]) -> None:
    """End the trainers' threads and controllers, so that none outlives the command.

    Ray Train cannot stop a `fit` off the main thread, but one returns when its controller dies. A
    thread that still called Ray while it shut down would end the process with a crash report.
    """
    give_up = time.monotonic() + _STOP_SECONDS
    compat.kill_train_controllers()
    while any(trainer.is_alive() for trainer in trainers) and time.monotonic() < give_up:
        time.sleep(_POLL_SECONDS)
        compat.kill_train_controllers()
    compat.release_dead_controllers_resources()


@dataclass(eq=False)
class _Slot:
    """A trainer, and the job that it has. It has none while the next job waits for another."""

    trainer: Trainer
    job: AnyJob | None = None
    sent: bool = False
    """Whether these workers have been told of the job."""
    answered: str | None = None
    """The token of the last request that was answered."""
    since: float = 0
    """When it got its job, or became idle."""
    shown_at: float = 0
    failed_tries: int = 0
    """How often the job has lost its workers since it last reached a new checkpoint."""
    checkpoints: list[str] = field(default_factory=list)


class _Queue:
    def __init__(
        self,
        jobs: Sequence[AnyJob],
        placement: Placement,
        settings: ClusterSettings,
        scratch: Folder,
        board: Board,
        timetable: Timetable | None,
    ) -> None:
        self._jobs, self._logs = list(jobs), [Log(job.folder) for job in jobs]
        self._placement, self._settings, self._scratch = placement, settings, scratch
        self._board, self._timetable = board, timetable
        self.waiting = list(jobs)
        self.slots: list[_Slot] = []
        self.trainers: list[Trainer] = []
        self.failures: dict[str, Failure] = {}

    def fill_slots(self) -> None:
        """Give each job that can start an idle trainer, or else a new one if there is room."""
        for job in list(self.waiting):
            failed = [self.failures[id_].title for id_ in job.dependencies if id_ in self.failures]
            if failed:
                self.waiting.remove(job)
                self._fail(job, f"it starts from '{failed[0]}', which failed", None)
                continue
            if any(other.id in job.dependencies for other in (*self.waiting, *self._running())):
                continue
            placement = place_job(job, self._placement, self._settings)
            idle = (slot for slot in self.slots if slot.job is None)
            slot = next((slot for slot in idle if slot.trainer.placement == placement), None)
            if not slot and len(self.slots) < self._placement.at_once:
                slot = _Slot(self._new_trainer(placement))
                self.slots.append(slot)
            if not slot:
                continue
            self.waiting.remove(job)
            slot.job, slot.sent, slot.since, slot.failed_tries = job, False, time.monotonic(), 0
            slot.checkpoints = (job.folder / CHECKPOINTS).files()
            self._board.show(job.id, "starting", 0, str(placement))

    def attend(self, slot: _Slot) -> None:
        """Answer a trainer that asks for work, replace one that has died, or show its progress."""
        if not slot.trainer.is_alive():
            self._replace(slot)
            return
        try:
            request = slot.trainer.mailbox.latest_request()
            if time.monotonic() - slot.shown_at > _SHOW_SECONDS:
                slot.shown_at = time.monotonic()
                self._show(slot)
        except StorageError:  # If the store stays down, the trainer fails by it.
            return
        if request and request.token != slot.answered:
            self._answer(slot, request)

    def _answer(self, slot: _Slot, request: Ready) -> None:
        if slot.job and slot.sent:
            if request.failure:
                log = self._logs[self._jobs.index(slot.job)].write_failure(request.failure)
                self._fail(slot.job, request.failure, log)
                slot.job, slot.since = None, time.monotonic()
            elif not self._release_if_finished(slot):
                self._count_failed_try(slot)  # Ray Train has restarted the workers.
            self.fill_slots()
        if slot.job:
            seconds, least = None, 0.0
            if self._timetable:
                others = [job for job in self._running() if job is not slot.job]
                seconds = self._timetable.seconds_for(slot.job, others, self.waiting)
                least = self._timetable.least_seconds(slot.job)
            index = self._jobs.index(slot.job)
            slot.trainer.mailbox.answer(
                JobOrder(token=request.token, job=index, seconds=seconds, least_seconds=least)
            )
            slot.sent, slot.answered = True, request.token
        elif not self._is_wanted(slot.trainer) or time.monotonic() - slot.since > _IDLE_SECONDS:
            slot.trainer.mailbox.answer(JobOrder(token=request.token, job=None))
            self.slots.remove(slot)

    def _is_wanted(self, trainer: Trainer) -> bool:
        """Say whether a waiting job could use this trainer."""
        wanted = (place_job(job, self._placement, self._settings) for job in self.waiting)
        return trainer.placement in wanted

    def _replace(self, slot: _Slot) -> None:
        """Start a new trainer for the job, for as long as it keeps reaching new checkpoints.

        Ray Train replaces lost workers only a fixed number of times, and a long job on spot nodes
        needs more. It also never retries a controller that fails, as on a storage error.
        """
        compat.release_dead_controllers_resources()
        job, error = slot.job, slot.trainer.error or RuntimeError("the trainer ended early")
        if job and (isinstance(error, StorageError) or not self._release_if_finished(slot)):
            if not isinstance(error, StorageError):
                self._count_failed_try(slot)
                if self._settings.retries and slot.failed_tries <= self._settings.retries:
                    slot.trainer, slot.sent = self._new_trainer(slot.trainer.placement), False
                    return
            log = self._logs[self._jobs.index(job)].write_failure(error)
            self._fail(job, str(error) if isinstance(error, StorageError) else cause_of(error), log)
        self.slots.remove(slot)

    def _release_if_finished(self, slot: _Slot) -> bool:
        if not (slot.job and slot.job.finished):
            return False
        self._board.show(slot.job.id, "done", 1, f"in {duration(time.monotonic() - slot.since)}")
        slot.job, slot.since = None, time.monotonic()
        return True

    def _count_failed_try(self, slot: _Slot) -> None:
        assert slot.job
        checkpoints = (slot.job.folder / CHECKPOINTS).files()
        slot.failed_tries = slot.failed_tries + 1 if checkpoints == slot.checkpoints else 0
        slot.checkpoints = checkpoints

    def _show(self, slot: _Slot) -> None:
        progress = slot.trainer.progress()
        if not (slot.job and progress and progress.job == slot.job.id):
            return
        steps = f"step {progress.step}" if slot.job.timed else f"{progress.step}/{progress.steps}"
        detail = f"{steps}  {duration(progress.seconds_left)} left"
        if progress.resumed_from:
            detail += f"  resumed at {progress.resumed_from}"
        detail += "".join(f"  {name} {value:.2f}" for name, value in progress.losses.items())
        self._board.show(slot.job.id, "training", progress.step / progress.steps, detail)

    def _fail(self, job: AnyJob, cause: str, log: str | None) -> None:
        self.failures[job.id] = Failure(job.title, cause, log)
        self._board.show(job.id, "failed", 0, cause)

    def _running(self) -> list[AnyJob]:
        return [slot.job for slot in self.slots if slot.job]

    def _new_trainer(self, placement: Placement) -> Trainer:
        trainer = Trainer(self._jobs, self._logs, placement, self._settings, self._scratch)
        self.trainers.append(trainer)
        trainer.start()
        return trainer
