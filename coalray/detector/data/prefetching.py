"""Preparing the next steps' batches in worker processes, while a GPU is busy with this step."""

import gc
from collections.abc import Callable, Iterator
from itertools import count

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from coalray.detector.targets import Targets

Batch = tuple[Tensor, Targets]


def spare_cores(device: torch.device) -> int:
    """Count the cores that a step leaves idle. On a CPU it takes them all, and on a GPU one."""
    return torch.get_num_threads() - 1 if device.type == "cuda" else 0


class Prefetcher:
    """Hands out the batches of consecutive steps. Which worker made one does not change it."""

    def __init__(self, workers: int, device: torch.device) -> None:
        self.workers, self._device = workers, device
        self._batches: Iterator[Batch | None] = iter(())
        self._expected: tuple[int, object] | None = None

    def batch(self, make: Callable[[int], Batch], step: int, inputs: object) -> Batch:
        """Return `make(step)` on the device. `make` must work on the CPU alone.

        `inputs` stands for all else that a batch depends on. The workers have their own copy of
        that, and so are replaced when it changes.
        """
        if self._expected != (step, inputs):
            self._end_workers()
            self._batches = self._start_workers(make, step)
        self._expected = step + 1, inputs
        batch = next(self._batches)
        if batch is None:
            self._end_workers()
            raise RuntimeError(
                "/dev/shm has no room for the detector's batches. Enlarge it, as with Docker's "
                "--shm-size=2g, or set cluster.cpus_per_worker=1."
            )
        images, targets = batch
        masks = None if targets.masks is None else self._send(targets.masks)
        on_device = Targets(self._send(targets.boxes), self._send(targets.labels), masks)
        return self._send(images), on_device

    def _start_workers(
        self, make: Callable[[int], Batch], first_step: int
    ) -> Iterator[Batch | None]:
        steps = _Steps(make)
        loader = DataLoader(
            steps,
            batch_size=None,
            sampler=count(first_step),
            num_workers=self.workers,
            pin_memory=self._device.type == "cuda",
            multiprocessing_context="fork",  # The workers then share the decoded photos.
            generator=torch.Generator(),  # The loader would otherwise draw from the global one.
        )
        gc.freeze()  # A forked process crashes if it collects a CUDA tensor that it inherited.
        try:
            return iter(loader)
        finally:
            gc.unfreeze()
            # Only the workers need it, and here it would tie the loader into a cycle with its
            # training. A loader that is collected in a cycle waits five seconds for each worker.
            del steps.make

    def _end_workers(self) -> None:
        self._batches, self._expected = iter(()), None

    def _send(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, non_blocking=True)


class _Steps(Dataset[Batch | None]):
    def __init__(self, make: Callable[[int], Batch]) -> None:
        self.make = make

    def __getitem__(self, step: int) -> Batch | None:
        """Return the step's batch in shared memory, or None if that has no room.

        Left to itself, the loader would drop such a batch and then wait for it for ever.
        """
        images, targets = self.make(step)
        try:
            for tensor in images, *targets:
                if tensor is not None:
                    tensor.share_memory_()
        except RuntimeError:
            return None
        return images, targets
