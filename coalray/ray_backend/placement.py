"""How many trainers run at once, and with what, from what the cluster has or can add."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coalray.config.settings import ClusterSettings
from coalray.errors import UserError
from coalray.training.job import AnyJob

_MOST_CPUS_BESIDE_A_GPU = 4
_MOST_CPUS = 16
"""Networks this small gain nothing from more threads."""
LEAST_BATCH = 2
"""BatchNorm and the minibatch standard deviation both need two images."""
_LEAST_USEFUL_BATCH = 4
_DRIVER_BYTES = 1.5e9
_CONTROLLER_BYTES = 0.7e9
"""This covers a trainer's controller and the two small helpers that Ray Train starts for it."""
_ROUNDING_ERROR = 1e-6


class Node(NamedTuple):
    cpus: float
    gpus: float

    def __str__(self) -> str:
        return _amounts(self.cpus, self.gpus)


@dataclass(frozen=True)
class Placement:
    workers: int
    """The data-parallel workers of each trainer."""
    cpus: float
    """The cores of each worker."""
    gpus: float
    """The GPUs of each worker, which may be a fraction of one."""
    at_once: int
    """How many trainers fit side by side. The rest wait their turn."""

    def __str__(self) -> str:
        each = _amounts(self.cpus, self.gpus)
        return each if self.workers == 1 else f"{self.workers} workers with {each} each"


def place(
    batches: Sequence[int],
    nodes: Sequence[Node],
    wanted: ClusterSettings,
    gpus_up: float = math.inf,
) -> Placement:
    """Choose one placement for trainers with these batch sizes.

    A trainer's workers must all start together, so it is given several only from the GPUs that are
    up. Those that an autoscaler may add might never come.
    """
    trainers, total_gpus = len(batches), int(sum(node.gpus for node in nodes))
    whole_gpus = wanted.gpus_per_worker in (None, 1)
    gpus_each = int(min(total_gpus, gpus_up)) // trainers if whole_gpus else 1
    workers = wanted.workers or _most_workers(batches, gpus_each)
    for batch in batches:
        if batch % workers or batch // workers < LEAST_BATCH:
            raise UserError(
                f"A batch of {batch} does not divide into {workers} equal parts of "
                f"{LEAST_BATCH} or more. Change cluster.workers or the batch."
            )
    gpus = wanted.gpus_per_worker
    if gpus is None and total_gpus and workers == 1:
        trainers_per_gpu = min(math.ceil(trainers / total_gpus), wanted.trainers_per_gpu)
        gpus = _in_whole_percent(1 / trainers_per_gpu)
    elif gpus is None:
        gpus = min(1, total_gpus)
    if workers > 1 and 0 < gpus < 1:
        raise UserError("Data-parallel workers cannot share a GPU. Set cluster.gpus_per_worker=1.")
    cpus = wanted.cpus_per_worker or _cpus_per_worker(trainers * workers, gpus, nodes)
    at_once = sum(workers_that_fit(node, cpus, gpus) for node in nodes) // workers
    if not at_once:
        total = _amounts(sum(node.cpus for node in nodes), total_gpus, name_gpus=gpus > 0)
        raise UserError(
            f"A trainer needs {Placement(workers, cpus, gpus, 0)}, and the cluster has {total} on "
            f"{_count(len(nodes), 'node')}. Lower the cluster.* settings, or add nodes."
        )
    return Placement(workers, cpus, gpus, at_once)


def place_job(job: AnyJob, placement: Placement, wanted: ClusterSettings) -> Placement:
    """Return what one job takes of the placement that its stage has."""
    if wanted.workers or job.takes_spare_gpus:
        return placement
    return replace(placement, workers=1)


def within_memory(placement: Placement, driver_memory: float) -> Placement:
    """Run no more trainers at once than the driver's node has memory for their controllers."""
    return replace(placement, at_once=min(placement.at_once, controllers_that_fit(driver_memory)))


def controllers_that_fit(driver_memory: float) -> int:
    controllers = (driver_memory - _DRIVER_BYTES) / _CONTROLLER_BYTES
    return max(1, int(min(controllers, sys.maxsize)))


def _most_workers(batches: Sequence[int], limit: int) -> int:
    limit = min(limit, min(batches) // _LEAST_USEFUL_BATCH)
    return max((n for n in range(1, limit + 1) if math.gcd(*batches) % n == 0), default=1)


def _cpus_per_worker(workers: int, gpus: float, nodes: Sequence[Node]) -> float:
    if gpus:
        available = [
            node.cpus / (node.gpus * int(1 / gpus)) for node in nodes if node.gpus and node.cpus
        ]
        cpus = min(min(available, default=1), _MOST_CPUS_BESIDE_A_GPU)
        # Above one core, Ray takes only whole ones.
        return int(cpus) if cpus >= 1 else _in_whole_percent(cpus)
    fitting = (
        cpus
        for cpus in range(_MOST_CPUS, 0, -1)
        if sum(workers_that_fit(node, cpus, 0) for node in nodes) >= workers
    )
    return next(fitting, 1)


def workers_that_fit(node: Node, cpus: float, gpus: float) -> int:
    by_cpus = int(node.cpus / cpus + _ROUNDING_ERROR)
    if not gpus:
        return by_cpus
    return min(by_cpus, int(node.gpus) * int(1 / gpus + _ROUNDING_ERROR))


def _in_whole_percent(fraction: float) -> float:
    """Round down, so that the parts never add up to more than the whole."""
    return math.floor(100 * fraction) / 100


def _amounts(cpus: float, gpus: float, name_gpus: bool = False) -> str:
    """Describe cores and GPUs. No GPUs go unmentioned, unless `name_gpus` is set."""
    if gpus or name_gpus:
        return f"{_count(cpus, 'CPU')} and {_count(gpus, 'GPU')}"
    return _count(cpus, "CPU")


def _count(amount: float, thing: str) -> str:
    return f"{amount:g} {thing}{'' if 0 < amount <= 1 else 's'}"
