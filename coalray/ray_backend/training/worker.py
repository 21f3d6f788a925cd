"""What runs inside a Ray Train worker."""

import gc
import os
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig

from coalray.errors import UserError
from coalray.ray_backend.logs import Log
from coalray.ray_backend.training.mailbox import Mailbox
from coalray.store.folder import StorageError
from coalray.training.distributed import DistributedContext
from coalray.training.history import Progress
from coalray.training.job import AnyJob
from coalray.training.loop import Attempt, DivergedError
from coalray.training.process import tune_torch


def assigned_device() -> torch.device:
    """Return the GPU that Ray gave to this process, which must work, or the CPU if it gave none."""
    fault = gpu_fault()
    if fault:
        raise UserError(fault)
    return torch.device("cuda" if ray.get_gpu_ids() else "cpu")


def gpu_fault() -> str | None:
    """Say in one line why torch cannot use the GPU that Ray gave to this process, if it cannot.

    This runs a kernel, because `torch.cuda.is_available` passes a GPU that is too old for torch.
    """
    if not ray.get_gpu_ids():
        return None
    try:
        torch.ones(1, device="cuda").item()
    except Exception as error:  # A torch without CUDA raises AssertionError.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        # The cause is cut short because Ray Train broadcasts at most 1 kB.
        return (
            f"torch {torch.__version__}, built {build}, cannot use the GPU on "
            f"{socket.gethostname()}: {cause:.300}. See 'GPUs' in docs/kubernetes.md, or use CPUs "
            "with --preset cpu --set cluster.gpus_per_worker=0."
        )
    return None


def _trainer_device() -> torch.device:
    """Return this worker's device. Every worker of a trainer must call this at the same point."""
    if not ray.get_gpu_ids():
        return torch.device("cpu")
    fault = gpu_fault()
    first_workers_fault = broadcast_from_rank_zero(fault or "")
    if first_workers_fault:
        raise UserError(first_workers_fault)
    if fault:
        # The first worker has gone on, and only a restart by Ray Train can stop it.
        raise RuntimeError(fault)
    # Workers on one node see each other's GPUs, and Ray Train knows which one is ours.
    return ray.train.torch.get_device()


def announce(job: AnyJob, device: torch.device) -> None:
    """Begin a worker's log with what a reader needs in order to debug it."""
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    sys.stderr.write(
        f"Training {job.title} on {hardware}, with torch {torch.__version__} built for CUDA "
        f"{torch.version.cuda} and {torch.get_num_threads()} threads. "
        f"Ray granted the GPUs {ray.get_gpu_ids()}.\n"
    )


def train(
    jobs: Sequence[AnyJob],
    logs: Sequence[Log],
    mailbox: Mailbox,
    cpus: float,
    checkpoint_seconds: float,
) -> None:
    """Train whichever of the jobs the driver assigns, one after another, until it has no more.

    Starting a trainer takes longer than a short job does, so one trainer serves many.
    """
    context, failure = ray.train.get_context(), None
    rank, world_size = context.get_world_rank(), context.get_world_size()
    tune_torch(cpus)
    while True:
        order = broadcast_from_rank_zero(mailbox.ask(failure) if rank == 0 else None)
        assert order is not None
        if order.job is None:
            return
        job, failure = jobs[order.job], None
        deadline = None if order.seconds is None else time.monotonic() + order.seconds
        with logs[order.job].capture(rank):
            try:
                device = _trainer_device()
                announce(job, device)
                attempt = Attempt(
                    checkpoint_seconds, deadline, order.least_seconds, partial(_report, job)
                )
                job.run(DistributedContext(device, rank, world_size), attempt)
            except StorageError:
                raise
            except (DivergedError, UserError) as error:
                # If this were raised, Ray Train would restart the workers, only to fail alike.
                traceback.print_exc()
                failure = str(error)
        gc.collect()
        torch.cuda.empty_cache()


def _report(job: AnyJob, progress: Progress) -> None:
    ray.train.report({"job": job.id, **progress.model_dump(exclude={"format_version", "job"})})


class _OneMachineBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        world_size = len(worker_group)
        if world_size > 1:
            rendezvous = Path(tempfile.mkdtemp(prefix="coalray-"), "group").as_uri()
            joining = [
                worker_group.execute_single_async(rank, _join_group, rendezvous, rank, world_size)
                for rank in range(world_size)
            ]
            ray.get(joining)


def _join_group(rendezvous: str, rank: int, world_size: int) -> None:
    loopback = "lo" if os.uname().sysname == "Linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    backend = "nccl" if ray.get_gpu_ids() and torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend, rendezvous, rank=rank, world_size=world_size)


@dataclass
class OneMachineConfig(TorchConfig):
    """Workers meet through a file, because Ray's own rendezvous opens a port on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OneMachineBackend
