"""One `TorchTrainer` per job, side by side."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from unittest import mock

import ray
from ray._private import state
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.v2._internal.execution.callback import ControllerCallback
from ray.train.v2.api import data_parallel_trainer

from coalray.config.settings import ClusterSettings
from coalray.pipeline.display import Board, Display, duration
from coalray.ray_backend import worker
from coalray.ray_backend.connect import is_embedded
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
) -> dict[str, str]:
    """Train every job to its end, or by its title's deadline. Gives, by title, why any failed.

    A finished trainer's controller takes up to 12 s to go. Only `cleanup` waits for that.
    """
    # Our checkpoints already cover a lost node, and the watcher costs a process per trainer.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    if is_embedded():
        # Nor need a process per trainer tidy up after a dead driver: the cluster dies with it.
        idle = mock.patch.object(
            data_parallel_trainer, "PlacementGroupCleanerCallback", ControllerCallback
        )
        cleanup.enter_context(idle)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    # The queue is here and not in Ray, where a waiting trainer would hold a 0.6 GB controller.
    waiting = [
        _Trainer(job, placement, settings, scratch, (deadlines or {}).get(job.title))
        for job in jobs
    ]
    running: list[_Trainer] = []
    failures: dict[str, str] = {}
    titles = {job.id: job.title for job in jobs}
    with display.board([job.title for job in jobs]) as board, ExitStack() as leaving:
        leaving.callback(_cut_short, running)
        while waiting or running:
            for trainer in list(waiting):
                before = next(map(titles.get, trainer.job.dependencies), None)
                if before in failures:
                    waiting.remove(trainer)
                    failures[trainer.job.title] = f"it starts from '{before}', which failed"
                    board.show(trainer.job.title, "failed", 0, failures[trainer.job.title])
                elif len(running) < placement.at_once and all(
                    other.job.title != before for other in waiting + running
                ):
                    waiting.remove(trainer)
                    running.append(trainer)
                    trainer.start()
            time.sleep(_POLL_SECONDS)
            for trainer in list(running):
                if trainer.is_alive() and not trainer.has_finished():
                    trainer.show(board)
                    continue
                running.remove(trainer)
                cleanup.callback(trainer.join)
                if trainer.failure:
                    failures[trainer.job.title] = trainer.failure
                    board.show(trainer.job.title, "failed", 0, trainer.failure)
                else:
                    board.show(
                        trainer.job.title,
                        "done",
                        1,
                        f"in {duration(time.monotonic() - trainer.began)}",
                    )
    return failures


def _cut_short(running: "list[_Trainer]") -> None:
    """Ray ends the whole process, with a crash report, if a thread calls it while it shuts down.

    Ray Train cannot stop a `fit` off the main thread, but one returns when its controller dies.
    """
    for trainer in running:
        trainer.stopped = True
    core = ray._private.worker.global_worker.core_worker  # type: ignore[attr-defined]
    patience = time.monotonic() + _STOP_SECONDS
    while any(trainer.is_alive() for trainer in running) and time.monotonic() < patience:
        for actor in state.actors(job_id=core.get_current_job_id()).values():
            if actor["ActorClassName"] == "TrainController" and actor["State"] != "DEAD":
                core.kill_actor(ray.ActorID.from_hex(actor["ActorID"]), True)
        time.sleep(0.2)


class _Trainer(threading.Thread):
    """`fit` blocks, so each trainer has a thread of the driver."""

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
        self.failure: str | None = None
        self.began = 0.0
        self.stopped = False

    def run(self) -> None:
        self.began = time.monotonic()
        try:
            self._fit()
            if not self.job.finished:
                self.failure = self._scratch.read(worker.FAILURE).decode()
        except Exception as error:  # whatever ends one trainer must not end the others
            self.failure = _cause(error)
        with suppress(StorageError):
            self._scratch.clear()

    def has_finished(self) -> bool:
        with suppress(StorageError):
            return self.job.finished
        return False

    def _fit(self) -> None:
        """Ray Train replaces lost workers so many times. On spot nodes, a long job needs more.

        So a trainer that has made headway starts again however often it is cut down. So does one
        whose controller failed, which Ray Train leaves alone: on a storage error, for one.
        """
        checkpoints, spare = self.job.folder / "checkpoints", self._settings.retries
        while not (self.job.finished or self.stopped):
            before = checkpoints.files()
            try:
                self._torch_trainer().fit()
                return
            except Exception as error:
                self._scratch.check_writable()  # sits out an outage, and names a full disk plainly
                spare -= 1
                if self._settings.retries and checkpoints.files() != before:
                    spare = self._settings.retries
                elif hasattr(error, "worker_failures") or spare < 0:
                    raise

    def show(self, board: Board) -> None:
        try:
            progress = Progress.find(self._scratch)
        except StorageError:
            return
        if progress is None:
            if not board.has_begun(self.job.title):
                board.show(self.job.title, "starting", 0, str(self._placement))
            return
        detail = f"{progress.step}/{progress.steps}  {duration(progress.seconds_left)} left"
        if self._placement.gpus and progress.device == "cpu":
            detail += "  ON A CPU: torch cannot use this node's GPU"
        if progress.resumed_from:
            detail += f"  resumed at {progress.resumed_from}"
        detail += "".join(f"  {name} {value:.2f}" for name, value in progress.losses.items())
        board.show(self.job.title, "training", progress.step / progress.steps, detail)

    def _torch_trainer(self) -> TorchTrainer:
        placement, settings = self._placement, self._settings
        on_loopback = ray.util.get_node_ip_address() in ("127.0.0.1", "::1")
        return TorchTrainer(
            partial(
                worker.train,
                self.job,
                self._scratch,
                placement.cpus,
                settings.checkpoint_seconds,
                self._deadline,
            ),
            torch_config=(
                worker.OneMachineConfig()
                if on_loopback or placement.workers == 1
                else TorchConfig()
            ),
            scaling_config=ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.gpus > 0,
                resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
            ),
            run_config=RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's class
                # Ray Train answers a finished name with its old result, so every start has a new
                # one. Resuming rests on the job's own checkpoints.
                name=f"coalray-{uuid.uuid4().hex[:12]}",
                failure_config=FailureConfig(max_failures=settings.retries),
                worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
                **ray_storage(self._scratch),
            ),
        )


def _cause(error: Exception) -> str:
    """The line that names the worker's own exception, out of Ray's nested tracebacks."""
    inner = next(iter(getattr(error, "worker_failures", {}).values()), error)
    lines = [line for line in str(inner).splitlines() if line.strip() and not line[0].isspace()]
    named = [line for line in lines if line.partition(":")[0].endswith("Error")]
    return (named or lines or [type(inner).__name__])[-1][:300]
