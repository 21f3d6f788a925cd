"""What runs inside a Ray Train worker."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

from coalray.errors import UserError
from coalray.store.folder import Folder, StorageError
from coalray.training.distributed import DistributedContext
from coalray.training.job import AnyJob
from coalray.training.loop import Attempt, DivergedError
from coalray.training.process import tune_torch

FAILURE = "failure.txt"


def assigned_device() -> torch.device:
    """The GPU that Ray gave to this process, if any."""
    return torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")


def train(
    job: AnyJob, scratch: Folder, cpus: float, checkpoint_seconds: float, deadline: float | None
) -> None:
    """Progress goes to the driver through `scratch`, since Ray Train's reports hold steps up."""
    context = ray.train.get_context()
    tune_torch(cpus)
    device = assigned_device()
    if (
        device.type == "cuda"
    ):  # workers on one node see each other's GPUs, and this says which is ours
        device = ray.train.torch.get_device()
    distributed = DistributedContext(device, context.get_world_rank(), context.get_world_size())
    try:
        job.run(distributed, Attempt(checkpoint_seconds, deadline, lambda now: now.save(scratch)))
    except StorageError:
        raise
    except (DivergedError, UserError) as error:
        # Raised, it would make Ray Train start the workers again, only to meet the same end.
        scratch.write(FAILURE, str(error).encode())


class _OneMachineBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if (count := len(worker_group)) > 1:
            meeting = Path(tempfile.mkdtemp(prefix="coalray-"), "group").as_uri()
            joining = [
                worker_group.execute_single_async(rank, _join_group, meeting, rank, count)
                for rank in range(count)
            ]
            ray.get(joining)


def _join_group(meeting: str, rank: int, count: int) -> None:
    loopback = "lo" if os.uname().sysname == "Linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    backend = "nccl" if assigned_device().type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=count)


@dataclass
class OneMachineConfig(TorchConfig):
    """Workers meet through a file. Ray's own rendezvous opens a port on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OneMachineBackend
