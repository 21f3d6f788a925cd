"""Checking a machine's versions, disk and memory, and that it can take a training step."""

import platform
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version

import torch

from coalray import __version__
from coalray.config.detector import DetectorSettings
from coalray.config.settings import Settings
from coalray.detector.data.prefetching import Prefetcher
from coalray.pipeline.doctor.findings import Finding
from coalray.pipeline.doctor.rehearsal import detector_training, generator_training
from coalray.training.distributed import DistributedContext
from coalray.training.loop import Training

_LEAST_FREE_DISK = 5e9
_GPU_BYTES_BEYOND_A_STEP = 4e9
"""A whole training also holds CUDA's context, its recorded steps and its evaluations' memory.
A generator of the gpu preset was measured at about 6 GB, of which its step takes 2."""
_CAUSE_CHARACTERS = 300
_BATCHES_PER_WORKER = 2
"""A worker prepares this many batches ahead."""


def versions() -> dict[str, str]:
    """Return the versions that all nodes must share, without a build's suffix such as +cpu."""
    libraries = {name: version(name).partition("+")[0] for name in ("ray", "torch", "timm")}
    return {"coalray": __version__, "Python": platform.python_version(), **libraries}


def check_versions(drivers: Mapping[str, str]) -> Finding:
    own = versions()
    differing = [
        f"{name} is {own.get(name)} here and {theirs} on the driver"
        for name, theirs in drivers.items()
        if own.get(name) != theirs
    ]
    if differing:
        detail = f"{'; '.join(differing)}. Give every node the same image."
        return Finding(check="versions", status="failed", detail=detail)
    listed = ", ".join(f"{name} {number}" for name, number in own.items())
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    return Finding(check="versions", status="ok", detail=f"{listed}. torch is built {build}.")


def check_disk() -> Finding:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    detail = f"{_gigabytes(free)} are free in {folder}."
    if free >= _LEAST_FREE_DISK:
        return Finding(check="disk", status="ok", detail=detail)
    detail += " Ray's logs and the decoded training images go there. Make room, or set TMPDIR."
    return Finding(check="disk", status="warning", detail=detail)


def check_training(settings: Settings, device: torch.device) -> list[Finding]:
    """Take one step of each training at its full size."""
    generator = partial(generator_training, settings.generator)
    detector = partial(detector_training, settings.detector)
    return [_take_step("generator", generator, device), _take_step("detector", detector, device)]


def check_prefetching(settings: DetectorSettings, device: torch.device, workers: int) -> Finding:
    """Have worker processes send batches to the device, as for photos that do not fit on it."""
    try:
        training = detector_training(settings, DistributedContext())
        training.prefetcher = Prefetcher(workers, device)
        for step in range(_BATCHES_PER_WORKER * workers):
            training.batch(step, training.steps)
    except Exception as error:
        # An error in a worker arrives as its whole traceback, which ends with the cause.
        cause = str(error).strip().rpartition("\n")[2]
        return Finding(check="prefetching", status="failed", detail=cause[:_CAUSE_CHARACTERS])
    detail = "Worker processes can prepare the detector's batches."
    return Finding(check="prefetching", status="ok", detail=detail)


def check_memory(available: float, trainers: int) -> Finding:
    """Say whether so many processes fit that each grow as large as this one has."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else 1024 * peak
    remedy = "Add memory, or raise cluster.cpus_per_worker so that fewer trainers share a node."
    return _room("memory", available, peak_bytes, trainers, remedy)


def check_gpu_memory(device: torch.device, trainers: int) -> Finding:
    """Say whether so many whole trainings fit on the GPU, from the steps that it has just taken."""
    total = torch.cuda.get_device_properties(device).total_memory
    each = torch.cuda.max_memory_allocated(device) + _GPU_BYTES_BEYOND_A_STEP
    setting = "cluster.trainers_per_gpu" if trainers > 1 else "generator.batch and detector.batch"
    return _room("GPU memory", total, each, trainers, f"Lower {setting}.")


def _take_step(
    name: str, build: Callable[[DistributedContext], Training], device: torch.device
) -> Finding:
    distributed = DistributedContext(device)
    try:
        # In a schedule of one step, a generator has grown to its final size.
        build(distributed).step(0, 1)
        finite = not distributed.diverged
    except Exception as error:  # Whatever stops the step is the finding.
        cause = str(error).strip().partition("\n")[0]
        detail = f"{type(error).__name__}: {cause[:_CAUSE_CHARACTERS]}"
        return Finding(check=name, status="failed", detail=detail)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    if not finite:
        detail = f"A step on {hardware} gave a loss or a gradient that is not finite."
        return Finding(check=name, status="failed", detail=detail)
    return Finding(check=name, status="ok", detail=f"It took a training step on {hardware}.")


def _room(check: str, available: float, each: float, trainers: int, remedy: str) -> Finding:
    detail = (
        f"A trainer needs about {_gigabytes(each)} of {_gigabytes(available)}, and up to "
        f"{trainers} would run at once."
    )
    if trainers * each <= available:
        return Finding(check=check, status="ok", detail=detail)
    return Finding(check=check, status="warning", detail=f"{detail} {remedy}")


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"
