"""One `TorchTrainer` per job, side by side."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow.fs
import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer

from coalray.config.settings import ClusterSettings
from coalray.data import s3
from coalray.data.storage import Folder, StorageError
from coalray.pipeline import worker
from coalray.pipeline.display import Board, Display, duration
from coalray.pipeline.placement import Placement
from coalray.training.job import AnyJob
from coalray.training.record import Progress

_POLL_SECONDS = 1


def train_all(
    jobs: Sequence[AnyJob],
    placement: Placement,
    settings: ClusterSettings,
    scratch: Folder,
    display: Display,
    deadlines: Mapping[str, float] | None = None,
) -> dict[str, str]:
    """Train every job to its end, or by its title's deadline. Gives, by title, why any failed."""
    # Our checkpoints already cover a lost node, and the watcher costs a process per trainer.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    # The queue is here and not in Ray, where a waiting trainer would hold a 0.6 GB controller.
    waiting = [
        _Trainer(job, placement, settings, scratch, (deadlines or {}).get(job.title))
        for job in jobs
    ]
    running: list[_Trainer] = []
    failures = {}
    with display.board([job.title for job in jobs]) as board:
        while waiting or running:
            while waiting and len(running) < placement.at_once:
                running.append(waiting.pop(0))
                running[-1].start()
            time.sleep(_POLL_SECONDS)
            for trainer in list(running):
                if trainer.is_alive():
                    trainer.show(board)
                    continue
                running.remove(trainer)
                if trainer.failure:
                    failures[trainer.job.title] = trainer.failure
                    board.show(trainer.job.title, "failed", 0, trainer.failure)
                else:
                    board.show(trainer.job.title, "done", 1, f"in {duration(trainer.seconds)}")
    return failures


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
        # Ray Train answers a finished name with its old result, so every start has a new one.
        # Resuming rests on the job's own checkpoints.
        super().__init__(name=f"coalray-{uuid.uuid4().hex[:12]}", daemon=True)
        self.job, self._placement, self._settings = job, placement, settings
        self._scratch, self._deadline = scratch / self.name, deadline
        self.failure: str | None = None
        self.seconds = 0.0

    def run(self) -> None:
        started = time.monotonic()
        try:
            self._torch_trainer().fit()
            if not self.job.finished:
                self.failure = self._scratch.read(worker.FAILURE).decode()
        except Exception as error:  # whatever ends one trainer must not end the others
            self.failure = _cause(error)
        with suppress(StorageError):
            self._scratch.clear()
        self.seconds = time.monotonic() - started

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
                name=self.name,
                failure_config=FailureConfig(max_failures=settings.retries),
                worker_runtime_env={"env_vars": worker.WORKER_ENVIRONMENT},
                **_ray_storage(self._scratch),
            ),
        )


def _ray_storage(folder: Folder) -> dict[str, Any]:
    if not isinstance(folder, s3.S3Folder):
        return {"storage_path": str(folder)}
    # Left to itself, pyarrow would ask AWS for the bucket's region, whatever the endpoint.
    store = s3.client().meta
    region = "us-east-1" if store.region_name == "aws-global" else store.region_name
    on_aws = store.endpoint_url.endswith(".amazonaws.com")
    filesystem = pyarrow.fs.S3FileSystem(
        region=pyarrow.fs.resolve_s3_region(folder.bucket) if on_aws else region,
        endpoint_override=None if on_aws else store.endpoint_url,
    )
    return {"storage_path": f"{folder.bucket}/{folder.prefix}", "storage_filesystem": filesystem}


def _cause(error: Exception) -> str:
    """The line that names the worker's own exception, out of Ray's nested tracebacks."""
    inner = next(iter(getattr(error, "worker_failures", {}).values()), error)
    lines = [line for line in str(inner).splitlines() if line.strip() and not line[0].isspace()]
    named = [line for line in lines if line.partition(":")[0].endswith("Error")]
    return (named or lines or [type(inner).__name__])[-1][:300]
