"""What the connected cluster has, and whether all of it can reach the run folder."""

import math
import uuid
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from coalray.errors import UserError
from coalray.ray_backend.connect import is_embedded
from coalray.ray_backend.node_types import possible_workers
from coalray.ray_backend.placement import Node
from coalray.store.folder import Folder

NodeRecord = dict[str, Any]
"""An entry of `ray.nodes()`."""


def live_records() -> list[NodeRecord]:
    return [record for record in ray.nodes() if record["Alive"]]


def own_record() -> NodeRecord:
    """Return the record of this process's node."""
    here = ray.get_runtime_context().get_node_id()
    (record,) = (record for record in ray.nodes() if record["NodeID"] == here)
    return record


def node_of(record: NodeRecord) -> Node:
    return Node(record["Resources"].get("CPU", 0), record["Resources"].get("GPU", 0))


def wait_for_a_worker(say: Callable[[str], None]) -> None:
    if not any(node.cpus for node in _nodes_up()):
        say("The cluster has no worker yet. Waiting for one.")
        ray.get(_occupy_a_core.remote())


def gpus_up() -> int:
    return int(sum(node.gpus for node in _nodes_up()))


def node_memory() -> float:
    """Return the bytes of memory that Ray counts on this process's node."""
    return own_record()["Resources"].get("memory", math.inf)


def cluster_nodes() -> list[Node]:
    """List the nodes that are up, or those at the autoscaler's limit if that is known and more."""
    possible = [] if is_embedded() else possible_workers()
    return max(
        _nodes_up(),
        possible,
        key=lambda nodes: (sum(n.gpus for n in nodes), sum(n.cpus for n in nodes)),
    )


def _nodes_up() -> list[Node]:
    return list(map(node_of, live_records()))


@ray.remote(num_cpus=1)
def _occupy_a_core() -> None:
    """Do nothing. Asking for this task makes an autoscaler add a node."""


def check_shared(folder: Folder) -> None:
    """Check that every node sees what the driver writes, since stages talk only through files."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in live_records() if node["NodeID"] != here]
    probe = f".probe-{uuid.uuid4().hex}"
    folder.write(probe, b"")
    try:
        answers = [
            _storage_fault.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            ).remote(folder, probe)
            for node in others
        ]
        for node, fault in zip(others, ray.get(answers), strict=True):
            if fault:
                raise UserError(f"On the node {node['NodeManagerHostname']}: {fault}")
    finally:
        folder.remove(probe)


@ray.remote(num_cpus=0)
def _storage_fault(folder: Folder, probe: str) -> str | None:
    try:
        if folder.check_reachable().has(probe):
            folder.check_writable()
            return None
    except UserError as error:
        return str(error)
    return f"{folder} is not shared. Give --out an s3:// address, or a disk that all nodes mount."
