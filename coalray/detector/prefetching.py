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
        self._batches: Iterator[Batch] = iter(())
        self._expected: tuple[int, object] | None = None

    def batch(self, make: Callable[[int], Batch], step: int, inputs: object) -> Batch:
        """Return `make(step)` on the device. `make` must work on the CPU alone.

        `inputs` stands for all else that a batch depends on. The workers have their own copy of
        that, and so are replaced when it changes.
        """
        if self._expected != (step, inputs):
            self._batches = iter(())  # This ends the old workers before the new ones start.
            self._batches = iter(self._loader(make, step))
        self._expected = step + 1, inputs
        images, targets = next(self._batches)
        masks = None if targets.masks is None else self._send(targets.masks)
        on_device = Targets(self._send(targets.boxes), self._send(targets.labels), masks)
        return self._send(images), on_device

    def _loader(self, make: Callable[[int], Batch], first_step: int) -> DataLoader[Batch]:
        return DataLoader(
            _Steps(make),
            batch_size=None,
            sampler=count(first_step),
            num_workers=self.workers,
            pin_memory=self._device.type == "cuda",
            multiprocessing_context="fork",  # The workers then share the decoded photos.
            # A forked process crashes if it collects a CUDA tensor that it inherited.
            worker_init_fn=lambda _: gc.freeze(),
            generator=torch.Generator(),  # The loader would otherwise draw from the global one.
        )

    def _send(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, non_blocking=True)


class _Steps(Dataset[Batch]):
    def __init__(self, make: Callable[[int], Batch]) -> None:
        self._make = make

    def __getitem__(self, step: int) -> Batch:
        return self._make(step)
