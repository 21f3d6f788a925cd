"""Training jobs on Ray Train: one `TorchTrainer` for each job, side by side."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, UserCallback
from ray.train.torch import TorchConfig, TorchTrainer

from coalray.config.settings import ClusterSettings
from coalray.pipeline.display import Board, Display, duration
from coalray.pipeline.request import Failure
from coalray.ray_backend import compat, worker
from coalray.ray_backend.logs import Log, cause_of
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.storage import ray_storage
from coalray.store.folder import Folder, StorageError
from coalray.training.history import Progress
from coalray.training.job import AnyJob
from coalray.training.process import WORKER_ENVIRONMENT

_POLL_SECONDS = 1
_STOP_SECONDS = 10


def train_all(
    jobs: Sequence[AnyJob],
    placement: Placement,
    settings: ClusterSettings,
    scratch: Folder,
    display: Display,
    cleanup: ExitStack,
    deadlines: Mapping[str, float] | None = None,
) -> list[Failure]:
    """Train every job to its end, and return those that failed.

    A finished trainer's controller takes several seconds to go. Only `cleanup` waits for that.
    """
    # Our checkpoints already cover a lost node, and the watcher costs a process for each trainer.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    # The queue is here and not in Ray, where a waiting trainer would hold a 0.6 GB controller.
    waiting = list(jobs)
    running: list[_Trainer] = []
    failures: dict[str, Failure] = {}
    with display.board({job.id: job.title for job in jobs}) as board, ExitStack() as leaving:
        leaving.callback(_stop, running)
        while waiting or running:
            for job in list(waiting):
                unfinished = {other.id for other in waiting} | {other.job.id for other in running}
                failed = [failures[id_].title for id_ in job.dependencies if id_ in failures]
                if failed:
                    waiting.remove(job)
                    cause = f"it starts from '{failed[0]}', which failed"
                    failures[job.id] = Failure(job.title, cause)
                    board.show(job.id, "failed", 0, cause)
                elif len(running) < placement.at_once and unfinished.isdisjoint(job.dependencies):
                    waiting.remove(job)
                    deadline = (deadlines or {}).get(job.title)
                    running.append(_Trainer(job, placement, settings, scratch, deadline))
                    running[-1].start()
                    board.show(job.id, "starting", 0, str(placement))
            time.sleep(_POLL_SECONDS)
            for trainer in list(running):
                if trainer.is_alive() and not trainer.has_finished():
                    trainer.show(board)
                    continue
                running.remove(trainer)
                cleanup.callback(trainer.join)
                if trainer.failure:
                    failures[trainer.job.id] = trainer.failure
                    board.show(trainer.job.id, "failed", 0, trainer.failure.cause)
                else:
                    took = duration(time.monotonic() - trainer.began)
                    board.show(trainer.job.id, "done", 1, f"in {took}")
    return list(failures.values())


def _stop(running: "list[_Trainer]") -> None:
    """End the trainers' threads before Ray shuts down, or Ray would end with a crash report.

    Ray Train cannot stop a `fit` off the main thread, but one returns when its controller dies.
    """
    for trainer in running:
        trainer.stopped = True
    give_up = time.monotonic() + _STOP_SECONDS
    while any(trainer.is_alive() for trainer in running) and time.monotonic() < give_up:
        compat.kill_train_controllers()
        time.sleep(0.2)


class _ForwardProgress(UserCallback):
    """Passes what workers report from the controller to the driver, which `fit` tells nothing."""

    def __init__(self, scratch: Folder) -> None:
        self._scratch = scratch

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        with suppress(StorageError):
            Progress.model_validate(metrics[0]).save(self._scratch)


class _Trainer(threading.Thread):
    """One job's trainer. `fit` blocks, so each has a thread of the driver."""

    def __init__(
        self,
        job: AnyJob,
        placement: Placement,
        settings: ClusterSettings,
        scratch: Folder,
        deadline: float | None,
    ) -> None:
        super().__init__(daemon=True)
        self.job, self._placement, self._settings = job, placement, settings
        self._scratch, self._deadline = scratch / uuid.uuid4().hex[:12], deadline
        self._log = Log(job.folder)
        self.failure: Failure | None = None
        self.began = time.monotonic()
        self.stopped = False

    def run(self) -> None:
        try:
            self._fit()
            if not (self.job.finished or self.stopped):
                cause = self._scratch.read(worker.FAILURE).decode()
                self.failure = Failure(self.job.title, cause, self._log.write_failure(cause))
        except Exception as error:  # Whatever ends one trainer must not end the others.
            if not self.stopped:
                log = self._log.write_failure(error)
                self.failure = Failure(self.job.title, cause_of(error), log)
        with suppress(StorageError):
            self._scratch.clear()

    def has_finished(self) -> bool:
        with suppress(StorageError):
            return self.job.finished
        return False

    def show(self, board: Board) -> None:
        try:
            progress = Progress.find(self._scratch)
        except StorageError:
            return
        if progress is None:
            return
        detail = f"{progress.step}/{progress.steps}  {duration(progress.seconds_left)} left"
        if self._placement.gpus and progress.device == "cpu":
            detail += "  ON A CPU: torch cannot use this node's GPU"
        if progress.resumed_from:
            detail += f"  resumed at {progress.resumed_from}"
        detail += "".join(f"  {name} {value:.2f}" for name, value in progress.losses.items())
        board.show(self.job.id, "training", progress.step / progress.steps, detail)

    def _fit(self) -> None:
        """Call `fit` again after a failure, for as long as the job keeps reaching new checkpoints.

        Ray Train replaces lost workers only a fixed number of times, and a long job on spot nodes
        needs more. It also never retries a controller that fails, as on a storage error.
        """
        checkpoints, tries_left = self.job.folder / "checkpoints", self._settings.retries
        while not (self.job.finished or self.stopped):
            before = checkpoints.files()
            try:
                self._torch_trainer().fit()
                return
            except Exception as error:
                self._scratch.check_writable()  # This outlasts an outage, and names a full disk.
                tries_left -= 1
                if self._settings.retries and checkpoints.files() != before:
                    tries_left = self._settings.retries
                elif hasattr(error, "worker_failures") or tries_left < 0:
                    raise

    def _torch_trainer(self) -> TorchTrainer:
        placement, settings = self._placement, self._settings
        on_loopback = ray.util.get_node_ip_address() in ("127.0.0.1", "::1")
        one_machine = on_loopback or placement.workers == 1
        return TorchTrainer(
            partial(
                worker.train,
                self.job,
                self._scratch,
                self._log,
                placement.cpus,
                settings.checkpoint_seconds,
                self._deadline,
            ),
            torch_config=worker.OneMachineConfig() if one_machine else TorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.gpus > 0,
                resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
            ),
            run_config=RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's class.
                # Ray Train answers a finished name with its old result, so every start has a new
                # one. Resuming rests on the job's own checkpoints.
                name=f"coalray-{uuid.uuid4().hex[:12]}",
                failure_config=FailureConfig(max_failures=settings.retries),
                callbacks=[_ForwardProgress(self._scratch)],  # type: ignore[list-item]
                worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
                **ray_storage(self._scratch),
            ),
        )
