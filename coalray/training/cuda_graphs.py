"""Replaying a training step as a CUDA graph.

A step launches thousands of small kernels, and Python takes longer to launch them than a GPU takes
to run them. A graph records them once, and launches them all in one call.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from coalray.training.distributed import DistributedContext

Update = Callable[..., dict[str, Tensor]]
"""Takes a batch's tensors, steps the optimizers, and returns the losses by name."""


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    losses: dict[str, Tensor]


def can_replay(distributed: DistributedContext) -> bool:
    """Several workers take plain steps, since DDP decides on the host what to send."""
    return distributed.device.type == "cuda" and distributed.world_size == 1


class GraphedStep:
    """Runs an update, and replays it whenever the same variant comes again with the same shapes.

    A replay runs no Python. So an update must never make the host wait for the GPU, and it may
    depend only on tensors, on the learning rates, on `random` or torch's own random state, and on
    what its variant stands for.
    """

    def __init__(
        self,
        distributed: DistributedContext,
        optimizers: Sequence[Optimizer],
        random: torch.Generator | None = None,
    ) -> None:
        self.enabled = can_replay(distributed)
        self._optimizers, self._random = optimizers, random
        self._seen: set[Hashable] = set()
        self._recordings: dict[Hashable, _Recording] = {}
        if self.enabled:
            self._stream = torch.cuda.Stream(distributed.device)
            self._rates = [torch.zeros((), device=distributed.device) for _ in self._groups]

    def __call__(
        self, update: Update, inputs: Sequence[Tensor], variant: Hashable = None
    ) -> dict[str, Tensor]:
        if not self.enabled:
            return update(*inputs)
        key = variant, *(tensor.shape for tensor in inputs)
        if key not in self._seen:
            self._seen.add(key)
            return self._warm_up(update, inputs)
        if key not in self._recordings:
            self._recordings[key] = self._record(update, inputs)
        recording = self._recordings[key]
        for own, given in zip(recording.inputs, inputs, strict=True):
            own.copy_(given)
        for rate, group in zip(self._rates, self._groups, strict=True):
            rate.fill_(group["lr"])
        recording.graph.replay()
        return {name: loss.clone() for name, loss in recording.losses.items()}

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _warm_up(self, update: Update, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Take a plain step, in which cuDNN chooses kernels and the optimizers make their state."""
        if self._recordings:  # They hold as much memory as this step needs, so they make way.
            self._recordings.clear()
            torch.cuda.empty_cache()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            losses = update(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return losses

    def _record(self, update: Update, inputs: Sequence[Tensor]) -> _Recording:
        """Record the update without running it. Recordings share memory, as no two run at once."""
        graph, own = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        if self._random:
            graph.register_generator_state(self._random)
        pool = next((other.graph.pool() for other in self._recordings.values()), None)
        # Other threads, such as a data loader's, may go on using the GPU meanwhile.
        recording = torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local")
        with self._rates_on_the_device(), recording:
            return _Recording(graph, own, update(*own))

    @contextmanager
    def _rates_on_the_device(self) -> Iterator[None]:
        """Have the optimizers read their rates from tensors, since a number would be recorded."""
        options = [dict(group) for group in self._groups]
        for group, rate in zip(self._groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        yield
        for group, before in zip(self._groups, options, strict=True):
            group.clear()
            group.update(before)
