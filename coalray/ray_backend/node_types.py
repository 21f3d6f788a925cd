"""The nodes that an autoscaler may add. Ray itself tells a job only of those that are up."""

import os
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from coalray.config.overrides import first_fault, parse_yaml
from coalray.errors import UserError
from coalray.ray_backend.placement import Node

NODE_TYPES = "COALRAY_NODE_TYPES"
"""The chart sets this variable on the head, in the launcher's `available_node_types` form."""
_LAUNCHER_CONFIG = "~/ray_bootstrap_config.yaml"
"""Ray's launcher leaves this file on the head."""
_MOST_WORKERS = 1000


class _NodeType(BaseModel):
    resources: dict[str, float] = {}
    max_workers: int | None = None


def possible_workers() -> list[Node]:
    """List the worker nodes that the cluster would have at its largest, the best first."""
    text, file = os.environ.get(NODE_TYPES), Path(_LAUNCHER_CONFIG).expanduser()
    if text:
        source, config = NODE_TYPES, {"available_node_types": parse_yaml(text.encode(), NODE_TYPES)}
    elif file.is_file():
        source, config = str(file), parse_yaml(file.read_bytes(), str(file))
    else:
        return []
    try:
        kinds = TypeAdapter(dict[str, _NodeType]).validate_python(
            config.get("available_node_types", {})
        )
        limit = TypeAdapter(int).validate_python(config.get("max_workers", _MOST_WORKERS))
    except ValidationError as error:
        raise UserError(f"In {source}, {first_fault(error)}.") from error
    kinds.pop(str(config.get("head_node_type")), None)
    nodes = [
        Node(kind.resources.get("CPU", 0), kind.resources.get("GPU", 0))
        for kind in kinds.values()
        for _ in range(min(limit if kind.max_workers is None else kind.max_workers, _MOST_WORKERS))
    ]
    return sorted(nodes, key=lambda node: (node.gpus, node.cpus), reverse=True)[:limit]
