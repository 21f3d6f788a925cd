"""One Ray Train `TorchTrainer`, whose workers train the jobs that the driver assigns to them."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, UserCallback
from ray.train.torch import TorchConfig, TorchTrainer

from coalray.config.settings import ClusterSettings
from coalray.ray_backend.logs import Log
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.storage import new_scratch_name, ray_storage
from coalray.ray_backend.training import worker
from coalray.ray_backend.training.mailbox import Mailbox
from coalray.store.folder import Folder, StorageError
from coalray.training.history import Progress
from coalray.training.job import AnyJob
from coalray.training.process import WORKER_ENVIRONMENT


class _ForwardProgress(UserCallback):
    """Passes what workers report from the controller to the driver, which `fit` tells nothing."""

    def __init__(self, scratch: Folder) -> None:
        self._scratch = scratch

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        with suppress(StorageError):
            Progress.model_validate(metrics[0]).save(self._scratch)


class Trainer(threading.Thread):
    """`fit` blocks until the workers are dismissed, so each trainer has a thread of the driver."""

    def __init__(
        self,
        jobs: Sequence[AnyJob],
        logs: Sequence[Log],
        placement: Placement,
        settings: ClusterSettings,
        scratch: Folder,
    ) -> None:
        super().__init__(daemon=True)
        self._jobs, self._logs, self.placement, self._settings = jobs, logs, placement, settings
        # Ray Train answers a finished name with its old result, so every trainer has a new one.
        # Resuming rests on the jobs' own checkpoints.
        self._run_name = new_scratch_name()
        self._scratch = scratch / self._run_name
        self.mailbox = Mailbox(self._scratch)
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            self._torch_trainer().fit()
        except Exception as error:  # Whatever ends one trainer must not end the others.
            self.error = error
            try:
                self._scratch.check_writable()  # This outlasts an outage, and names a full disk.
            except StorageError as cause:
                self.error = cause
        with suppress(StorageError):
            self._scratch.clear()

    def progress(self) -> Progress | None:
        return Progress.find(self._scratch)

    def _torch_trainer(self) -> TorchTrainer:
        placement, settings = self.placement, self._settings
        on_loopback = ray.util.get_node_ip_address() in ("127.0.0.1", "::1")
        one_machine = on_loopback or placement.workers == 1
        return TorchTrainer(
            partial(
                worker.train,
                self._jobs,
                self._logs,
                self.mailbox,
                placement.cpus,
                settings.checkpoint_seconds,
            ),
            torch_config=worker.OneMachineConfig() if one_machine else TorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.gpus > 0,
                resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
            ),
            run_config=RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's class.
                name=self._run_name,
                failure_config=FailureConfig(max_failures=settings.retries),
                callbacks=[_ForwardProgress(self._scratch)],  # type: ignore[list-item]
                worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
                **ray_storage(self._scratch),
            ),
        )
