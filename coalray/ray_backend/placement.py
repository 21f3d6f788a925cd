"""How many trainers run at once, and with what, from what the cluster has or can add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coalray.config.settings import ClusterSettings
from coalray.errors import UserError

_MOST_CPUS_BESIDE_A_GPU = 4
_MOST_CPUS = 16
"""Networks this small gain nothing from more threads."""
_LEAST_BATCH = 2
"""BatchNorm and the discriminator's spread both need two images."""
_LEAST_USEFUL_BATCH = 4


class Node(NamedTuple):
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: float
    gpus: float
    """Both per worker."""
    at_once: int
    """Trainers that fit side by side. The rest wait their turn."""

    def __str__(self) -> str:
        each = _amounts(self.cpus, self.gpus)
        return each if self.workers == 1 else f"{self.workers} workers with {each} each"


def place(
    batches: Sequence[int],
    nodes: Sequence[Node],
    wanted: ClusterSettings,
    gpus_up: float = math.inf,
) -> Placement:
    """One placement for trainers with these batch sizes.

    A trainer's workers must all start together, so it is given several only from the GPUs that are
    up. Those that an autoscaler may add might never come.
    """
    trainers, total_gpus = len(batches), int(sum(node.gpus for node in nodes))
    spare = int(min(total_gpus, gpus_up)) // trainers if wanted.gpus_per_worker in (None, 1) else 1
    workers = wanted.workers or _most_workers(batches, spare)
    for batch in batches:
        if batch % workers or batch // workers < _LEAST_BATCH:
            raise UserError(
                f"A batch of {batch} does not divide into {workers} equal parts of "
                f"{_LEAST_BATCH} or more. Change cluster.workers or the batch."
            )
    gpus = wanted.gpus_per_worker
    if gpus is None and total_gpus and workers == 1:
        gpus = 100 // min(math.ceil(trainers / total_gpus), wanted.trainers_per_gpu) / 100
    elif gpus is None:
        gpus = min(1, total_gpus)
    if workers > 1 and 0 < gpus < 1:
        raise UserError("Data-parallel workers cannot share a GPU. Set cluster.gpus_per_worker=1.")
    cpus = wanted.cpus_per_worker or _share_of_cores(trainers * workers, gpus, nodes)
    if not (at_once := sum(_room(node, cpus, gpus) for node in nodes) // workers):
        total_cpus = sum(node.cpus for node in nodes)
        raise UserError(
            f"A trainer needs {Placement(workers, cpus, gpus, 0)}, and the cluster has "
            f"{_amounts(total_cpus, total_gpus, always=gpus > 0)} on {_count(len(nodes), 'node')}. "
            "Lower the cluster.* settings, or add nodes."
        )
    return Placement(workers, cpus, gpus, at_once)


def _most_workers(batches: Sequence[int], limit: int) -> int:
    limit = min(limit, min(batches) // _LEAST_USEFUL_BATCH)
    return max((n for n in range(1, limit + 1) if math.gcd(*batches) % n == 0), default=1)


def _share_of_cores(workers: int, gpus: float, nodes: Sequence[Node]) -> float:
    if gpus:
        shares = [
            node.cpus / (node.gpus * int(1 / gpus)) for node in nodes if node.gpus and node.cpus
        ]
        share = min(min(shares, default=1), _MOST_CPUS_BESIDE_A_GPU)
        return int(share) or math.floor(share * 100) / 100  # above one, Ray takes only whole cores
    fitting = (
        cpus
        for cpus in range(_MOST_CPUS, 0, -1)
        if sum(_room(node, cpus, 0) for node in nodes) >= workers
    )
    return next(fitting, 1)


def _room(node: Node, cpus: float, gpus: float) -> int:
    by_cpus = int(node.cpus / cpus + 1e-6)
    return min(by_cpus, int(node.gpus) * int(1 / gpus + 1e-6)) if gpus else by_cpus


def _amounts(cpus: float, gpus: float, always: bool = False) -> str:
    return _count(cpus, "CPU") + (f" and {_count(gpus, 'GPU')}" if gpus or always else "")


def _count(amount: float, thing: str) -> str:
    return f"{amount:g} {thing}{'' if 0 < amount <= 1 else 's'}"
