"""What the connected cluster has, and whether all of it can reach the run folder."""

import uuid

import ray
from ray._private.state import state as global_state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from coalray.data.storage import Folder
from coalray.errors import UserError
from coalray.pipeline.placement import Node

_UNBOUNDED = 1000


def cluster_nodes() -> list[Node]:
    """The nodes at the autoscaler's limit where there is one, else those that are up."""
    config = global_state.get_cluster_config()
    possible = [
        Node(group.resources.get("CPU", 0), group.resources.get("GPU", 0))
        for group in (config.node_group_configs if config else ())
        for _ in range(_UNBOUNDED if group.max_count < 0 else min(group.max_count, _UNBOUNDED))
    ]
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    up = [Node(resources.get("CPU", 0), resources.get("GPU", 0)) for resources in alive]
    return max(
        up, possible, key=lambda nodes: (sum(n.gpus for n in nodes), sum(n.cpus for n in nodes))
    )


def check_shared(folder: Folder) -> None:
    """Stages talk only through the run folder, so every node must see what the driver writes."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    probe = f".probe-{uuid.uuid4().hex}"
    folder.write(probe, b"")
    try:
        answers = [
            _fault.options(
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
def _fault(folder: Folder, probe: str) -> str | None:
    try:
        if folder.has(probe):
            return None
    except UserError as error:
        return str(error)
    return f"{folder} is not shared. Give --out an s3:// address, or a disk that all nodes mount."
