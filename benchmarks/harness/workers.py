"""Processes that train and make images without Ray, each on one core and any GPU."""

import gc
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

import torch

from coalray.synth.job import SynthJob
from coalray.training.distributed import DistributedContext
from coalray.training.job import AnyJob
from coalray.training.process import WORKER_ENVIRONMENT, tune_torch

T = TypeVar("T")
_LEAST_PARTS = 3
"""A process makes at least so many parts of a set, since it must first read all the photos."""


class Workers(ProcessPoolExecutor):
    """Several threads may ask for the same work. It is done once, unless it is stored."""

    def __init__(self, count: int) -> None:
        os.environ.update(WORKER_ENVIRONMENT)
        super().__init__(count, multiprocessing.get_context("spawn"), tune_torch, (1,))
        self._count, self._lock = count, threading.Lock()
        self._submitted: dict[Hashable, Future[Any]] = {}

    def once(self, key: Hashable, work: Callable[..., T], *arguments: object) -> Future[T]:
        with self._lock:
            if key not in self._submitted:
                self._submitted[key] = self.submit(work, *arguments)
            return self._submitted[key]

    def train(self, jobs: Sequence[AnyJob]) -> None:
        """Train jobs that do not depend on each other."""
        for training in [self.once(job.id, _train, job) for job in jobs if not job.finished]:
            training.result()

    def generate(self, job: SynthJob) -> None:
        if job.finished:
            return
        count = max(1, min(self._count, job.parts // _LEAST_PARTS))
        shares = [range(first, job.parts, count) for first in range(count)]
        for making in [self.once((str(job.folder), own), _make, job, own) for own in shares]:
            making.result()
        self.once(str(job.folder), job.finish).result()


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _train(job: AnyJob) -> None:
    started = time.monotonic()
    job.run(DistributedContext(_device()))
    print(f"{job.title}: {time.monotonic() - started:.0f} s, {job.folder}", file=sys.stderr)
    gc.collect()
    torch.cuda.empty_cache()


def _make(job: SynthJob, parts: range) -> None:
    mixer = job.mixer(_device())
    for part in sorted(set(parts) & set(job.missing_parts())):
        job.make(part, mixer)
